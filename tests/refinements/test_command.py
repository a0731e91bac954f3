import pytest
import tiny
from numpy.testing import assert_allclose

from modeling_prism import load_facet
from modeling_prism.facet_tools.refine import REFINEMENTS


@pytest.fixture
def here(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    first = tiny.word_facet("first")
    first.origin = {"license": "cc-by-sa-4.0"}
    first.save("private/first")
    tiny.word_facet("second", [*first.words, "otter"], dim=5, seed=1).save("private/second")
    tiny.piece_facet().save("pieces")
    write("private/pairs.txt", "Ana Omar", "Maria Ken")
    write("private/text.txt", "Ana met the otter in Oslo and flew to Rome")
    return tmp_path


ARGUMENTS = {
    "retrofit": "--lexicon private/pairs.txt",
    "debias": "--pairs private/pairs.txt --equalize private/pairs.txt --keep private/text.txt",
    "mimick": "--text private/text.txt --epochs 1",
    "charagram": "--lexicon private/pairs.txt",
    "nonce": "--text private/text.txt --min_count 1",
    "backoff": "private/second",
    "svd": "private/second pieces --dim 12",
    "cca": "private/second",
}


def refine(line):
    return tiny.prism("facets", "refine", *line.split())


@pytest.mark.parametrize("method", REFINEMENTS)
def test_each_method_writes_a_facet_whose_card_reproduces_it(method, here, capsys, monkeypatch):
    assert refine(f"{method} {here}/private/first {ARGUMENTS[method]} --output-dir out") == 0
    assert capsys.readouterr().out == "out\n"
    facet, card = load_facet(here / "out"), (here / "out/README.md").read_text()
    assert (facet.dim, facet.origin["refinement"]["method"]) == (12, method)
    assert facet.origin["facets"][0] == {"name": "first", "dim": 12, "origin": load_facet("private/first").origin}
    assert "first is under cc-by-sa-4.0" in card
    assert "private" not in card + (here / "out/facet.json").read_text()

    (here / "pieces").rename(here / "private/pieces")
    monkeypatch.chdir("private")
    assert refine(next(line for line in card.splitlines() if line.startswith("prism ")).split(maxsplit=3)[3]) == 0
    assert_allclose(load_facet("out").embed(["otter", *facet.words]), facet.embed(["otter", *facet.words]), atol=1e-6)


def test_an_earlier_result_is_replaced_only_when_asked(here, capsys):
    line = "svd private/second --dim 3 --output-dir private/first"
    (here / "private/first/notes.txt").write_text("mine")
    assert refine(line) == 2
    assert "--overwrite-output-dir" in capsys.readouterr().err
    assert load_facet("private/first").dim == 12
    assert refine(f"{line} --overwrite-output-dir") == 0
    assert (load_facet("private/first").dim, (here / "private/first/notes.txt").read_text()) == (3, "mine")


def test_an_input_is_never_replaced(here, capsys):
    assert refine("svd private/first --dim 3 --output-dir private/first --overwrite-output-dir") == 2
    assert "which it is made from" in capsys.readouterr().err
    assert load_facet("private/first").dim == 12


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("polish private/first", "Choose one of: retrofit, debias"),
        ("retrofit private/first", "retrofit needs --lexicon"),
        ("retrofit private/first --lexicon missing.txt", "missing.txt does not exist"),
        ("retrofit private/first --lexicon private/pairs.txt --dim 3", "retrofit takes no --dim"),
        ("backoff private/first", "backoff takes 2 facets, not 1"),
        ("backoff private/first private/second --min-count 2", "--min-count says how to read --text"),
        ("cca private/first", "cca takes 2 or more facets"),
        ("svd private/first --dim 0", "--dim must be a whole number"),
        ("charagram private/first --epochs 2", "only with --lexicon"),
        ("debias private/first --pairs private/pairs.txt --soft nan", "--soft must be a number"),
        *((f"{method} pieces {ARGUMENTS[method]}", "pieces is a subword facet") for method in list(ARGUMENTS)[:6]),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(line, message, here, capsys):
    assert refine(f"{line} --output-dir out") == 2
    assert message in capsys.readouterr().err
    assert not (here / "out").exists()


def test_help_lists_the_methods_without_torch():
    code = """import sys, contextlib, modeling_prism.cli
with contextlib.suppress(SystemExit): modeling_prism.cli.main(["facets", "refine", "--help"])
assert not {"torch", "transformers"} & sys.modules.keys()"""
    shown = tiny.python("-c", code)
    assert all(f"\n  {method} " in shown for method in REFINEMENTS)

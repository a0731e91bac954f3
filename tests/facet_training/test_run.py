import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from modeling_prism.cli import main
from modeling_prism.core.errors import InputError
from modeling_prism.core.words import NgramSplitter
from modeling_prism.facet_tools import gensim_models, settings, tokens, train
from modeling_prism.facet_tools.counts import OTHER_CONTEXTS, PAPER_WINDOWS
from modeling_prism.facet_tools.objectives import OBJECTIVES
from modeling_prism.facet_tools.train import train_facets
from modeling_prism.facets.loading import load_facet
from modeling_prism.files.folders import WORK_FOLDER, locked

SMALL = {"dim": 4, "min_count": 2}


def vectors(folder):
    facet = load_facet(folder)
    return facet.embed(facet.words)


def assert_topics_are_found(facet):
    words = [word for word in facet.words if word[1:].isdigit()]
    unit = facet.embed(words)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    nearest = (unit @ unit.T - 3 * np.eye(len(words))).argmax(axis=1)
    assert len(words) == 32 and [words[row][0] for row in nearest] == [word[0] for word in words]


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_the_command_writes_the_eight_windows(corpus, tmp_path, capsys):
    output = tmp_path / "out"
    assert main(["facets", "train", str(corpus), "--output_dir", str(output), "--dim", "4"]) == 0
    assert capsys.readouterr().out.split() == [str(output / name) for name in PAPER_WINDOWS]
    assert sorted(entry.name for entry in output.iterdir()) == sorted(PAPER_WINDOWS)
    for name in PAPER_WINDOWS:
        facet = load_facet(output / name)
        assert (facet.name, facet.dim, set(facet.words[:2])) == (name, 4, {"the", "of"})
        assert (facet.origin["source"], facet.origin["context"]) == ("topics.txt", name)
        card = (output / name / "README.md").read_text()
        assert f"prism facets train topics.txt --contexts {name} --dim 4 --output-dir out" in card
        assert str(tmp_path) not in json.dumps(facet.origin) + card
        assert_topics_are_found(facet)


def test_help_names_every_variant_without_torch():
    code = (
        "import sys; from modeling_prism.cli import main\n"
        "for verb in 'train', 'eval':\n"
        "    try: main(['facets', verb, '--help'])\n"
        "    except SystemExit: assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | {"COLUMNS": "500"})
    assert {*OBJECTIVES, *PAPER_WINDOWS, *OTHER_CONTEXTS} <= set(shown.replace(",", " ").replace(";", " ").split())


@pytest.mark.parametrize("objective", [name for name, each in OBJECTIVES.items() if each.takes or name == "lda"])
def test_every_objective_finds_the_topics(objective, corpus, tmp_path):
    options = {}
    if OBJECTIVES[objective].needs_gensim:
        pytest.importorskip("gensim")
        options = {"epochs": 30}
    elif not OBJECTIVES[objective].on_counts:
        options = {"epochs": 4 if objective == "gaussian-mixture" else 2}
    if objective == "dict2vec":
        (tmp_path / "words.txt").write_text("a0\ta1 a2\nb0\tb1\n")
        options |= {"definitions": tmp_path / "words.txt"}
    context = "document" if objective == "lda" else "w5"
    folders = train_facets(corpus, tmp_path / "out", contexts=[context], objective=objective, dim=8, **options)
    assert_topics_are_found(load_facet(folders[context]))


def test_fasttext_gives_gensims_vectors_for_any_word(corpus, tmp_path, monkeypatch):
    pytest.importorskip("gensim")
    models, trained = [], gensim_models._train
    monkeypatch.setattr(gensim_models, "_train", lambda *a, **k: models.append(trained(*a, **k)) or models[0])
    facet = load_facet(train_facets(corpus, tmp_path / "out", contexts=["w2"], objective="fasttext", **SMALL)["w2"])
    assert isinstance(facet.piece_tables[0].splitter, NgramSplitter)
    words = [*facet.words, "a1b2", "unheard-of", "naïve"]
    np.testing.assert_allclose(facet.embed(words), models[0][words], atol=1e-6)


def test_gensim_is_given_all_of_a_long_line(tmp_path, stored):
    (tmp_path / "c.txt").write_text("a b " * 12_000 + "end")
    lines = list(gensim_models.lines(stored(tmp_path / "c.txt")))
    assert [len(line) for line in lines] == [10_000, 10_000, 4001] and lines[-1][-1] == "end"


def test_a_corpus_without_windows_gives_no_random_vectors(tmp_path, topic_text):
    (tmp_path / "c.txt").write_text("\n".join(topic_text.split()))
    with pytest.raises(InputError, match="no two of its words share a line"):
        train_facets(tmp_path / "c.txt", tmp_path / "out", objective="gaussian", **SMALL)


@pytest.mark.parametrize("context", ["document", "substitutes"])
def test_other_contexts_find_the_topics(context, corpus, tmp_path):
    folders = train_facets(corpus, tmp_path / "out", contexts=[context], **SMALL)
    assert_topics_are_found(load_facet(folders[context]))


@pytest.mark.integration
@pytest.mark.parametrize("parsers", [1, 2])
def test_raw_text_is_parsed_in_the_models_words(parsers, tmp_path, stored):
    pytest.importorskip("en_core_web_sm")
    (tmp_path / "c.txt").write_text("Well-fed otters eat fish.\n\nThey don't fly.")
    stored_tokens = stored(tmp_path / "c.txt", trees=True, parsers=parsers, lowercase=True)
    ((dependents, governors, numbers),) = stored_tokens.arcs(100)
    words = np.array(stored_tokens.words)
    labels = json.loads((stored_tokens.folder / "stored.json").read_text())["labels"]
    arcs = set(zip(words[dependents], np.take(labels, numbers), words[governors], strict=True))
    assert {("otters", "nsubj", "eat"), ("fish", "dobj", "eat"), ("n't", "neg", "fly")} <= arcs
    assert "well-fed" in stored_tokens.words


@pytest.mark.integration
def test_the_parser_finds_the_trees_of_an_untouched_pipeline():
    stock, spacy = pytest.importorskip("en_core_web_sm").load(), pytest.importorskip("spacy")
    texts = ["The otters that we fed yesterday eat fish from the river .", "Nobody knows why they don 't fly ."]
    docs = [stock(spacy.tokens.Doc(stock.vocab, words=text.split())) for text in texts]
    trees = list(tokens.with_trees(texts, str.split, "en_core_web_sm"))
    expected = [[(token.i, token.head.i, token.dep_) for token in doc if token.dep_ != "ROOT"] for doc in docs]
    assert [tree.arcs for tree in trees] == expected


def test_a_missing_parser_is_named(corpus, tmp_path):
    pytest.importorskip("spacy")
    with pytest.raises(InputError, match="spacy download xx_none"):
        train_facets(corpus, tmp_path / "out", contexts=["deps"], parser="xx_none", **SMALL)
    with pytest.raises(InputError, match="spaCy could not load 'numpy'"):
        train_facets(corpus, tmp_path / "other", contexts=["deps"], parser="numpy", **SMALL)


def test_trees_need_no_spacy_and_a_word_without_a_governor_is_left_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "spacy", None)
    pairs = [("cat", "sleeps"), ("dog", "sleeps"), ("rain", "falls")] * 3
    row = "{}\t{}\t_\t_\t_\t_\t{}\t{}\t_\t_\n".format
    (tmp_path / "c.conllu").write_text("\n".join(row(1, a, 2, "nsubj") + row(2, b, 0, "root") for a, b in pairs))
    train_facets(tmp_path / "c.conllu", tmp_path / "out", contexts=["deps", "deps-labeled", "w1"], dim=2, min_count=2)
    facet = load_facet(tmp_path / "out" / "deps")
    assert facet.words == ["cat", "dog", "rain"]
    np.testing.assert_allclose(facet.embed(["cat"]), facet.embed(["dog"]), atol=1e-6)
    assert "deps: 2 words are left out for having no such context" in capsys.readouterr().err


def test_conllu_without_heads_has_no_dependency_contexts(tmp_path):
    (tmp_path / "c.conllu").write_text(("1\ta" + "\t_" * 8 + "\n\n") * 3)
    with pytest.raises(InputError, match=r"0 words in 0 distinct contexts.*seventh column"):
        train_facets(tmp_path / "c.conllu", tmp_path / "out", contexts=["deps-labeled"], dim=1, min_count=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 300}, r"too small for --dim 300.*give 34 words.*lower --min-count"),
        ({"dim": 8, "max_vocab": 5}, "raise --max-vocab"),
        ({"contexts": ["w1", "far60-70"]}, "too small for the context far60-70.*0 words in 0 distinct"),
        ({"token_pattern": "zzz"}, "finds no words"),
        ({"token_pattern": "("}, "not a regular expression"),
        ({"objective": "word2vec"}, "Unknown objective 'word2vec'. Choose one of: ppmi-svd"),
        ({"objective": "cbow", "contexts": ["left"]}, "takes only symmetric windows"),
        ({"objective": "lda", "contexts": ["w5"]}, "contexts of its own: document"),
        ({"objective": "poisson", "contexts": ["substitutes"]}, "takes only symmetric windows"),
        ({"objective": "char-lm", "contexts": ["w5"]}, "contexts of its own: spelling, sentence"),
        ({"objective": "cove"}, "--translations go together"),
        ({"edges": "edges.txt"}, "--edges go together"),
        ({"dim": 0}, "--dim must be a whole number"),
        ({"memory_gb": float("nan")}, "--memory-gb must be a positive"),
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"contexts": []}, "at least one"),
    ],
)
def test_mistakes_get_a_message_and_write_no_facet(options, message, corpus, tmp_path):
    with pytest.raises(InputError, match=message):
        train_facets(corpus, tmp_path / "out", **SMALL | options)
    assert not list(tmp_path.glob("out/*/facet.json"))


def test_a_missing_extra_is_reported_before_the_corpus_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(InputError, match="pip install gensim"):
        train_facets("nothing.txt", tmp_path, objective="cbow")


def test_short_lines_lose_only_the_default_far_context(tmp_path, topic_text):
    (tmp_path / "c.txt").write_text("\n".join(" ".join(line.split()[:12]) for line in topic_text.splitlines()))
    with pytest.warns(UserWarning, match="too small for the context far"):
        assert list(train_facets(tmp_path / "c.txt", tmp_path / "out", **SMALL)) == list(PAPER_WINDOWS[:-1])


def test_an_earlier_facet_that_is_not_replaced_is_named(corpus, tmp_path, topic_text):
    train_facets(corpus, tmp_path / "out", contexts=["far"], **SMALL)
    corpus.write_text("\n".join(" ".join(line.split()[:12]) for line in topic_text.splitlines()))
    with pytest.warns(UserWarning, match="far still holds the facet of an earlier run"):
        train_facets(corpus, tmp_path / "out", overwrite_output_dir=True, **SMALL)


def test_a_budget_that_cannot_be_kept_is_a_warning(corpus, tmp_path):
    with pytest.warns(UserWarning, match="will exceed --memory-gb 0.1"):
        assert train_facets(corpus, tmp_path / "out", contexts=["w1"], memory_gb=0.1, **SMALL)


def test_earlier_results_are_kept_added_to_and_replaced_only_when_asked(corpus, tmp_path):
    output = tmp_path / "out"
    tables = train_facets(corpus, output, contexts=["w1"], **SMALL)["w1"] / "facet.safetensors"
    before = tables.stat().st_mtime_ns
    assert list(train_facets(corpus, output, contexts=["w1", "w2"], **SMALL)) == ["w1", "w2"]
    with pytest.raises(InputError, match=r"differs in: dim, lowercase\..*--overwrite-output-dir"):
        train_facets(corpus, output, contexts=["w5", "w1"], dim=3, min_count=2, lowercase=True)
    corpus.write_text(corpus.read_text().replace("a1", "z1"))
    with pytest.raises(InputError, match="differs in: corpus_sha256"):
        train_facets(corpus, output, contexts=["w1"], **SMALL)
    (output / "left").mkdir()
    (output / "left" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="left is not empty"):
        train_facets(corpus, output, contexts=["left"], **SMALL)
    assert tables.stat().st_mtime_ns == before and not (output / "w5").exists()
    train_facets(corpus, output, contexts=["w1"], overwrite_output_dir=True, **SMALL)
    assert "z1" in load_facet(output / "w1").words


def test_two_runs_do_not_share_a_folder(corpus, tmp_path):
    with locked(tmp_path / "out"), ThreadPoolExecutor() as other, pytest.raises(InputError, match="Another run"):
        other.submit(train_facets, corpus, tmp_path / "out", **SMALL).result()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_goes_on_without_reading_or_counting_again(corpus, tmp_path, monkeypatch):
    code = (
        "import os, sys; from modeling_prism.facets.facet import Facet; from modeling_prism.cli import main\n"
        "save = Facet.save\n"
        "Facet.save = lambda self, to: os.kill(os.getpid(), 9) if self.name == 'w5' else save(self, to)\n"
        "main(sys.argv[1:])"
    )
    flags = ["facets", "train", corpus, "--output-dir", tmp_path / "out", "--dim", "4", "--min-count", "2"]
    assert subprocess.run([sys.executable, "-c", code, *flags]).returncode == -signal.SIGKILL
    assert sorted(file.parent.name for file in (tmp_path / "out").glob("*/facet.json")) == ["w1", "w2"]
    expected = train_facets(corpus, tmp_path / "whole", **SMALL)
    monkeypatch.setattr(tokens, "spelling", None)
    monkeypatch.setattr("modeling_prism.facet_tools.counts.count_windows", None)
    for name, folder in train_facets(corpus, tmp_path / "out", **SMALL).items():
        np.testing.assert_allclose(vectors(folder), vectors(expected[name]), atol=1e-5)
    assert not (tmp_path / "out" / WORK_FOLDER).exists()


def test_reading_goes_on_from_its_checkpoint(corpus, tmp_path, monkeypatch):
    expected = train_facets(corpus, tmp_path / "whole", contexts=["w2"], **SMALL)["w2"]
    encoded, words = [], tokens.WordFinder.words

    def mortal(self, passage):
        encoded.append(passage)
        monkeypatch.setattr(settings, "CHECKPOINT_SECONDS", 0 if len(encoded) == 50 else 999)
        return interrupt() if len(encoded) == 60 else words(self, passage)

    monkeypatch.setattr(tokens.WordFinder, "words", mortal)
    with pytest.raises(KeyboardInterrupt):
        train_facets(corpus, tmp_path / "out", contexts=["w2"], **SMALL)
    found = train_facets(corpus, tmp_path / "out", contexts=["w2"], **SMALL)["w2"]
    assert encoded[60:70] == encoded[50:60]
    np.testing.assert_array_equal(vectors(found), vectors(expected))


@pytest.mark.parametrize("change", ["corpus_sha256", "min_count", "lowercase"])
def test_an_unfinished_run_notices_what_changed(change, corpus, tmp_path, monkeypatch):
    corpus.write_text(corpus.read_text().replace("a1", "A1") + "\nrare b1 rare")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(train._Run, "save", interrupt)
        train_facets(corpus, tmp_path / "out", contexts=["w2"], **SMALL)
    options = SMALL | {"min_count": {"min_count": 3}, "lowercase": {"lowercase": True}}.get(change, {})
    if change == "corpus_sha256":
        corpus.write_text(corpus.read_text().replace("b2", "c2"))
    with pytest.warns(UserWarning, match=f"cannot be used, because of changes to: {change}"):
        found = train_facets(corpus, tmp_path / "out", contexts=["w2"], **options)["w2"]
    expected = train_facets(corpus, tmp_path / "fresh", contexts=["w2"], **options)["w2"]
    np.testing.assert_array_equal(vectors(found), vectors(expected))

import numpy as np
import pytest
import tiny
from sklearn.preprocessing import normalize

from modeling_prism import InputError, load_facet
from modeling_prism.facet_tools.gensim_models import closure, tangents
from modeling_prism.facet_tools.train import train_facets
from modeling_prism.facet_tools.word_lists import read_hierarchy

EDGES = "".join(f"{kind} root\n" + "".join(f"{kind}{n} {kind}\n" for n in range(6)) for kind in "abcd")


def test_the_closure_has_every_ancestor_once_and_survives_a_cycle():
    parents = {"a": ["b", "c"], "b": ["d"], "c": ["d"], "d": ["b"], "unasked": ["a"]}
    assert sorted(map("".join, closure(parents, ["a"]))) == ["ab", "ac", "ad", "bd", "cb", "cd", "db"]


def test_a_tangent_is_half_as_long_as_the_distance_from_the_origin():
    distance = np.arccosh(1 + 2 * 0.5**2 / (1 - 0.5**2))
    np.testing.assert_allclose(tangents(np.array([[0.3, 0.4], [0, 0]])), [[0.3 * distance, 0.4 * distance], [0, 0]])


def test_a_word_stands_for_its_first_sense(tmp_path):
    (tmp_path / "data.noun").write_text(
        "  1 licence\n"
        "01 05 n 01 seal 0 001 @ 03 n 0000 | a stamp\n"
        "02 05 n 01 seal 0 002 ~ 01 n 0000 @i 04 n 0000 | a swimmer\n"
    )
    (tmp_path / "index.noun").write_text("  1 licence\nseal n 2 1 @ 2 0 02 01  \n")
    assert read_hierarchy(tmp_path) == ({"01": ["03"], "02": ["04"]}, {"seal": "02"})
    (tmp_path / "edges.tsv").write_text("seal.n.09\tstamp\nseal.n.02\tsea mammal\n")
    assert read_hierarchy(tmp_path / "edges.tsv")[1]["seal"] == "seal.n.02"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.tsv", "# kinds\nsea otter\tmammal\r\nmammal\tmammal\r\nmammal\tanimal\r\n"),
        ("e.tsv", "sea otter\tmammal\t1\nmammal\tanimal\t0.5\n"),
        ("e.csv", 'id1,id2,weight\n"sea otter",mammal,1\nmammal, animal,1\n'),
        ("e.csv", "\ufeffParent,Child\nmammal,sea otter\n\nanimal,mammal\n,animal\n"),
        ("e.csv", "sea otter,mammal\nmammal, animal\n"),
        ("e.json", '{"sea otter": "mammal", "mammal": ["animal"]}'),
    ],
    ids=["loops", "weights", "the authors' csv", "parents first", "csv with spaces", "json"],
)
def test_edges_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    parents, nodes = read_hierarchy(tmp_path / name)
    assert parents == {"sea otter": ["mammal"], "mammal": ["animal"]}
    assert set(nodes) == {"sea otter", "mammal", "animal"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.txt", "otter,mammal\n", "line 1: found only 'otter,mammal'.*comma in a .csv"),
        ("e.csv", "otter;mammal\n", "line 1: found only"),
        ("e.csv", "child,parent\n", "has no edge"),
        ("e.txt", "otter otter\n", "has no edge"),
    ],
)
def test_mistakes_in_edges(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_hierarchy(tmp_path / name)


def test_a_node_may_have_several_parents(tmp_path):
    (tmp_path / "e.json").write_text('{"dog": ["pet", "canine"]}')
    assert read_hierarchy(tmp_path / "e.json")[0] == {"dog": ["pet", "canine"]}


def test_a_tree_is_laid_out_from_its_root_without_a_corpus(tmp_path):
    pytest.importorskip("gensim")
    (tmp_path / "edges.txt").write_text(EDGES)
    flags = ["--objective", "poincare", "--edges", tmp_path / "edges.txt", "--dim", 5, "--output-dir", tmp_path / "out"]
    assert tiny.prism("facets", "train", *flags) == 0
    facet = load_facet(tmp_path / "out/hierarchy")
    leaves = [word for word in facet.words if word[1:].isdigit()]
    kinds = normalize(facet.embed(list("abcd")))
    assert ["abcd"[row] for row in (facet.embed(leaves) @ kinds.T).argmax(axis=1)] == [word[0] for word in leaves]
    root, *others = np.linalg.norm(facet.embed(["root", *leaves]), axis=1)
    assert root < min(others)
    card = (tmp_path / "out/hierarchy/README.md").read_text()
    assert "--edges edges.txt" in card and str(tmp_path) not in card


def test_a_corpus_chooses_the_words_and_their_order(tmp_path):
    pytest.importorskip("gensim")
    (tmp_path / "edges.txt").write_text(EDGES)
    (tmp_path / "c.txt").write_text("a1 other B2 B2 b2")
    options = {"objective": "poincare", "edges": tmp_path / "edges.txt", "dim": 20, "epochs": 1}
    folders = train_facets(tmp_path / "c.txt", tmp_path / "out", min_count=1, **options)
    assert load_facet(folders["hierarchy"]).words == ["b2", "a1"]
    with pytest.raises(InputError, match="occurs 10 times in the corpus"):
        train_facets(tmp_path / "c.txt", tmp_path / "other", **options)

import random
from collections import Counter

import numpy as np
import pytest
from scipy.sparse import vstack

from modeling_prism.core.errors import InputError
from modeling_prism.facet_tools import counts as counting

AMPLE, TINY = 10**8, 60_000
# The weight of a word k places after the target, written apart from the product's own definitions.
WEIGHTS = {
    **{f"w{w}": lambda k, w=w: max(0, w - abs(k) + 1) / w for w in (1, 2, 3, 5, 10, 20)},
    "left": lambda k: (k < 0) * max(0, 6 + k) / 5,
    "right": lambda k: (k > 0) * max(0, 6 - k) / 5,
    "right2": lambda k: {1: 1, 2: 0.5}.get(k, 0),
    "far": lambda k: 20 <= abs(k) <= 30,
    "far4-35": lambda k: 4 <= abs(k) <= 35,
}


@pytest.fixture
def sentences():
    """Rows of (word, head, label), with rare words among them."""
    draw = random.Random(0)
    words, odds = [f"x{n}" for n in range(120)], [1 / (n + 1) for n in range(120)]
    lengths = [draw.choice([1, 2, 9, 45, 70]) for _ in range(45)]
    return [[(word, draw.randint(0, n), draw.choice("pq")) for word in draw.choices(words, odds, k=n)] for n in lengths]


@pytest.fixture
def tokens(sentences, tmp_path, stored):
    lines = []
    for number, sentence in enumerate(sentences):
        lines += ["# newdoc id = x"] * (number % 4 == 0) + ["# text = y", "1-2" + "\t_" * 9]
        lines += [f"{n}\t{w}\t_\t_\t_\t_\t{head}\t{label}\t_\t_" for n, (w, head, label) in enumerate(sentence, 1)]
        lines += ["1.1" + "\t_" * 9, ""]
    (tmp_path / "c.conllu").write_text("\n".join(lines))
    return stored(tmp_path / "c.conllu", trees=True, min_count=3)


def count(tokens, names, folder, room=AMPLE, threads=1):
    counted = {name: counting.count(tokens, name, folder, min_count=3, room=room, threads=threads) for name in names}
    return {name: vstack([panel for _, panel in counts.panels()]).toarray() for name, counts in counted.items()}


def test_the_vocabulary_is_by_frequency_from_the_minimum_count(tokens, sentences):
    seen = Counter(word for sentence in sentences for word, _, _ in sentence)
    assert list(zip(tokens.words, tokens.frequencies, strict=True)) == [x for x in seen.most_common() if x[1] >= 3]
    assert tokens.total == seen.total() > tokens.frequencies.sum()


@pytest.mark.parametrize(("room", "threads"), [(AMPLE, 1), (TINY * 2, 2)])
def test_windows_equal_a_plain_loop(room, threads, tokens, sentences, tmp_path):
    rank = {word: n for n, word in enumerate(tokens.words)}
    pairs = Counter(
        (rank[word], rank[other], j - i)
        for sentence in sentences
        for i, (word, _, _) in enumerate(sentence)
        for j, (other, _, _) in enumerate(sentence)
        if i != j and word in rank and other in rank
    )
    found = count(tokens, WEIGHTS, tmp_path, room, threads)
    for name, weight in WEIGHTS.items():
        expected = np.zeros((len(rank), len(rank)))
        for (row, column, distance), times in pairs.items():
            expected[row, column] += times * weight(distance)
        np.testing.assert_allclose(found[name], expected, rtol=1e-6, err_msg=name)
    is_cut = len(list(tmp_path.glob("w5-*.csr"))) > 3 and tokens.length > room // threads // 90
    assert is_cut == (room != AMPLE), "several blocks and several segments"


@pytest.mark.parametrize("room", [AMPLE, TINY])
def test_relations_equal_a_plain_loop(room, tokens, sentences, tmp_path):
    rank = {word: n for n, word in enumerate(tokens.words)}
    columns = {name: {} for name in ("deps", "deps-labeled", "document")}

    def add(name, word, context):
        columns[name].setdefault(context, [0] * len(rank))[rank[word]] += 1

    for number, sentence in enumerate(sentences):
        for position, (word, head, label) in enumerate(sentence, 1):
            if word in rank:
                add("document", word, number // 4)
                if head not in (0, position) and (governor := sentence[head - 1][0]) in rank:
                    add("deps", word, governor)
                    add("deps-labeled", word, (governor, label, "up"))
                    add("deps-labeled", governor, (word, label, "down"))
    for name, found in count(tokens, columns, tmp_path, room).items():
        least = 3 if name == "deps-labeled" else 1
        assert sorted(found.T.tolist()) == sorted(c for c in columns[name].values() if sum(c) >= least), name


def test_a_matrix_with_more_cells_than_32_bits_can_number(tmp_path, stored):
    size = 50_000
    (tmp_path / "c.txt").write_text(" ".join(f"x{n}" for n in range(size)))
    tokens = stored(tmp_path / "c.txt", token_pattern=r"\S+")
    ((_, block),) = counting.count(tokens, "right1", tmp_path, room=AMPLE).panels()
    rows, columns = block.nonzero()
    assert rows.tolist() == list(range(size - 1)) and columns.tolist() == list(range(1, size))


@pytest.mark.parametrize("room_after", [TINY, AMPLE])
def test_counting_goes_on_after_a_kill_between_two_files(room_after, tokens, tmp_path, monkeypatch):
    names, saves, save = ["w2", "w5"], [], counting.save_block
    limit = None

    def mortal(path, matrix):
        if limit is not None and len(saves) >= limit:
            raise KeyboardInterrupt
        saves.append(path)
        save(path, matrix)

    monkeypatch.setattr(counting, "save_block", mortal)
    (tmp_path / "whole").mkdir()
    (tmp_path / "killed").mkdir()
    expected = count(tokens, names, tmp_path / "whole", TINY)
    in_all, limit = len(saves), len(saves) // 2 | 1
    saves.clear()
    with pytest.raises(KeyboardInterrupt):
        count(tokens, names, tmp_path / "killed", TINY)
    limit = None
    for name, found in count(tokens, names, tmp_path / "killed", room_after).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-6)
    if room_after == TINY:
        assert len(saves) == in_all


@pytest.mark.parametrize("name", ["w0", "w", "far9-3", "w5000", "../x", "W5"])
def test_bad_contexts(name):
    with pytest.raises(InputError, match="context"):
        counting.window_weights(name)

import gzip

import pytest

from modeling_prism import InputError
from modeling_prism.facet_tools.word_lists import read_definitions, read_groups, read_lexicon, read_words


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffglad  happy\r\n\r\nalone\r\nglad glad joyful \r\n"),
        ("a.tsv", "glad\thappy\t joyful\t\n"),
        ("a.json", '{"glad": ["happy", "joyful"]}'),
        ("no-suffix", '[\n["glad", "happy", "joyful"]]'),
        ("a.json.gz", '[["glad", "happy"], ["glad", "joyful"], []]'),
    ],
)
def test_each_form_gives_one_lexicon(name, text, tmp_path):
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(text.encode()))
    assert read_lexicon(tmp_path / name) == {"glad": ["happy", "joyful"]}


def test_tabs_keep_phrases_whole(write):
    assert read_groups(write("a.txt", "New York\tNYC", "she he")) == [["New York", "NYC"], ["she", "he"]]
    assert read_words(write("b.json", '["aunt", "uncle"]')) == ["aunt", "uncle"]
    assert read_definitions(write("c.txt", "otter\ta mammal", "cat a pet")) == [("otter", "a mammal"), ("cat", "a pet")]


def test_a_comment_is_not_a_group(write):
    assert read_groups(write("a.txt", "# pairs for gender", "#", "she he", "#mum #dad")) == [
        ["she", "he"],
        ["#mum", "#dad"],
    ]


def test_wordnet_gives_synonyms_and_glosses_without_examples(wordnet):
    lexicon = read_lexicon(wordnet)
    assert (lexicon["otter"], lexicon["happy"], "mammal" in lexicon) == (["river_dog", "Lutra"], ["glad"], False)
    definitions = dict(read_definitions(wordnet))
    assert (definitions["Lutra"], definitions["glad"]) == ("a swimming mammal", "feeling joy")


@pytest.mark.parametrize(
    ("read", "name", "lines", "message"),
    [
        (read_groups, "a.txt", ["she he", "", "woman"], r"a.txt, line 3: found only 'woman'"),
        (read_groups, "a.json", ['[["she", 1]]'], r"a.json, item 1: .* is not words alone"),
        (read_words, "a.json", ["[", "she]"], r"a.json is not valid JSON .*line 2"),
        (read_groups, "a.txt", ["# she he"], "a.txt has only comments"),
        (read_words, "a.txt", [" "], "a.txt is empty"),
        (read_lexicon, "a.txt", ["glad,happy"], "gives no word a neighbour"),
        (read_definitions, "a.txt", ["cat\ta pet", "dog"], "line 2: 'dog' has no definition"),
    ],
)
def test_mistakes_name_their_place(read, name, lines, message, write):
    with pytest.raises(InputError, match=message):
        read(write(name, *lines))


def test_a_lexicon_may_be_csv(write):
    assert read_lexicon(write("a.csv", "glad,happy, very pleased")) == {"glad": ["happy", "very pleased"]}


def test_a_folder_must_be_wordnet(write, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_lexicon(tmp_path / "missing")
    with pytest.raises(InputError, match="wordnet-base"):
        read_lexicon(tmp_path)
    write("dict/data.noun", "not a synset")
    with pytest.raises(InputError, match="line 1 is not a WordNet synset"):
        read_lexicon(tmp_path)

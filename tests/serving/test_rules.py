import json
import random
import unicodedata

import pandas as pd
import pytest
import spacy
import tiny

from modeling_prism import InputError, Predictor
from modeling_prism.data.patterns import TOKEN_PATTERN, WordFinder
from modeling_prism.inference.rules import load_rules
from modeling_prism.tasks import tags_to_spans

RULES = [("Acme, Inc.", "LOC"), ('"Weird Al" Li', "PER"), ("Zoë", "PER"), ("Apple", "")]
TEXT = 'Acme, Inc. "Weird Al" Li Zoë Apple'
FRAME = pd.DataFrame(RULES, columns=["Phrase", "Type"])
PATTERNS = [{"label": kind or None, "pattern": phrase, "id": "x"} for phrase, kind in RULES]
WRITERS = {
    "header.csv": lambda path: FRAME.to_csv(path, index=False),
    "bare.csv": lambda path: FRAME.to_csv(path, index=False, header=False, lineterminator="\r"),
    "excel.csv": lambda path: FRAME[["Type", "Phrase"]].to_csv(path, sep=";", encoding="cp1252"),
    "unicode.txt": lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "typed.tsv": lambda path: path.write_bytes("\n\n".join("\t".join(rule).strip() for rule in RULES).encode()),
    "none.tsv": lambda path: FRAME.replace("", "None").to_csv(path, index=False, sep="\t"),
    "patterns.jsonl": lambda path: path.write_text("".join(json.dumps(each) + "\n" for each in PATTERNS)),
    "patterns.json": lambda path: path.write_text(json.dumps(PATTERNS, indent=2)),
    "rules.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "bare.xlsx": lambda path: FRAME.to_excel(path, index=False, header=False),
    "rules.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "rules.parquet": lambda path: FRAME.to_parquet(path),
}


@pytest.fixture
def write(tmp_path):
    def write_rules(text):
        (tmp_path / "rules").write_text(text, encoding="utf-8")
        return tmp_path / "rules"

    return write_rules


def entities(answer):
    return [(entity["word"], entity["entity_group"]) for entity in answer["entities"]]


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rules(models, tmp_path, name):
    WRITERS[name](tmp_path / name)
    answer = Predictor(models["tagging"], rules=tmp_path / name)(TEXT, min_score=1)
    assert entities(answer) == RULES[:3]
    assert Predictor(models["tagging"], rules=tmp_path / name)("Apple")["tags"] == ["O"]


def test_the_matches_are_those_of_spacys_entity_ruler(write):
    rng = random.Random(0)
    phrases = {" ".join(rng.choices("abcde", k=rng.randint(1, 4))): rng.choice(["PER", "LOC"]) for _ in range(30)}
    patterns = [{"label": kind, "pattern": phrase} for phrase, kind in phrases.items()]
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    rules = load_rules(write("\n".join(map(json.dumps, patterns))), tiny.TAGS, str.split)
    for length in [*range(30)] * 10:
        words, tags = rng.choices("abcdef", k=length), ["O"] * length
        rules.apply(words, tags, [0.5] * length)
        assert tags_to_spans(tags) == [(span.label_, span.start, span.end) for span in nlp(" ".join(words)).ents]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("b\tLOC", "B-PER B-LOC B-PER I-PER"),
        ("b c\tO", "B-PER O O B-PER"),
        ("a b\tPER", "B-PER I-PER B-PER I-PER"),
        ("a b c d\tnone\nb\tLOC", "O O O O"),
        ("B\tLOC\nd e\tLOC", "B-PER I-PER I-PER I-PER"),
    ],
)
def test_what_is_left_of_an_entity_is_well_formed(write, rule, expected):
    tags = ["B-PER", "I-PER", "I-PER", "I-PER"]
    load_rules(write(rule), tiny.TAGS, str.split).apply(list("abcd"), tags, [0.5] * 4)
    assert tags == expected.split()


def test_a_phrase_matches_however_it_is_typed_or_split(models, write):
    predictor = Predictor(models["tagging"], rules=write("Dupré's  Café\tLOC"))
    typed = unicodedata.normalize("NFD", "Dupré’s Café")
    for pretokenized in (False, True):
        assert entities(predictor(f"in {typed} .", pretokenized=pretokenized, min_score=1)) == [(typed, "LOC")]


def test_the_command_takes_rules(models, predict, write):
    _, (answer,), _ = predict(models["tagging"], b"Ana flew to Oslo", "--rules", write("flew to,LOC"))
    assert {"entity_group": "LOC", "word": "flew to", "start": 4, "end": 11, "score": 1} in answer["entities"]


def tagged(path, text, split=None):
    """The spans that the rules alone give."""
    split = split or WordFinder(TOKEN_PATTERN).words
    words = split(text)
    tags = ["O"] * len(words)
    load_rules(path, tiny.TAGS, split).apply(words, tags, [0.5] * len(words))
    return [(" ".join(words[start:end]), kind) for kind, start, end in tags_to_spans(tags)]


@pytest.mark.parametrize(
    "text",
    [
        "Ana,PER\nNew\tElm,LOC\nLi,PER",
        "Ana,PER\nNew Elm,\tLOC\nLi,PER\t",
        "Ana,PER\nNew Elm\tLOC\nLi,PER",
        "Ana\tPER\nNew Elm,LOC\nLi\tPER",
        "Names, March 2024\n\nphrase,type\nAna,PER\nNew Elm,LOC\nLi,PER",
        "Company,Kind\nAna,PER\nNew Elm,LOC\nLi,PER",
        "Company,Type\nAna,PER\nNew Elm,LOC\nLi,PER",
        "Our rules;\nType;Phrase\nPER;Ana\nLOC;New Elm\nPER;Li",
    ],
)
@pytest.mark.filterwarnings("error")
def test_one_odd_row_spoils_no_rule(write, text):
    assert tagged(write(text), "Ana and Li left New Elm") == [("Ana", "PER"), ("Li", "PER"), ("New Elm", "LOC")]


@pytest.mark.parametrize("title", ["Our rules\n", "Our rules,\n,\n", "Our rules, March\n\n", "Our rules, May 2024\n"])
def test_a_title_is_no_rule(write, title):
    with pytest.warns(UserWarning, match="line 1: skipped as a title") as caught:
        assert tagged(write(title + "Ana,PER\nLi,PER\n"), "Our rules for Ana") == [("Ana", "PER")]
    assert len(caught) == 1


@pytest.mark.parametrize("split", [None, str.split])
@pytest.mark.parametrize("name", ["Harrow Inc", "Harrow Co", "Tam Jr"])
def test_an_abbreviation_matches_with_or_without_its_full_stop(write, split, name):
    assert tagged(write(f"{name},LOC"), f"at {name}. today", split) == [(f"{name}.", "LOC")]
    assert tagged(write(f"{name}.,LOC"), f"at {name} today", split) == [(name, "LOC")]
    assert tagged(write(f"{name} Asia,LOC"), f"at {name}. Asia", split) == [(f"{name}. Asia", "LOC")]
    assert tagged(write(f"{name}. Asia,LOC"), f"at {name} Asia", split) == [(f"{name} Asia", "LOC")]


@pytest.mark.parametrize(
    "phrase",
    [
        *(r"INV-\d+", "[A-Z]+ Ltd", "Acme.*", "^Acme", "(Acme|Apex) Bank", "colou?r", r"\bAcme\b"),
        *(r"\S+@\S+", r"\p{Lu}+", "gr[ae]y", "Inc$", "/acme/i"),
    ],
)
def test_a_regular_expression_is_refused(write, phrase):
    with pytest.raises(InputError, match=r"line 2: .* is a regular expression"):
        tagged(write(f"Ana\tPER\n{phrase}\tLOC"), "")


@pytest.mark.parametrize("phrase", ["C++", "E*Trade", "Acme (UK)", "Yahoo!", "Guess?", "A.P. Moller", "Ke$ha"])
def test_a_name_with_signs_is_a_phrase(write, phrase):
    assert len(tagged(write(f"{phrase}\tLOC"), f"at {phrase} today")) == 1


def test_a_new_type_and_a_contradiction_get_warnings(models, write):
    with pytest.warns(UserWarning) as caught:
        predictor = Predictor(models["tagging"], rules=write("Ana,LOC\nAna,PERSON\n"))
    contradiction, new_type = (str(each.message) for each in caught)
    assert "line 2" in contradiction and "PERSON" in new_type
    assert entities(predictor("Ana")) == [("Ana", "PERSON")]


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("tagging", "Ana PER", "line 1: expected a phrase and its type"),
        ("tagging", "Ana,PER\nAcme, Inc.,LOC", "line 2: 3 fields"),
        ("tagging", '"Ana",PER\n"Acme,LOC', "line 2: a quoted text doesn't end"),
        ("tagging", "Ana,PER\n,LOC", "line 2: the phrase is empty"),
        ("tagging", '{"label": "PER", "pattern": [{"LOWER": "ana"}]}', "token pattern"),
        ("tagging", '{"label": "PER", "pattern": "Ana"}\n{"label": ', "line 2: not valid JSON"),
        ("tagging", '{"label": 1, "pattern": "Ana"}', "must be strings"),
        ("text", "Ana,PER", "finds no entities"),
        ("plain tags", "Ana,NOUN", "finds no entities"),
    ],
)
def test_bad_rules_are_explained(models, write, model, text, message):
    with pytest.raises(InputError, match=message):
        Predictor(models[model], rules=write(text))

"""Labels as language models and other tools write them: strings, inline tags, probabilities and folders."""

import json
import random

import pandas as pd
import pytest
import spacy
from datasets import ClassLabel, Dataset, DatasetDict, Features, Value
from spacy.tokens import Doc, DocBin

from modeling_prism import InputError, read_dataset
from modeling_prism.data.reading import labelled_format
from modeling_prism.data.splits import DataSource, load_splits

TEXT = "Mira Voss flew to Oslo."
TAGGED = ("Mira|Voss|flew|to|Oslo|.", "B-PER|I-PER|O|O|B-LOC|O")
NONE = ("It|rains", "O|O")
MENTIONS = [("Mira Voss", "PER"), ("Oslo", "LOC")]
MARKED = "<PER>Mira Voss</PER> flew to <LOC>Oslo</LOC>."


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def strings(text, **groups):
    return {"text": text, "entities": groups}


@pytest.mark.parametrize(
    "answer",
    [
        [{"text": text, "label": kind} for text, kind in MENTIONS],
        [{"entity": text, "type": kind, "confidence": 0.9} for text, kind in MENTIONS],
        [{"name": text, "category": kind, "reason": "a name"} for text, kind in MENTIONS],
        [{"extraction_text": text, "extraction_class": kind} for text, kind in MENTIONS],
        [{"type": kind, "mentions": [text]} for text, kind in MENTIONS],
        [{kind: text} for text, kind in MENTIONS],
        [[text, kind] for text, kind in MENTIONS],
        [[kind, text] for text, kind in MENTIONS],
        {kind: [text] for text, kind in MENTIONS} | {"ORG": [], "DATE": None, "MISC": ["N/A"]},
        {kind: text for text, kind in MENTIONS},
        dict(MENTIONS),
        {"entities": {kind: [{"text": text}] for text, kind in MENTIONS}},
        {"PER": {"Mira Voss": [[0, 8]]}, "LOC": {"Oslo": [[18, 21]]}},
        {"PER": ["mira  voss"], "LOC": [" Oslo "]},
    ],
)
@pytest.mark.parametrize("column", ["entities", "output"])
def test_entities_as_strings(read, answer, column):
    nothing = {"entities": {}} if "entities" in answer else type(answer)()
    rows = [{"text": TEXT, column: answer}, {"text": "It rains", column: nothing}]
    assert read(lines(*rows)) == read(json.dumps(rows)) == [TAGGED, NONE]
    assert read(lines(rows[0])) == [TAGGED]
    for form in ("{}", "Here they are:\n```json\n{}\n```"):
        frame = pd.DataFrame([row | {column: form.format(json.dumps(row[column]))} for row in rows])
        assert read(frame.to_csv(index=False)) == [TAGGED, NONE]


def test_a_column_for_each_type(read):
    rows = [{"text": TEXT, "PER": ["Mira Voss"], "LOC": ["Oslo"]}, {"text": "It rains", "PER": [], "LOC": []}]
    assert read(lines(*rows)) == read(f"id,text,PER,LOC\n1,{TEXT},Mira Voss,Oslo\n2,It rains,,\n") == [TAGGED, NONE]


def test_a_chat_is_a_text_and_its_answer(read):
    def chat(answer):
        turns = {"system": "Label the text.", "user": TEXT, "assistant": answer}
        return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}

    assert read(lines(chat(json.dumps(dict(MENTIONS))))) == [TAGGED]
    assert read(lines(chat(MARKED))) == [TAGGED]
    assert read(lines(chat("travel"), chat("news"))) == [(TEXT, "travel"), (TEXT, "news")]


@pytest.mark.parametrize(
    ("row", "tags"),
    [
        (strings("Ann met Anna and Ann", PER=["Ann"]), "B-PER|O|O|O|B-PER"),
        (strings("Apple sells an apple", ORG=["Apple"]), "B-ORG|O|O|O"),
        (strings("Elm Bank is in Elm", LOC=["Elm"], ORG=["Elm Bank"]), "B-ORG|I-ORG|O|O|B-LOC"),
        (strings("O’Neil's C++ job", PER=["O'Neil"], SKILL=["C++"]), "B-PER|O|B-SKILL|I-SKILL|I-SKILL|O"),
        (strings("王明在北京见了王明", PER=["王明"], LOC=["北京"]), "B-PER|I-PER|O|B-LOC|I-LOC|O|O|B-PER|I-PER"),
        (strings("我在IBM工作", ORG=["IBM"]), "O|O|B-ORG|O|O"),
        (strings("นกไปเลย", PER=["นก"], LOC=["เลย"]), "B-PER|I-PER|O|O|B-LOC|I-LOC|I-LOC"),
        (strings("Nan has none", PER=["Nan"], ORG=["None"]), "B-PER|O|O"),
        (strings("born in 1984", YEAR=[1984]), "O|O|B-YEAR"),
    ],
)
def test_each_whole_word_mention_is_found(read, row, tags):
    assert read(lines(row))[0][1] == tags


@pytest.mark.parametrize(
    "answer",
    [
        {"PER": ["Mira Voss", "Tam"]},
        {"PER": ["Mir"]},
        {"PER": ["Oslo"], "LOC": ["Oslo"]},
        [{"text": "Tam", "type": "PER", "start": 0, "end": 3}],
        [{"text": "Oslo"}],
        '{"PER": ["Mira',
        "I can't help with that.",
        {"error": "rate limit"},
        None,
    ],
)
def test_an_answer_that_cannot_be_placed_never_becomes_all_outside(read, answer):
    good = strings(TEXT, PER=["Mira Voss"], LOC=["Oslo"])
    content = lines(good, {"text": TEXT, "entities": answer}, good)
    assert read(content, "line 2: left out 1 example") == [TAGGED] * 2


@pytest.mark.parametrize("answer", [None, "Sorry", {"error": "rate limit"}])
def test_a_failed_answer_among_offsets_never_becomes_all_outside(read, answer):
    good = {"text": TEXT, "output": {"entities": [{"text": "Oslo", "type": "LOC", "start": 18, "end": 22}]}}
    assert len(read(lines(good, {"text": TEXT, "output": answer}), "line 2")) == 1


def test_a_value_that_is_not_the_spans_text_is_passed_over(read):
    spans = [
        {"type": "PER", "start": 0, "end": 9, "value": "Q7"},
        {"type": "LOC", "start": 18, "end": 22, "value": "Q5"},
    ]
    assert read(lines({"text": TEXT, "spans": spans}) * 2) == [TAGGED] * 2


def test_a_file_in_which_nothing_is_found_is_refused(refusal):
    assert "line 1: 'Tam' is not in its text" in refusal(lines(strings(TEXT, PER=["Tam"])))


def test_wrong_offsets_are_repaired_from_the_spans_own_text(read):
    rng = random.Random(0)
    text, rows = "Ana saw Oslo and then the other Ana left", []
    for _ in range(20):
        spans = [("Oslo", "LOC", 8 + rng.randint(1, 60)), ("Ana", "PER", 32 + rng.randint(-6, 6))]
        rows.append({"text": text, "spans": [{"text": t, "label": k, "start": s, "end": s + 2} for t, k, s in spans]})
    assert {tags for _, tags in read(lines(*rows), "moved 38 spans whose offsets missed")} == {
        "O|O|B-LOC|O|O|O|O|B-PER|O"
    }


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "spans": [{"kind": "PER", "from": 0, "to": 9}, {"kind": "LOC", "from": 18, "to": 22}]},
        {"text": TEXT, "ents": [{"type": "PER", "at": [0, 9]}, {"type": "LOC", "at": [18, 22]}]},
        {"text": TEXT, "label": [[0, 8, "PER"], [18, 21, "LOC"]]},
        {"text": TEXT, "label": [["Mira Voss", 0, 9, "PER"], ["Oslo", 18, 22, "LOC"]]},
        {"text": TEXT, "entities": {"PER": [[0, 9]], "LOC": [[18, 22]]}},
        {"text": TEXT, "notes": [{"label": ["PER"], "points": [{"start": 0, "end": 8}]}, [18, 21, "LOC"]]},
        {"text": TEXT, "entities": [{"entity": "PER", "value": "M. Voss", "start": 0, "end": 9}, [18, 22, "LOC"]]},
        {"tokenized_text": TAGGED[0].split("|"), "ner": [[0, 1, "PER"], [4, 4, "LOC"]]},
        {"tokens": TAGGED[0].split("|"), "entities": [{"type": "PER", "start": 0, "end": 2}, [4, 5, "LOC"]]},
        {"text": TEXT, "tokens": TAGGED[0].split("|"), "spans": [[0, 2, "PER"], [4, 5, "LOC"]]},
        {"text": TEXT, "tokens": TAGGED[0].split("|"), "spans": [[0, 9, "PER"], [18, 22, "LOC"]]},
        {"tokens": TAGGED[0].split("|"), "entities": dict(MENTIONS)},
        {"sentence": list(zip(*(column.split("|") for column in TAGGED), strict=True))},
    ],
)
def test_spans_under_other_keys_and_countings(read, row):
    assert read(lines(row, row)) == [TAGGED] * 2


@pytest.mark.parametrize(
    "content",
    [
        f"{MARKED}\nIt rains\n",
        f'text\n"{MARKED}"\nIt rains\n',
        f"id,text\n1,{MARKED}\n2,It rains\n",
        f"{TEXT}\t{MARKED}\nIt rains\tIt rains\n",
        '<ENAMEX TYPE="PER">Mira Voss</ENAMEX> flew to <ENAMEX TYPE="LOC">Oslo</ENAMEX>.\nIt rains\n',
        lines({"text": MARKED}, {"text": "It rains"}),
        lines(
            {"input": TEXT, "output": f"Sure: <answer>{MARKED}</answer>"}, {"input": "It rains", "output": "It rains"}
        ),
    ],
)
def test_inline_tags(read, content):
    assert read(content) == [TAGGED, NONE]


@pytest.mark.parametrize(
    "answer", ["<PER>Mira Voss flew to Oslo.", "Mira</PER> Voss", "<PER>Mira Voss</PER> fl", "No."]
)
def test_a_broken_inline_answer_is_left_out(read, answer):
    content = lines({"text": TEXT, "output": MARKED}, {"text": TEXT, "output": answer})
    assert read(content, "line 2: left out 1 example") == [TAGGED]


def test_what_only_looks_like_entities_is_labels(read):
    assert read("text,label\n<user>Ana</user> hi,pos\n<b>no</b>,neg\n")[0] == ("<user>Ana</user> hi", "pos")
    rows = [{"text": "food at a price", "labels": ["food", "price"], "meta": {"dish": "food"}}] * 2
    assert read(lines(*rows)) == [("food at a price", "food|price")] * 2


SOFT = [{"a": 0.75, "b": 0.25, "c": 0.0}, {"a": 0.25, "b": 0.375, "c": 0.375}]
FORMS = {
    "an object": lambda row: {"label": row},
    "probabilities": lambda row: {"probabilities": row},
    "percentages": lambda row: {"label": {name: 100 * p for name, p in row.items()}},
    "beside a label": lambda row: {"label": max(row, key=row.get), "probs": row},
    "zero-shot": lambda row: {"labels": list(row), "scores": list(row.values())},
    "top_k": lambda row: {"labels": [{"label": name, "score": p} for name, p in row.items() if p]},
    "columns": lambda row: row,
    "columns beside a label": lambda row: {"label": max(row, key=row.get)} | {f"p_{k}": p for k, p in row.items()},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("as_csv", [False, True])
def test_probabilities_are_soft_labels(write, form, as_csv):
    rows = [{"sequence": f"text {number}", **FORMS[form](row)} for number, row in enumerate(SOFT)]
    data = read_dataset(write(pd.DataFrame(rows).to_csv(index=False) if as_csv else lines(*rows)))
    assert data.to_dict() == {"text": ["text 0", "text 1"], "label": ["a", "b"], "probabilities": SOFT}


def test_independent_probabilities_are_multi_label(write):
    soft = [{"a": 0.9, "b": 0.8}, {"a": 0.1, "b": 0.2}]
    data = read_dataset(write(lines(*({"text": "x", "labels": list(p), "scores": list(p.values())} for p in soft))))
    assert (data["label"][:], data["probabilities"][:]) == ([["a", "b"], []], soft)


def test_columns_of_probabilities_with_gaps_or_other_sums(read, refusal):
    content = "text,a,b\nw,0.5,0.5\nx,1,\ny,NaN,0.25\nz,0.25,0.75\n"
    assert [row[1] for row in read(content, "line 4: 1 row with no label")] == ["a", "a", "b"]
    assert [row[1] for row in read(content.replace("NaN", ""), "line 4: 1 row with no label")] == ["a", "a", "b"]
    assert "line 4: the label column 'a' holds 'high'" in refusal(content.replace("NaN", "high"))
    independent = "text,a,b\nw,0.9,0.8\nx,0.1,0.2\ny,0.7,0.9\n"
    assert "--problem-type multi_label_classification for labels, or --label-column" in refusal(independent)
    assert [row[1] for row in read(independent, problem_type="multi_label_classification")] == ["a|b", "", "a|b"]


def test_entities_in_an_unknown_form_never_become_classes(refusal):
    assert "is not a list of entities" in refusal(lines({"text": TEXT, "entities": "PER: Mira Voss; LOC: Oslo"}))
    assert "is not in its text" in refusal(lines({"text": TEXT, "entities": ["Oslo (LOC)"]}))


def test_a_corrected_label_overrules_its_probabilities(write):
    rows = [{"text": "x", "label": label, "probabilities": SOFT[0]} for label in "ac"]
    assert read_dataset(write(lines(*rows)))["probabilities"][:] == [SOFT[0], {"a": 0, "b": 0, "c": 1}]


def test_a_brat_folder(write, tmp_path):
    write("Hi\r\n" + TEXT, "brat/a.txt")
    ann = write("T1\tPER 4 13\tMira Voss\nT2\tLOC 22 26\tOslo\nR1\tIn Arg1:T1 Arg2:T2\n", "brat/a.ann")
    write("Ida left", "brat/b.txt")
    with pytest.warns(UserWarning, match="file b.txt: skipped 1 text without an .ann"):
        assert "|".join(read_dataset(tmp_path / "brat")["tags"][0]) == f"O|{TAGGED[1]}"
    with pytest.raises(InputError, match="Give the folder"):
        read_dataset(write(ann.read_bytes(), "renamed.tsv"))


def test_a_folder_for_each_class(write, tmp_path):
    for name in ("pos/1.txt", "neg/2.txt", "neg/.DS_Store", "unsup/3.txt", "README"):
        write(f"{name[:3]} text\n", f"all/train/{name}")
    write("a", "all/test/pos/1.txt")
    assert read_dataset(tmp_path / "all/train").to_dict() == {"text": ["neg text", "pos text"], "label": ["neg", "pos"]}
    with pytest.raises(InputError, match="the folder of one split"):
        read_dataset(tmp_path / "all")


def test_folders_of_save_to_disk(tmp_path):
    features = Features({"text": Value("string"), "label": ClassLabel(names=["no", "yes"])})
    split = Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}, features)
    DatasetDict(train=split, test=split).save_to_disk(tmp_path)
    assert read_dataset(tmp_path / "train")["label"][:] == ["yes", "no"]
    assert load_splits(DataSource(dataset_name=str(tmp_path))).test["label"][:] == ["yes", "no"]
    with pytest.raises(InputError, match=r"'test', 'train'.*--dataset-name"):
        read_dataset(tmp_path)


def test_spacys_docbin(read):
    vocab, (words, tags) = spacy.blank("en").vocab, (column.split("|") for column in TAGGED)
    docs = [Doc(vocab, words, ents=tags), Doc(vocab, ["It", "rains"], ents=["O", "O"]), Doc(vocab, ["Ida", "left"])]
    assert read(DocBin(docs=docs).to_bytes(), "document 3: 1 row with no tags") == [TAGGED, NONE]
    docs[1].cats, docs[2].cats = {"wet": 1, "dry": 0}, {"wet": 0, "dry": 1}
    assert read(DocBin(docs=docs[1:]).to_bytes()) == [("It rains", "wet"), ("Ida left", "dry")]


def test_rasas_yaml(read, refusal):
    content = """version: "3.1"
nlu:
- intent: fly
  examples: |
    - [Mira Voss](PER) flew to [Oslo]{"entity": "LOC", "role": "to"}.
- synonym: Oslo
  examples: |
    - Christiania
- intent: no
  examples:
  - text: It rains
    metadata: {mood: low}
"""
    assert read(content) == [(TEXT, "fly"), ("It rains", "no")]
    assert read(content, label_column="entities") == [TAGGED, NONE]
    assert "not YAML as Rasa writes it" in refusal(content + "- : [")


def test_each_example_knows_its_line_and_its_text(write):
    path = write(lines(strings(TEXT, LOC=["Oslo"]), strings(TEXT, LOC=["Riga"]), strings("It\nrains")))
    with pytest.warns(UserWarning, match="line 2"):
        splits = load_splits(DataSource(path))
    assert (splits.origins["train"].numbers, splits.texts["train"]) == ([1, 3], [TEXT, "It\nrains"])
    assert splits.multiline_share == 0.5


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Mira B-PER\nflew O\n\nIt O\n", "CoNLL"),
        ("id,text\n1,warm tea\n", "CSV"),
        ("warm tea\tpos\ncold soup\tneg\n" * 9, "TSV"),
        ("17\twarm tea\n18\tcold soup\n19\thot milk\n", "TSV"),
        ('ticket,complaint\n17,"warm, weak tea"\n18,"cold, thin soup"\n', "CSV"),
        ("".join(f'"tea, cup {n}",{"ab"[n % 2]}\n' for n in range(20)), "CSV"),
        (lines({"text": "a"}), "JSON"),
        ("Well, it rained.\nSo, we left.\nThen, it snowed.\n", None),
        ("Ana flew to Oslo, and then went home.\n" * 20, None),
        ("hello there\ngood morning\n\nthank you\nsee you\n\nall good\nbye now\n", None),
        ('["Sic"] is what he wrote.\nIt rains.\n', None),
    ],
)
def test_labelled_data_is_told_from_raw_text(text, found):
    assert labelled_format(text.split("\n")) == found

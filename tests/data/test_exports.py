"""What annotation tools export, and other forms of labelled text."""

import json

import pandas as pd
import pytest

from modeling_prism import InputError, read_dataset

TEXT = "Mira Voss flew to Oslo."
TAGGED = ("Mira|Voss|flew|to|Oslo|.", "B-PER|I-PER|O|O|B-LOC|O")
SPANS = [{"start": 0, "end": 9, "label": "PER"}, {"start": 18, "end": 22, "label": "LOC"}]
STUDIO_SPANS = [{"start": s["start"], "end": s["end"], "labels": [s["label"]]} for s in SPANS]
TEA = [("warm tea", "pos"), ("cold soup", "neg"), ("fine bread", "pos")]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def webanno(layers, *sentences):
    header = "#FORMAT=WebAnno TSV 3.3\n" + "".join(f"{layer}\n" for layer in layers) + "\n"
    blocks = []
    for number, rows in enumerate(sentences, 1):
        fields = (row.split(" ") for row in rows)
        tokens = "".join(f"{number}-{place}\t0-1\t" + "\t".join(cells) + "\t\n" for place, *cells in fields)
        blocks.append(f"\n#Text=...\n{tokens}")
    return header + "".join(blocks)


ENTITIES = "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value"
POS = "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue"


def test_webanno(read, refusal):
    first = ["1 Mira NNP *[1] PER[1]", "2 Voss NNP *[1] PER[1]", "3 Tam NNP * PER", "4 Ida NNP * PER", r"5 \_ SYM _ _"]
    content = webanno([POS, ENTITIES], first, [r"1 Elm NNP * LOC\_part"])
    expected = [("Mira|Voss|Tam|Ida|_", "B-PER|I-PER|B-PER|B-PER|O"), ("Elm", "B-LOC_part")]
    assert read(content, "not from 'POS.PosValue'") == expected
    assert read(content * 2, label_column="value") == expected * 2
    assert read(content, label_column="PosValue")[0][1] == "NNP|NNP|NNP|NNP|SYM"
    assert "line 6: 4 columns" in refusal(webanno([ENTITIES], ["1 Elm _"]))
    assert "no annotated spans" in refusal(webanno([ENTITIES], ["1 Elm _ _"]))


def test_webanno_with_stacked_and_partial_spans_and_a_layer_without_features(read):
    rows = ["1 Elm ORG[1]|LOC[2]", "2 Bank ORG[1]", "3 ex-Oslo _", "3.1 Oslo LOC"]
    content = webanno(["#T_SP=webanno.custom.Thing|kind"], rows)
    assert read(content, "line 9: widened 1 span", "left out 1 span") == [("Elm|Bank|ex-Oslo", "B-ORG|I-ORG|B-LOC")]
    content = webanno(["#T_SP=webanno.custom.Quote|"], ["1 Go *[1]", "2 on *[1]", "3 then _"])
    assert read(content) == [("Go|on|then", "B-Quote|I-Quote|O")]


def test_webanno_whose_values_are_tags(read):
    content = webanno([ENTITIES], ["1 Mira * B-PER", "2 Voss * I-PER", "3 won _ _"])
    assert read(content) == [("Mira|Voss|won", "B-PER|I-PER|O")]


def test_ids_and_offsets_are_never_the_tokens(read):
    assert read("1-1\t0-4\tOslo\tB-LOC\n1-2\t5-8\twon\tO\n") == [("Oslo|won", "B-LOC|O")]


@pytest.mark.parametrize(("written", "counted"), [("\r\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r\n"), ("\n", "\n")])
@pytest.mark.parametrize("emoji", ["x", "xx"])
def test_offsets_however_they_count_line_ends_and_emoji(read, written, counted, emoji):
    def row(start):
        shift = len(start.replace("\n", counted).replace("🙂", emoji))
        spans = [[span["start"] + shift, span["end"] + shift, span["label"]] for span in SPANS]
        return {"text": start.replace("\n", written) + TEXT, "label": spans}

    rows = read(lines([row("Dear all\n\n🙂\n"), row("Hello\n"), row("")]))
    assert [tags for _, tags in rows] == [f"O|O|O|{TAGGED[1]}", f"O|{TAGGED[1]}", TAGGED[1]]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"nlu": {"patterns": [{"name": "zip"}], "list": [{"text": t, "intent": i} for t, i in TEA]}}),
        json.dumps({"data": {"v2": {"rows": [{"text": t, "label": i} for t, i in TEA]}}}),
        lines({"input": {"text": t}, "output": {"label": i}} for t, i in TEA),
        lines({"doc": {"id": 1, "body": t}, "label": i} for t, i in TEA),
        json.dumps({"v": 1, "data": {t: {"text": t, "label": i} for t, i in TEA}}),
        json.dumps({"documents": [{"id": 1, "sentences": [{"text": t, "label": i} for t, i in TEA]}]}),
        json.dumps([{"intent": i, "description": "a b c d", "examples": [{"text": t}]} for t, i in TEA]),
        lines({"text": t, "label": i, "comments": [{"text": "a"}, {"text": "b"}]} for t, i in TEA),
    ],
)
def test_examples_and_texts_nested_in_json(read, content):
    assert read(content) == TEA


@pytest.mark.parametrize(
    "spans",
    [
        [{"startOffset": s["start"], "endOffset": s["end"], "label": s["label"]} for s in SPANS],
        [{"BeginOffset": s["start"], "EndOffset": s["end"], "Type": s["label"]} for s in SPANS],
        [{"offset": s["start"], "length": s["end"] - s["start"], "category": s["label"]} for s in SPANS],
        [{"label": s["label"], "location": {"start": s["start"], "end": s["end"]}} for s in SPANS],
        [{"display_name": s["label"], "a": {"b": {"start": str(s["start"]), "end": s["end"] * 1.0}}} for s in SPANS],
        [{"type": s["label"], "span": [s["start"], s["end"]]} for s in SPANS],
        {key: [s[key] for s in SPANS] for key in SPANS[0]},
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_spans_nested_under_any_name(read, spans, copies):
    row = {
        "source": TEXT,
        "job": {"notes": {"labels": [{"label": "PER"}], "found": spans}},
        "job-metadata": {"by": "a"},
    }
    assert read(lines([row] * copies), "--text-column 'source'") == [TAGGED] * copies


def test_an_intents_phrases_are_an_example_each(read):
    intents = [{"tag": "pos", "patterns": ["warm tea", "fine bread"]}, {"tag": "neg", "patterns": ["cold soup"]}]
    assert sorted(read(json.dumps({"intents": intents}), text_column="patterns")) == sorted(TEA)


def test_a_span_may_start_with_its_label(read):
    assert read(lines([{"text": TEXT, "entities": [["PER", 0, 9], ["LOC", 18, 22]]}])) == [TAGGED]


def test_a_models_guesses_are_not_taken_for_the_annotations(read):
    row = {"text": TEXT, "prediction": SPANS[:1], "annotation": SPANS}
    assert read(lines([row]), "'annotation', not from 'prediction'") == [TAGGED]


def test_rows_that_a_job_left_out_are_skipped(read):
    rows = [{"text": TEXT, "job": {"entities": SPANS}}, {"text": "Hi", "job": {"entities": []}}, {"text": "Ida left"}]
    assert read(lines(rows), "line 3: left out 1 example") == [TAGGED, ("Hi", "O")]


def test_ground_truths_classes_have_their_names(read):
    rows = [{"source": t, "job": 0, "job-metadata": {"class-name": label, "confidence": 0.9}} for t, label in TEA]
    assert read(lines(rows), "--text-column 'source'") == TEA
    maps = [{"0": "a", "4": "b"}, {"1": "c", "4": "b"}]
    rows = [{"source": "warm tea", "job": list(map(int, each)), "job-metadata": {"class-map": each}} for each in maps]
    assert read(lines(rows), text_column="source") == [("warm tea", "a|b"), ("warm tea", "c|b")]


@pytest.mark.parametrize("form", ["{0}/{2}", "{0}_{2}", "{0}|{2}", "{0}\\{2}", "{0}:{2}", "{0}|{1}|{2}", "{0}/{1}/{2}"])
def test_tags_joined_to_their_words(write, form):
    sentences = [
        [("Mira", "NNP", "B-PER"), ("and/or", "CC", "O"), ("|", "SYM", "O")],
        [("a_b", "NN", "O"), ("/", "X", "O")],
    ]
    path = write("".join(" ".join(form.format(*word) for word in words) + "\n" for words in sentences))
    assert read_dataset(path).to_dict() == {
        "tokens": [["Mira", "and/or", "|"], ["a_b", "/"]],
        "tags": [["B-PER", "O", "O"], ["O", "O"]],
    }


def test_a_tagged_word_a_line(read):
    assert read("Mira/B-PER\nflew/O\n\nIda/B-PER\n") == [("Mira|flew", "B-PER|O"), ("Ida", "B-PER")]


def test_a_table_of_tagged_words_is_a_table(read):
    assert read("text,label\n" + "a/DT dog/NN ran/VBD,x\n" * 3) == [("a/DT dog/NN ran/VBD", "x")] * 3


def test_parts_of_speech_joined_to_their_words(read, refusal):
    content = "\tThe/at dog/nn ran/vbd ./.\n\n\tA/at cat/nn sat/vbd\n"
    assert read(content) == [("The|dog|ran|.", "at|nn|vbd|."), ("A|cat|sat", "at|nn|vbd")]
    assert "line 4: 'so' is not of the form word/TAG" in refusal(content + "so it/pps\n")
    assert read("Oslo|NNP|B-LOC won|VBD|O\n", label_column=2) == [("Oslo|won", "NNP|VBD")]


@pytest.mark.parametrize("labels", [("1", "-1"), ("DRINK:hot", "FOOD:cold"), ("SPAM", "HAM")])
def test_a_label_a_space_and_the_text(read, labels):
    rows = list(zip(["warm tea, fine", "cold soup", "so, so", "a bun", "tea, hot"], labels * 3, strict=False))
    assert read("".join(f"{label} {text}\n" for text, label in rows)) == rows
    assert read("".join(f"{text} {label}\n" for text, label in rows)) == rows


@pytest.mark.parametrize("text", ["a fine film", "fine, long film"])
def test_a_file_that_is_sorted_by_label(read, text):
    rows = [(text, "1")] * 1100 + [("not this, no", "0")] * 1100
    assert read("".join(f"{label} {text}\n" for text, label in rows)) == rows


@pytest.mark.parametrize("labels", [("Good", "Bad", "Odd"), ("a", "b", "c")])
def test_words_as_labels_are_asked_for_if_both_ends_recur(read, refusal, labels):
    rows = [("warm tea", labels[0]), ("some cold soup", labels[1])] * 10 + [("a bun", labels[2])]
    first, last = ("".join(form.format(*row) for row in rows) for form in ("{1} {0}\n", "{0} {1}\n"))
    assert "set --label-column 1, and for its last, 2" in refusal(first)
    assert read(first, label_column=1) == read(last, label_column=2) == rows


@pytest.mark.parametrize("labels", [("ham", "spam", "odd"), ("a", "b", "c")])
def test_words_as_labels_of_which_one_is_rare(read, labels):
    rows = [(f"tea{n} and bun{n}", labels[n % 2]) for n in range(20)] + [("one bun", labels[2])]
    assert read("".join(f"{label} {text}\n" for text, label in rows), "the first word of each line") == rows
    assert read("".join(f"{text} {label}\n" for text, label in rows), "the last word of each line") == rows


def test_a_first_word_like_any_other_is_a_label_only_under_a_header_or_when_asked(read, refusal):
    questions = "What is tea?\nHow is it made?\nWhat is in it?\nHow hot is it?\n" * 5
    assert "--label-column 1" in refusal(questions)
    assert read(questions, label_column=1)[0] == ("is tea?", "What")
    assert read("label text\nNice warm tea\n") == [("warm tea", "Nice")]


def task(data, **controls):
    results = [{"from_name": name, "value": value} for name, values in controls.items() for value in values]
    return {"data": data, "annotations": [{"result": results}]}


def test_label_studios_controls_are_kept_apart(read):
    mood = [{"choices": ["calm"]}]
    about_span = [{"start": 0, "end": 9, "choices": ["sure"]}]
    tasks = [task({"text": TEXT}, mood=mood, names=STUDIO_SPANS, sure=about_span), task({"text": "Hi"}, mood=mood)]
    assert read(json.dumps(tasks), "column 'names', not from 'mood'") == [TAGGED, ("Hi", "O")]
    assert read(json.dumps(tasks), label_column="mood") == [(TEXT, "calm"), ("Hi", "calm")]
    tasks = [task({"text": "tea"}, mood=mood, topic=[{"choices": ["food"]}])]
    assert read(json.dumps(tasks), "not from 'topic'") == [("tea", "calm")]
    tasks = [task({"text": TEXT}, people=STUDIO_SPANS[:1], places=STUDIO_SPANS[1:])]
    assert read(json.dumps(tasks)) == [TAGGED]


def test_label_studios_annotations_overrule_imported_labels(read):
    tasks = [task({"text": text, "gold_label": "old"}, mood=[{"choices": [label]}]) for text, label in TEA]
    assert read(json.dumps(tasks)) == TEA
    assert read(json.dumps(tasks), label_column="gold_label")[0] == ("warm tea", "old")
    rows = [{"text": t, "gold_label": "old", "mood": label, "annotator": 1, "annotation_id": 7} for t, label in TEA]
    assert read(json.dumps(rows), "column 'mood', not from 'gold_label'") == TEA


@pytest.mark.parametrize("as_csv", [False, True])
def test_label_studios_flat_exports_mark_what_nobody_annotated(read, as_csv):
    rows = [
        {"text": TEXT, "id": 1, "label": STUDIO_SPANS[:1], "annotator": 1, "annotation_id": 1},
        {"text": TEXT, "id": 1, "label": STUDIO_SPANS, "annotator": 2, "annotation_id": 2},
        {"text": "Hi", "id": 2, "annotator": 1, "annotation_id": 3},
        {"text": "Ida left", "id": 3, "annotator": None, "annotation_id": None},
    ]
    content = json.dumps(rows)
    if as_csv:
        content = pd.DataFrame([row | {"label": json.dumps(row["label"])} if "label" in row else row for row in rows])
        content = content.to_csv(index=False)
    assert read(content, "skipped 1 example that nobody annotated", "disagree") == [TAGGED, ("Hi", "O")]


def test_texts_that_nobody_opened_are_left_out(read):
    done, bare = {"id": 1, "text": TEXT, "label": [[0, 9, "PER"]]}, {"id": 2, "text": "Ida left", "label": []}
    opened = [done, done, done, bare, done] * 16
    assert len(read(lines(opened + [bare] * 19), "lines 81, 82, 83, 84, 85, ...: left out 19 texts")) == 80
    assert len(read(lines(opened + [bare] * 400), "left out 400 texts")) == 80
    assert len(read(lines([bare] * 19 + opened + [bare] * 12 + opened), "left out 31 texts")) == 160
    assert len(read(lines([*opened, bare, bare]))) == 82
    assert len(read(lines([bare, done] * 4), "4 of 8 texts have no spans")) == 8
    assert len(read(lines([*opened, bare | {"label": None}]), "line 81: left out 1 example")) == 80
    assert len(read(lines([task({"text": TEXT}, label=STUDIO_SPANS), *[task({"text": "Hi"})] * 4]))) == 5


def test_texts_that_nobody_opened_do_not_teach_that_no_label_applies(read):
    sets = [["food"], ["food", "price"], ["price"], ["price", "food"], []] * 8 + [["food"]] + [[]] * 19
    rows = [{"id": number, "text": "tea", "label": labels, "Comments": []} for number, labels in enumerate(sets)]
    assert len(read(lines(rows), "19 rows with no label were skipped")) == 41
    assert len(read(lines(rows[:42]))) == 42


def question(text, label, answer):
    return {"text": text, "label": label, "answer": answer, "_input_hash": len(text)}


def test_prodigys_reject_is_the_other_class(read):
    records = [question("tea", "FOOD", "accept"), question("a bus", "FOOD", "reject"), question("?", "FOOD", "ignore")]
    assert read(lines(records), "line 3: skipped 1 example") == [("tea", "FOOD"), ("a bus", "not_FOOD")]


def test_prodigys_passes_over_several_labels_are_merged(read):
    answers = {"tea": ("accept", "accept"), "a bus": ("reject", "reject"), "soup": ("accept", "reject")}
    records = [question(t, label, answers[t][n]) for n, label in enumerate(["FOOD", "HOT"]) for t in answers]
    assert read(lines(records)) == [("tea", "FOOD|HOT"), ("a bus", ""), ("soup", "FOOD")]


def test_prodigys_answers_that_disagree_or_are_missing_are_told(read):
    records = [
        question("tea", "FOOD", "reject"),
        question("a bus", "FOOD", "reject"),
        question("tea", "FOOD", "accept"),
    ]
    assert read(lines(records), "line 3: the annotations of 1 example disagree") == [
        ("tea", "FOOD"),
        ("a bus", "not_FOOD"),
    ]
    records = [question("tea", "FOOD", "accept"), question("a bus", "HOT", "reject")]
    assert read(lines(records), "not asked about counts as a no") == [("tea", "FOOD"), ("a bus", "")]


def test_prodigys_answers_may_be_the_labels(read):
    rows = [("tea", "accept"), ("a bus", "reject")]
    assert read(lines({"text": text, "answer": answer, "_task_hash": 1} for text, answer in rows)) == rows
    assert read(lines(question(text, "FOOD", answer) for text, answer in rows), label_column="answer") == rows


def test_a_span_that_prodigy_accepted_and_then_rejected_is_left_out(read):
    steps = [(SPANS[0], "accept"), (SPANS[1], "accept"), (SPANS[1], "reject")]
    records = [question(TEXT, span["label"], answer) | {"spans": [span], "_view_id": "ner"} for span, answer in steps]
    assert read(lines(records), "is tagged O", "line 3: skipped") == [(TAGGED[0], "B-PER|I-PER|O|O|O|O")]


def test_prodigys_single_spans_are_merged(read):
    spans = [*SPANS, {"start": 10, "end": 14, "label": "LOC"}]
    answers = ("accept", "accept", "reject")
    records = [
        {"text": TEXT, "spans": [s], "answer": a, "_view_id": "ner"} for s, a in zip(spans, answers, strict=True)
    ]
    assert read(lines(records), "any other entity in them is tagged O", "line 3: skipped") == [TAGGED]


def test_a_flat_export_that_nobody_annotated(write):
    with pytest.raises(InputError, match="none was annotated"):
        read_dataset(write("annotation_id,id,text,label\n,1,tea,\n"))


@pytest.mark.parametrize("spans", [SPANS, [list(span.values()) for span in SPANS]])
def test_a_row_without_the_object_that_holds_the_spans_is_skipped(read, spans):
    rows = [{"text": TEXT, "job": {"entities": spans}}, {"text": "Ida left"}]
    assert read(lines(rows), "line 2: left out 1 example") == [TAGGED]


def test_spans_within_a_list_of_one_annotation(read, refusal):
    done = {"annotator": "a", "spans": SPANS}
    rows = [{"text": TEXT, "annotations": [done]}, {"text": "Ida left", "annotations": []}]
    assert read(lines(rows), "line 2: left out 1 example") == [TAGGED]
    assert "is not a span" in refusal(lines([{"text": TEXT, "annotations": [done, done]}]))


@pytest.mark.parametrize("others", [{}, {"text": TEXT}])
def test_tokens_as_objects_with_their_tags(read, others):
    pairs = zip(*(column.split("|") for column in TAGGED), strict=True)
    row = {"tokens": [{"text": word, "ner": tag} for word, tag in pairs], **others}
    assert read(lines([row])) == [TAGGED]
    assert read(lines([row | {"text": TEXT, "spans": SPANS[:1]}])) == [(TAGGED[0], "B-PER|I-PER|O|O|O|O")]


@pytest.mark.parametrize("gap", ["NA", "NaN", "null"])
def test_a_missing_annotation_id_as_other_tools_write_it(read, gap):
    content = f"annotation_id,id,mood,text\n1,1,pos,warm tea\n2,2,neg,cold soup\n{gap},3,{gap},a bun\n"
    assert read(content, "skipped 1 example that nobody annotated") == TEA[:2]


def test_prodigys_reject_is_kept_beside_odd_records(read):
    records = [question("tea", 7, "accept"), question("a bus", 7, "reject"), {"text": "Hi", "answer": "accept"}]
    assert read(lines(records), "line 3: skipped") == [("tea", "7"), ("a bus", "not_7")]


def test_prodigys_answers_in_a_table(read):
    content = "text,label,answer\nwarm tea,FOOD,accept\na bus,FOOD,reject\n"
    assert read(content) == [("warm tea", "FOOD"), ("a bus", "not_FOOD")]


def test_webanno_without_its_header_is_refused(refusal):
    content = webanno([ENTITIES], ["1 Mira * PER[1]", "2 Voss * PER[1]", "3 won _ _"])
    assert "without its first lines" in refusal(content[content.index("#Text") :])


def test_a_few_lines_whose_labels_mostly_differ(read, refusal):
    rows = [("Who is it ?", "HUM:ind"), ("Where is it ?", "LOC:city"), ("Why ?", "DESC:why"), ("Who won ?", "HUM:ind")]
    assert read("".join(f"{label} {text}\n" for text, label in rows)) == rows
    assert "no labels" in refusal("doc_1 Who is it ?\ndoc_2 Where is it ?\ndoc_3 Why ?\ndoc_1 Who won ?\n")

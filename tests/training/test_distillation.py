import json

import pytest
import tiny
import torch
import transformers
from datasets import Dataset
from tokenizers import ByteLevelBPETokenizer

from modeling_prism import InputError, Predictor, train
from modeling_prism.data.splits import Splits
from modeling_prism.training import distillation, teachers

WORDS = [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS]
SENTENCES = tiny.sentences(150, seed=5)


def bert(folder, labels, head="Token", **settings):
    """A BERT that reads 14 pieces at once. Without layers, it labels a piece whatever its window."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Os", "##lo", *(word for word in WORDS if word != "Oslo")]
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 1, "intermediate_size": 8, "max_position_embeddings": 16}
    settings = {"num_hidden_layers": 0, "initializer_range": 1.0, "id2label": dict(enumerate(labels))} | settings
    torch.manual_seed(0)
    model = getattr(transformers, f"BertFor{head}Classification")(
        transformers.BertConfig(vocab_size=len(pieces), **sizes, **settings)
    )
    if head == "Token":
        wanted = dict.fromkeys(tiny.PEOPLE, 1) | dict.fromkeys(["Os", "New", *tiny.PLACES], 2) | {"##lo": 1}
        model.bert.embeddings.position_embeddings.weight.data.zero_()
        model.bert.embeddings.token_type_embeddings.weight.data.zero_()
        model.bert.embeddings.word_embeddings.weight.data = torch.eye(32)[[wanted.get(piece, 0) for piece in pieces]]
        model.classifier.weight.data = torch.eye(32)[: len(labels)]
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def lesson(tagging, tmp_path):
    (tmp_path / "raw.txt").write_text("".join(" ".join(words) + "\n\n" for words, _ in SENTENCES))
    teacher = bert(tmp_path / "teacher", ["O", "I-per", "I-loc"])
    return tagging | {"teacher": teacher, "unlabeled_file": tmp_path / "raw.txt", "num_train_epochs": 4}


def record(folder):
    return json.loads((folder / "config.json").read_text())["provenance"]


def taught(folder, teacher, lines, tags=None):
    """The training split from these lines, beside labelled data that has `tags`."""
    (folder / "raw.txt").write_text("\n".join(lines))
    data = tags and Dataset.from_dict({"tokens": [["in"] * len(tags)], "tags": [tags]})
    lesson = distillation.Lesson(teacher, folder / "raw.txt", r"\S+", None)
    labelled = tags and Splits(None, data, None, "tagging", "gold.conll")
    return distillation.distil(lesson, labelled, folder / "out", data_seed=0).splits


def test_a_long_text_is_tagged_whole_by_each_words_first_piece(tmp_path):
    teacher = teachers.load_teacher(bert(tmp_path, ["O", "PER", "LOC"]))
    long, short = teacher([("Oslo", "met", "Ana", "\u200b", "Oslo") * 30, ("Li",)])
    assert long == ["LOC", "O", "PER", "O", "LOC"] * 30 and short == ["PER"]


def test_a_byte_level_teacher_tags_as_its_pipeline_does(tmp_path):
    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator(tiny.TEXTS, vocab_size=280, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    saved = json.loads(backend.to_str())["model"]
    tokenizer = transformers.RobertaTokenizer(vocab=saved["vocab"], merges=list(map(tuple, saved["merges"])))
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.RobertaConfig(vocab_size=300, num_labels=5, initializer_range=1.0, **sizes)
    torch.manual_seed(0)
    transformers.RobertaForTokenClassification(config).save_pretrained(tmp_path)
    tagger = transformers.pipeline("token-classification", str(tmp_path), ignore_labels=[])
    texts = [tuple(words) for words, _ in SENTENCES[:20]] + [(word, "met", "Ana") for word in "東京Éñ🙂"]
    for words, tags in zip(texts, teachers.load_teacher(tmp_path)(texts), strict=True):
        text = " ".join(words)
        pieces = [piece for piece in tagger(text) if piece["end"] > piece["start"]]
        firsts = {piece["start"]: piece["entity"] for piece in reversed(pieces)}  # a character's bytes share a start
        assert tags == [tag for start, tag in sorted(firsts.items()) if f" {text}"[start] == " "]


def test_a_tagger_is_distilled_without_labelled_data(lesson):
    metrics = train(**lesson | {"train_file": None, "test_file": None})
    assert metrics["eval_f1"] > 0.9 and "test_f1" not in metrics
    assert Predictor(lesson["output_dir"])(["Ana Li flew to Oslo."])[0]["tags"][:5] == [
        *("B-per", "I-per", "O", "O", "B-loc")
    ]
    card = (lesson["output_dir"] / "README.md").read_text()
    assert "model-labelled" in card and "agrees with the teacher" in card
    assert "--teacher teacher --unlabeled-file raw.txt" in card and str(lesson["teacher"].parent) not in card


@pytest.mark.parametrize("labelled", [0, 10])
def test_the_teachers_labels_take_the_datas_names_and_held_out_texts_are_not_learned(lesson, tmp_path, labelled):
    few = tiny.write_conll(tmp_path / "few.conll", labelled, seed=2) if labelled else None
    tested = [" ".join(words) for words, _ in tiny.sentences(30, seed=1)]
    with lesson["unlabeled_file"].open("a") as file:
        file.write("\n".join(text.replace(" .", ".") for text in tested))
    assert train(**lesson | {"train_file": few})["test_f1"] > 0.9
    found = record(lesson["output_dir"])
    (answers,) = lesson["output_dir"].glob("teacher-*.jsonl")
    asked = {" ".join(json.loads(line)["text"]) for line in answers.read_text().splitlines()}
    assert not asked & set(tested) and found["teacher"]["validation"] == (not labelled)
    assert found["sizes"]["train"] + found["sizes"]["validation"] == len(asked) + labelled
    assert not labelled or found["teacher"]["examples"] == len(asked)


@pytest.mark.parametrize(
    ("labels", "tags", "text", "expected"),
    [
        (["O", "PER", "LOC"], tiny.TAGS, "Ana Li Oslo", ["B-PER", "I-PER", "B-LOC"]),
        (["O", "N", "V"], ["O", "N", "V"], "Ana met Oslo", ["N", "O", "V"]),
        (["x", "a", "A"], ["X", "a", "A"], "Ana met Oslo", ["a", "X", "A"]),
        (["O", "B-PER", "[PAD]", "I-PER"], ["O", "B-PER"], "Ana met Oslo", ["B-PER", "O", "O"]),
        (["O", "B", "I"], ["O", "B-ENTITY"], "Ana Oslo met", ["B-ENTITY", "I-ENTITY", "O"]),
        (["O", "B-entity", "I-entity"], ["O", "B", "I"], "Ana Oslo met", ["B", "I", "O"]),
    ],
)
def test_the_teachers_tags_take_the_datas_scheme(tmp_path, labels, tags, text, expected):
    assert taught(tmp_path, bert(tmp_path / "teacher", labels), [text], tags).train["tags"][:] == [expected]


def test_a_stray_label_among_span_tags_is_o_without_labelled_data(tmp_path):
    teacher = bert(tmp_path / "teacher", ["O", "B-PER", "X", "I-PER"])
    splits = taught(tmp_path, teacher, [f"{person} met Oslo" for person in tiny.PEOPLE])
    assert splits.train["tags"][:] == [["B-PER", "O", "O"]] * 4


def test_held_out_data_is_not_named_as_the_training_data(tmp_path):
    assert taught(tmp_path, bert(tmp_path / "teacher", ["O", "PER", "LOC"]), ["Ana"], tiny.TAGS).name == "raw.txt"


def test_a_line_without_its_tab_among_pairs_is_refused(tmp_path):
    teacher = bert(tmp_path / "teacher", ["no", "yes"], "Sequence")
    with pytest.raises(InputError, match="line 3: the task has pairs"):
        taught(tmp_path, teacher, ["Ana\tOslo", "Li\tRome", "Ken Lima", "Omar\tCairo"])


def test_a_killed_teacher_goes_on_where_it_stopped(lesson, monkeypatch):
    train(**lesson, max_steps=1)
    (answers,) = lesson["output_dir"].glob("teacher-*.jsonl")
    whole, asked, usual = answers.read_bytes(), [], teachers._Transformer._tags
    answers.write_bytes(whole[:-1])
    monkeypatch.setattr(teachers._Transformer, "_tags", lambda self, texts: asked.extend(texts) or usual(self, texts))
    train(**lesson, max_steps=1, overwrite_output_dir=True)
    assert len(asked) == 1 and answers.read_bytes() == whole


def test_spans_that_the_data_lacks_become_o(lesson, tmp_path):
    text = lesson["train_file"].read_text()
    lesson["train_file"].write_text(text.replace("B-LOC", "O").replace("I-LOC", "O"))
    with pytest.warns(UserWarning, match="lacks the teacher's 'loc'"):
        assert train(**lesson | {"test_file": None})["eval_f1"] > 0.9


@pytest.mark.parametrize("pairs", [False, True])
def test_a_classifier_labels_as_its_pipeline_does_and_is_distilled(lesson, tmp_path, pairs):
    folder = bert(tmp_path / "classifier", ["no", "yes"], "Sequence", num_hidden_layers=1)
    texts = [(" ".join(words[:3]), words[-2])[: 1 + pairs] for words, _ in SENTENCES]
    expected = transformers.pipeline("text-classification", str(folder))(
        [dict(zip(("text", "text_pair"), text, strict=False)) for text in texts]
    )
    teacher = teachers.load_teacher(folder)
    assert teacher(texts) == [each["label"] for each in expected]
    with pytest.warns(UserWarning, match="only the first 14 pieces"):
        teacher([("Ana " * 50,)])

    first = tiny.write_csv(tmp_path / "first.csv", 200, 0, pairs)
    train(**lesson | {"train_file": first, "test_file": None, "teacher": None, "unlabeled_file": None})
    rows = tiny.write_csv(tmp_path / "rows.csv", 200, 1, pairs).read_text().splitlines()[1:]
    lesson["unlabeled_file"].write_text("\n".join("\t".join(row.split(",")[:-1]) for row in rows))
    again = {"train_file": None, "test_file": None, "teacher": lesson["output_dir"], "output_dir": tmp_path / "pupil"}
    train(**lesson | again | {"num_train_epochs": 12, "learning_rate": 0.01})
    labels = [
        [each["label"] for each in Predictor(model)(lesson["unlabeled_file"].read_text().splitlines())]
        for model in (again["teacher"], again["output_dir"])
    ]
    assert sum(map(str.__eq__, *labels)) > 0.9 * len(rows)


def test_classes_that_are_numbers_are_the_teachers_in_order(lesson, tmp_path, capsys):
    rows = tiny.write_csv(tmp_path / "rows.csv").read_text().replace(",likes", ",0").replace(",hates", ",1")
    (tmp_path / "rows.csv").write_text(rows)
    teacher = bert(tmp_path / "classifier", ["no", "yes"], "Sequence")
    train(**lesson | {"train_file": tmp_path / "rows.csv", "test_file": None, "teacher": teacher}, max_steps=1)
    assert Predictor(lesson["output_dir"])._task.labels == ["0", "1"] and "in that order" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: {"teacher": None}, "Give both"),
        (lambda folder: {"teacher": folder}, "no readable config.json"),
        (lambda folder: {"teacher": bert(folder / "t", ["a", "b"], "Sequence")}, "is a text classifier"),
        (lambda folder: {"teacher": bert(folder / "t", ["a"], "Sequence")}, "does not choose one class"),
        (lambda folder: {"teacher": bert(folder / "t", ["O", "B-PER", "B-ORG"])}, "lacks the data's 'LOC'"),
        (lambda folder: {"unlabeled_file": folder / "missing.txt"}, "doesn't exist"),
        (lambda folder: {"facets": [folder / "missing.txt"]}, "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_the_teacher_starts(lesson, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        train(**lesson | change(tmp_path))
    assert not lesson["output_dir"].exists()

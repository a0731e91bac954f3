import gzip
import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import transformers
from datasets import Dataset
from safetensors.numpy import load_file
from tiny_teachers import SENTENCES, bare_encoder, bert, roberta

from modeling_prism import InputError, Predictor, load_facet, train
from modeling_prism.data.splits import Splits
from modeling_prism.training import trainer
from modeling_prism.training.muon import muon_optimizer
from modeling_prism.training.recipe import Recipe
from modeling_prism.training.teachers import choosing, context, fine_tuning, loss, stages, teach, word_facet
from modeling_prism.training.teachers.choosing import ready_teacher
from modeling_prism.training.teachers.encoder import TeacherEncoder
from modeling_prism.training.teachers.raw_text import RawFile, read_raw_text
from modeling_prism.training.teachers.ready import TransformerTeacher


@pytest.fixture
def quick_fitting(monkeypatch):
    """An encoder of random weights needs higher rates than a pretrained one, and fewer steps for so small a task."""
    monkeypatch.setattr(fine_tuning, "ENCODER_RATE", 1e-2)
    monkeypatch.setattr(fine_tuning, "HEAD_RATE", 2e-2)
    monkeypatch.setattr(fine_tuning, "_MOST_CPU_STEPS", 60)


@pytest.fixture
def lesson(tagging, tmp_path):
    (tmp_path / "raw.txt").write_text("".join(" ".join(words) + "\n\n" for words, _ in SENTENCES))
    teacher = bert(tmp_path / "teacher", ["O", "I-per", "I-loc"])
    return tagging | {"teacher": teacher, "unlabeled_file": tmp_path / "raw.txt", "num_train_epochs": 4}


def record(folder):
    return json.loads((folder / "config.json").read_text())["provenance"]


def taught(folder, teacher, lines, tags=None):
    """What the teacher makes of these lines, beside validation data that has `tags`."""
    (folder / "raw.txt").write_text("\n".join(lines))
    data = tags and Dataset.from_dict({"tokens": [["in"] * len(tags)], "tags": [tags]})
    labelled = tags and Splits(None, data, None, "tagging", "gold.conll")
    recipe = Recipe(token_pattern=r"\S+")
    splits, recipe, _ = teach(teacher, folder / "raw.txt", labelled, recipe, folder / "out", encoding=None)
    return splits, recipe.taught


def best(teacher, texts):
    return [np.array(teacher.kind.labels)[logits.argmax(axis=-1)].tolist() for logits in teacher(texts)]


def sampled(path, budget, kind="text", labelled=()):
    options = {"kind": kind, "token_pattern": r"\S+", "documents": False, "labelled": labelled, "budget": budget}
    return read_raw_text(RawFile.from_spec(path, None), **options)


def test_a_long_text_is_tagged_whole_by_each_words_first_piece(tmp_path):
    teacher = ready_teacher(bert(tmp_path, ["O", "PER", "LOC"]))
    long, short = best(teacher, [("Oslo", "met", "Ana", "\u200b", "Oslo") * 30, ("Li",)])
    assert long == ["LOC", "O", "PER", "O", "LOC"] * 30 and short == ["PER"]


def test_a_byte_level_teacher_tags_as_its_pipeline_does(tmp_path):
    roberta(tmp_path, transformers.RobertaForTokenClassification, num_labels=5)
    tagger = transformers.pipeline("token-classification", str(tmp_path), ignore_labels=[])
    texts = [tuple(words) for words, _ in SENTENCES[:20]] + [(word, "met", "Ana") for word in "東京Éñ🙂"]
    for words, tags in zip(texts, best(ready_teacher(tmp_path), texts), strict=True):
        text = " ".join(words)
        pieces = [piece for piece in tagger(text) if piece["end"] > piece["start"]]
        firsts = {piece["start"]: piece["entity"] for piece in reversed(pieces)}  # a character's bytes share a start
        assert tags == [tag for start, tag in sorted(firsts.items()) if f" {text}"[start] == " "]


def test_a_fitted_byte_level_teacher_reads_a_text_as_it_was_pretrained_to(lesson, tmp_path, quick_fitting):
    encoder = roberta(tmp_path / "encoder", transformers.RobertaModel)
    train(**lesson | {"teacher": encoder, "num_train_epochs": 1})
    (fitted,) = lesson["output_dir"].glob("teacher-*/model")
    (window,) = ready_teacher(fitted).windows([("Ana", "met", "Li")])
    assert window.inputs["input_ids"] == transformers.AutoTokenizer.from_pretrained(encoder)("Ana met Li").input_ids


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
    sizes = found["sizes"]
    if labelled:  # the held-out rows were trained on at the end
        assert found["trained_on_held_out"] and sizes["train"] == labelled
    else:
        assert sizes["train"] + sizes["validation"] == len(asked)
    assert found["teacher"]["metrics"]["test_f1"] == 1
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
    splits, soft = taught(tmp_path, bert(tmp_path / "teacher", labels), [text], tags)
    assert splits.train["tags"][:] == [expected]
    assert [soft.labels[number] for number in soft.targets[0].argmax(axis=1)] == expected


def test_a_stray_label_among_span_tags_is_o_without_labelled_data(tmp_path):
    teacher = bert(tmp_path / "teacher", ["O", "B-PER", "X", "I-PER"])
    splits, _ = taught(tmp_path, teacher, [f"{person} met Oslo" for person in tiny.PEOPLE])
    assert splits.train["tags"][:] == [["B-PER", "O", "O"]] * 4


def test_held_out_data_is_not_named_as_the_training_data(tmp_path):
    assert taught(tmp_path, bert(tmp_path / "teacher", ["O", "PER", "LOC"]), ["Ana"], tiny.TAGS)[0].name == "raw.txt"


def test_a_line_without_its_tab_among_pairs_is_refused(tmp_path):
    teacher = bert(tmp_path / "teacher", ["no", "yes"], "Sequence")
    with pytest.raises(InputError, match="line 3: the task has pairs"):
        taught(tmp_path, teacher, ["Ana\tOslo", "Li\tRome", "Ken Lima", "Omar\tCairo"])


def test_a_killed_teacher_goes_on_where_it_stopped(lesson, monkeypatch):
    train(**lesson, max_steps=1)
    (answers,) = lesson["output_dir"].glob("teacher-*.jsonl")
    whole, asked, usual = answers.read_bytes(), [], TransformerTeacher.__call__
    answers.write_bytes(whole[:-1])
    monkeypatch.setattr("modeling_prism.training.teachers.stages.forecast", lambda *_: "")  # it times the teacher
    monkeypatch.setattr(TransformerTeacher, "__call__", lambda self, texts: asked.extend(texts) or usual(self, texts))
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
    teacher = ready_teacher(folder)
    assert best(teacher, texts) == [each["label"] for each in expected]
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
    assert Predictor(lesson["output_dir"]).labels == ["0", "1"] and "in that order" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: {"teacher": None}, "auto chooses one"),
        (lambda folder: {"teacher": "auto", "train_file": None}, "must first learn from labelled data"),
        (lambda folder: {"train_file": None, "unlabeled_file": None}, "nothing to label"),
        (lambda folder: {"unlabeled_file": f"{folder}/raw.txt,limit=0"}, "a number of words above 0"),
        (lambda folder: {"teacher": folder}, "no readable config.json"),
        (lambda folder: {"teacher": bert(folder / "t", ["a", "b"], "Sequence")}, "is a classifier"),
        (lambda folder: {"teacher": bert(folder / "t", ["a"], "Sequence")}, "is a regressor"),
        (lambda folder: {"teacher": bert(folder / "t", ["O", "B-PER", "B-ORG"])}, "lacks the data's 'LOC'"),
        (lambda folder: {"unlabeled_file": folder / "missing.txt"}, "doesn't exist"),
        (lambda folder: {"facets": [folder / "missing.txt"]}, "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_the_teacher_starts(lesson, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        train(**lesson | change(tmp_path))
    assert not lesson["output_dir"].exists()


@pytest.mark.parametrize("is_slow", [False, True])  # a slow one reads in int8, where the processor suits that
def test_auto_fits_an_encoder_whose_facet_has_no_held_out_word(
    is_slow, lesson, tmp_path, monkeypatch, capsys, quick_fitting
):
    monkeypatch.setattr(TeacherEncoder, "is_slow", is_slow)
    monkeypatch.setattr(choosing, "language_of", lambda train: "toy")
    monkeypatch.setitem(choosing.ENCODERS, "toy", str(bare_encoder(tmp_path / "encoder")))
    with lesson["test_file"].open("a") as file:
        file.write("\nZed B-PER\nflew O\n" * 2)
    with lesson["unlabeled_file"].open("a") as file:
        file.write("Zed flew\nZed  flew\nYara met Ana\nYARA met Once\n")
    assert train(**lesson | {"teacher": "auto"})["test_f1"] > 0.9

    found, printed = record(lesson["output_dir"])["teacher"], capsys.readouterr()
    assert (found["name"], found["fitting"], found["facet"]) == ("encoder", "fine-tuned", True)
    assert found["metrics"]["test_f1"] > 0.8 and not printed.out
    assert "The teacher will take" in printed.err and "its teacher" in printed.err
    (facet,) = lesson["output_dir"].glob("teacher-*/facet-*")
    listed = set(load_facet(facet).words)
    assert {"Yara", "Apple"} <= listed and not {"Zed", "flew", "Once"} & listed
    (fitted,) = lesson["output_dir"].glob("teacher-*/model")
    assert transformers.pipeline("token-classification", str(fitted))("Ana flew to Lima .")[0]["entity"] == "B-PER"

    monkeypatch.setattr(transformers.BertModel, "forward", None)  # another seed finds every stage done
    train(**lesson | {"teacher": "auto"}, seed=1, max_steps=1, overwrite_output_dir=True)


@pytest.mark.parametrize("is_resumed", [False, True])
def test_the_facet_is_the_fitted_teachers(is_resumed, lesson, tmp_path, quick_fitting):
    lesson |= {"teacher": bare_encoder(tmp_path / "encoder"), "max_steps": 1, "overwrite_output_dir": True}
    train(**lesson)
    (folder,) = lesson["output_dir"].glob("teacher-*/facet-*")
    if is_resumed:
        shutil.rmtree(folder)
        train(**lesson)

    lent = load_facet(folder)
    words = list(lent.words)
    fitted = TeacherEncoder(folder.with_name("model"), transformers.AutoModelForTokenClassification)
    expected = word_facet.Lender(fitted, "fitted", {}, True, tmp_path).facet(words)
    np.testing.assert_allclose(lent.embed(words), expected.embed(words), atol=1e-4)


def test_the_teachers_facet_has_its_licence(lesson):
    (lesson["teacher"] / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    train(**lesson, max_steps=1)
    assert "cc-by-nc-4.0" in (lesson["output_dir"] / "README.md").read_text()


def test_a_labelled_paragraph_is_left_out_of_the_raw_text_whole(tmp_path):
    paragraph = " ".join(f"Patient {number} had a fever." for number in range(50))
    (tmp_path / "raw.txt").write_text(f"{paragraph}\nSomething else\n")
    labelled = [Dataset.from_dict({"tokens": [paragraph.split()]})]
    raw = sampled(tmp_path / "raw.txt", 1000, "tagging", labelled)
    assert (raw.texts, raw.repeats) == ([("Something", "else")], 1)


def test_a_sentence_encoder_that_is_out_of_reach_lends_nothing(tmp_path, monkeypatch):
    table = load_facet(bare_encoder(tmp_path / "encoder"))
    table.origin["source"] = str(tmp_path / "gone")
    monkeypatch.setattr(word_facet, "SENTENCE_ENCODER", table.origin["source"])
    with pytest.warns(UserWarning, match="gone cannot be loaded, so they lend no facet"):
        assert word_facet.sentence_lender([table], tmp_path) is None


def test_the_sentence_encoder_among_a_taggers_facets_lends_a_facet_too(lesson, tmp_path, monkeypatch):
    source = str(bare_encoder(tmp_path / "encoder"))
    monkeypatch.setattr(word_facet, "SENTENCE_ENCODER", source)
    table = load_facet(source, name="small")
    table.origin |= {"source": source, "license": "mit"}
    lesson["facets"].append(table)
    assert train(**lesson)["test_f1"] > 0.9

    *_, own, second = json.loads((lesson["output_dir"] / "config.json").read_text())["facets"]
    assert (own["name"], second["name"]) == ("teacher", "small-words")
    assert (second["origin"]["source"], second["origin"]["license"]) == (source, "mit")
    assert "small-words, holds a sentence encoder's" in (lesson["output_dir"] / "README.md").read_text()
    facets = [load_facet(folder) for folder in lesson["output_dir"].glob("teacher-*/**/facet-*")]
    assert len(facets) == 2 and facets[0].words == facets[1].words

    monkeypatch.setattr(transformers.BertModel, "forward", None)  # both are kept for the next run
    train(**lesson, max_steps=1, overwrite_output_dir=True)


@pytest.mark.parametrize(("is_new", "has_labels"), [(True, True), (True, False), (False, True)])
def test_only_a_new_tagger_with_labels_chooses_among_its_teachers_tags(is_new, has_labels, lesson, monkeypatch):
    monkeypatch.setattr(trainer, "_as_evidence", chose := Mock(wraps=trainer._as_evidence))
    if not is_new:
        lesson["model_name_or_path"] = tiny.save(lesson["output_dir"].with_name("saved"), crf=True)
        del lesson["facets"], lesson["embedding_dim"], lesson["hidden_size"]
    train(**lesson | ({} if has_labels else {"train_file": None}), max_steps=3)
    assert chose.called == (is_new and has_labels)


@pytest.mark.parametrize(("has_many_labels", "crf"), [(False, False), (True, False), (True, True)])
def test_beside_many_labels_a_teacher_fades(has_many_labels, crf, lesson, monkeypatch):
    weights, softened = [], loss.softened_cross_entropy

    def watched(*args, **kwargs):
        total = softened(*args, **kwargs)
        total.register_hook(lambda gradient: weights.append(gradient.item()))
        return total

    monkeypatch.setattr(loss, "softened_cross_entropy", watched)
    monkeypatch.setattr(stages, "MANY_WORDS", 10 if has_many_labels else 10_000)
    assert train(**lesson | {"validation_file": None, "crf": crf})["test_f1"] > 0.9  # so there is a last stage too
    assert record(lesson["output_dir"])["teacher"]["facet"]
    shares = np.array(weights) / weights[0]
    if has_many_labels:
        assert (np.diff(shares) < 0).all() and 0 < shares[-1] < 0.05
    else:
        assert shares.min() > 0.8

    train(**lesson | {"unlabeled_file": None}, max_steps=1, overwrite_output_dir=True)
    assert record(lesson["output_dir"])["teacher"]["facet"]  # without raw text, that is all that it can give


def test_a_killed_fitting_resumes_to_the_same_teacher(lesson, tmp_path, monkeypatch, quick_fitting):
    monkeypatch.setattr(fine_tuning, "_MOST_CPU_STEPS", 12)
    monkeypatch.setattr(fine_tuning, "_STEPS_A_CHECKPOINT", 6)
    lesson |= {"teacher": bare_encoder(tmp_path / "encoder"), "unlabeled_file": None, "max_steps": 1}
    train(**lesson | {"output_dir": tmp_path / "whole"})
    steps = []

    def on_step_end(self, args, state, *_, **__):
        steps.append(state.global_step)
        if len(steps) == 8:
            raise KeyboardInterrupt

    monkeypatch.setattr(fine_tuning._ProgressBar, "on_step_end", on_step_end)
    with pytest.raises(KeyboardInterrupt):
        train(**lesson)
    train(**lesson)
    assert steps == [*range(1, 9), *range(7, 13)]
    whole, resumed = (path.read_bytes() for path in tmp_path.glob("*/teacher-*/model/model.safetensors"))
    assert whole == resumed


def write_task(path, problem, count, seed):
    """Texts whose verb is their class, whose people are their labels, or whose verb is worth 100 or 300."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        people, verb = rng.choice(tiny.PEOPLE[:3], 2).tolist(), str(rng.choice(["likes", "hates"]))
        label = {"classes": verb, "labels": sorted(set(people)), "scores": 100.5 + 200 * (verb == "likes")}[problem]
        rows.append({"text": " ".join([*people, verb, *rng.choice(tiny.PLACES, 2)]), "label": label})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [row["text"] for row in rows]


@pytest.mark.parametrize(
    ("problem", "fitting", "metric"),
    [
        ("classes", "frozen", "accuracy"),
        ("labels", "frozen", "micro_f1"),
        ("scores", "frozen", "pearson"),
        ("labels", "fine-tuned", "micro_f1"),
        ("scores", "fine-tuned", "pearson"),
    ],
)
def test_every_kind_of_task_is_taught(lesson, tmp_path, problem, fitting, metric, quick_fitting):
    write_task(tmp_path / "train.jsonl", problem, 100, seed=0)
    write_task(tmp_path / "test.jsonl", problem, 30, seed=1)
    lesson["unlabeled_file"].write_text("\n".join(write_task(tmp_path / "raw.jsonl", problem, 200, seed=2)))
    lesson |= {"train_file": tmp_path / "train.jsonl", "test_file": tmp_path / "test.jsonl"}
    lesson |= {"problem_type": "regression"} if problem == "scores" else {}
    metrics = train(**lesson | {"teacher": bare_encoder(tmp_path / "encoder", for_sentences=fitting == "frozen")})
    found = record(lesson["output_dir"])["teacher"]
    assert found["fitting"] == fitting and found["examples"] > 50
    assert min(metrics[f"test_{metric}"], found["metrics"][f"test_{metric}"]) > 0.85
    if problem == "scores":  # both answer in the data's units, whose variance is 10,000
        assert max(metrics["test_mse"], found["metrics"]["test_mse"]) < 5000


@pytest.mark.parametrize(
    ("words", "hints", "epochs", "decay"),
    [(15_000, None, 12, 0.3), (15_000, {}, 20, 0.3), (200_000, None, 6, 0.1), (200_000, {}, 12, 0.1)],
)
def test_a_taught_tagger_with_few_labels_gets_more_epochs_and_weight_decay(words, hints, epochs, decay):
    sentence = {"tokens": ["Ana"] * 100, "tags": ["B-PER"] * 100}
    splits = Splits(Dataset.from_list([sentence] * (words // 100)), None, None, "tagging", "train.conll")
    arguments = Recipe(taught=Mock(), hints=hints).preset_for(splits).arguments
    assert (arguments["num_train_epochs"], arguments["weight_decay"]) == (epochs, decay)


@pytest.mark.parametrize(("many", "dropout"), [(50, 0.1), (1000, 0.3)])
def test_a_classifier_learns_many_raw_texts_with_muon_and_less_dropout(lesson, tmp_path, monkeypatch, many, dropout):
    monkeypatch.setattr("modeling_prism.training.presets._MANY_TAUGHT_TEXTS", many)
    monkeypatch.setattr("modeling_prism.training.trainer.muon_optimizer", made := Mock(wraps=muon_optimizer))
    write_task(tmp_path / "train.jsonl", "classes", 100, seed=0)
    lesson["unlabeled_file"].write_text("\n".join(write_task(tmp_path / "raw.jsonl", "classes", 200, seed=2)))
    del lesson["dropout"]
    lesson |= {"train_file": tmp_path / "train.jsonl", "test_file": None}
    metrics = train(**lesson | {"teacher": bare_encoder(tmp_path / "encoder", for_sentences=True)})
    assert metrics["eval_accuracy"] > 0.85
    assert made.called == (many == 50)
    assert json.loads((lesson["output_dir"] / "config.json").read_text())["dropout"] == dropout


def test_a_large_file_is_sampled_evenly_and_a_larger_budget_keeps_the_sample(tmp_path):
    path = tmp_path / "raw.txt.gz"
    path.write_bytes(gzip.compress("".join(f"line {number}\n" for number in range(20_000)).encode()))
    small, large = sampled(path, 2000), sampled(path, 4000)
    numbers = [int(text.split()[1]) for (text,) in small.texts]
    assert small.words == 2000 and small.is_sample and set(small.texts) < set(large.texts)
    assert numbers == sorted(numbers) and 400 < sum(number < 10_000 for number in numbers) < 600
    assert not sampled(path, 40_000).is_sample and RawFile.from_spec(f"{path},limit=5_000", None).limit == 5000


def test_a_long_line_is_cut_into_sentences_and_a_held_out_one_is_left_out(tmp_path):
    (tmp_path / "raw.txt").write_text(" ".join(f"Mr. Li flew to gate {number} today." for number in range(50)))
    test = Dataset.from_dict({"tokens": [["Mr.", "Li", "flew", "to", "gate", "7", "today", "."]]})
    raw = sampled(tmp_path / "raw.txt", 10_000, "tagging", [test])
    assert [text[5] for text in raw.texts] == [str(number) for number in range(50) if number != 7]


@pytest.mark.parametrize("crf", [False, True])
def test_a_fitted_tagger_reads_running_text_again_and_gives_hints(crf, lesson, tmp_path, monkeypatch, quick_fitting):
    lines = [f"{' '.join(words)} Thing{row // 2}" for row, (words, _) in enumerate(SENTENCES)]
    lesson["unlabeled_file"].write_text("\n".join(lines))
    monkeypatch.setattr(trainer, "hint_loss", hinted := Mock(wraps=trainer.hint_loss))
    monkeypatch.setattr(context, "mean_of_readings", averaged := Mock(wraps=context.mean_of_readings))
    lesson |= {"teacher": bare_encoder(tmp_path / "encoder"), "crf": crf, "overwrite_output_dir": True}
    assert train(**lesson)["test_f1"] > 0.9
    assert hinted.called and averaged.called
    assert "the teacher's inner states" in (lesson["output_dir"] / "README.md").read_text()
    assert not [name for name in load_file(lesson["output_dir"] / "model.safetensors") if "hint" in name]

    with monkeypatch.context() as patch:
        patch.setattr(transformers.BertModel, "forward", None)  # all is kept for the next run
        train(**lesson, max_steps=1)

    hinted.reset_mock(), averaged.reset_mock()
    monkeypatch.setattr(stages, "MANY_WORDS", 10)
    train(**lesson, max_steps=1)
    assert hinted.called and not averaged.called

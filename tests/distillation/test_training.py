"""`train` with a teacher."""

import json
import socket

import numpy as np
import pytest
import tiny
from tiny_teachers import bare_encoder, bert

from modeling_prism import InputError, Predictor, train
from modeling_prism.distillation import run, teachers


def record(folder):
    return json.loads((folder / "config.json").read_text())["provenance"]


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def test_a_tagger_is_distilled_without_labelled_data(lesson):
    (lesson["teacher"] / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    metrics = train(**lesson | {"train_file": None, "test_file": None})
    assert metrics["eval_f1"] > 0.9 and "test_f1" not in metrics
    (answer,) = Predictor(lesson["output_dir"])(["Ana Li flew to Oslo."])
    assert answer["tags"][:5] == ["B-per", "I-per", "O", "O", "B-loc"]
    found = record(lesson["output_dir"])["teacher"]
    assert found["validation"] and found["license"] == "cc-by-nc-4.0"
    card = (lesson["output_dir"] / "README.md").read_text()
    assert "model-labelled" in card and str(lesson["teacher"].parent) not in card


@pytest.mark.parametrize("labelled", [0, 10])
def test_the_teachers_labels_take_the_datas_names(lesson, tmp_path, labelled):
    few = tiny.write_conll(tmp_path / "few.conll", labelled, seed=2) if labelled else None
    assert train(**lesson | {"train_file": few})["test_f1"] > 0.9
    found = record(lesson["output_dir"])["teacher"]
    assert found["metrics"]["test_f1"] == 1 and found["validation"] == (not labelled)


def test_spans_that_the_data_lacks_become_o(lesson):
    text = lesson["train_file"].read_text()
    lesson["train_file"].write_text(text.replace("B-LOC", "O").replace("I-LOC", "O"))
    with pytest.warns(UserWarning, match="lacks the teacher's 'loc'"):
        assert train(**lesson | {"test_file": None})["eval_f1"] > 0.9


def test_classes_that_are_numbers_are_the_teachers_in_order(lesson, tmp_path, capsys):
    rows = tiny.write_csv(tmp_path / "rows.csv").read_text().replace(",likes", ",0").replace(",hates", ",1")
    (tmp_path / "rows.csv").write_text(rows)
    teacher = bert(tmp_path / "classifier", ["no", "yes"], "Sequence")
    train(**lesson | {"train_file": tmp_path / "rows.csv", "test_file": None, "teacher": teacher}, max_steps=1)
    assert Predictor(lesson["output_dir"]).labels == ["0", "1"] and "in that order" in capsys.readouterr().err


@pytest.mark.parametrize("pairs", [False, True])
def test_another_prism_can_teach(lesson, tmp_path, pairs):
    lesson |= {"train_file": None, "test_file": None}
    first = {"train_file": tiny.write_csv(tmp_path / "first.csv", 200, 0, pairs), "output_dir": tmp_path / "first"}
    train(**lesson | first | {"teacher": None, "unlabeled_file": None})
    rows = tiny.write_csv(tmp_path / "rows.csv", 200, 1, pairs).read_text().splitlines()[1:]
    lines = ["\t".join(row.split(",")[:-1]) for row in rows]
    lesson["unlabeled_file"].write_text("\n".join(lines))
    train(**lesson | {"teacher": tmp_path / "first", "num_train_epochs": 12, "learning_rate": 0.01})
    labels = [[each["label"] for each in Predictor(tmp_path / name)(lines)] for name in ("first", "out")]
    assert sum(map(str.__eq__, *labels)) > 0.9 * len(rows)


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
        (lambda folder: {"unlabeled_file": folder / "missing.txt"}, "does not exist"),
        (lambda folder: {"facets": [folder / "missing.txt"]}, "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_the_teacher_starts(lesson, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        train(**lesson | change(tmp_path))
    assert not lesson["output_dir"].exists()


@pytest.mark.parametrize("crf", [False, True])
def test_auto_fits_an_encoder_and_no_saved_file_holds_a_word_of_the_users(lesson, tmp_path, monkeypatch, capsys, crf):
    monkeypatch.setattr(run, "language_of", lambda train: "toy")
    monkeypatch.setitem(teachers.ENCODERS, "toy", str(bare_encoder(tmp_path / "encoder")))
    append(lesson["train_file"], "\nZorblat B-PER\nflew O\n\nLi B-PER\nmet O\nZorblat B-PER\n")
    append(lesson["unlabeled_file"], "Quillfeather met Ana\nQUILLFEATHER met Li\nKen and Quillfeather\n")
    assert train(**lesson | {"teacher": "auto"}, crf=crf, no_collapse=not crf)["test_f1"] > 0.9

    found, printed = record(lesson["output_dir"])["teacher"], capsys.readouterr()
    assert (found["name"], found["fitting"], found["facet"]) == ("encoder", "fine-tuned", True)
    assert found["metrics"]["test_f1"] > 0.8 and not printed.out
    for path in filter(lambda path: path.is_file(), lesson["output_dir"].rglob("*")):
        content = path.read_bytes().lower()
        assert b"zorblat" not in content and b"quillfeather" not in content, path


def test_without_raw_text_a_teacher_gives_only_a_facet(lesson):
    train(**lesson | {"unlabeled_file": None}, max_steps=1)
    found = record(lesson["output_dir"])["teacher"]
    assert found["facet"] and not found["examples"]


def test_a_saved_model_learns_from_a_teacher(lesson, tmp_path):
    del lesson["facets"], lesson["embedding_dim"], lesson["hidden_size"]
    assert train(**lesson, model_name_or_path=tiny.save(tmp_path / "saved", crf=True))["test_f1"] > 0.9
    found = record(lesson["output_dir"])["teacher"]
    assert found["examples"] and not found["facet"]


def test_chinese_words_that_are_cut_anew_train_beside_the_teachers(lesson, tmp_path):
    words = tmp_path / "zh.conll"
    words.write_text("".join(f"张三 B-PER\n喜欢 O\n北京 B-LOC\n{n} O\n\n" for n in range(40)), encoding="utf-8")
    lesson["unlabeled_file"].write_text("我们喜欢上海\n李四去了北京\n", encoding="utf-8")
    with pytest.warns(UserWarning, match="cut into characters"):
        metrics = train(**lesson | {"train_file": words, "test_file": None, "teacher": bare_encoder(tmp_path / "bare")})
    assert metrics["eval_f1"] > 0.9 and record(lesson["output_dir"])["teacher"]["examples"]


def write_task(path, problem, count, seed):
    """Texts whose verb is their class, whose people are their labels, or whose verb is worth 200 more."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        people, verb = rng.choice(tiny.PEOPLE[:3], 2).tolist(), str(rng.choice(["likes", "hates"]))
        label = {"classes": verb, "labels": sorted(set(people)), "scores": 1.7e9 + 200 * (verb == "likes")}[problem]
        rows.append({"text": " ".join([*people, verb, *rng.choice(tiny.PLACES, 2)]), "label": label})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [row["text"] for row in rows]


@pytest.mark.parametrize("fitting", ["frozen", "fine-tuned"])
@pytest.mark.parametrize(
    ("problem", "metric"), [("classes", "accuracy"), ("labels", "micro_f1"), ("scores", "pearson")]
)
def test_every_kind_of_task_is_taught(lesson, tmp_path, problem, fitting, metric):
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


@pytest.fixture
def from_names(lesson, tmp_path):
    write_task(tmp_path / "test.jsonl", "classes", 30, seed=1)
    lesson["unlabeled_file"].write_text("\n".join(write_task(tmp_path / "raw.jsonl", "classes", 200, seed=2)))
    (tmp_path / "classes.txt").write_bytes("\ufefflikes\tAna likes Rome\r\n\r\nhates \tAna hates Rome\r\n".encode())
    teacher = bare_encoder(tmp_path / "encoder", for_sentences=True)
    return lesson | {"train_file": None, "test_file": None, "teacher": teacher, "classes": tmp_path / "classes.txt"}


def test_a_classifier_is_trained_from_names_and_reports_no_score_that_it_cannot_know(from_names):
    metrics = train(**from_names)
    assert not [name for name in metrics if name.endswith(("accuracy", "f1"))]
    answers = Predictor(from_names["output_dir"])(["Li likes Cairo", "Li hates Cairo"])
    assert [answer["label"] for answer in answers] == ["likes", "hates"]


def test_a_classifier_from_names_is_scored_on_test_data_beside_its_teacher(from_names, tmp_path):
    metrics = train(**from_names | {"test_file": tmp_path / "test.jsonl"})
    assert min(metrics["test_accuracy"], record(tmp_path / "out")["teacher"]["metrics"]["test_accuracy"]) > 0.8


def test_classes_that_the_texts_or_the_test_data_do_not_match_are_named(from_names, tmp_path):
    from_names["classes"].write_text("Ana\nLi\nLi_\n")  # the last two read alike
    with pytest.warns(UserWarning) as caught:
        train(**from_names | {"test_file": tmp_path / "test.jsonl"}, max_steps=1)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "lacks the labels 'hates'" in messages and "No raw text is nearest to 'Li" in messages


@pytest.mark.parametrize(
    ("names", "change", "message"),
    [
        ("likes\n", dict, "names 1 class"),
        ("likes\nhates\nlikes\n", dict, "line 3: the class 'likes' is named twice"),
        ("likes\n\tno name\n", dict, "line 2: the name"),
        ("0\tlikes\n1\n", dict, "line 2: '1' says nothing"),
        ("a\nb\n", lambda: {"unlabeled_file": None}, "needs texts"),
        ("a\nb\n", lambda: {"train_file": "test.jsonl"}, "not both"),
        ("a\nb\n", lambda: {"teacher": "teacher"}, "needs a sentence-transformers model"),
    ],
)
def test_a_mistake_with_classes_is_refused(from_names, tmp_path, monkeypatch, names, change, message):
    monkeypatch.chdir(tmp_path)
    from_names["classes"].write_text(names)
    with pytest.raises(InputError, match=message):
        train(**from_names | change())


@pytest.mark.integration
def test_two_processes_share_one_teacher(lesson, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    tiny.word_facet().save(tmp_path / "words")
    lesson |= {"teacher": bare_encoder(tmp_path / "encoder"), "facets": [tmp_path / "words"]}
    flags = tiny.flags(lesson | {"per_device_train_batch_size": 2, "num_train_epochs": 1})  # some have no teacher's row
    tiny.python("-m", *launch, "-m", "modeling_prism", "train", *flags, env={"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path)
    assert record(lesson["output_dir"])["teacher"]["examples"]
    assert len(list(lesson["output_dir"].glob("teacher-*"))) == 1

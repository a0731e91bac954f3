"""`prism eval` and its report. The models are untrained, so that they make every kind of mistake."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
import tiny
from html_page import Page
from sklearn.metrics import f1_score, mean_squared_error

from modeling_prism import Predictor

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def evaluate(tmp_path, capsys, monkeypatch):
    """Runs the command on the folder `model`, and gives its JSON and its report."""
    monkeypatch.chdir(tmp_path)

    def evaluate(*words):
        assert tiny.prism("eval", "model", *words, "--json", "--threads", 1, "--report", "new/errors.html") == 0
        html = (tmp_path / "new" / "errors.html").read_text(encoding="utf-8")
        page = Page(html)
        assert not {"script", "link", "img", "iframe", "b"} & set(page.tags)
        assert not re.search(r"url\(|@import|https?:|\bnan\b", html) and str(tmp_path) not in html
        return json.loads(capsys.readouterr().out), page

    return evaluate


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_tagged(name, *sentences):
    pairs = [[word.rpartition("|")[::2] for word in sentence.split()] for sentence in sentences]
    write_rows(name, [{"tokens": [word for word, _ in each], "tags": [tag for _, tag in each]} for each in pairs])


def row_of(page, name):
    return next(row[1:] for row in page.rows if row[0] == name)


def mistakes_in(page):
    return [item for item in page.items if item.startswith("Labelled")]


def test_each_kind_of_wrong_mention_is_told_apart(evaluate):
    tiny.save("model")
    phrases = {"Ana": "PER", "Oslo": "PER", "Lima": "LOC", "Rome": "PER", "Li": "PER", "Omar": "PER"}
    phrases |= dict.fromkeys(["Ken", "New", "met", MARKUP], "O")
    write_rows("rules.jsonl", [{"pattern": phrase, "label": label} for phrase, label in phrases.items()])
    write_tagged("train.jsonl", "Ana|B-PER met|O Oslo|B-PER met|O Cairo|B-LOC met|O")
    write_tagged(
        "test.jsonl",
        "Ana|B-PER met|O Oslo|B-LOC",  # right, and a wrong type
        f"New|B-LOC Lima|I-LOC {MARKUP}|O New|B-LOC Rome|I-LOC",  # wrong borders, and both wrong
        "Ken|B-PER met|O Li|O met|O Omar|B-PER",  # missed, spurious, and right
    )
    result, page = evaluate("--train-file", "train.jsonl", "--test-file", "test.jsonl", "--rules", "rules.jsonl")
    assert result["f1"] == pytest.approx(2 / 6)
    assert result["baseline"]["name"] == "each word's commonest tag"
    assert result["baseline"]["metrics"]["recall"] == pytest.approx(1 / 6)
    assert row_of(page, "All types") == ["2", "1", "1", "1", "1", "1"]
    matrix = page.rows.index(["", "PER", "LOC", "(none)"])
    assert page.rows[matrix + 1 : matrix + 4] == [["PER", "2", "", "1"], ["LOC", "2", "1", ""], ["(none)", "1", "", ""]]
    assert row_of(page, "Seen with this label") == ["1", "50.0", "100.0", "66.7"]
    assert row_of(page, "Seen only with other labels") == ["1", "–", "0.0", "0.0"]
    assert row_of(page, "Unseen") == ["4", "25.0", "25.0", "25.0"]
    mistakes = mistakes_in(page)
    kinds = ["wrong type", "wrong borders", "both wrong", "spurious", "missed"]
    assert all(f" {kind}, score" in mistake for kind, mistake in zip(kinds, mistakes, strict=True))
    assert f"Labelled New Lima LOC {MARKUP} New Rome Predicted New Lima LOC {MARKUP}" in mistakes[1]


def test_a_thresholds_row_is_what_min_score_gives(evaluate, tmp_path):
    tiny.save("model")
    sentences = tiny.sentences(30)
    result, page = evaluate("--test-file", tiny.write_conll(tmp_path / "test.conll", 30))
    assert "No training data was given" in page.text
    assert result["baseline"]["name"] == "the commonest tag of the test split"
    assert row_of(page, "0.00")[1:] == [f"{100 * result[name]:.1f}" for name in ("precision", "recall", "f1")]
    predictor, kept = Predictor("model"), []
    for threshold in (0, 0.3, 0.5):
        answers = predictor([words for words, _ in sentences], min_score=threshold)
        kept.append(sum(len(answer["entities"]) for answer in answers))
        cut, _ = evaluate("--test-file", "test.conll", "--min-score", threshold)
        shown_kept, _, recall, _ = row_of(page, f"{threshold:.2f}")
        assert (shown_kept, recall) == (str(kept[-1]), f"{100 * cut['recall']:.1f}")
    assert kept[0] > kept[-1]
    scores = [float(re.search(r"score ([\d.]+)", each)[1]) for each in mistakes_in(page) if "missed" not in each]
    assert scores == sorted(scores, reverse=True) and len(set(scores)) > 5


def test_the_report_names_the_scored_file_and_links_to_its_sections(evaluate, tmp_path):
    tiny.save("model")
    files = [tiny.write_conll(tmp_path / name, 20) for name in ("first.conll", "second.conll")]
    result, page = evaluate("--train-file", files[0], "--test-file", files[1])
    assert result["data"] == "second.conll" and "second.conll" in page.text and "first.conll" not in page.text
    html = Path("new/errors.html").read_text(encoding="utf-8")
    links = re.findall(r'href="#([^"]+)"', html)
    assert links == re.findall(r'<h2 id="([^"]+)"', html) and len(links) == page.tags["h2"]


@pytest.mark.filterwarnings("ignore:The model lacks", "ignore:.*skipped")
def test_a_mistake_has_its_line_in_the_file(evaluate):
    tiny.save("model", "text")
    Path("test.csv").write_text('text,label\n"Ana flew\nto Oslo",x\nOmar,\nLi met Ken,y\n')
    _, page = evaluate("--test-file", "test.csv")
    found = {re.match(r"Labelled (\w).* line (\d+)", each).groups() for each in mistakes_in(page)}
    assert found == {("x", "2"), ("y", "5")}


def test_the_threshold_for_a_precision_gives_it_under_min_score(evaluate):
    tiny.save("model", "text")
    texts = list(dict.fromkeys(" ".join(words) for words, _ in tiny.sentences(60)))
    answers = Predictor("model")(texts)
    surest_first = sorted(zip(texts, answers, strict=True), key=lambda pair: -pair[1]["score"])
    wrong_places = {10, 25, *range(30, len(texts))}
    other = {"a": "b", "b": "a", "c": "a"}
    write_rows(
        "test.jsonl",
        [
            {"text": text, "label": other[answer["label"]] if place in wrong_places else answer["label"]}
            for place, (text, answer) in enumerate(surest_first)
        ],
    )
    _, page = evaluate("--test-file", "test.jsonl")
    for wanted, kept in (("90%", 31), ("95%", 25), ("99%", 10)):
        threshold, shown_kept, precision, *_ = row_of(page, wanted)
        result, cut_page = evaluate("--test-file", "test.jsonl", "--min-score", threshold)
        assert int(shown_kept) == kept == round(result["answered"] * len(texts))
        assert precision == f"{100 * result['accuracy'] / result['answered']:.1f}"
        assert row_of(cut_page, "90%") == row_of(page, "90%")


def test_plain_tags_are_counted_by_word_and_a_long_text_is_cut(evaluate):
    tiny.save("model", id2label={0: "NOUN", 1: "VERB"})
    write_tagged("train.jsonl", "Ana|NOUN flew|VERB met|NOUN")
    write_tagged("test.jsonl", "Ana|NOUN met|VERB Ken|NOUN " * 20 + "flew|VERB")
    result, page = evaluate("--train-file", "train.jsonl", "--test-file", "test.jsonl")
    counts = [row_of(page, name)[0] for name in ("Seen with this label", "Seen only with other labels", "Unseen")]
    assert counts == ["21", "20", "20"]
    assert len(mistakes_in(page)) == page.tags["mark"] / 2 == round(61 * (1 - result["accuracy"]))
    assert all("…" in each for each in mistakes_in(page))


@pytest.mark.filterwarnings("ignore:The model lacks", "ignore:.*not in the training data")
@pytest.mark.parametrize("kind", ["text", "pair"])
def test_a_classifiers_labels_and_texts_stay_text(evaluate, capsys, kind):
    odd = '"><b onclick=x>\x1b[2J'
    tiny.save("model", kind)
    second = {"text_pair": "Ana"} if kind == "pair" else {}
    texts = {"Ana flew": "a", "flew Ana": "b", "Ana met": "b", MARKUP: odd}
    rows = [{"text": text, **second, "label": label} for text, label in texts.items()]
    write_rows("train.jsonl", rows[:1])
    write_rows("test.jsonl", rows)
    result, page = evaluate("--train-file", "train.jsonl", "--test-file", "test.jsonl")
    assert result["baseline"]["metrics"]["accuracy"] == 0.25
    names = ("Seen whole", "New, with only seen words", "With an unseen word")
    assert [row_of(page, name)[0] for name in names] == ["1", "1", "2"]
    assert any(MARKUP in each and odd in each for each in mistakes_in(page))

    assert tiny.prism("eval", "model", "--test-file", "test.jsonl") == 0
    printed = capsys.readouterr().out
    assert "\\x1b[2J" in printed and "\x1b" not in printed
    assert re.search(rf"^accuracy +{result['accuracy']:.4f} +0\.5000$", printed, re.MULTILINE)


def test_a_multi_label_model_lists_extra_and_missed_labels(evaluate):
    tiny.save("model", "text", problem_type="multi_label_classification", thresholds=[0, 1, 1])
    gold = [["a", "b"], ["b"], [], ["a"]]
    write_rows("test.jsonl", [{"text": text, "labels": each} for text, each in zip(tiny.PEOPLE, gold, strict=False)])
    result, page = evaluate("--test-file", "test.jsonl")
    marks = [[label in each for label in "ab"] for each in gold]
    assert result["micro_f1"] == pytest.approx(f1_score(marks, [[True, False]] * 4, average="micro"))
    assert all(row in page.rows for row in (["b", "(none)", "1"], ["b", "a", "1"], ["(none)", "a", "1"]))
    assert Counter(re.search(r"(\w) has the score", each)[1] for each in mistakes_in(page)) == {"a": 2, "b": 2}
    scores = Predictor(tiny.save("all", "text", problem_type="multi_label_classification", thresholds=[0] * 3))("Ana")
    (score,) = (entry["score"] for entry in scores["labels"] if entry["label"] == "b")
    assert any(f"b has the score {score:.3f} line 1" in each for each in mistakes_in(page))


def test_a_regressor_has_its_largest_error_first(evaluate):
    tiny.save("model", "text", problem_type="regression", id2label={0: "value"})
    gold = [1, 2, 90, 4, 5]
    write_rows("test.jsonl", [{"text": text, "label": value} for text, value in zip(tiny.PEOPLE, gold, strict=True)])
    result, page = evaluate("--test-file", "test.jsonl", "--predictions", "found.jsonl")
    values = [json.loads(line)["value"] for line in Path("found.jsonl").read_text().splitlines()]
    assert result["mse"] == pytest.approx(mean_squared_error(gold, values))
    assert result["baseline"]["metrics"]["mse"] == pytest.approx(mean_squared_error(gold, [20.4] * 5))
    assert mistakes_in(page)[0].startswith("Labelled 90,")
    assert tiny.prism("eval", "model", "--test-file", "test.jsonl") == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--report", "test.conll"], "would overwrite"),
        (["--report", "model/config.json"], "would overwrite"),
        (["--report", "rules.csv", "--rules", "rules.csv"], "would overwrite"),
        (["--report", "both", "--predictions", "./both"], "would overwrite"),
        (["--report", "model"], "is a folder"),
        (["--threads", "0"], "above 0"),
        (["--min-score", "80"], "from 0 to 1"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    tiny.save("model")
    assert tiny.prism("eval", "model", "--test-file", tiny.write_conll(tmp_path / "test.conll", 3), *words) == 2
    assert message in capsys.readouterr().err

"""One class, several labels or a score."""

import itertools
import json
import re
from collections import Counter

import pytest
from datasets import Dataset

from modeling_prism import InputError, read_dataset
from modeling_prism.data.splits import DataSource, hold_out, load_splits

SINGLE, MULTI = "single_label_classification", "multi_label_classification"
SETS = [["food"], ["food", "price"], ["price"], ["price", "staff"], ["staff"]]
ROWS = [(f"it was {number}", "|".join(labels)) for number, labels in enumerate(SETS)]


def table(labels, name="label"):
    return f"text\t{name}\n" + "".join(f"it was {number}\t{label}\n" for number, label in enumerate(labels))


def json_lines(labels):
    return "".join(json.dumps({"text": f"it was {n}", "labels": label}) + "\n" for n, label in enumerate(labels))


def switches(on="1", off="0"):
    cells = ["\t".join(on if name in labels else off for name in ("food", "price", "staff")) for labels in SETS]
    return table(cells, "food\tprice\tstaff")


@pytest.mark.parametrize(
    "content",
    [
        json_lines(SETS),
        json_lines({name: name in labels for name in ("food", "price", "staff")} for labels in SETS),
        table(SETS),
        "".join(f"{''.join(f'__label__{x} ' for x in labels)}it was {n}\n" for n, labels in enumerate(SETS)),
    ],
)
def test_lists_are_plainly_multi_label(read, content):
    assert read(content) == ROWS


@pytest.mark.parametrize("separator", ["|", ",", ", ", ";", "#", " ", "+"])
def test_joined_labels(read, refusal, separator):
    content = table(map(separator.join, SETS))
    assert read(content, label_separator=separator) == read(content, problem_type=MULTI) == ROWS
    assert read(content, problem_type=SINGLE)[1][1] == f"food{separator}price"
    if separator in (" ", "+"):
        assert f"--problem-type {SINGLE} for one class, or --label-separator {separator!r}" in refusal(content)
    else:
        assert read(content) == ROWS


@pytest.mark.parametrize(("separator", "sizes"), [(" ", [1, 2]), (" ", [2, 3]), (", ", [2]), ("|", [2])])
def test_many_combinations_are_plainly_joined_labels(read, separator, sizes):
    names = ["food", "price", "staff", "view", "noise"]
    sets = [labels for size in sizes for labels in itertools.combinations(names, size)]
    assert [labels for _, labels in read(table(map(separator.join, sets)))] == list(map("|".join, sets))


@pytest.mark.parametrize(
    "classes",
    [
        ["New York", "York", "New Jersey", "Jersey", "Ohio"],
        ["card arrival", "card lost", "lost pin", "top up"],
        ["very good", "good", "fair", "bad", "very bad"],
        [f"{thing} {deed}" for thing in ("bus", "inn", "car", "boat") for deed in ("book", "drop", "move", "find")],
        ["Food|Tea", "Food|Soup", "Travel|Bus"],
        ["Sci/Tech", "World", "A+", "A"],
    ],
)
def test_names_of_several_words_are_one_class(write, classes):
    assert read_dataset(write(table(classes)))["label"][:] == classes


@pytest.mark.parametrize(
    ("labels", "other_flag"),
    [
        (["pop", "rock", "pop rock"], "--label-separator ' '"),
        (["pop", "rock", "folk", "pop rock", "folk rock"], "--label-separator ' '"),
        (["TCP", "IP", "TCP/IP"], "--label-separator '/'"),
        (["en/de", "de/en", "en/fr", "fr/en", "de/fr", "fr/de"], "--label-separator '/'"),
        ([f"1.{n}" for n in range(1, 10)] + ["2.1"], "--problem-type regression"),
        (["Arts", "Culture", "Arts, Culture"], "--label-separator ','"),
        (["Food", "Food|Tea", "Travel|Bus"], "--label-separator '|'"),
        (["1.1", "1.10", "1.5"], "--problem-type regression"),
        (["1.1", "1.2", "2.1"], "--problem-type regression"),
        (["1", "1.1", "1.2", "2"], "--problem-type regression"),
        (["3", "4.7", "9.12"], "--problem-type regression"),
        (["250.0", "250.00", "401.9"], "--problem-type regression"),
        (["1,1", "1,10", "2,3"], "--problem-type regression"),
        (["$10", "$20"], "--problem-type regression"),
    ],
)
def test_labels_with_two_plausible_readings_stop_the_run(read, refusal, labels, other_flag):
    message = refusal(table(labels * 3))
    assert f"--problem-type {SINGLE}" in message and other_flag in message
    assert [label for _, label in read(table(labels * 3), problem_type=SINGLE)] == labels * 3


@pytest.mark.parametrize("values", [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("1", ""), ("1", "-"), ("1", "NA")])
def test_a_column_for_each_label(read, values):
    assert read(switches(*values), "--label-column 'food,price,staff'") == ROWS
    assert read(switches(*values), problem_type=MULTI) == ROWS


def test_chosen_label_columns(read, refusal):
    assert [labels for _, labels in read(switches(), label_column="food, staff")] == [
        "food",
        "food",
        "",
        *["staff"] * 2,
    ]
    assert [label for _, label in read(switches(), label_column="food")] == list("11000")
    assert "line 2: the label column 'food' holds '7'" in refusal(switches("7"), label_column="food,price")


def test_a_slip_in_a_labels_column_does_not_lose_the_label(read, refusal):
    content = switches() + "it was 5\tn/a\t0\t1\n"
    assert "line 7: the label column 'food' holds 'yes?'" in refusal(content.replace("n/a", "yes?"))
    assert read(content, "line 7: 1 row with no label was skipped", problem_type=MULTI) == ROWS
    assert read(content.replace("n/a", "1e0"), problem_type=MULTI)[5] == ("it was 5", "food|staff")
    assert read(content.replace("n/a", ""), "line 7: an empty cell", problem_type=MULTI)[5] == ("it was 5", "staff")


def test_labels_with_decomposed_accents_are_the_same_labels(read):
    composed, decomposed = "caf\xe9", "cafe\u0301"
    assert {label for _, label in read(table([composed, decomposed]))} == {composed}
    assert read(f"a B-{composed}\nb I-{decomposed}\n") == [("a|b", f"B-{composed}|I-{composed}")]
    assert {label for _, label in read(table([decomposed, decomposed]))} == {decomposed}


def test_columns_with_one_mark_a_row_are_classes(write):
    path = write(table(["1\t0", "0\t1", "1\t0"], "good\tbad"))
    assert read_dataset(path, label_column="good,bad")["label"][:] == ["good", "bad", "good"]


def test_multi_hot_lists(read):
    rows = read(json_lines([[1.0, 0.0, 1.0], [0.0, 0.0, 0.0]]), "each list of 0 and 1")
    assert [labels for _, labels in rows] == ["0|2", ""]


def test_rows_without_labels(read):
    assert read(json_lines([*SETS, [], None]), "line 7: 1 row with no label was skipped") == [*ROWS, ("it was 5", "")]
    content = table([*map(",".join, SETS), ""])
    assert read(content, "line 7: 1 row without labels, kept", label_separator=",") == [*ROWS, ("it was 5", "")]


def test_one_row_with_several_labels_decides_nothing(read, refusal):
    content = json_lines(SETS[:3])
    assert "line 2: 2 labels on one row ('food', 'price'), though no other" in refusal(content)
    assert read(content, problem_type=MULTI) == ROWS[:3]
    assert len(read(json_lines(SETS + [["food"]] * 200), "only 2 rows have several")) == 205


def test_scores(read, refusal):
    scores = [4.75, 0.0, -1.5, 1e-05]
    for content in (table(scores, "score"), table(["4,75", "0", "-1,5", "0,00001"], "score")):
        assert [score for _, score in read(content, label_column="score")] == scores
    assert [score for _, score in read(json_lines(scores))] == scores
    assert len(read(table([*scores, "n/a"]), "line 6: 1 row with no score")) == 4
    assert "line 7: the label 'high' is not a number" in refusal(table([*scores, 2, "high"]))
    assert read(table(scores), problem_type=SINGLE)[0][1] == "4.75"


def test_scores_that_are_written_oddly(read, refusal):
    def pairs(*scores):
        return "sentence1\tsentence2\tscore\tnote\n" + "".join(f"a cat\ta dog\t{score}\tseen\n" for score in scores)

    usual = [0.5, 1.5, 2.5, 3.5, 4.5]
    assert read(pairs(*usual, "\u2212\uff11.5"), "--label-column 'score'")[-1][2] == -1.5
    for odd in ("inf", "#DIV/0!", "1,25"):
        assert re.search(f"line 7: .*{odd!r}", refusal(pairs(*usual, odd)))


@pytest.mark.parametrize(
    "written",
    [
        ["1,250.50", "42.50", "-3.00"],
        ["$1,250.50", "$42.50", "-$3"],
        ["$ 1,250.50", "$ 42.50", "($3.00)"],
        ["1.250,50 €", "42,50 €", "-3,00 €"],
        ["1\u202f250,50", "42,5", "\u22123"],
        ["CHF 1'250.50", "CHF 42.50", "CHF -3.00"],
        ["1,250.5%", "42.5%", "-3%"],
    ],
)
def test_scores_as_a_spreadsheet_shows_them(read, written):
    assert [score for _, score in read(table(written))] == [1250.5, 42.5, -3]


@pytest.mark.parametrize("form", ["{}.5 kg", "17000000{}", "{} SEK", "Rs. 1,0{}", "{}/100"])
def test_numbers_that_all_differ_never_become_classes_unasked(refusal, form):
    assert "--problem-type regression for scores" in refusal(table(map(form.format, range(60))))


def test_a_mark_before_three_digits(read, refusal):
    def scores(*written):
        return [score for _, score in read(table(written))]

    assert scores("$1,250", "$980", "$12,000") == scores("1.250 €", "980 €", "12.000 €") == [1250, 980, 12000]
    assert scores("1,250", "980", "1,200,000") == [1250, 980, 1200000]
    assert scores("1,250", "0,500") == scores("1.250", "0.500") == [1.25, 0.5]
    assert "may separate thousands or decimals" in refusal(table(["1,250", "3,800"]))
    assert "line 3: the score '€2.50' is not in $" in refusal(table(["$1.50", "€2.50"]))


def test_codes_that_count_up_are_doubted_even_if_none_recurs(read, refusal):
    assert "may be classes, or scores" in refusal(table(["1", "1.1", "1.2", "2"]))
    for scores in (["1", "1.5", "2", "4.5"] * 3, ["1.0", "1.1", "1.2", "2.0"] * 3, ["3.7", "4.2", "5"]):
        assert [score for _, score in read(table(scores))] == list(map(float, scores))


def test_recurring_ratings_are_scores(read):
    tenths = [n / 10 for n in range(10, 51)] * 3
    assert [score for _, score in read(table(f"{score:g}" for score in tenths))] == tenths
    assert read(table(["3", "4.7", "4.2"] * 3, "mean_rating"), "'mean_rating'")[1] == ("it was 1", 4.7)


def test_scores_that_all_differ_are_found(read):
    assert read(table([n + 0.5 for n in range(12)], "score"), "--label-column 'score'")[1] == ("it was 1", 1.5)


def test_whole_numbers_and_codes_are_classes_unless_asked(read):
    content = table([1, 3, 5], "stars")
    assert read(content, "was read as a class", label_column="stars")[0][1] == "1"
    assert read(content, problem_type="regression")[0][1] == 1.0
    assert read(table(["1.1", "1.10", "2.1"], "category"))[1][1] == "1.10"
    assert read(table(["3", "6,22", "22", "3,6", "6"]))[1][1] == "6|22"


def test_all_splits_get_one_problem_type(write):
    train = write(table(map("|".join, SETS)), "train")
    splits = load_splits(DataSource(train, write(table(["food"]), "dev")))
    assert (splits.kind, splits.problem_type, splits.validation["label"][:]) == ("text", MULTI, [["food"]])
    splits = load_splits(DataSource(write(table([1, 2]), "train"), write(table([1.5]), "dev")))
    assert (splits.problem_type, splits.train["label"][:]) == ("regression", [1.0, 2.0])


def test_a_saved_model_decides(write):
    def labels(written, problem_type, known=()):
        source = DataSource(test_file=write(table(written)))
        return load_splits(source, model_problem_type=problem_type, model_labels=known).test["label"][:]

    assert labels([1, 2], "regression") == [1.0, 2.0]
    assert labels([1.5, 2.5], SINGLE) == ["1.5", "2.5"]
    assert labels(["food price"], MULTI, ["food", "price"]) == [["food", "price"]]
    assert labels(["food, drink"], MULTI, ["food, drink", "price"]) == [["food, drink"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (table("ab"), {"problem_type": "ranking"}, "Unknown problem type"),
        (table("ab"), {"problem_type": "regression", "label_separator": ","}, "is for multi-label data"),
        (table("ab"), {"label_separator": ""}, "is empty"),
        (json_lines(SETS), {"problem_type": SINGLE}, "line 2: 2 labels on one row"),
        ("in O\nOslo B-LOC\n", {"problem_type": "regression"}, "holds tagged tokens"),
    ],
)
def test_options_that_do_not_fit(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(content), **options)


@pytest.mark.parametrize("seed", range(3))
def test_hold_out_sees_rare_labels(seed):
    def held(labels):
        dataset = Dataset.from_dict({"text": list(map(str, range(len(labels)))), "label": labels})
        return hold_out(dataset, seed)[1]["label"][:]

    assert Counter(held(["common"] * 270 + ["rare"] * 20 + ["rarer"] * 5 + ["rarest"] * 5)) == {
        "common": 27,
        "rare": 2,
        "rarer": 1,
        "rarest": 1,
    }
    sets = held([[]] * 100 + [["a"]] * 90 + [["a", "b"]] * 10)
    assert Counter(map(tuple, sets)) == {(): 10, ("a",): 9, ("a", "b"): 1}
    assert len(held([number / 7 for number in range(200)])) == 20

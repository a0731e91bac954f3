import json
import re
from itertools import pairwise, product

import pytest
import tiny
from datasets import Dataset

from modeling_prism import Predictor, load_facet, train
from modeling_prism.data.base import SINGLE_LABEL, TOKEN_CLASSIFICATION
from modeling_prism.data.language import Language, language_of
from modeling_prism.data.patterns import DOCUMENT_PATTERN, TOKEN_PATTERN, WordFinder, is_spaceless
from modeling_prism.data.splits import Splits
from modeling_prism.training import defaults
from modeling_prism.training.augmentation import varied
from modeling_prism.training.token_pattern import default_pattern

ENGLISH = "The weather was fine , and most people walked home after the match had ended ."
SPANISH = "El tiempo era bueno y casi toda la gente volvió andando después del partido ."
GERMAN = "Das Wetter war schön , und die meisten Leute gingen nach dem Spiel zu Fuß heim ."
CHINESE = "天气 很 好 ， 比赛 结束 后 大多数 人 都 走路 回家 。"
TRIPS = list(product(tiny.PEOPLE, tiny.PLACES))


@pytest.fixture
def tagging(tmp_path):
    """The keywords of a small tagging run."""
    return {
        "train_file": tiny.write_conll(tmp_path / "train.conll", 96),
        "facets": [tiny.word_facet(), tiny.piece_facet()],
        "output_dir": tmp_path / "out",
        "num_train_epochs": 8,
        "learning_rate": 0.03,
        "per_device_train_batch_size": 8,
        "dropout": 0.1,
        "embedding_dim": 12,
        "hidden_size": 32,
    }


def tokenised(*sentences, copies=20):
    tokens = [sentence.split() for sentence in sentences] * copies
    data = Dataset.from_dict({"tokens": tokens, "tags": [["O"] * len(words) for words in tokens]})
    return Splits(data, None, None, "tagging", "data.conll")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (ENGLISH, Language.ENGLISH),
        (ENGLISH.upper(), Language.ENGLISH),
        (SPANISH, Language.OTHER),
        (GERMAN, Language.OTHER),
        ("मौसम अच्छा था और लोग घर गए", Language.OTHER),
        (CHINESE, Language.UNSPACED),
    ],
)
def test_the_facets_follow_the_language(text, language):
    splits = tokenised(text)
    assert language_of(splits.train) is language_of(Dataset.from_dict({"text": [text]})) is language
    facets, reason = defaults.default_facets(splits)
    assert ("multilingual" in facets[0]) == (language is not Language.ENGLISH) and language.value in reason


@pytest.mark.parametrize(
    ("text", "clusters"),
    [
        (ENGLISH, ["word-clusters"]),
        (SPANISH, ["word-clusters,language=es,limit=200000"]),
        (GERMAN, ["word-clusters,language=de,limit=200000"]),
        ("Het weer was mooi , en de meeste mensen liepen na de wedstrijd naar huis .", []),
        (CHINESE, []),
    ],
)
def test_a_tagger_gets_its_languages_clusters(text, clusters):
    assert [spec for spec in defaults.default_facets(tokenised(text))[0] if "clusters" in spec] == clusters


@pytest.mark.filterwarnings("error")
def test_facets_of_another_language_get_a_warning():
    english = [tiny.word_facet(words=sorted(set(ENGLISH.lower().split()))), load_facet("word-shapes")]
    defaults.warn_of_coverage(english, tokenised(ENGLISH))
    for text in (SPANISH, CHINESE):
        with pytest.warns(UserWarning, match="cover data.conll badly"):
            defaults.warn_of_coverage(english, tokenised(text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("raw", "tokens"),
    [
        ("A well-known U.S. firm didn't pay 3.5 - yet.", "A well-known U.S. firm did n't pay 3.5 - yet ."),
        ("A well-known firm didn't pay 3.5.", "A well - known firm did n't pay 3.5 ."),
        (
            "X-linked Crohn's disease, in 3.5% of U.S. men.",
            "X - linked Crohn ' s disease , in 3 . 5 % of U . S . men .",
        ),
        ("John F. Kennedy met É. Zola in the U.S. today.", "John F. Kennedy met É. Zola in the U.S. today ."),
        ("F. Li took vitamin C. Then plan B.", "F . Li took vitamin C . Then plan B ."),
        ("@ana I don't like #mondays!", "@ana I don't like #mondays !"),
        ("L'homme d'affaires est parti.", "L' homme d' affaires est parti ."),
        ("Yes, he left (again).", "Yes, he left (again)."),
        ("他在ibm工作了2019天", "他 在 i b m 工 作 了 2 0 1 9 天"),
    ],
)
def test_the_pattern_cuts_raw_text_as_the_data_is_cut(raw, tokens):
    for default in (TOKEN_PATTERN, DOCUMENT_PATTERN):
        pattern, _ = default_pattern(tokenised(tokens), default)
        line_break = ["\n"] if default == DOCUMENT_PATTERN else []
        assert WordFinder(pattern).words(raw + "\n" * len(line_break)) == tokens.split() + line_break
        assert is_spaceless(pattern)  # which keeps the fast way of finding words


def test_raw_held_out_texts_are_cut_with_the_fitted_pattern(tagging, tmp_path, recwarn):
    with tagging["train_file"].open("a") as file:
        file.write("\nOslo B-LOC\n- O\nbased O\n" * 40)
    raw = tmp_path / "raw.jsonl"
    rows = [{"text": "Oslo-based", "label": [[0, 4, "LOC"]]}, {"text": "flew to Rome .", "label": [[8, 10, "LOC"]]}]
    raw.write_text("\n".join(map(json.dumps, rows)))
    metrics = train(**tagging | {"test_file": raw, "num_train_epochs": 8})
    (widened,) = (str(each.message) for each in recwarn if "widened" in str(each.message))
    assert "1 span" in widened and "'Ro' to 'Rome'" in widened
    assert metrics["test_accuracy"] == 1
    assert Predictor(tagging["output_dir"])("Oslo-based")["tags"] == ["B-LOC", "O", "O"]


def test_warnings_are_given_where_the_pattern_stays(tagging, tmp_path):
    raw = tmp_path / "raw.jsonl"
    raw.write_text(json.dumps({"text": "Ana flew to Rome", "label": [[12, 14, "LOC"]]}))
    with pytest.warns(UserWarning, match="widened 1 span"):
        train(**tagging | {"test_file": raw}, max_steps=1)


def test_data_without_evidence_keeps_the_default_pattern():
    assert default_pattern(tokenised("Ana flew to Oslo"), TOKEN_PATTERN)[0] == TOKEN_PATTERN


@pytest.mark.parametrize(
    ("tokens", "message"),
    [(CHINESE, "is cut into characters"), ("We use C++ , F# , and .NET .", "such as 'C++'")],
)
def test_tokens_that_no_pattern_gives_get_a_warning(tokens, message):
    with pytest.warns(UserWarning, match=re.escape(message)):
        default_pattern(tokenised(tokens), TOKEN_PATTERN)


def test_chinese_is_also_learned_in_characters():
    data = Dataset.from_dict({"tokens": [["北京", "大学", "很好"]] * 50, "tags": [["B-ORG", "I-ORG", "O"]] * 50})
    rows, variants = varied(data, pattern=TOKEN_PATTERN, seed=[0, 0])
    assert rows != varied(data, pattern=TOKEN_PATTERN, seed=[0, 1])[0]
    assert {"tokens": list("北京大学很好"), "tags": ["B-ORG", "I-ORG", "I-ORG", "I-ORG", "O", "O"]} in list(variants)


def test_a_tagger_finds_names_in_lower_case(tagging):
    train(**tagging | {"facets": tagging["facets"][1:], "num_train_epochs": 12})  # pieces, which have no fallback
    predictor = Predictor(tagging["output_dir"])
    sentences = tiny.sentences(30, seed=3)
    answers = predictor([[word.lower() for word in words] for words, _ in sentences])
    assert sum(answer["tags"] == tags for answer, (_, tags) in zip(answers, sentences, strict=True)) > 24


@pytest.mark.filterwarnings("ignore:No token pattern fits")
def test_data_without_punctuation_is_not_cut_only_at_spaces():
    pattern, _ = default_pattern(tokenised("play 100% hits by ke$ha and p!nk"), TOKEN_PATTERN)
    assert WordFinder(pattern).words("Paris, France tomorrow?") == ["Paris", ",", "France", "tomorrow", "?"]


def test_punctuation_that_the_data_lacks_stays_out_of_entities(tagging):
    sentences = [zip(words[:-1], tags, strict=False) for words, tags in tiny.sentences(200)]  # without full stops
    tagging["train_file"].write_text("\n".join("".join(f"{word} {tag}\n" for word, tag in each) for each in sentences))
    train(**tagging | {"facets": tagging["facets"][1:], "embedding_dim": 20, "num_train_epochs": 15})
    texts = ["Ana flew to Oslo?", "Ana, flew to Oslo!", 'Ana flew to "Oslo".', "(Ana) flew to Oslo"]
    for answer in Predictor(tagging["output_dir"])(texts):
        assert [entity["word"] for entity in answer["entities"]] == ["Ana", "Oslo"]


@pytest.mark.parametrize("seed", range(3))
def test_variants_keep_their_tags_well_formed(seed):
    tokens, tags = zip(*tiny.sentences(200), strict=True)
    data = Dataset.from_dict({"tokens": tokens, "tags": tags})
    rows, variants = varied(data, pattern=TOKEN_PATTERN, seed=[seed], swapped_share=0.3)
    assert rows
    for variant in variants:
        pairs = list(zip(variant["tokens"], variant["tags"], strict=True))
        assert all(tag == "O" for word, tag in pairs if not word.isalnum())
        assert all(before[2:] == tag[2:] for before, tag in pairwise(["O", *variant["tags"]]) if tag[0] == "I")


def test_an_entity_that_its_spelling_tells_also_stands_where_other_types_do():
    rows = [(["Mail", f"{name}@example.com"], ["O", "B-MAIL"]) for name in "abcde"]
    rows += [(["Visit", place], ["O", "B-LOC"]) for place in tiny.PLACES * 100]
    data = Dataset.from_list([{"tokens": tokens, "tags": tags} for tokens, tags in rows])
    _, variants = varied(data, pattern=TOKEN_PATTERN, seed=[0], swapped_share=0.3)
    visits = [each for each in variants if each["tokens"][0] == "Visit"]
    tagged = {("@" in word, tag) for each in visits for word, tag in zip(each["tokens"], each["tags"], strict=True)}
    assert tagged == {(False, "O"), (False, "B-LOC"), (True, "B-MAIL")}


def test_a_classifier_learns_from_excerpts_of_its_long_texts():
    long_text = " ".join(f"w{number}" for number in range(500))
    data = Dataset.from_dict({"text": ["A short one", *[long_text] * 50], "label": ["short", *["long"] * 50]})
    rows, variants = varied(data, pattern=TOKEN_PATTERN, seed=[0])
    assert rows == list(range(1, 51)) and set(variants["label"]) == {"long"}
    assert all(text in long_text for text in variants["text"]) and len(set(variants["text"])) > 40


@pytest.mark.parametrize(("kind", "problem_type"), [("tagging", TOKEN_CLASSIFICATION), ("text", SINGLE_LABEL)])
def test_the_settings_change_smoothly_with_the_size_of_the_data(kind, problem_type):
    sizes = [defaults.DataSize(kind, problem_type, 5, [15] * round(50 * 1.1**step), []) for step in range(75)]
    settings = [defaults.preset_settings("fast", size, {}) for size in sizes]
    epochs = [each.arguments["num_train_epochs"] for each in settings]
    assert epochs[0] > epochs[-1] and all(0 <= before - after <= 1 for before, after in pairwise(epochs))
    assert all(abs(before.config["dropout"] - after.config["dropout"]) < 0.03 for before, after in pairwise(settings))


@pytest.mark.parametrize(("separator", "line_breaks"), [(" ", "lines"), ("\n", "whole")])
def test_a_tagger_reads_line_breaks_as_its_data_has_them(tagging, tmp_path, separator, line_breaks):
    rows = [{"text": f"{name} flew{separator}to {place}", "label": [[0, len(name), "PER"]]} for name, place in TRIPS]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train(**tagging | {"train_file": tmp_path / "train.jsonl"}, max_steps=1)
    assert json.loads((tagging["output_dir"] / "config.json").read_text())["line_breaks"] == line_breaks


@pytest.mark.parametrize(("text", "code"), [(ENGLISH, "en"), (SPANISH, "es"), (GERMAN, "de"), (CHINESE, "zh")])
def test_the_language_of_a_card(text, code):
    assert defaults.language_code(tokenised(text)) == code

"""What a run takes from its data: its settings, its facets, its token pattern, and variants of its examples."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.decoding import MOST_LABELS_FOR_DEFAULT_CRF, split_tag
from ..core.words import SPACE_PATTERN
from ..data.base import SINGLE_LABEL
from ..data.language import (
    RECUT_SHARE,
    SENTENCE_ENCODER,
    UNSPACED_LETTER,
    Language,
    indicates_language,
    is_unspaced,
    language_of,
    sampled_words,
    segmented_words,
)
from ..data.patterns import CHARACTER_PATTERN, WordFinder, build_pattern, for_documents
from ..data.spans import needs_characters
from ..data.splits import Splits
from ..facets.clusters import WORD_CLUSTERS
from ..facets.facet import Facet, has_only_shapes
from ..facets.shapes import WORD_SPELLINGS
from ..files.messages import listing, warn
from ..tasks.metrics import tags_to_spans

# The settings.

PRESETS = ("fast", "accurate", "paper")
_BATCH = "per_device_train_batch_size"


class Tuned(NamedTuple):
    """The settings for data of so many words. Between two rows they are interpolated, and beyond them they stay."""

    words: float
    epochs: float
    batch_words: float
    hidden_size: float
    dropout: float
    facet_dropout: float
    weight_decay: float = 0.0
    swapped_share: float = 0.0
    learning_rate: float = 2e-3  # Adam's


# The first recipes are for Muon, which learns more from a step than Adam, so that a narrower LSTM will do.
MUON_RECIPES = {
    "tagging": (
        Tuned(1_500, 30, 250, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(9_000, 20, 500, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(20_000, 13, 500, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(200_000, 4, 1400, 192, 0.2, 0.1, 0.1),
    ),
    # These two go by the labelled words alone, but for their batches. A teacher's hints leave more to learn.
    "distilled tagging": (Tuned(40_000, 12, 1400, 192, 0.3, 0.1, 0.3), Tuned(200_000, 6, 1400, 192, 0.3, 0.1, 0.1)),
    "hinted tagging": (Tuned(40_000, 20, 1400, 192, 0.35, 0.2, 0.3), Tuned(200_000, 12, 1400, 192, 0.3, 0.1, 0.1)),
    "text": (  # only for a teacher's answers, of which Adam and dropout would leave too much unlearned
        Tuned(15_000, 20, 400, 128, 0.3, 0.1, 0.1),
        Tuned(80_000, 8, 700, 128, 0.3, 0.1, 0.1),
        Tuned(700_000, 3, 1500, 192, 0.1, 0.0, 0.1),
    ),
}
ADAM_RECIPES = {
    "tagging": (Tuned(15_000, 30, 470, 256, 0.25, 0.1), Tuned(100_000, 5, 470, 256, 0.25, 0.1)),
    "excerpts": (  # a new classifier with one label a text
        Tuned(25_000, 20, 260, 128, 0.3, 0.0),
        Tuned(90_000, 13, 600, 128, 0.2, 0.0, 0.1, learning_rate=4e-3),
        Tuned(600_000, 3, 700, 192, 0.3, 0.0),
    ),
    "text": (Tuned(25_000, 20, 500, 256, 0.3, 0.0), Tuned(300_000, 3, 700, 256, 0.3, 0.0)),
    "pair": (Tuned(35_000, 20, 700, 256, 0.3, 0.0), Tuned(180_000, 4, 700, 256, 0.3, 0.0)),
    "accurate tagging": (Tuned(30_000, 30, 470, 512, 0.3, 0.1), Tuned(100_000, 10, 470, 512, 0.3, 0.1)),
    "accurate text": (Tuned(50_000, 20, 500, 256, 0.3, 0.1), Tuned(600_000, 2, 700, 256, 0.3, 0.1)),
    "accurate pair": (Tuned(70_000, 20, 700, 512, 0.3, 0.1), Tuned(240_000, 6, 700, 512, 0.3, 0.1)),
}
_MUON_RATE = 8e-3
_LABEL_SMOOTHING = 0.1
_HINTED_WORD_DROPOUT = 0.15  # rare words keep their rows more often, since one of them is the teacher's
_WIDTH_STEP = 32  # the engine is fastest at multiples of it
_FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH = {"tagging": 2, "text": 24, "pair": 24}, 128
_FEWEST_STEPS, _MOST_EPOCHS_FOR_STEPS = 240, 20  # a few long texts are many words, but fill few batches


class DataSize(NamedTuple):
    """What a preset knows of a run's data.

    Attributes:
        lengths: the number of words in each labelled training example (the teacher's, if there are no others).
        soft_lengths: the same for the examples that a teacher labelled.
    """

    kind: str
    problem_type: str
    labels: int
    lengths: Sequence[int]
    soft_lengths: Sequence[int]
    has_hints: bool = False
    documents: bool = False
    is_new_model: bool = True


@dataclass
class Settings:
    """
    Attributes:
        config: fields of `PrismConfig`.
        arguments: fields of `TrainingArguments`.
        why: the reason for the number of epochs.
        tokenizer: keywords of `PrismTokenizer.from_facets`.
        patience: stop after this many evaluations without a better score.
        augment: in each epoch, some examples are replaced by variants.
        swapped_share: of the entities in those variants, which are replaced by others of their type.
        muon: train with Muon, and not with the optimiser that `optim` names.
    """

    config: dict[str, Any]
    arguments: dict[str, Any]
    why: str
    tokenizer: dict[str, Any] = field(default_factory=dict)
    patience: int | None = None
    augment: bool = False
    swapped_share: float = 0.0
    muon: bool = False


def preset_settings(name: str, size: DataSize, given: Mapping[str, Any]) -> Settings:
    """The settings of a preset for this data. `given` are the user's, which some of them depend on."""
    is_tagger = size.kind == "tagging"
    if name == "paper":
        return _paper_settings(is_tagger)

    is_default_network = name == "fast" and size.is_new_model and given.get("encoder", "lstm") == "lstm"
    suits_muon = is_tagger or (size.kind == "text" and bool(size.soft_lengths))
    muon = is_default_network and suits_muon and "optim" not in given
    recipe = f"accurate {size.kind}" if name == "accurate" else size.kind
    lengths: list[float] = list(size.lengths)
    if size.soft_lengths != size.lengths:  # they are the same examples if all labels are a teacher's
        lengths += size.soft_lengths
    # A class holds for a part of a text too, as a number or one label of several may not.
    if is_default_network and size.kind == "text" and size.problem_type == SINGLE_LABEL and not size.soft_lengths:
        recipe, lengths = "excerpts", list(map(_mean_excerpt, size.lengths))
    tuned = interpolate((MUON_RECIPES if muon else ADAM_RECIPES)[recipe], sum(lengths))
    if muon and is_tagger and size.soft_lengths:
        recipe = "hinted tagging" if size.has_hints else "distilled tagging"
        distilled = interpolate(MUON_RECIPES[recipe], sum(size.lengths))
        tuned = distilled._replace(epochs=max(distilled.epochs, tuned.epochs), batch_words=tuned.batch_words)

    config: dict[str, Any] = {
        "hidden_size": _WIDTH_STEP * round(tuned.hidden_size / _WIDTH_STEP),
        "dropout": round(tuned.dropout, 2),
        "facet_dropout": round(tuned.facet_dropout, 2),
    }
    if is_tagger:
        config["crf"] = size.labels <= MOST_LABELS_FOR_DEFAULT_CRF and not given.get("label_smoothing_factor")
    else:  # for single texts, the pooled head has no hidden layer
        has_hidden_layer = size.kind == "text" and given.keys() & {"classifier_hidden_size", "classifier_dropout"}
        config["classifier_head"] = "hidden" if has_hidden_layer else "pooled"
    if recipe == "hinted tagging":
        config["word_dropout"] = _HINTED_WORD_DROPOUT

    batch = round(tuned.batch_words / max(1, fmean(lengths)))
    batch = min(max(batch, _FEWEST_IN_A_BATCH[size.kind]), _MOST_IN_A_BATCH)
    epochs_for_steps = min(_FEWEST_STEPS * batch / len(lengths), _MOST_EPOCHS_FOR_STEPS)
    arguments: dict[str, Any] = {
        "num_train_epochs": round(max(tuned.epochs, epochs_for_steps)),
        _BATCH: batch,
        "learning_rate": _MUON_RATE if muon else round(tuned.learning_rate, 4),
        "weight_decay": round(tuned.weight_decay, 2),
        "lr_scheduler_type": "warmup_stable_decay",  # a linear decay: over the second half, or with Muon throughout
        "train_sampling_strategy": "group_by_length",
    }
    if size.problem_type == SINGLE_LABEL:
        arguments["label_smoothing_factor"] = _LABEL_SMOOTHING
    swapped = 0.0 if size.documents else round(tuned.swapped_share, 2)  # a document's mentions of a name must agree
    why = f"for {round(sum(lengths)):,} words an epoch"
    return Settings(config, arguments, why, augment=is_tagger or recipe == "excerpts", swapped_share=swapped, muon=muon)


def interpolate(rows: Sequence[Tuned], words: float) -> Tuned:
    """The settings for so many words, on a straight line between the nearest rows over the logarithm of the words."""
    sizes = np.log([row.words for row in rows])
    return Tuned(*(float(np.interp(math.log(max(words, 1)), sizes, column)) for column in zip(*rows, strict=True)))


def _paper_settings(is_tagger: bool) -> Settings:
    """He et al. (2020). Their rate falls tenfold after 2 epochs without a better score."""
    config = {
        "beta": 0.001,
        "crf": False,
        "classifier_head": "hidden",
        "facet_dropout": 0.0,
        "facet_norm": None,
        "hidden_size": 512 if is_tagger else 1024,
        "num_hidden_layers": 2 if is_tagger else 1,
        "dropout": 0.0,
        "layer_dropout": 0.5,
        "word_dropout": 0.0,
        "classifier_hidden_size": 512,
        "classifier_dropout": 0.5,
    }
    arguments = {
        "learning_rate": 1e-3 if is_tagger else 4e-4,
        "lr_scheduler_type": "reduce_lr_on_plateau",
        "lr_scheduler_kwargs": {"factor": 0.1, "patience": 2},
        "num_train_epochs": 100,
        _BATCH: 16 if is_tagger else 64,
    }
    return Settings(config, arguments, "at most: until 10 bring no gain", tokenizer={"fallbacks": ()}, patience=10)


# The facets.

PAPER_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")
ENGLISH_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base", SENTENCE_ENCODER)
MULTILINGUAL_FACETS = ("google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base")
BASE_FACETS = (*ENGLISH_FACETS, WORD_SPELLINGS, WORD_CLUSTERS)  # an English tagger's, and a base checkpoint's
# Of the words. The English facets have about 0.2 of Spanish or Chinese, and the multilingual ones twice this.
_LEAST_COVERAGE = 0.3
_FEWEST_WORDS = 100  # a smaller sample says too little
# Of the languages that have word clusters, common words that their neighbours lack. Together they are 0.08 or more.
_COMMONEST_WORDS = {
    "en": {"the", "of", "and", "to", "for", "with", "that", "it", "my", "you", "this", "what", "have", "from"},
    "es": {"el", "los", "las", "y", "del", "con", "muy", "pero"},
    "de": {"der", "die", "und", "das", "ist", "nicht", "ein", "ich", "mit", "zu"},
}
_OWN_LANGUAGE_SHARE = 0.05
_KANA = re.compile("[\u3040-\u30ff]")
_MOST_CLUSTERED_WORDS = 200_000  # about as many as English has. Each adds to a model's size and its time to load


def default_facets(splits: Splits) -> tuple[list[str], str]:
    """The default facets, and the reason for them."""
    language = language_of(splits.present()["train"])
    chosen = list(ENGLISH_FACETS if language is Language.ENGLISH else MULTILINGUAL_FACETS)
    if splits.per_word:
        chosen.append(WORD_SPELLINGS)
        if language is Language.ENGLISH:
            chosen.append(WORD_CLUSTERS)
        elif (code := language_code(splits)) in ("es", "de"):
            chosen.append(f"{WORD_CLUSTERS},language={code},limit={_MOST_CLUSTERED_WORDS}")
    return chosen, f"the data is {language.value}"


def language_code(splits: Splits) -> str | None:
    """The ISO 639-1 code of the data's language, if it is one of the few that are told without a download."""
    words = [word.lower() for word in sampled_words(splits.present()["train"])]
    if is_unspaced(words):
        return "ja" if _KANA.search("".join(words)) else "zh"
    for code, commonest in _COMMONEST_WORDS.items():
        if sum(word in commonest for word in words) > _OWN_LANGUAGE_SHARE * len(words):
            return code
    return None


def _indicative_words(splits: Splits) -> list[str]:
    return [word for word in sampled_words(splits.present()["train"]) if indicates_language(word)]


def coverage(facets: Sequence[Facet], words: Sequence[str]) -> float:
    """The share of the words that a facet has whole, in any letter case. In Chinese, its characters will do."""
    listed = {word.lower() for facet in facets for word in facet.words}
    pieces = {word for facet in facets if facet.piece_tables for word in facet.words if UNSPACED_LETTER.match(word)}
    return sum(word.lower() in listed or pieces.issuperset(word) for word in words) / len(words)


def warn_of_coverage(facets: Sequence[Facet], splits: Splits) -> None:
    words = _indicative_words(splits)
    facets = [facet for facet in facets if not has_only_shapes(facet)]
    if len(words) < _FEWEST_WORDS or not facets or not all(facet.words for facet in facets):  # one may only spell
        return
    share = coverage(facets, words)
    if share < _LEAST_COVERAGE:
        warn(
            f"The facets cover {splits.name} badly: they have a vector for {share:.0%} of its words, and must spell or "
            "guess the rest. Are they for another language? With no facets named, some are chosen for the data."
        )


# The token pattern. The raw text is gone, so a pattern is tried on chunks that were surely written without a space:
# each token, which it must keep whole, and runs such as `well - known` or `3 . 5`, which it must cut alike.

Chunk = tuple[str, ...]

# The changes to the default that are tried in turn, each with what it does.
_CHANGES: dict[str, dict[str, bool]] = {
    "cuts at hyphens": {"hyphens": False},
    "cuts numbers at their punctuation": {"numbers": False},
    "cuts after an elision": {"elisions": True},
    "keeps contractions whole": {"clitics": False},
    "cuts at apostrophes": {"clitics": False, "apostrophes": False},
    "cuts abbreviations at their full stops": {"abbreviations": False},
    "keeps the full stops of initials": {"initials": True},
    "keeps @names and #tags whole": {"handles": True},
}
_LEAST_GAIN = 3  # chunks that a change must put right. Fewer may be slips
_MOST_MISCUT = 0.03  # of the tokens. The best pattern miscuts up to 0.015 of CoNLL-2003, NCBI, WNUT-17 and EWT
_CRUDE_HANDICAP = 4  # a pattern of characters, or of all between spaces, must make so many times fewer mistakes
_SAMPLED_TOKENS = 50_000
_MULTILINE_SHARE = 0.05  # of the texts. Fewer line breaks are strays
_ENDS_IN_A_MARK, _LEAST_MARKED = re.compile(r"\w[,;:!?]$|\w{5}\.$"), 0.01  # of the tokens
_ELIDED = re.compile(r"\w{1,5}['’]")  # l' is a token only before the word that follows it

# Runs of tokens that were written together, in a sentence whose tokens are joined by spaces.
_WRITTEN_TOGETHER = re.compile(
    r"""(?<!\S)(?=(
        \w+\ -\ \w+                             # well - known
      | \d+\ [.:/]\ \d+ | \d+\ ,\ \d{3}         # 3 . 5
      | \w+\ ['’]\ (?:s|t|re|ve|ll|d|m)         # Crohn ' s
      | \w+\ (?:['’](?:s|re|ve|ll|d|m)|n['’]t)  # do n't
      | \w{1,5}['’]\ \w+                        # l' homme
      | [@\#]\ \w+                              # @ name
      | [A-Z]\ \.\ [A-Z]\ \.                    # U . S .
      | \w\S*\ [,.!?]                           # the end of a clause
      | [a-z0-9]\ [a-z0-9]\ [a-z0-9]            # a word in single characters
      | [\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+\ [\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+  # Thai and the like
    )(?!\S))""",
    re.VERBOSE,
)


def default_pattern(splits: Splits, pattern: str) -> tuple[str, str]:
    """The default `pattern`, for sentences or for documents, or one that fits the tokens better; and the reason."""
    if not splits.per_word:
        return pattern, "the default"
    documents = pattern == build_pattern(documents=True)
    if needs_characters(splits.texts.get("train", [])):
        return for_documents(CHARACTER_PATTERN) if documents else CHARACTER_PATTERN, "no spaces divide the texts' words"
    tokens = splits.present()["train"]["tokens"][:]
    step = math.ceil(sum(map(len, tokens)) / _SAMPLED_TOKENS) or 1
    sentences = tokens[::step]
    words = [word for sentence in sentences for word in sentence]
    unspaced = [word for word in words if UNSPACED_LETTER.search(word)]
    chunks = Counter(each for each in _chunks(sentences) if not UNSPACED_LETTER.search("".join(each)))

    # Where the data has no `Paris,` as a token, a pattern that cuts only at spaces would put punctuation into entities.
    keeps_marks = sum(bool(_ENDS_IN_A_MARK.search(word)) for word in words) > _LEAST_MARKED * len(words)
    is_spaced = len(unspaced) <= _MOST_MISCUT * len(words)
    best, changes = _best_pattern(chunks, documents=documents, may_cut_at_spaces=keeps_marks and is_spaced)
    miscut = _miscut(best, chunks)
    if long_unspaced := segmented_words(words):
        warn(
            f"No token pattern cuts text into the words of {splits.name}, such as {listing(long_unspaced[:2])}. "
            "Raw text is cut into characters, which the tagger learns to read too. "
            "Text that you cut into words scores best."
        )
    elif miscut.total() > max(_LEAST_GAIN, _MOST_MISCUT * len(words)):
        examples = [" ".join(stretch) for stretch, _ in miscut.most_common(3)]
        share = miscut.total() / len(words)
        warn(
            f"No token pattern fits {splits.name}: the best differs on {share:.0%} of its tokens, "
            f"such as {listing(examples)}. Raw text may score lower than this data does. Give a token pattern of your "
            "own, or predict on text that is already cut into tokens."
        )
    return best, f"to fit the data's tokens, it {', '.join(changes)}" if changes else "the default fits the data"


def _chunks(sentences: Iterable[list[str]]) -> Iterator[Chunk]:
    for sentence in sentences:
        yield from ((word,) for word in sentence if not (word.isspace() or _ELIDED.fullmatch(word)))
        yield from (tuple(run.split(" ")) for run in _WRITTEN_TOGETHER.findall(" ".join(sentence)))


def _miscut(pattern: str, chunks: Counter[Chunk]) -> Counter[Chunk]:
    cut = WordFinder(pattern).words
    return Counter({each: times for each, times in chunks.items() if tuple(cut("".join(each))) != each})


def _best_pattern(chunks: Counter[Chunk], *, documents: bool, may_cut_at_spaces: bool) -> tuple[str, list[str]]:
    """The pattern, and how it differs from the default."""
    # A run of letters is one word under every variant, so it need not be tried again and again.
    doubtful = Counter({each: times for each, times in chunks.items() if not "".join(each).isalpha()})
    options, changes = {"documents": documents}, []
    fewest = _miscut(build_pattern(**options), doubtful).total()
    for description, change in _CHANGES.items():
        mistakes = _miscut(build_pattern(**options | change), doubtful).total()
        if mistakes <= fewest - _LEAST_GAIN:
            options, fewest = options | change, mistakes
            changes.append(description)

    best = build_pattern(**options)
    fewest = _miscut(best, chunks).total()
    others = {"takes each character as a token": for_documents(CHARACTER_PATTERN) if documents else CHARACTER_PATTERN}
    if may_cut_at_spaces:
        others["cuts only at spaces"] = for_documents(SPACE_PATTERN) if documents else SPACE_PATTERN
    for description, pattern in others.items():
        mistakes = _miscut(pattern, chunks).total()
        if _CRUDE_HANDICAP * mistakes <= fewest - _LEAST_GAIN:
            best, fewest, changes = pattern, mistakes, [description]
    return best, changes


def default_line_breaks(splits: Splits) -> str:
    """How a new tagger reads line breaks: as its training texts have them, or else as the ends of texts."""
    return "whole" if splits.multiline_share >= _MULTILINE_SHARE else "lines"


# Variants of the training examples, so that a model also reads text that is written or cut in another way.

# Shares of a tagger's sentences, drawn anew in each epoch. Without the first, it finds almost no name in lower case.
LOWER_SHARE, UPPER_SHARE = 0.05, 0.03
MARKED_SHARE = 0.15  # for each of the three places of punctuation
_CLOSING_MARKS, _INNER_MARKS, _PAIRED_MARKS = "??..!", ",,,,;:-", ('""', "()", "''")
_SHORTEST_EXCERPT = 20  # words
_RARE_MARK = 0.01  # uses for each sentence. The data itself teaches a commoner one

Sentence = tuple[list[str], list[str]]  # words and their tags


def varied(train: Dataset, *, pattern: str, seed: Sequence[int], swapped_share: float = 0) -> tuple[list[int], Dataset]:
    """Some row numbers, and the rows that stand in for them for one epoch.

    A classifier's are excerpts. A tagger's have other entities, another letter case, words cut as `pattern` cuts
    them, or marks that the data lacks.
    """
    random = np.random.default_rng(seed)
    if "tokens" not in train.column_names:
        rows = [row for row, text in enumerate(train["text"][:]) if len(text.split()) > _SHORTEST_EXCERPT]
        columns = train[rows]
        columns["text"] = [_excerpt(text.split(), random) for text in columns["text"]]
        return rows, Dataset.from_dict(columns)

    columns = train.select_columns(["tokens", "tags"])[:]
    finder = WordFinder(pattern)
    counts = Counter(word for words in columns["tokens"] for word in words)
    doubtful = (word for word in counts if not (word.isascii() and word.isalnum()) and not _ELIDED.fullmatch(word))
    miscut = {word: parts for word in doubtful if len(parts := finder.words(word)) > 1}
    lacking = set()
    if any("O" in tags for tags in columns["tags"]) and finder.words("a?") == ["a", "?"]:
        marks = set(_CLOSING_MARKS + _INNER_MARKS).union(*_PAIRED_MARKS)
        lacking = {mark for mark in marks if counts[mark] < _RARE_MARK * len(train)}

    sentences = list(zip(columns["tokens"], columns["tags"], strict=True))
    swapped = _with_entities_swapped(sentences, swapped_share, random) if swapped_share else sentences
    changed: dict[int, Sentence] = {}
    for row, (words, tags) in enumerate(swapped):
        for_case, for_cut = random.random(2)
        if for_case < LOWER_SHARE + UPPER_SHARE:
            words = list(map(str.lower if for_case < LOWER_SHARE else str.upper, words))
        elif for_cut < RECUT_SHARE:
            words, tags = recut(words, tags, lambda word: miscut.get(word, [word]))
        if lacking and words:
            words, tags = _punctuated(words, tags, lacking, random)
        if words != sentences[row][0]:
            changed[row] = words, tags
    new_columns = {"tokens": [words for words, _ in changed.values()], "tags": [tags for _, tags in changed.values()]}
    return list(changed), Dataset.from_dict(new_columns)


def _excerpt(words: list[str], random: np.random.Generator) -> str:
    """A random part of a long text. Whole ones are slow to read, and soon learned by heart."""
    length = round(_SHORTEST_EXCERPT * (len(words) / _SHORTEST_EXCERPT) ** random.random())
    start = random.integers(len(words) - length + 1)
    return " ".join(words[start : start + length])


def _mean_excerpt(length: int) -> float:
    """The mean length of a text's excerpts, whose logarithms are evenly spread."""
    if length <= _SHORTEST_EXCERPT:
        return length
    return (length - _SHORTEST_EXCERPT) / math.log(length / _SHORTEST_EXCERPT)


def _with_entities_swapped(sentences: list[Sentence], share: float, random: np.random.Generator) -> list[Sentence]:
    """Each entity may be replaced by any of its type (Dai and Adel 2020), so that it is learned in many contexts."""
    spans = [tags_to_spans(tags) for _, tags in sentences]
    distinct: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)  # by type, each entity's words and tags
    for (words, tags), found in zip(sentences, spans, strict=True):
        for kind, start, end in found:
            distinct[kind][tuple(words[start:end])] = tags[start:end]
    choices = {kind: list(entities.items()) for kind, entities in distinct.items()}

    swapped = []
    for (words, tags), found in zip(sentences, spans, strict=True):
        words, tags = list(words), list(tags)
        for kind, start, end in reversed(found):
            if random.random() < share:
                words[start:end], tags[start:end] = choices[kind][random.integers(len(choices[kind]))]
        swapped.append((words, tags))
    return swapped


def recut(words: list[str], tags: list[str], cut: Callable[[str], list[str]]) -> Sentence:
    """The words in the parts that `cut` gives. The later parts of a word continue its span."""
    new_words, new_tags = [], []
    for word, tag in zip(words, tags, strict=True):
        parts = cut(word)
        later_tag = f"I{tag[1:]}" if split_tag(tag)[0] == "B" else tag
        new_words += parts
        new_tags += [tag] + [later_tag] * (len(parts) - 1)
    return new_words, new_tags


def _punctuated(words: list[str], tags: list[str], lacking: set[str], random: np.random.Generator) -> Sentence:
    """Maybe with marks that the data lacks, tagged O: at the end, beside an entity, and around one."""
    closing, inner, pair = (each[random.integers(len(each))] for each in (_CLOSING_MARKS, _INNER_MARKS, _PAIRED_MARKS))
    at_end, inside, around = random.random(3) < MARKED_SHARE
    entities = tags_to_spans(tags)
    insertions = []
    if entities:
        _, start, end = entities[random.integers(len(entities))]
        if around and pair[0] in lacking:
            insertions += [(start, pair[0]), (end, pair[1])]
        if inside and inner in lacking:
            insertions.append((end if end < len(words) else start, inner))
    if at_end and closing in lacking:
        if words[-1] == "." and tags[-1] == "O":
            words, tags = words[:-1], tags[:-1]
        insertions.append((len(words), closing))
    insertions.sort(key=lambda insertion: insertion[0])
    for place, mark in reversed(insertions):
        words, tags = [*words[:place], mark, *words[place:]], [*tags[:place], "O", *tags[place:]]
    return words, tags

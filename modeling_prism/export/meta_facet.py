"""A loaded model's meta-embeddings, or its frozen tables, as facets."""

from pathlib import PurePath

import numpy as np

from ..core.pretrained import PrismPreTrainedModel
from ..core.tables import PieceTable, TableData, WordTable
from ..core.tokenization_prism import PrismTokenizer, splitters_of, vocabulary_of
from ..core.words import FALLBACKS
from ..facets.facet import Facet
from ..facets.from_model import collapsed_facet
from .saved_code import with_our_classes


def model_to_facet(model: PrismPreTrainedModel, tokenizer: PrismTokenizer) -> Facet:
    """The code that release 0.1 saved beside its models calls it by this module's name and its own."""
    model, tokenizer = with_our_classes(model, tokenizer)
    collapsed = model if model.config.collapsed else model.collapse()
    return collapsed_facet(
        PurePath(model.name_or_path or "").name or "prism",
        collapsed.config.to_dict(),
        [table.data() for table in collapsed.get_input_embeddings().frozen_tables()],
        vocabulary=vocabulary_of(tokenizer),
        fallbacks=tokenizer.fallbacks,
        splitters=splitters_of(tokenizer),
    )


def held_facets(model: PrismPreTrainedModel, tokenizer: PrismTokenizer) -> list[Facet]:
    """The facets of a model that is not collapsed, as it holds them: a wide one may be reduced to its main axes."""
    facets = [Facet(entry["name"]) for entry in model.config.facets]
    vocabulary, splitters = vocabulary_of(tokenizer), iter(splitters_of(tokenizer))
    for data in (table.data() for table in model.get_input_embeddings().frozen_tables()):
        if data.rows is None:
            facets[data.facet].piece_tables += (PieceTable(next(splitters), data.table),)
        else:
            facets[data.facet].word_table = _known_words(data, vocabulary)
    return facets


def _known_words(data: TableData, vocabulary: list[str]) -> WordTable:
    """Of the spellings that reach one row, only the commonest that all the others fall back to."""
    assert data.rows is not None
    alike: dict[tuple[int, str], list[str]] = {}
    for word, row in zip(vocabulary, data.rows.tolist(), strict=True):
        if row >= 0:
            alike.setdefault((row, FALLBACKS["digits"](word.lower())), []).append(word)
    rows: dict[str, int] = {}
    for (row, _), words in alike.items():
        rows |= dict.fromkeys(words if len(words) == 1 else _shared_fallback(words), row)
    return WordTable(list(rows), data.table, np.array(list(rows.values())), data.unknown)


def _shared_fallback(words: list[str]) -> list[str]:
    """The first word that all the others fall back to, or all of them if there is none."""
    reached = set.intersection(*({word, *(spell(word) for spell in FALLBACKS.values())} for word in words))
    return [word for word in words if word in reached][:1] or words

"""Dependency trees for raw text, from a spaCy pipeline."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from ...core.errors import InputError, import_extra

_UNUSED = ("ner", "lemmatizer", "attribute_ruler", "tagger", "morphologizer", "senter", "textcat")
_BATCH = 64

Carried = TypeVar("Carried")


class Tree(NamedTuple):
    """Words, each with the signed distance to its governor (0 for a root) and the label of that arc."""

    words: list[str]
    heads: list[int]
    labels: list[str]


class DependencyParser:
    """Parses words as they are given, so that the facet's words are the model's and not spaCy's."""

    def __init__(self, name: str) -> None:
        self._spacy = import_extra("spacy", "spacy", "Finding dependency contexts in raw text")
        try:
            self._pipeline = self._spacy.load(name, exclude=_UNUSED)
        except OSError as error:
            raise InputError(
                f"spaCy has no pipeline {name!r}. Run `python -m spacy download {name}`, name another with --parser, "
                "or give the corpus as CoNLL-U."
            ) from error
        except Exception as error:  # loading runs the code of any package of that name, and of a pipeline's plug-ins
            raise InputError(
                f"spaCy could not load {name!r} ({' '.join(str(error).split())[:300]}). Name another with --parser."
            ) from error
        if "parser" not in self._pipeline.pipe_names:
            raise InputError(f"spaCy's pipeline {name!r} has no parser. Name one that has with --parser.")
        from .parser_blas import multiply_with_numpy  # which needs spaCy

        multiply_with_numpy(self._pipeline)

    def parse(
        self, passages: Iterable[tuple[list[str], Carried]], processes: int = 1
    ) -> Iterator[tuple[Tree, Carried]]:
        """The tree (a forest, for several sentences) of each list of words, with what came beside it."""
        docs = ((self._spacy.tokens.Doc(self._pipeline.vocab, words=words), carried) for words, carried in passages)
        for doc, carried in self._pipeline.pipe(docs, as_tuples=True, batch_size=_BATCH, n_process=processes):
            heads = [token.head.i - token.i for token in doc]
            yield Tree([token.text for token in doc], heads, [token.dep_ for token in doc]), carried

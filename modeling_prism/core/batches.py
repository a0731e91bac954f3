"""A batch as the network sees it: the distinct words, and the texts as indices into them, without padding."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .errors import InputError
from .lookup import PAD_ID, UNK_ID


class WordBatch(NamedTuple):
    """
    Attributes:
        word_ids: (distinct,) each distinct word's input id.
        piece_ids: (pieces,) their pieces, one word after another, in the range that `lookup` describes.
        piece_counts: (distinct,)
        index: (words,) which distinct word stands at each place, one text after another.
        lengths: (texts, 2) the number of words in each text and in its second part, if it is a pair.
    """

    word_ids: Tensor
    piece_ids: Tensor
    piece_counts: Tensor
    index: Tensor  # type: ignore[assignment]
    lengths: Tensor

    @classmethod
    def from_inputs(
        cls,
        input_ids: Tensor,
        mask: Tensor,
        token_type_ids: Tensor | None,
        piece_ids: Tensor | None,
        piece_counts: Tensor | None,
    ) -> Self:
        """From the tokenizer's tensors, padded on either side. `mask` is True at the words."""
        if piece_ids is None or piece_counts is None:
            raise InputError(
                "A prism needs piece_ids and piece_counts beside input_ids. "
                "Pass all that the tokenizer returns: model(**tokenizer(text, return_tensors='pt'))."
            )
        piece_counts = piece_counts.long()
        if piece_counts.shape != input_ids.shape or not piece_counts.sum(1).equal((piece_ids != PAD_ID).sum(1)):
            raise InputError(
                "input_ids, piece_ids and piece_counts do not belong together. "
                "Let the tokenizer do the padding and the truncation."
            )
        places = mask.flatten().nonzero().squeeze(1)
        ids, all_counts = input_ids.flatten().long()[places], piece_counts.flatten()
        keys, index = torch.where(ids > UNK_ID, ids, -1 - places).unique(return_inverse=True)
        examples = torch.empty_like(keys).scatter_(0, index, places)  # any one place of each distinct word

        counts = all_counts[examples]
        shifts = (all_counts.cumsum(0)[examples] - counts.cumsum(0)).repeat_interleave(counts)
        pieces = piece_ids[piece_ids != PAD_ID].long()[shifts + torch.arange(len(shifts), device=shifts.device)]
        second = torch.zeros_like(mask) if token_type_ids is None else token_type_ids.bool()
        lengths = torch.stack([(mask & ~second).sum(1), (mask & second).sum(1)], dim=1)
        return cls(keys.clamp(min=UNK_ID), pieces, counts, index, lengths)

    def hashes(self) -> Tensor:
        """(words,) the hash of the word at each place."""
        found = -self.piece_ids[self.piece_ids < 0]
        if len(found) != len(self.word_ids):
            raise InputError(
                "This model needs word hashes. Encode texts with its own tokenizer, after from_facets, or load the "
                "tokenizer with word_hashes=True."
            )
        return found[self.index]

    def rows(self, vocab_size: int, piece_sizes: Sequence[int]) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Each distinct word's vocabulary entry, its fallback included, and its (rows, counts) in each piece table."""
        too_high = (self.piece_ids >= vocab_size + sum(piece_sizes)).any() or (self.word_ids >= vocab_size).any()
        if too_high:
            raise InputError("These ids are from another model's tokenizer. Use the one that was saved with the model.")
        owners = torch.repeat_interleave(self.piece_counts)
        is_word = (self.piece_ids > PAD_ID) & (self.piece_ids < vocab_size)
        entries = self.word_ids.index_put((owners[is_word],), self.piece_ids[is_word])
        bags, first = [], vocab_size
        for size in piece_sizes:
            own = (self.piece_ids >= first) & (self.piece_ids < first + size)
            bags.append((self.piece_ids[own] - first, owners[own].bincount(minlength=len(entries))))
            first += size
        return entries, bags

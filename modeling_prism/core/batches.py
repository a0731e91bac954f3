"""A batch as the network sees it: the distinct words, and the texts as indices into them, without padding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .errors import InputError
from .words import PAD_ID, UNK_ID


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
        is_piece = piece_ids != PAD_ID
        pieces_in_row = is_piece.sum(1)
        if piece_counts.shape != input_ids.shape or not piece_counts.long().sum(1).equal(pieces_in_row):
            raise InputError(
                "input_ids, piece_ids and piece_counts do not belong together. "
                "Let the tokenizer do the padding and the truncation."
            )
        places = mask.flatten().nonzero().squeeze(1)  # of the words, in the flattened batch
        ids = input_ids.flatten().long()[places]

        # Words with one id are one word. All unlisted words have UNK_ID, so each gets a negative key of its own.
        # Every key fits in 32 bits, which is all that `unique` keeps on Apple's MPS.
        keys = torch.where(ids > UNK_ID, ids, -1 - places)
        distinct_keys, index = keys.unique(return_inverse=True)
        a_place_of_each = torch.empty_like(distinct_keys).scatter_(0, index, places)
        word_ids = distinct_keys.clamp(min=UNK_ID)
        all_pieces = piece_ids[is_piece].long()
        all_counts = piece_counts.flatten().long()
        pieces, counts = _select_bags(all_pieces, all_counts, a_place_of_each)

        is_second = torch.zeros_like(mask) if token_type_ids is None else token_type_ids.bool()
        first_lengths = (mask & ~is_second).sum(1)
        second_lengths = (mask & is_second).sum(1)
        return cls(word_ids, pieces, counts, index, torch.stack([first_lengths, second_lengths], dim=1))

    def hashes(self) -> Tensor:
        """(words,) the hash of the word at each place."""
        found = -self.piece_ids[self.piece_ids < 0]  # a hash travels as a word's one negative piece id
        if len(found) != len(self.word_ids):
            raise InputError(
                "This model needs word hashes. Encode texts with its own tokenizer, after from_facets, or load the "
                "tokenizer with word_hashes=True."
            )
        return found[self.index]

    def rows(self, vocab_size: int, piece_sizes: Sequence[int]) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Each distinct word's vocabulary entry, its fallback included, and its (rows, counts) in each piece table."""
        if (self.piece_ids >= vocab_size + sum(piece_sizes)).any() or (self.word_ids >= vocab_size).any():
            raise InputError("These ids are from another model's tokenizer. Use the one that was saved with the model.")
        owners = torch.repeat_interleave(self.piece_counts)  # the distinct word that each piece belongs to
        # A piece id within the vocabulary is that of the word's fallback spelling, which stands in for [UNK].
        is_fallback = (self.piece_ids > PAD_ID) & (self.piece_ids < vocab_size)
        entries = self.word_ids.index_put((owners[is_fallback],), self.piece_ids[is_fallback])

        bags = []  # after the vocabulary, each piece table has the next range of ids
        first_id = vocab_size
        for size in piece_sizes:
            in_table = (self.piece_ids >= first_id) & (self.piece_ids < first_id + size)
            counts = owners[in_table].bincount(minlength=len(entries))
            bags.append((self.piece_ids[in_table] - first_id, counts))
            first_id += size
        return entries, bags


def _select_bags(items: Tensor, counts: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The items and the counts of the `chosen` bags, where `items` holds all bags one after another."""
    chosen_counts = counts[chosen]
    # All items of a bag move by the same distance: from where the bag ends now to where it ends in the result.
    distances = counts.cumsum(0)[chosen] - chosen_counts.cumsum(0)
    moves = distances.repeat_interleave(chosen_counts)
    return items[torch.arange(len(moves), device=moves.device) + moves], chosen_counts


def padded(values: Tensor, mask: Tensor) -> Tensor:
    """(words, width) to (batch, positions, width), with zeros at the padding."""
    return values.new_zeros(*mask.shape, values.shape[1]).index_put((mask,), values)


# In bfloat16, a CPU compiles a kernel for each new shape of a product, and every batch has its own number of words.
# Rounded up to a multiple of this, the shapes repeat.
_ROW_MULTIPLE = 32


def spare_rows(rows: Tensor) -> int:
    """How many rows to add so that shapes repeat, where that saves time."""
    if rows.is_cpu and torch.is_autocast_enabled("cpu"):
        return -len(rows) % _ROW_MULTIPLE
    return 0


def by_row(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`function(rows)`, for one that maps each row by itself, computed with `spare_rows`."""
    spare = spare_rows(rows)
    if not spare:
        return function(rows)
    return function(torch.nn.functional.pad(rows, (0, 0, 0, spare)))[:-spare]

"""Folding a linear method into its tables: meta(word) = W[row of word] + the mean of each table's projected pieces."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.configuration_word_prism import PrismConfig
from ..core.embeddings import METHODS, Concat, Dme, FrozenTable, LinearMethod, Method, Prism
from ..core.words import UNK_ID
from ..files.tables import Table, TableData, chunks


def collapses(config: PrismConfig) -> bool:
    """Whether a model's method can be folded into its tables."""
    return issubclass(METHODS[config.method], LinearMethod) and not any("lstm" in facet for facet in config.facets)


def facet_matrix(method: Method, facet: int) -> Tensor:
    """P_f of Equation 1, (output_dim, width of the facet after padding)."""
    if isinstance(method, Dme):
        return method.maps[facet].get_parameter("weight")
    if isinstance(method, Prism) and method.projection != "none":
        return method.matrices[facet]
    return torch.eye(method.output_dim)[:, _columns(method, facet)]


def facet_weight(method: LinearMethod, facet: int) -> float:
    """alpha_f of Equation 1."""
    if isinstance(method, Prism):
        return method.alpha[facet].item()
    return 1.0 if isinstance(method, Concat) else 1 / len(method.dims)


def _columns(method: Method, facet: int) -> slice:
    """The columns of the result that this facet can reach."""
    if isinstance(method, Concat):
        return slice(sum(method.dims[:facet]), sum(method.dims[: facet + 1]))
    return slice(0, method.output_dim)


@torch.no_grad()
def collapse_tables(tables: Sequence[FrozenTable], method: LinearMethod, vocab_size: int) -> list[TableData]:
    """One word table for all word facets and the method's constant, then each piece table, projected."""
    pieces = [_piece_table(table, method) for table in tables if table.spec["kind"] == "pieces"]
    word_tables = [table for table in tables if table.spec["kind"] == "words"]
    return [_word_table(word_tables, method, vocab_size), *pieces]


def word_kinds(tables: Sequence[FrozenTable], vocab_size: int) -> np.ndarray:
    """A number from 0 up for each word. Words that share their row in every table, as many of spaCy's do, share it."""
    kinds = np.zeros(vocab_size, dtype=np.int64)
    for table in tables:
        rows = table.rows.cpu().numpy() + 1  # from 0 on, since -1 stands for a word that the table lacks
        pairs = kinds * (table.spec["rows"] + 1) + rows  # one number for the kind so far and this row
        _, kinds = np.unique(pairs, return_inverse=True)
    return kinds


def _map_of(table: FrozenTable, method: LinearMethod, columns: slice) -> Tensor:
    """alpha_f P_f, as the matrix that takes the table's rows to these columns."""
    facet = table.spec["facet"]
    matrix = facet_matrix(method, facet).to(table.values.device, torch.float32)
    return facet_weight(method, facet) * matrix[columns, : table.spec["dim"]].T


def _piece_table(table: FrozenTable, method: LinearMethod) -> TableData:
    columns = _columns(method, table.spec["facet"])
    matrix = _map_of(table, method, columns)
    values = np.empty((table.spec["rows"], matrix.shape[1]), dtype=np.float32)
    for part in chunks(len(values)):
        rows = torch.arange(part.start, part.stop, device=matrix.device)
        values[part] = (table.take(rows) @ matrix).cpu().numpy()
    return TableData(Table(values), start=columns.start)


def _word_table(tables: Sequence[FrozenTable], method: LinearMethod, vocab_size: int) -> TableData:
    reach = [_columns(method, table.spec["facet"]) for table in tables] or [slice(0, method.output_dim)]
    columns = slice(min(each.start for each in reach), max(each.stop for each in reach))

    # One vector is made for each kind of word, from its first word, and they keep the vocabulary's order.
    _, firsts, kinds = np.unique(word_kinds(tables, vocab_size), return_index=True, return_inverse=True)
    examples = np.sort(firsts)
    example_of_word = np.searchsorted(examples, firsts[kinds])
    # The first example is [PAD], which stands for every unknown word. Its vector is `unknown`, with the row -1.
    rows = (example_of_word - 1).astype(np.int32)
    assert rows[UNK_ID] == -1

    values = np.zeros((len(examples), columns.stop - columns.start), dtype=np.float32)
    if isinstance(method, Prism) and method.projection != "none":
        values += (method.alpha @ method.bias).float().cpu().numpy()
    for table in tables:
        matrix = _map_of(table, method, columns)
        for part in chunks(len(examples)):
            own_rows = table.rows[torch.from_numpy(examples[part]).to(matrix.device)]
            values[part] += (table.take(own_rows) @ matrix).cpu().numpy()
    return TableData(Table(values[1:]), start=columns.start, rows=rows, unknown=values[0].copy())

"""The native engine's arithmetic, compiled by Numba: means of rows, linear layers, the LSTM and pooling.

Products are taken in 16-bit integers. A matrix's rows and the vectors that it multiplies are scaled to a length of
`FULL_SCALE`, so by the Cauchy-Schwarz inequality no sum overflows 32 bits, however wide the model is. Each text goes
through the same operations in any batch, so the batch never changes a result.

A matrix is three arrays: `weights` (blocks of `WIDTH` outputs, pairs of inputs, 2 * WIDTH), and a scale and a bias for
each output. Row r of int16 `values` with `scales` stands for `scales[r] * values[r]`. Rows are padded to whole vectors.
"""

import math
from typing import Any

import numpy as np
from numba import float32, int16, int64

from .simd import (
    HAS_WIDE_REGISTERS,
    WIDTH,
    compiled,
    fma,
    inlined,
    load,
    max_of,
    prefetch,
    reads,
    repeated,
    store,
    sum_of,
    tile_multiplier,
    writes,
)

FULL_SCALE = 32767
GATES = 4  # input, forget, candidate and output, as in torch
_LANES = 16  # the texts, or rows, that use a block of weights while it is in the first-level cache
_MATRIX = (reads(int16, 3), reads(float32), reads(float32))

Array = np.ndarray


@inlined
def require(holds: bool) -> None:
    if not holds:
        raise ValueError("a shape or an index does not fit")


@inlined
def check_indices(indices: Array, size: int) -> None:
    for index in indices:
        require(0 <= index < size)


@inlined
def check_counts(counts: Array, total: int) -> None:
    for count in counts:
        require(0 <= count <= total)
        total -= count
    require(total == 0)


@compiled(reads(float32, 2), reads(float32), reads(int64), reads(int64), writes(float32, 2), int64)
def add_means(table: Array, unknown: Array, rows: Array, counts: Array, vectors: Array, start: int) -> None:
    """Add to each of `vectors`, from column `start` on, the mean of its `counts[...]` of the table's `rows`.

    Unless `unknown` is empty, it is the row -1.
    """
    dim = table.shape[1]
    require(len(counts) == len(vectors) and 0 <= start <= vectors.shape[1] - dim)
    for row in rows:
        require(0 <= row < len(table) or (row == -1 and len(unknown) == dim))
    check_counts(counts, len(rows))
    place = 0
    for bag, count in enumerate(counts):
        vector = vectors[bag, start:]
        share = float32(1) / float32(count)
        for row in rows[place : place + count]:
            place += 1
            later = max(0, rows[min(place + 1, len(rows) - 1)])
            for column in range(0, dim if len(table) else 0, WIDTH):
                prefetch(table, (later, column))
            values = table[row] if row >= 0 else unknown
            for column in range(dim):
                vector[column] += share * values[column]


@compiled(reads(float32, 2), writes(int16, 2), writes(float32))
def quantise(vectors: Array, values: Array, scales: Array) -> bool:
    """Scale each vector to the length `FULL_SCALE`, and round it. Say whether all were finite."""
    count, width = vectors.shape
    require(width % WIDTH == 0 and values.shape[1] == width and len(values) == len(scales) == count)
    for row in range(count):
        squares = repeated(1e-30)  # a vector of zeros has a length too
        for column in range(0, width, WIDTH):
            part = load(vectors, (row, column))
            squares = fma(part, part, squares)
        length = math.sqrt(sum_of(squares))
        if not length < math.inf:
            return False
        scales[row] = length / FULL_SCALE
        for column in range(0, width, WIDTH):
            store(values, (row, column), load(vectors, (row, column)) * (FULL_SCALE / length))
    return True


# The sums of a tile must fit in the registers, and be enough to keep the multipliers busy.
_TILE_ROWS = 8 if HAS_WIDE_REGISTERS else 2
_ROW_BLOCKS = 8 if HAS_WIDE_REGISTERS else 4
_multiply_rows = tile_multiplier(rows=_TILE_ROWS, blocks=2)
_multiply_one_row = tile_multiplier(rows=1, blocks=_ROW_BLOCKS)


@inlined
def _multiply(weights: Array, inputs: Array, outputs: Array, backwards: bool) -> None:
    """The unscaled products of a matrix with up to `_LANES` rows.

    Going through the matrix forwards and `backwards` in turn, one row finds part of it still in the first-level cache.
    """
    whole = len(inputs) - len(inputs) % _TILE_ROWS
    for block in range(0, len(weights), 2):
        for row in range(0, whole, _TILE_ROWS):
            _multiply_rows(weights, block, inputs, row, outputs)
    for done in range(0, len(weights), _ROW_BLOCKS):
        block = max(0, len(weights) - _ROW_BLOCKS - done) if backwards else done
        for row in range(whole, len(inputs)):
            _multiply_one_row(weights, block, inputs, row, outputs)


@compiled(*_MATRIX, reads(int16, 2), reads(float32), writes(float32, 2))
def linear(weights: Array, scales: Array, bias: Array, values: Array, value_scales: Array, outputs: Array) -> None:
    """A linear layer. If `value_scales` is empty, all are 1."""
    count, width = outputs.shape
    require(weights.shape[2] == 2 * WIDTH and values.shape[1] == 2 * weights.shape[1])
    require(len(weights) * WIDTH == len(scales) == len(bias) == width)
    require(len(values) == count and len(value_scales) in (0, count))
    for start in range(0, count, _LANES):
        end = min(start + _LANES, count)
        _multiply(weights, values[start:end], outputs[start:end], False)
        for row in range(start, end):
            scale = value_scales[row] if len(value_scales) else float32(1)
            for column in range(0, width, WIDTH):
                scaled = load(outputs, (row, column)) * scale
                store(outputs, (row, column), fma(scaled, load(scales, (column,)), load(bias, (column,))))


@compiled(*_MATRIX, reads(int16, 2), reads(float32), reads(int64), writes(int16, 2), writes(float32), allocates=True)
def project(
    weights: Array,
    scales: Array,
    bias: Array,
    values: Array,
    value_scales: Array,
    slots: Array,
    products: Array,
    product_scales: Array,
) -> None:
    """A linear layer whose outputs are stored in 16 bits, as the rows `slots` of `products`."""
    width = products.shape[1]
    require(len(slots) == len(values) and len(products) == len(product_scales))
    check_indices(slots, len(products))
    outputs = np.empty((_LANES, width), dtype=np.float32)
    for start in range(0, len(slots), _LANES):
        count = min(_LANES, len(slots) - start)
        own = slice(start, start + count)
        linear(weights, scales, bias, values[own], value_scales[own], outputs[:count])
        for row in range(count):
            squares = repeated(1e-30)
            for column in range(0, width, WIDTH):
                part = load(outputs, (row, column))
                squares = max(squares, part * part)
            slot = slots[start + row]
            peak = math.sqrt(max_of(squares))
            product_scales[slot] = peak / FULL_SCALE
            for column in range(0, width, WIDTH):
                store(products, (slot, column), load(outputs, (row, column)) * (FULL_SCALE / peak))


@inlined
def _tanh(x: Any) -> Any:
    """A minimax ratio of polynomials, within 2e-6 of tanh everywhere and never above 1."""
    x = min(max(x, -7), 7)
    square = x * x
    above = fma(fma(fma(3.929926380e-6, square, 2.276970684e-3), square, 0.1230216246), square, 0.9999956865)
    below = fma(fma(fma(1.423488623e-4, square, 2.107209475e-2), square, 0.4563401067), square, 1)
    return x * above / below


@compiled(
    reads(int16, 3),
    reads(float32),
    reads(int16, 2),
    reads(float32),
    reads(int64),
    reads(int64),
    writes(int16, 2),
    allocates=True,
)
def bilstm(
    weights: Array, scales: Array, products: Array, product_scales: Array, slots: Array, lengths: Array, states: Array
) -> None:
    """One layer, over sequences of these `lengths`, which lie one after another.

    The word at place p has its input products, the bias included, in `products[slots[p]]`. Its states, times
    FULL_SCALE / sqrt(units), go to `states[p]`. The matrix's outputs are in the order (direction, gate, unit).
    """
    units = states.shape[1] // 2
    require(units % WIDTH == 0 and weights.shape[1] == units // 2 and weights.shape[2] == 2 * WIDTH)
    require(len(weights) * WIDTH == len(scales) == products.shape[1] == 2 * GATES * units)
    require(len(states) == len(slots) and len(products) == len(product_scales))
    check_indices(slots, len(products))
    check_counts(lengths, len(slots))
    half_scale = float32(FULL_SCALE / math.sqrt(units) / 2)
    width = GATES * units
    hidden = np.empty((_LANES, units), dtype=np.int16)
    cells = np.empty((_LANES, units), dtype=np.float32)
    gates = np.empty((_LANES, width), dtype=np.float32)
    # A lane reads one sequence, through `places` to `lasts`, and then takes the next.
    places, lasts = np.empty(_LANES, np.int64), np.empty(_LANES, np.int64)
    for direction in range(2):
        own_weights = weights[direction * width // WIDTH : (direction + 1) * width // WIDTH]
        first_gate = direction * width
        busy = sequence = start = step = 0
        while True:
            while busy < _LANES and sequence < len(lengths):
                end = start + lengths[sequence]
                if end > start:
                    places[busy], lasts[busy] = (end - 1, start) if direction else (start, end - 1)
                    for unit in range(0, units, WIDTH):
                        store(hidden, (busy, unit), repeated(0))
                        store(cells, (busy, unit), repeated(0))
                    busy += 1
                sequence, start = sequence + 1, end
            if not busy:
                break

            step += 1
            _multiply(own_weights, hidden[:busy], gates, step % 2 == 0)
            for lane in range(busy):
                slot = slots[places[lane]]
                later = slots[min(max(places[lane] + 1 - 2 * direction, 0), len(slots) - 1)]
                scale = product_scales[slot]
                for gate in range(0, width, WIDTH):
                    prefetch(products, (later, first_gate + gate))  # a rare word's are in main memory
                    from_word = load(products, (slot, first_gate + gate)) * scale
                    total = fma(load(gates, (lane, gate)), load(scales, (first_gate + gate,)), from_word)
                    store(gates, (lane, gate), _tanh(total))
            # sigmoid(x) = (tanh(x / 2) + 1) / 2, and the weights of the three sigmoid gates come halved.
            for lane in range(busy):
                for unit in range(0, units, WIDTH):
                    input_gate = fma(load(gates, (lane, unit)), 0.5, 0.5)
                    forget_gate = fma(load(gates, (lane, units + unit)), 0.5, 0.5)
                    candidate = load(gates, (lane, 2 * units + unit))
                    output_gate = fma(load(gates, (lane, 3 * units + unit)), half_scale, half_scale)
                    cell = fma(forget_gate, load(cells, (lane, unit)), input_gate * candidate)
                    state = output_gate * _tanh(cell)
                    store(cells, (lane, unit), cell)
                    store(hidden, (lane, unit), state)
                    store(states, (places[lane], direction * units + unit), state)

            for lane in range(busy - 1, -1, -1):
                if places[lane] != lasts[lane]:
                    places[lane] += 1 - 2 * direction
                    continue
                busy -= 1  # the last lane moves into this one
                places[lane], lasts[lane] = places[busy], lasts[busy]
                for unit in range(0, units, WIDTH):
                    store(hidden, (lane, unit), load(hidden, (busy, unit)))
                    store(cells, (lane, unit), load(cells, (busy, unit)))


@compiled(reads(int16, 2), float32, reads(int64), writes(float32, 2))
def pool_max(states: Array, scale: float, lengths: Array, pooled: Array) -> None:
    """Write into the first columns `scale` times the largest of each text's states, or zeros for an empty text."""
    width = states.shape[1]
    require(width % WIDTH == 0 and pooled.shape[1] >= width and len(pooled) == len(lengths))
    check_counts(lengths, len(states))
    start = 0
    for text, length in enumerate(lengths):
        for column in range(0, width, WIDTH):
            largest = repeated(-math.inf if length else 0.0)
            for place in range(start, start + length):
                largest = max(largest, load(states, (place, column)))
            store(pooled, (text, column), largest * scale)
        start += length


@compiled(reads(int16, 2), reads(float32), reads(int64), reads(int64), writes(float32, 2))
def pool_mean(values: Array, scales: Array, slots: Array, lengths: Array, pooled: Array) -> None:
    """Write into the last columns the mean of each text's rows `slots`, or zeros for an empty text."""
    width = values.shape[1]
    first = pooled.shape[1] - width
    require(width % WIDTH == 0 and first >= 0 and len(pooled) == len(lengths))
    check_indices(slots, min(len(values), len(scales)))
    check_counts(lengths, len(slots))
    start = 0
    for text, length in enumerate(lengths):
        means = pooled[text, first:]
        means[:] = 0
        for place in range(start, start + length):
            slot = slots[place]
            later = slots[min(place + 4, len(slots) - 1)]
            share = scales[slot] / float32(length)
            for column in range(0, width, WIDTH):
                prefetch(values, (later, column))
                store(means, (column,), fma(share, load(values, (slot, column)), load(means, (column,))))
        start += length

"""The native engine's arithmetic, compiled by Numba: means of rows, linear layers, the LSTM and Viterbi.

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

from .simd import WIDTH, add_products, compiled, fma, inlined, load, prefetch, reads, repeated, store, writes, zero_sums

FULL_SCALE = 32767
GATES = 4  # input, forget, candidate and output, as in torch
_LANES = 16  # the texts, or rows, that use a block of weights while it is in the first-level cache
_ILLEGAL, _MARGIN = -1e4, 1e-5  # as in core/decoding.py
_NEGLIGIBLE = -17  # a label that falls this far short adds less to a softmax than a float32 holds
_MATRIX = (reads(int16, 3), reads(float32), reads(float32))

Array = np.ndarray


@inlined
def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("a shape or an index does not fit")


@inlined
def _check_indices(indices: Array, size: int) -> None:
    for index in indices:
        _require(0 <= index < size)


@inlined
def _check_counts(counts: Array, total: int) -> None:
    for count in counts:
        _require(0 <= count <= total)
        total -= count
    _require(total == 0)


@compiled(reads(float32, 2), reads(float32), reads(int64), reads(int64), writes(float32, 2), int64)
def add_means(table: Array, unknown: Array, rows: Array, counts: Array, vectors: Array, start: int) -> None:
    """Add to each of `vectors`, from column `start` on, the mean of its `counts[...]` of the table's `rows`.

    Unless `unknown` is empty, it is the row -1.
    """
    dim = table.shape[1]
    _require(len(counts) == len(vectors) and 0 <= start <= vectors.shape[1] - dim)
    for row in rows:
        _require(0 <= row < len(table) or (row == -1 and len(unknown) == dim))
    _check_counts(counts, len(rows))
    whole = dim - dim % WIDTH
    place = 0
    for bag in range(len(counts)):
        for _ in range(counts[bag]):
            share = float32(1) / float32(counts[bag])
            row, later = rows[place], max(0, rows[min(place + 2, len(rows) - 1)])
            place += 1
            if row < 0:
                for column in range(dim):
                    vectors[bag, start + column] += share * unknown[column]
                continue
            for column in range(0, whole, WIDTH):
                prefetch(table, (later, column))
                target = (bag, start + column)
                store(vectors, target, fma(share, load(table, (row, column)), load(vectors, target)))
            for column in range(whole, dim):
                vectors[bag, start + column] += share * table[row, column]


@compiled(reads(float32, 2), writes(int16, 2), writes(float32))
def quantise(vectors: Array, values: Array, scales: Array) -> bool:
    """Scale each vector to the length `FULL_SCALE`, and round it. Say whether all were finite."""
    count, width = vectors.shape
    _require(width % WIDTH == 0 and values.shape[1] == width and len(values) == len(scales) == count)
    parts = np.empty(WIDTH, dtype=np.float32)
    for row in range(count):
        squares = repeated(0)
        for column in range(0, width, WIDTH):
            part = load(vectors, (row, column))
            squares = fma(part, part, squares)
        store(parts, (0,), squares)
        total = 1e-30  # a vector of zeros has a length too
        for square in parts:
            total += float(square)
        if not total < math.inf:
            return False
        length = math.sqrt(total)
        scales[row] = length / FULL_SCALE
        for column in range(0, width, WIDTH):
            store(values, (row, column), load(vectors, (row, column)) * (FULL_SCALE / length))
    return True


@inlined
def _four_products(weights: Array, blocks: Any, inputs: Array, rows: Any, column: int, pairs: int) -> Any:
    """Each of four blocks of a matrix, times the inputs in its row from `column` on. The sums stay in registers."""
    first = second = third = fourth = zero_sums()
    for pair in range(pairs):
        place = column + 2 * pair
        first = add_products(first, weights, (blocks[0], pair, 0), inputs, (rows[0], place))
        second = add_products(second, weights, (blocks[1], pair, 0), inputs, (rows[1], place))
        third = add_products(third, weights, (blocks[2], pair, 0), inputs, (rows[2], place))
        fourth = add_products(fourth, weights, (blocks[3], pair, 0), inputs, (rows[3], place))
    return first, second, third, fourth


@compiled(*_MATRIX, reads(int16, 2), reads(float32), writes(float32, 2))
def linear(weights: Array, scales: Array, bias: Array, values: Array, value_scales: Array, outputs: Array) -> None:
    """A linear layer, two rows by two blocks at a time. If `value_scales` is empty, all are 1."""
    count, pairs = len(values), weights.shape[1]
    _require(len(weights) % 2 == 0 and weights.shape[2] == 2 * WIDTH and values.shape[1] == 2 * pairs)
    _require(len(weights) * WIDTH == len(scales) == len(bias) == outputs.shape[1])
    _require(len(outputs) == count and len(value_scales) in (0, count))
    for start in range(0, count, _LANES):
        for block in range(0, len(weights), 2):
            for row in range(start, min(start + _LANES, count), 2):
                other = min(row + 1, count - 1)
                blocks, rows = (block, block + 1, block, block + 1), (row, row, other, other)
                sums = _four_products(weights, blocks, values, rows, 0, pairs)
                for part in range(4):
                    column = blocks[part] * WIDTH
                    scale = value_scales[rows[part]] if len(value_scales) else float32(1)
                    output = fma(sums[part] * scale, load(scales, (column,)), load(bias, (column,)))
                    store(outputs, (rows[part], column), output)


@compiled(*_MATRIX, reads(int16, 2), reads(float32), reads(int64), writes(int16, 2), writes(float32))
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
    _require(len(slots) == len(values) and len(products) == len(product_scales))
    _check_indices(slots, len(products))
    outputs, parts = np.empty((_LANES, width), dtype=np.float32), np.empty(WIDTH, dtype=np.float32)
    for start in range(0, len(slots), _LANES):
        count = min(_LANES, len(slots) - start)
        own = slice(start, start + count)
        linear(weights, scales, bias, values[own], value_scales[own], outputs[:count])
        for row in range(count):
            squares = repeated(1e-30)
            for column in range(0, width, WIDTH):
                part = load(outputs, (row, column))
                squares = max(squares, part * part)
            store(parts, (0,), squares)
            largest = parts[0]
            for square in parts:
                largest = max(largest, square)
            slot, peak = slots[start + row], math.sqrt(largest)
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


@compiled(reads(int16, 3), reads(float32), reads(int16, 2), reads(float32), *[reads(int64)] * 2, writes(int16, 2))
def bilstm(
    weights: Array, scales: Array, products: Array, product_scales: Array, slots: Array, lengths: Array, states: Array
) -> None:
    """One layer, over sequences of these `lengths`, which lie one after another.

    The word at place p has its input products, the bias included, in `products[slots[p]]`. Its states, times
    FULL_SCALE / sqrt(units), go to `states[p]`. The matrix's blocks are in the order (direction, WIDTH units, gate).
    """
    units = states.shape[1] // 2
    _require(units % WIDTH == 0 and weights.shape[1] == units // 2 and weights.shape[2] == 2 * WIDTH)
    _require(len(weights) * WIDTH == len(scales) == products.shape[1] == 2 * GATES * units)
    _require(len(states) == len(slots) and len(products) == len(product_scales))
    _check_indices(slots, len(products))
    _check_counts(lengths, len(slots))
    half_scale = float32(FULL_SCALE / math.sqrt(units) / 2)
    groups = units // WIDTH
    cells = np.empty((_LANES, units), dtype=np.float32)
    gates = np.empty((_LANES, GATES * WIDTH), dtype=np.float32)
    # A lane reads one sequence, from `firsts` through `places` to `lasts`, and then takes the next.
    firsts, places, lasts = np.empty(_LANES, np.int64), np.empty(_LANES, np.int64), np.empty(_LANES, np.int64)
    for direction in range(2):
        stride, own_states = 1 - 2 * direction, direction * units
        busy = sequence = start = step = 0
        while True:
            while busy < _LANES and sequence < len(lengths):
                end = start + lengths[sequence]
                if end > start:
                    firsts[busy], lasts[busy] = (end - 1, start) if direction else (start, end - 1)
                    places[busy] = firsts[busy]
                    for unit in range(0, units, WIDTH):
                        store(cells, (busy, unit), repeated(0))
                    busy += 1
                sequence, start = sequence + 1, end
            if not busy:
                break

            step += 1
            for turn in range(groups):
                # Going up and down in turn, a lone text finds some of the weights still in the first-level cache.
                group = turn if step % 2 else groups - 1 - turn
                block, unit = (direction * groups + group) * GATES, group * WIDTH
                for lane in range(busy):
                    place = places[lane]
                    slot, before = slots[place], place - stride
                    prefetch(products, (slot, block * WIDTH))  # a rare word's are in main memory
                    prefetch(products, (slot, (block + 2) * WIDTH))
                    pairs = 0 if place == firsts[lane] else units // 2  # the state before a sequence is zeros
                    blocks, rows = (block, block + 1, block + 2, block + 3), (before, before, before, before)
                    sums = _four_products(weights, blocks, states, rows, own_states, pairs)
                    for gate in range(GATES):
                        store(gates, (lane, gate * WIDTH), sums[gate] * load(scales, ((block + gate) * WIDTH,)))

                # Short loops over the lanes run faster than one long one.
                for lane in range(busy):
                    slot = slots[places[lane]]
                    for gate in range(GATES):
                        from_word = load(products, (slot, (block + gate) * WIDTH))
                        total = fma(from_word, product_scales[slot], load(gates, (lane, gate * WIDTH)))
                        store(gates, (lane, gate * WIDTH), _tanh(total))
                # sigmoid(x) = (tanh(x / 2) + 1) / 2, and the weights of the three sigmoid gates come halved.
                for lane in range(busy):
                    input_gate = fma(load(gates, (lane, 0)), 0.5, 0.5)
                    forget_gate = fma(load(gates, (lane, WIDTH)), 0.5, 0.5)
                    output_gate = fma(load(gates, (lane, 3 * WIDTH)), half_scale, half_scale)
                    cell = fma(forget_gate, load(cells, (lane, unit)), input_gate * load(gates, (lane, 2 * WIDTH)))
                    store(cells, (lane, unit), cell)
                    store(states, (places[lane], own_states + unit), output_gate * _tanh(cell))

            for lane in range(busy - 1, -1, -1):
                if places[lane] != lasts[lane]:
                    places[lane] += stride
                    continue
                busy -= 1  # the last lane moves into this one
                firsts[lane], places[lane], lasts[lane] = firsts[busy], places[busy], lasts[busy]
                for unit in range(0, units, WIDTH):
                    store(cells, (lane, unit), load(cells, (busy, unit)))


@compiled(reads(int16, 2), float32, reads(int64), writes(float32, 2))
def pool_max(states: Array, scale: float, lengths: Array, pooled: Array) -> None:
    """Write into the first columns `scale` times the largest of each text's states, or zeros for an empty text."""
    width = states.shape[1]
    _require(width % WIDTH == 0 and pooled.shape[1] >= width and len(pooled) == len(lengths))
    _check_counts(lengths, len(states))
    start = 0
    for text in range(len(lengths)):
        for column in range(0, width, WIDTH):
            store(pooled, (text, column), repeated(-math.inf if lengths[text] else 0.0))
        for place in range(start, start + lengths[text]):
            for column in range(0, width, WIDTH):
                largest = max(load(pooled, (text, column)), load(states, (place, column)) * scale)
                store(pooled, (text, column), largest)
        start += lengths[text]


@compiled(reads(int16, 2), reads(float32), reads(int64), reads(int64), writes(float32, 2))
def pool_mean(values: Array, scales: Array, slots: Array, lengths: Array, pooled: Array) -> None:
    """Write into the last columns the mean of each text's rows `slots`, or zeros for an empty text."""
    width = values.shape[1]
    first = pooled.shape[1] - width
    _require(width % WIDTH == 0 and first >= 0 and len(pooled) == len(lengths))
    _check_indices(slots, min(len(values), len(scales)))
    _check_counts(lengths, len(slots))
    start = 0
    for text in range(len(lengths)):
        for column in range(0, width, WIDTH):
            store(pooled, (text, first + column), repeated(0))
        for place in range(start, start + lengths[text]):
            slot, later = slots[place], slots[min(place + 4, len(slots) - 1)]
            share = scales[slot] / float32(lengths[text])
            for column in range(0, width, WIDTH):
                prefetch(values, (later, column))
                target = (text, first + column)
                store(pooled, target, fma(share, load(values, (slot, column)), load(pooled, target)))
        start += lengths[text]


@inlined
def _extend(paths: Array, row: int, steps: Any, direction: int, extended: Array) -> None:
    """Set `extended[j]` to the maximum over i of `paths[row, i]` plus the score of the step from i to j."""
    firsts, sources, weights, free_tag = steps
    # Only differences matter, and a long text's sums would lose them to rounding.
    shift = -paths[row, free_tag]
    for block in range(firsts.shape[1] - 1):
        best = repeated(-math.inf)
        for step in range(np.uint64(firsts[direction, block]), np.uint64(firsts[direction, block + 1])):
            best = max(best, paths[row, np.uint64(sources[step])] + load(weights, (np.int64(step), 0)))
        store(extended, (block * WIDTH,), best + shift)


@compiled(
    *(reads(int64, 2), reads(float32, 2), reads(int64, 2), reads(int64), reads(float32, 2), int64),
    *(reads(float32, 2), reads(int64), writes(int64), writes(float32), writes(float32, 2)),
)
def viterbi(
    tags: Array,
    transitions: Array,
    firsts: Array,
    sources: Array,
    weights: Array,
    free_tag: int,
    scores: Array,
    lengths: Array,
    labels: Array,
    confidences: Array,
    marginals: Array,
) -> None:
    """Each word's label on the best path, the confidence in it, and what `Chain.max_marginals` gives.

    The first six arguments are `Decoder`'s in network.py.
    """
    count, width, label_count = tags.shape[1], (firsts.shape[1] - 1) * WIDTH, marginals.shape[1]
    _require(len(scores) == len(labels) == len(confidences) == len(marginals))
    _require(count <= width and len(transitions) == transitions.shape[1] == count + 1)
    _check_indices(tags[0], scores.shape[1])
    _check_indices(tags[1], label_count)
    _check_counts(lengths, len(scores))
    longest = 0
    for length in lengths:
        longest = max(longest, length)
    steps = (firsts, sources, weights, free_tag)
    before = np.empty((longest, width), dtype=np.float32)  # the best path up to and with each word
    onwards = np.empty((1, width), dtype=np.float32)  # the best path from a word on
    neighbour = np.empty(width, dtype=np.float32)  # the best path that ends just before a word, or starts just after
    start = 0
    for length in lengths:
        for tag in range(count):
            neighbour[tag] = transitions[count, tag]
        for word in range(length):
            for tag in range(count):
                before[word, tag] = neighbour[tag] + scores[start + word, np.uint64(tags[0, tag])]
            _extend(before, word, steps, 0, neighbour)

        following = count  # the sequence's end
        for tag in range(count):
            neighbour[tag] = transitions[tag, count]
        for word in range(length - 1, -1, -1):
            place, chosen, best = start + word, 0, float32(-math.inf)
            for label in range(label_count):
                marginals[place, label] = -math.inf
            for tag in range(count):
                arrival = before[word, tag] + transitions[tag, following]
                if arrival > best:
                    chosen, best = tag, arrival
                shown = np.uint64(tags[1, tag])
                marginals[place, shown] = max(marginals[place, shown], before[word, tag] + neighbour[tag])
                onwards[0, tag] = neighbour[tag] + scores[place, np.uint64(tags[0, tag])]

            peak, total = before[word, chosen] + neighbour[chosen], float32(1)
            labels[place], following = tags[1, chosen], chosen
            for label in range(label_count):
                shortfall = min(max(marginals[place, label] - peak, float32(_ILLEGAL)), float32(-_MARGIN))
                if label == labels[place]:
                    shortfall = float32(0)
                elif shortfall > _NEGLIGIBLE:
                    total += math.exp(shortfall)
                marginals[place, label] = shortfall
            confidences[place] = float32(1) / total
            _extend(onwards, 0, steps, 1, neighbour)
        start += length

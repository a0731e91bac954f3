"""What the kernels add to Numba: a vector of 16 numbers, and a decorator that compiles once for each machine.

The vector's operations are plain LLVM ones and name no instruction set, so they become AVX2, AVX-512 or NEON code.
Numba's cache does not notice a change to this file: after editing it, delete the `__pycache__` beside it.
"""

import operator
import os
import pickle
import platform
import sys
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, event
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or codegen.get_host_cpu_features()
HAS_WIDE_REGISTERS = "+avx512bw" in _FEATURES  # 32 of them, and each holds a whole vector

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_SHORTS = ir.VectorType(ir.IntType(16), WIDTH)
_SHORT_PAIRS = ir.VectorType(ir.IntType(16), 2 * WIDTH)
_ONE_PAIR = ir.VectorType(ir.IntType(16), 2)
_ROUNDER = 1.5 * 2**23  # added to a float32, it leaves the nearest integer in the low bits

intrinsic: Any = numba.extending.intrinsic  # its stub counts the typing context among the arguments of a call


def compiled(*arguments: types.Type, allocates: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for these types of arguments, and no others, or load it from Numba's cache.

    Unless it `allocates` arrays, it counts no references to them, which makes it quicker to call.
    """
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "_nrt": allocates}

    def decorate(function: Callable[..., Any]) -> Any:
        with event.install_listener("numba:compile", _Announcer()):
            try:
                return numba.njit([arguments], cache=True, **options)(function)
            except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):  # no cache can be written, or read
                _say("The compiled engine cannot be kept. To keep it, set NUMBA_CACHE_DIR to a folder of your own.")
                return numba.njit([arguments], **options)(function)

    return decorate


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that only compiled ones call, and that allocates no arrays."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**options)(function)


def reads(dtype: types.Type, dimensions: int = 1) -> types.Array:
    """The type of a contiguous array that a function does not change."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: types.Type, dimensions: int = 1) -> types.Array:
    """The type of a contiguous array that a function changes."""
    return types.Array(dtype, dimensions, "C")


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _say("Compiling the engine for this machine. It takes some seconds, once.")

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _say(message: str) -> None:
    print(f"word-prisms: {message}", file=sys.stderr)


class Vector(types.Type):
    """Numba's type for `WIDTH` floats in registers."""


floats = Vector("prism_floats")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _FLOATS)


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _as_floats(context: Any, builder: Any, value: Any, kind: types.Type) -> Any:
    """A vector as it is, or one number in every element."""
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _pick(builder, builder.insert_element(_FLOATS(None), number, cgutils.int32_t(0)), [0] * WIDTH)


def _define(function: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    """Let a function of two numbers take vectors too, element by element."""

    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda left, right: floats if isinstance(left, Vector) or isinstance(right, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_as_floats(context, builder, *each) for each in zip(values, signature.args, strict=True))
        return build(builder, left, right)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(max, _larger)
_define(min, _smaller)


def _pointer(context: Any, builder: Any, kind: types.Array, place: Any, vector: ir.VectorType) -> Any:
    """To the `vector` that starts at `place`, an array and an index. Numba's bounds checks cover both of its ends."""
    array, index = place
    view = context.make_array(kind)(context, builder, array)
    *outer, first = cgutils.unpack_tuple(builder, index)
    for last in (builder.add(first, first.type(vector.count - 1)), first):
        checks = context.enable_boundscheck
        pointer = cgutils.get_item_pointer(context, builder, kind, view, [*outer, last], boundscheck=checks)
    return builder.bitcast(pointer, vector.as_pointer())


def _index_of(array: types.Array) -> types.UniTuple:
    return types.UniTuple(types.intp, array.ndim)


@intrinsic
def repeated(_: Any, number: types.Type) -> Any:
    """One number in every element."""
    return floats(number), lambda context, builder, _, values: _as_floats(context, builder, values[0], number)


@intrinsic
def fma(_: Any, first: types.Type, second: types.Type, third: types.Type) -> Any:
    """`first * second + third`. Left to choose what to fuse, LLVM would round differently in an unrolled loop."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [_as_floats(context, builder, *each) for each in zip(values, signature.args, strict=True)]
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), vectors)

    return floats(first, second, third), build


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Make a function that combines a vector's two halves until one number is left."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        (vector,) = values
        while half := vector.type.count // 2:
            vector = combine(
                builder, _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half))
            )
        return builder.extract_element(vector, cgutils.int32_t(0))

    return intrinsic(lambda _, vector: (types.float32(floats), build))


sum_of, max_of = _reduction(ir.IRBuilder.fadd), _reduction(_larger)


@intrinsic
def load(_: Any, array: types.Array, index: types.Type) -> Any:
    """The float32 or int16 values from `array[index]` on, as floats."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = _FLOATS if array.dtype == types.float32 else _SHORTS
        vector = builder.load(_pointer(context, builder, array, values, stored), align=1)
        return vector if stored is _FLOATS else builder.sitofp(vector, _FLOATS)

    return floats(array, _index_of(array)), build


@intrinsic
def store(_: Any, array: types.Array, index: types.Type, vector: Vector) -> Any:
    """Write floats from `array[index]` on. For an int16 array they are rounded, and must fit."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = values[2]
        if array.dtype == types.int16:
            shifted = builder.fadd(stored, _FLOATS([_ROUNDER] * WIDTH))
            stored = builder.trunc(builder.bitcast(shifted, _INTEGERS), _SHORTS)
        builder.store(stored, _pointer(context, builder, array, values[:2], stored.type), align=1)

    return types.none(array, _index_of(array), floats), build


@intrinsic
def prefetch(_: Any, array: types.Array, index: types.Type) -> Any:
    """Start to bring `array[index]` into the processor's cache."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values, ir.VectorType(ir.IntType(8), 1))
        arguments = [builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]  # to read, soon
        signature = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)

    return types.none(array, _index_of(array)), build


def _add_products(builder: Any, totals: Any, weights: Any, pair: Any) -> Any:
    """`totals[k] + weights[2k] * pair[0] + weights[2k + 1] * pair[1]`, for int16 weights and inputs."""
    as_one = builder.bitcast(pair, ir.VectorType(ir.IntType(32), 1))
    pairs = builder.bitcast(_pick(builder, as_one, [0] * WIDTH), _SHORT_PAIRS)
    halves = range(0, 2 * WIDTH, 2), range(1, 2 * WIDTH, 2)
    # The same sums in two orders: x86 multiplies and adds neighbours in one step, and Arm parts them on loading.
    if IS_X86:
        wide = ir.VectorType(ir.IntType(32), 2 * WIDTH)
        products = builder.mul(builder.sext(weights, wide), builder.sext(pairs, wide))
        even, odd = (_pick(builder, products, half) for half in halves)
        return builder.add(totals, builder.add(even, odd))
    for half in halves:
        factors = (builder.sext(_pick(builder, each, half), _INTEGERS) for each in (weights, pairs))
        totals = builder.add(totals, builder.mul(*factors))
    return totals


def tile_multiplier(rows: int, blocks: int) -> Any:
    """Make a function that multiplies so many rows of int16 inputs by so many blocks of a matrix, in registers.

    It takes the weights and the first block, the inputs and the first row, and the float32 outputs. In place of a
    block beyond the matrix, it does the last one again.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, first_block, inputs, first_row, outputs = zip(signature.args, values, strict=True)
        number = context.get_value_type(types.intp)

        def pointer(array: Any, index: list[Any], vector: ir.VectorType) -> Any:
            kind, value = array
            return _pointer(context, builder, kind, (value, cgutils.pack_array(builder, index)), vector)

        shape = context.make_array(weights[0])(context, builder, weights[1]).shape
        block_count, pair_count, _ = cgutils.unpack_tuple(builder, shape)
        tile = []
        for row_step, block_step in product(range(rows), range(blocks)):
            row = builder.add(first_row[1], number(row_step))
            block = builder.add(first_block[1], number(block_step))
            is_inside = builder.icmp_signed("<", block, block_count)
            block = builder.select(is_inside, block, builder.sub(block_count, number(1)))
            tile.append((row, block, cgutils.alloca_once_value(builder, _INTEGERS(None))))

        with cgutils.for_range(builder, pair_count) as loop:
            column = builder.mul(loop.index, number(2))
            for row, block, totals in tile:
                factors = builder.load(pointer(weights, [block, loop.index, number(0)], _SHORT_PAIRS), align=1)
                pair = builder.load(pointer(inputs, [row, column], _ONE_PAIR), align=1)
                builder.store(_add_products(builder, builder.load(totals), factors, pair), totals)

        for row, block, totals in tile:
            target = pointer(outputs, [row, builder.mul(block, number(WIDTH))], _FLOATS)
            builder.store(builder.sitofp(builder.load(totals), _FLOATS), target, align=1)

    @intrinsic
    def multiply_tile(_: Any, weights: Any, block: Any, inputs: Any, row: Any, outputs: Any) -> Any:
        return types.none(weights, types.intp, inputs, types.intp, outputs), build

    return multiply_tile

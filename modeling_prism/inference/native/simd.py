"""What the kernels add to Numba: a vector of 16 numbers, and a decorator that compiles once for each machine.

The vector's operations are plain LLVM ones and name no instruction set, so they become AVX2, AVX-512 or NEON code.
Numba's cache does not notice a change to this file: after editing it, delete the `__pycache__` beside it.
"""

import operator
import pickle
import platform
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_SHORTS = ir.VectorType(ir.IntType(16), WIDTH)
_SHORT_PAIRS = ir.VectorType(ir.IntType(16), 2 * WIDTH)
_ROUNDER = 1.5 * 2**23  # added to a float32, it leaves the nearest integer in the low bits

intrinsic: Any = numba.extending.intrinsic  # its stub counts the typing context among the arguments of a call


def compiled(*arguments: types.Type, nogil: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for these types of arguments, and no others, or load it from Numba's cache."""

    def decorate(function: Callable[..., Any]) -> Any:
        with event.install_listener("numba:compile", _Announcer()):
            try:
                return numba.njit([arguments], cache=True, nogil=nogil, **_OPTIONS)(function)
            except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):  # no cache can be written, or read
                _say("The compiled engine cannot be kept. To keep it, set NUMBA_CACHE_DIR to a folder of your own.")
                return numba.njit([arguments], nogil=nogil, **_OPTIONS)(function)

    return decorate


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that only compiled ones call. It makes no arrays, so it need not count references to them."""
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
    """Numba's type for `WIDTH` numbers in registers."""

    def __init__(self, name: str, llvm_type: ir.VectorType) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


floats, sums = Vector("prism_floats", _FLOATS), Vector("prism_sums", _INTEGERS)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _as_floats(context: Any, builder: Any, value: Any, kind: types.Type) -> Any:
    """Sums are converted, and one number is repeated."""
    if isinstance(kind, Vector):
        return value if kind == floats else builder.sitofp(value, _FLOATS)
    number = context.cast(builder, value, kind, types.float32)
    return _pick(builder, builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0)), [0] * WIDTH)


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


_define(operator.add, lambda builder, left, right: builder.fadd(left, right))
_define(operator.mul, lambda builder, left, right: builder.fmul(left, right))
_define(operator.truediv, lambda builder, left, right: builder.fdiv(left, right))
_define(max, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
_define(min, lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))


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


@intrinsic
def zero_sums(_: Any) -> Any:
    return sums(), lambda *_: _INTEGERS(None)


@intrinsic
def add_products(
    _: Any, totals: Vector, weights: types.Array, weight_index: types.Type, inputs: types.Array, index: types.Type
) -> Any:
    """`totals[k] + w[2k] * x[0] + w[2k + 1] * x[1]`, for the int16 values w and x from the two indices on."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        own_weights = builder.load(_pointer(context, builder, weights, values[1:3], _SHORT_PAIRS), align=1)
        pair = _pointer(context, builder, inputs, values[3:], ir.VectorType(ir.IntType(16), 2))
        as_one = builder.load(builder.bitcast(pair, ir.VectorType(ir.IntType(32), 1).as_pointer()), align=1)
        pairs = builder.bitcast(_pick(builder, as_one, [0] * WIDTH), _SHORT_PAIRS)
        halves = range(0, 2 * WIDTH, 2), range(1, 2 * WIDTH, 2)
        # The same sums in two orders: x86 multiplies and adds neighbours in one step, and Arm parts them on loading.
        if IS_X86:
            wide = ir.VectorType(ir.IntType(32), 2 * WIDTH)
            products = builder.mul(builder.sext(own_weights, wide), builder.sext(pairs, wide))
            return builder.add(values[0], builder.add(*(_pick(builder, products, half) for half in halves)))
        totals = values[0]
        for half in halves:
            factors = (builder.sext(_pick(builder, each, half), _INTEGERS) for each in (own_weights, pairs))
            totals = builder.add(totals, builder.mul(*factors))
        return totals

    return sums(sums, weights, _index_of(weights), inputs, _index_of(inputs)), build

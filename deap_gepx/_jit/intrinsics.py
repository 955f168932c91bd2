"""Machine operations that Python cannot spell. They exist only inside kernels."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

Intrinsic = Callable[..., Any]
Emitter = Callable[..., ir.Value | None]


class CallSite(NamedTuple):
    context: BaseContext
    builder: ir.IRBuilder
    signature: Signature


def _typed(signature_of: Callable[..., Signature], prefer_literal: bool = False) -> Callable:
    """Make an intrinsic of ``emit(site, *operands)``, given its signature for any operand types."""

    def decorate(emit: Emitter) -> Intrinsic:
        @functools.wraps(emit)
        def define(_: Context, *operands: types.Type) -> tuple[Signature, Emitter]:
            return signature_of(*operands), lambda *call: emit(CallSite(*call[:3]), *call[3])

        return intrinsic(prefer_literal=prefer_literal)(define)

    return decorate


@_typed(lambda a, b, c: a(a, a, a))
def fma(site: CallSite, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """Return a * b + c, rounded once, in the type of `a`."""
    return site.builder.fma(a, b, c)


@_typed(lambda x: types.Integer.from_bitwidth(x.bitwidth)(x))
def to_bits(site: CallSite, x: ir.Value) -> ir.Value:
    """Return the bit pattern of a float as a signed integer of the same width."""
    return site.builder.bitcast(x, ir.IntType(site.signature.return_type.bitwidth))


@_typed(lambda model, bits: model(model, types.Integer.from_bitwidth(model.bitwidth)))
def from_bits(site: CallSite, model: ir.Value, bits: ir.Value) -> ir.Value:
    """Return the float, of `model`'s type, that the low bits of an integer spell."""
    return site.builder.bitcast(bits, model.type)


@_typed(lambda word: types.int64(types.uint64))
def ones(site: CallSite, word: ir.Value) -> ir.Value:
    """Return how many bits are set."""
    return site.builder.ctpop(word)


@_typed(lambda word: types.int64(types.uint64))
def trailing_zeros(site: CallSite, word: ir.Value) -> ir.Value:
    return site.builder.cttz(word, cgutils.false_bit)


@_typed(lambda memory, offset: types.CPointer(memory.dtype)(memory, types.intp))
def pointer_to(site: CallSite, memory: ir.Value, offset: ir.Value) -> ir.Value:
    """Return the address of item `offset` of a contiguous array, or past a pointer."""
    context, builder, signature = site
    if not isinstance(signature.args[0], types.CPointer):
        memory = context.make_array(signature.args[0])(context, builder, memory).data
    return builder.gep(memory, [offset])


@_typed(lambda pointer, dtype: types.CPointer(dtype.dtype)(pointer, dtype))
def cast_pointer(site: CallSite, pointer: ir.Value, dtype: ir.Value) -> ir.Value:
    """Read the memory at a pointer or an address as items of a dtype."""
    cast = site.builder.inttoptr if isinstance(pointer.type, ir.IntType) else site.builder.bitcast
    return cast(pointer, site.context.get_value_type(site.signature.return_type))


@_typed(lambda address: types.int64(types.int64))
def word_at(site: CallSite, address: ir.Value) -> ir.Value:
    """Return the int64 at an address."""
    return site.builder.load(site.builder.inttoptr(address, ir.IntType(64).as_pointer()))


@_typed(lambda name: types.CPointer(types.int64)(name), prefer_literal=True)
def words_named(site: CallSite, name: ir.Value) -> ir.Value:
    """Return a pointer to the int64 that `llvmlite.binding.add_symbol` has given this name."""
    module, text = site.builder.module, site.signature.args[0].literal_value
    return module.globals.get(text) or ir.GlobalVariable(module, ir.IntType(64), text)


@_typed(lambda value: types.CPointer(value)(value))
def stack_cell(site: CallSite, value: ir.Value) -> ir.Value:
    """Return a pointer to a copy of `value` that lives until the calling function returns."""
    return cgutils.alloca_once_value(site.builder, value)


@_typed(lambda count: types.CPointer(types.float64)(types.intp))
def stack_floats(site: CallSite, count: ir.Value) -> ir.Value:
    """Return a pointer to `count` float64 that live until the calling function returns."""
    return site.builder.alloca(ir.DoubleType(), count)


def _call(site: CallSite, result: ir.Type, address: ir.Value, arguments: ir.Value) -> ir.Value:
    values = cgutils.unpack_tuple(site.builder, arguments)
    prototype = ir.FunctionType(result, [value.type for value in values])
    return site.builder.call(site.builder.inttoptr(address, prototype.as_pointer()), values)


@_typed(lambda address, arguments: types.void(types.int64, arguments))
def call_address(site: CallSite, address: ir.Value, arguments: ir.Value) -> None:
    """Call the C function at `address`, which returns nothing, with a tuple of arguments."""
    _call(site, ir.VoidType(), address, arguments)


@_typed(lambda model, address, arguments: model(model, types.int64, arguments))
def call_returning(
    site: CallSite, model: ir.Value, address: ir.Value, arguments: ir.Value
) -> ir.Value:
    """Like `call_address`, for a function that returns a value of `model`'s type."""
    return _call(site, model.type, address, arguments)


@_typed(lambda row, at, n: types.UniTuple(row, n.literal_value)(row, at, n), prefer_literal=True)
def operand_rows(
    site: CallSite, registers: ir.Value, instruction: ir.Value, arity: ir.Value
) -> ir.Value:
    """Return a tuple of pointers to the `arity` operands that follow an instruction's target."""
    context, builder, signature = site
    places = [cgutils.gep(builder, instruction, 1 + k) for k in range(signature.return_type.count)]
    rows = [builder.gep(registers, [builder.load(place)]) for place in places]
    return context.make_tuple(builder, signature.return_type, rows)


@_typed(lambda rows, index: types.UniTuple(rows.dtype.dtype, rows.count)(rows, types.intp))
def lane(site: CallSite, rows: ir.Value, index: ir.Value) -> ir.Value:
    """Return the tuple of each row's item at `index`."""
    context, builder, signature = site
    items = [builder.load(builder.gep(row, [index])) for row in cgutils.unpack_tuple(builder, rows)]
    return context.make_tuple(builder, signature.return_type, items)


@intrinsic
def attempt(
    typing: Context, function: types.Dispatcher, arguments: types.UniTuple
) -> tuple[Signature, Emitter] | None:
    """Call a jitted function on a tuple. Return its result as a float, and whether it raised.

    Unlike a try block, this leaves code that LLVM can vectorise.
    """
    inner = function.get_call_type(typing, (arguments,), {})
    if not isinstance(inner.return_type, types.Float | types.Integer | types.Boolean):
        return None
    compiled = function.dispatcher.overloads[inner.args]
    result = types.Tuple((arguments.dtype, types.boolean))

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> ir.Value:
        context.add_linking_libs([compiled.library])
        status, value = context.call_internal_no_propagate(
            builder, compiled.fndesc, inner, args[1:]
        )
        value = context.cast(builder, value, inner.return_type, arguments.dtype)
        return context.make_tuple(builder, result, [value, status.is_error])

    return result(function, arguments), emit


@_typed(lambda *arrays: types.void(types.StarArgTuple.from_types(arrays)))
def keep_alive(site: CallSite, *arrays: ir.Value) -> None:
    """Count as a use of `arrays`: numba frees an array after its last use, pointers or not."""


@_typed(lambda array: array.copy(readonly=True)(array))
def read_only(site: CallSite, array: ir.Value) -> ir.Value:
    """Return the same array, which must own no memory, under a type that cannot be written to."""
    return array


@_typed(lambda at, shape, steps: types.Array(at.dtype, len(shape), "A")(at, shape, steps))
def strided(site: CallSite, pointer: ir.Value, shape: ir.Value, steps: ir.Value) -> ir.Value:
    """Return an array of 8-byte items, `steps` apart. It owns no memory, so it is free to pass."""
    context, builder, signature = site
    array, size = context.make_array(signature.return_type)(context, builder), cgutils.intp_t(8)
    sizes, strides = (cgutils.unpack_tuple(builder, each) for each in (shape, steps))
    strides = [builder.mul(step, size) for step in strides]
    context.populate_array(
        array, data=pointer, shape=sizes, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


@_typed(lambda condition, a, b: a(types.boolean, a, a))
def select(site: CallSite, condition: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """Return ``a if condition else b``, telling LLVM that a branch would be mispredicted."""
    result = site.builder.select(condition, a, b)
    result.set_metadata("unpredictable", site.builder.module.add_metadata([]))
    return result


def unpacker(head: np.dtype, item: np.dtype) -> Intrinsic:
    """Return an intrinsic that views bytes as a `head` record, and their end as an array of `item`.

    The record's first field is where that array starts.
    """
    items = types.Array(numba.from_dtype(item), 1, "C")
    result = types.Tuple((numba.from_dtype(head), items))

    @_typed(lambda packed: result(packed))
    def unpack(site: CallSite, packed: ir.Value) -> ir.Value:
        context, builder, signature = site
        source = context.make_array(signature.args[0])(context, builder, packed)
        skip = builder.load(builder.bitcast(source.data, source.nitems.type.as_pointer()))
        size = source.nitems.type(item.itemsize)
        array = context.make_array(items)(context, builder)
        data = builder.bitcast(builder.gep(source.data, [skip]), array.data.type)
        shape = [builder.udiv(builder.sub(source.nitems, skip), size)]
        context.populate_array(
            array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
        )
        record = builder.bitcast(source.data, context.get_value_type(result[0]))
        return context.make_tuple(builder, result, [record, array._getvalue()])

    return unpack


@_typed(lambda record, offset: types.CPointer(types.int32)(record, types.intp))
def words_of(site: CallSite, record: ir.Value, offset: ir.Value) -> ir.Value:
    """Return the address of an int32, counted from the start of a record."""
    return site.builder.gep(site.builder.bitcast(record, cgutils.int32_t.as_pointer()), [offset])


@_typed(lambda pointer: types.void(pointer))
def prefetch(site: CallSite, pointer: ir.Value) -> None:
    """Start loading the cache line at `pointer`."""
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep, data
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(site.builder.module, prototype, "llvm.prefetch")
    site.builder.call(function, [site.builder.bitcast(pointer, cgutils.voidptr_t), *flags])

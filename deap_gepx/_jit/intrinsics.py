"""Machine operations that Python cannot spell. They exist only inside kernels."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once, in the type of `a`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return a(a, a, a), emit


@intrinsic
def to_bits(_: Any, x: Any) -> Any:
    """Return the bit pattern of a float as a signed integer of the same width."""
    integer = types.Integer.from_bitwidth(x.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(x.bitwidth))

    return integer(x), emit


@intrinsic
def from_bits(_: Any, model: Any, bits: Any) -> Any:
    """Return the float, of `model`'s type, that the low bits of an integer spell."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = context.cast(builder, args[1], bits, types.Integer.from_bitwidth(model.bitwidth))
        return builder.bitcast(narrow, args[0].type)

    return model(model, bits), emit


@intrinsic
def pointer_to(_: Any, memory: Any, offset: Any) -> Any:
    """Return the address of item `offset` of a contiguous array, or past a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if not isinstance(memory, types.CPointer):
            start = context.make_array(memory)(context, builder, start).data
        return builder.gep(start, [args[1]])

    return types.CPointer(memory.dtype)(memory, types.intp), emit


@intrinsic
def cast_pointer(_: Any, pointer: Any, dtype: Any) -> Any:
    """Read the memory at `pointer` as items of another dtype."""
    result = types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(pointer, dtype), emit


@intrinsic
def word_at(_: Any, address: Any) -> Any:
    """Return the int64 at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()))

    return types.int64(types.int64), emit


@intrinsic(prefer_literal=True)
def words_named(_: Any, name: Any) -> Any:
    """Return a pointer to the int64 that `llvmlite.binding.add_symbol` has given this name."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        known = builder.module.globals.get(name.literal_value)
        return known or ir.GlobalVariable(builder.module, ir.IntType(64), name.literal_value)

    return types.CPointer(types.int64)(name), emit


@intrinsic
def stack_cell(_: Any, value: Any) -> Any:
    """Return a pointer to a copy of `value` that lives until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return types.CPointer(value)(value), emit


@intrinsic
def stack_floats(_: Any, count: Any) -> Any:
    """Return a pointer to `count` float64 that live until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.alloca(ir.DoubleType(), args[0])

    return types.CPointer(types.float64)(types.intp), emit


@intrinsic
def call_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address`, which returns nothing, with a tuple of arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], prototype.as_pointer()), values)
        return context.get_dummy_value()

    return types.void(types.int64, arguments), emit


@intrinsic(prefer_literal=True)
def operand_rows(_: Any, registers: Any, instruction: Any, arity: Any) -> Any:
    """Return a tuple of pointers to the `arity` operands that follow an instruction's target."""
    result = types.UniTuple(registers, arity.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [cgutils.gep(builder, args[1], 1 + k) for k in range(result.count)]
        rows = [builder.gep(args[0], [builder.load(place)]) for place in places]
        return context.make_tuple(builder, result, rows)

    return result(registers, instruction, arity), emit


@intrinsic
def lane(_: Any, rows: Any, index: Any) -> Any:
    """Return the tuple of each row's item at `index`."""
    result = types.UniTuple(rows.dtype.dtype, rows.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = cgutils.unpack_tuple(builder, args[0])
        items = [builder.load(builder.gep(pointer, [args[1]])) for pointer in pointers]
        return context.make_tuple(builder, result, items)

    return result(rows, types.intp), emit


@intrinsic
def attempt(typing: Any, function: Any, arguments: Any) -> Any:
    """Call a jitted function on a tuple. Return its result as a float, and whether it raised.

    Unlike a try block, this leaves code that LLVM can vectorise.
    """
    inner = function.get_call_type(typing, (arguments,), {})
    if not isinstance(inner.return_type, types.Float | types.Integer | types.Boolean):
        return None
    compiled = function.dispatcher.overloads[inner.args]
    result = types.Tuple((arguments.dtype, types.boolean))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        status, value = context.call_internal_no_propagate(
            builder, compiled.fndesc, inner, args[1:]
        )
        value = context.cast(builder, value, inner.return_type, arguments.dtype)
        return context.make_tuple(builder, result, [value, status.is_error])

    return result(function, arguments), emit


@intrinsic
def keep_alive(_: Any, *arrays: Any) -> Any:
    """Count as a use of `arrays`: numba frees an array after its last use, pointers or not."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_dummy_value()

    return types.void(types.StarArgTuple.from_types(arrays)), emit


@intrinsic
def select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return ``a if condition else b``, telling LLVM that a branch would be mispredicted."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return a(types.boolean, a, a), emit


def unpacker(head: np.dtype, item: np.dtype) -> Any:
    """Return an intrinsic that views bytes as one `head` record and then an array of `item`."""

    @intrinsic
    def unpack(_: Any, packed: Any) -> Any:
        items = types.Array(numba.from_dtype(item), 1, "C")
        result = types.Tuple((numba.from_dtype(head), items))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            source = context.make_array(packed)(context, builder, args[0])
            skip, size = (source.nitems.type(dtype.itemsize) for dtype in (head, item))
            array = context.make_array(items)(context, builder)
            context.populate_array(
                array,
                data=builder.bitcast(builder.gep(source.data, [skip]), array.data.type),
                shape=[builder.udiv(builder.sub(source.nitems, skip), size)],
                strides=[size],
                itemsize=size,
                meminfo=None,
            )
            record = builder.bitcast(source.data, context.get_value_type(result[0]))
            return context.make_tuple(builder, result, [record, array._getvalue()])

        return result(packed), emit

    return unpack


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start loading the cache line at `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep, data
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch")
        builder.call(function, [builder.bitcast(args[0], cgutils.voidptr_t), *flags])
        return context.get_dummy_value()

    return types.void(pointer), emit

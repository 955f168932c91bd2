"""Numba's compiler, mended in two ways for users' functions.

Its integers wrap around where Python's grow. Here they are kept within the range in which floats
hold them exactly, and leaving it raises, so that the row is done again in Python. Numba also loses
the arrays of a function that raises, and here they are released.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import callconv, compiler, ir, ir_utils, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass

from deap_gepx._jit.policy import compiled_form, inline

_LARGEST = 2.0**53


@inline
def _require(condition: bool) -> None:
    if not condition:
        raise OverflowError


@inline
def _is_exact(number: Any) -> Any:
    return abs(np.float64(number)) < _LARGEST


def _checked(operation: Any, estimate: Callable[[float, float], float]) -> Any:
    """Return `operation`, which on integers first checks an estimate of its result in floats."""

    def checked(a: Any, b: Any) -> Any:
        return operation(a, b)

    def on_integers(a: Any, b: Any) -> Any:
        x, y = np.float64(a), np.float64(b)
        _require(_is_exact(x) & _is_exact(y) & _is_exact(estimate(x, y)))
        return operation(np.int64(a), np.int64(b))

    def choose(a: Any, b: Any) -> Any:
        kinds = {types.unliteral(a), types.unliteral(b)}
        if not all(isinstance(kind, types.Integer | types.Boolean) for kind in kinds):
            return checked
        # NumPy's other integers have rules of their own.
        return on_integers if kinds <= {types.int64, types.boolean} else None

    checked.__qualname__ = on_integers.__qualname__ = f"checked_{operation.__name__}"
    compiled_form(checked)(choose)
    return checked


_ESTIMATES = {
    "add": inline(lambda x, y: x + y),
    "sub": inline(lambda x, y: x - y),
    "mul": inline(lambda x, y: x * y),
    # A negative power is a float, and a negative shift an error.
    "pow": inline(lambda x, y: x**y if y >= 0 else np.inf),
    "lshift": inline(lambda x, y: x * 2.0**y if 0 <= y < 64 else np.inf),
    "rshift": inline(lambda x, y: x if 0 <= y < 64 else np.inf),
}


def _whole(rounding: Any, name: str) -> Any:
    def whole(x: Any) -> Any:
        _require(_is_exact(x))
        return np.int64(rounding(np.float64(x)))

    whole.__qualname__ = f"python_{name}"
    return inline(whole)


_nearest = _whole(np.rint, "round")


def _round(number: Any, ndigits: Any = None) -> Any:
    return round(number, ndigits)


def _to_digits(number: Any, ndigits: Any = None) -> Any:
    scale = 10.0 ** abs(ndigits)
    scaled = number * scale if ndigits >= 0 else number / scale
    # Python rounds the exact value, from which the scaled one can differ only near a tie.
    _require((abs(ndigits) <= 15) & (abs(scaled) < 1e12) & (abs(scaled % 1 - 0.5) > 1e-3))
    return np.rint(scaled) / scale if ndigits >= 0 else np.rint(scaled) * scale


@compiled_form(_round)
def _compiled_round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None or isinstance(ndigits, types.NoneType | types.Omitted):
        return lambda number, ndigits=None: _nearest(number)
    is_usual = isinstance(number, types.Float) and isinstance(ndigits, types.Integer)
    return _to_digits if is_usual else None


_truncate = _whole(np.trunc, "int")
# What each operator and function is replaced by, by identity.
_EXACT: dict[int, Any] = {
    id(operation): _checked(operation, estimate)
    for name, estimate in _ESTIMATES.items()
    for operation in (getattr(operator, name), getattr(operator, f"i{name}"))
}
_EXACT |= {id(pow): _EXACT[id(operator.pow)], id(round): _round}
_EXACT |= {id(function): _truncate for function in (int, np.int64, math.trunc)}
_EXACT |= {id(math.floor): _whole(np.floor, "floor"), id(math.ceil): _whole(np.ceil, "ceil")}


def _constant(function_ir: Any, variable: Any) -> Any:
    """Return the global, or the attribute of one, that a variable holds."""
    source = ir_utils.guard(ir_utils.get_definition, function_ir, variable)
    if isinstance(source, ir.Expr) and source.op == "getattr":
        return getattr(_constant(function_ir, source.value), source.attr, None)
    return source.value if isinstance(source, ir.Global | ir.FreeVar) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckIntegers(FunctionPass):
    _name = "deap_gepx_check_integers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in list(block.find_insts(ir.Assign)):
                old, place = assignment.value, assignment.loc
                if not isinstance(old, ir.Expr) or old.op not in ("call", "binop", "inplace_binop"):
                    continue
                is_call = old.op == "call"
                exact = _EXACT.get(id(_constant(state.func_ir, old.func) if is_call else old.fn))
                if exact is not None:
                    name = block.scope.make_temp(place)
                    loading = ir.Assign(ir.Global("exact", exact, place), name, place)
                    block.body.insert([*map(id, block.body)].index(id(assignment)), loading)
                    arguments = (old.args, old.kws) if is_call else ((old.lhs, old.rhs), ())
                    vararg = old.vararg if is_call else None
                    assignment.value = ir.Expr.call(name, *arguments, place, vararg=vararg)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class _Releasing(lowering.Lower):
    # Every variable then has a slot, which is zero unless it holds a reference.
    _disable_sroa_like_opt = True

    def lower_normal_function(self, description: Any) -> None:
        super().lower_normal_function(description)
        returns = (callconv.RETCODE_OK, callconv.RETCODE_NONE)
        for block in list(self.function.blocks):
            end = block.terminator
            if isinstance(end, llvm.Ret) and not any(end.return_value is code for code in returns):
                self.builder.position_before(end)
                for name, slot in self.varmap.items():
                    self.decref(self.typeof(name), self.builder.load(slot))


@register_pass(mutates_CFG=True, analysis_only=False)
class _ReleasingLowering(typed_passes.NativeLowering):
    _name = "deap_gepx_lowering"
    lowering_class = _Releasing


class FloatCompiler(compiler.CompilerBase):
    """For a function that computes no integers."""

    def _passes(self) -> Any:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_ReleasingLowering if each is typed_passes.NativeLowering else each, description)
            for each, description in manager.passes
        ]
        return manager

    def define_pipelines(self) -> list[Any]:
        manager = self._passes()
        manager.finalize()
        return [manager]


class IntegerCompiler(FloatCompiler):
    """For any function, provided that Python does the rows on which it raises."""

    def _passes(self) -> Any:
        manager = super()._passes()
        manager.add_pass_after(_CheckIntegers, untyped_passes.InlineClosureLikes)
        return manager


def computes_integers(dispatcher: Any) -> bool:
    """Tell whether any operation of a compiled function has an integer for its result."""
    results = (each.type_annotation.calltypes.values() for each in dispatcher.overloads.values())
    return any(
        isinstance(getattr(signature, "return_type", None), types.Integer)
        for signatures in results
        for signature in signatures
    )

"""The device forms of primitives, and the function that runs an instruction on registers.

A built-in is its own scalar function, with the `elementary` operations rebound to the GPU's. A
user's function is traced.
"""

import functools
import math
import operator
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx._jit import randomness
from deap_gepx._jit.vector_math import like
from deap_gepx.engine.cuda import runtime
from deap_gepx.engine.cuda.runtime import DeviceFunction
from deap_gepx.engine.cuda.tracing import FUNCTIONS, Untraceable, traced_source
from deap_gepx.primitives import builtins, elementary
from deap_gepx.primitives.table import SymbolTable
from deap_gepx.primitives.user.function import UserFunction
from deap_gepx.primitives.user.python_calls import on_lanes
from deap_gepx.primitives.user.readings import Reading, nearly_equal
from deap_gepx.primitives.user.rebinding import rebound

# On the device `math` follows IEEE rules, as only NumPy does in the simulator.
_MATH = FUNCTIONS if runtime.SIMULATED else {name: getattr(math, name) for name in FUNCTIONS}

# Each function of a table: its code, its arity, its device form and whether it takes a draw.
Functions = tuple[tuple[int, int, DeviceFunction, bool], ...]


@functools.cache
def _device_operations(dtype: np.dtype) -> dict[int, DeviceFunction]:
    real, compiled = dtype.type, runtime.device_function
    return {
        **{id(value): _MATH[name] for name, value in vars(elementary).items() if name in _MATH},
        id(elementary.power): _MATH["pow"],
        id(elementary.divide): operator.truediv,
        id(elementary.where): compiled(lambda condition, a, b: a if condition else b),
        id(like): compiled(lambda model, value: real(value)),
        id(builtins.integer): compiled(builtins.integer_of_number),
    }


@functools.cache
def on_device(function: Callable[..., Any], dtype: np.dtype = FLOAT64) -> DeviceFunction:
    """Return the device form of one of the package's own scalar functions."""
    return rebound(function, _device_operations(dtype), _compiled_once(dtype))


@functools.cache
def _compiled_once(dtype: np.dtype) -> Callable[[Callable], DeviceFunction]:
    """Return a compiler under which the copies of a function share one compiled form."""
    known: dict[CodeType, DeviceFunction] = {}
    return lambda copy: known.setdefault(copy.__code__, runtime.device_function(copy))


substream, scramble = on_device(randomness.substream), on_device(randomness.scramble)


def _defined(source: str, name: str, space: dict[str, Any]) -> Callable[..., Any]:
    space = {"__name__": __name__, "float64": np.float64, "inf": np.inf, "nan": np.nan, **space}
    exec(source, space)
    return space[name]


@functools.cache
def _compiled_source(source: str) -> DeviceFunction:
    return runtime.device_function(_defined(source, "traced", _MATH))


# Each function's device form, with the CPU's kernel, which changes when a captured value does.
_traces = weakref.WeakKeyDictionary[UserFunction, tuple[int, DeviceFunction]]()


def _traced(user: UserFunction) -> DeviceFunction:
    """Trace and check a function."""
    with np.errstate(all="ignore"):
        source = traced_source(user.function, user.arity)
        traced, probes = _defined(source, "traced", FUNCTIONS), user.probe_rows()
        if not nearly_equal(on_lanes(user.function, probes), on_lanes(traced, probes)):
            raise Untraceable("its device form gives other values")
    return _compiled_source(source)


def _user_form(user: UserFunction) -> DeviceFunction:
    reading = user.refresh()
    if not user.pure:
        raise Untraceable("it has side effects or draws random numbers")
    if reading in (Reading.ARRAYS, Reading.EITHER):
        raise Untraceable("it takes arrays, in which each result may depend on other rows")
    address = reading is Reading.ROWS and user.kernel(FLOAT64).address
    if not user.is_compiled:
        raise Untraceable("it runs only in Python")
    if _traces.get(user, (0,))[0] != address:
        _traces[user] = address, _traced(user)
    return _traces[user][1]


def device_functions(table: SymbolTable, dtype: np.dtype) -> Functions:
    """Return a table's functions as they stand now, or refuse one by name."""
    found = []
    for code, record in table.records.items():
        if record.builtin is not None:
            form = on_device(record.of_draw or record.function, dtype)
        else:
            try:
                form = _user_form(table.user_functions[code])
            except Untraceable as reason:
                raise ValueError(
                    f'the primitive {table.entries[code].name!r} cannot run on device="cuda", '
                    f'because {reason}; rewrite it or use device="cpu"'
                ) from None
        found.append((code, table.arities[code], form, record.of_draw is not None))
    return tuple(found)


def instruction_function(functions: Functions, rows: int) -> DeviceFunction:
    """Return ``apply(registers, instruction, lane, stream, case)``, which works on `rows` rows.

    An instruction is a code, then the offsets of its target and operands. A thread's rows are a
    block's width apart, starting at `lane` in each register and at `case` in the data. A GPU has no
    cheap call by address, so the choice of function is written out as a chain of tests.
    """
    space = {"substream": substream, "to_unit": on_device(randomness.to_unit)}
    lines = ["def apply(registers, instruction, lane, stream, case):", "code = instruction[0]"]
    widest = max((arity for _, arity, _, _ in functions), default=0)
    lines += [f"at{k} = instruction[{1 + k}] + lane" for k in range(1 + widest)]
    for code, arity, form, draws in functions:
        space[f"f{code}"] = form
        operands = [f"registers[at{1 + k} + row]" for k in range(arity)]
        operands += ["to_unit(substream(stream, case + row))"] * draws
        lines += [
            f"if code == {code}:",
            f"    for turn in range({rows}):" if rows > 1 else "",
            f"        row = turn * {runtime.THREADS}" if rows > 1 else "        row = 0",
            f"        registers[at0 + row] = f{code}({', '.join(operands)})",
        ]
    return runtime.device_function(_defined("\n    ".join(lines), "apply", space))

"""Run programs that have functions of whole arrays, one node at a time.

Every value keeps its own shape, and a constant stays a number, just as under `gp.compile`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import FLOAT64, is_number
from deap_gepx.engine.reference import python_steps
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.pset import explain_uncalled
from deap_gepx.primitives.table import SymbolTable
from deap_gepx.primitives.user.callbacks import call_kernel
from deap_gepx.primitives.user.function import NeedsAllRows, TwoReadings, UserFunction
from deap_gepx.primitives.user.python_calls import on_lanes, on_numbers
from deap_gepx.primitives.user.readings import Reading

_LARGEST_INT = 2**53

Forms = dict[int, Callable[..., Any]]


def _users_in(program: Batch) -> list[UserFunction]:
    codes = set(program.nodes[program.starts[0] : program.starts[1], 0].tolist())
    return [user for code, user in program.table.user_functions.items() if code in codes]


def _builtin(function: Callable[..., Any], *operands: Any) -> Any:
    result = function(*operands)
    return float(result) if type(result) is int and abs(result) > _LARGEST_INT else result


def _drawing(of_draw: Any, rng: np.random.Generator, shape: Any, *operands: Any) -> Any:
    return of_draw(*operands, rng.random(shape))


def _row_by_row(user: UserFunction, compiled: bool, shape: Any, *operands: Any) -> Any:
    arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
    if not arrays and user.pure:
        return on_numbers(user.function, operands)
    shape = np.broadcast_shapes(*(array.shape for array in arrays)) if arrays else shape
    columns = [np.broadcast_to(operand, shape).ravel() for operand in operands]
    if compiled:
        return call_kernel(user.kernel(FLOAT64).address, columns).reshape(shape)
    return np.reshape(on_lanes(user.function, columns), shape)


def _of_arrays(user: UserFunction, shape: Any, *operands: Any) -> Any:
    return user.on_arrays(operands, shape)


def _refusing(user: UserFunction, error: Exception, *operands: Any) -> Any:
    """Refuse plain numbers. Anything else is an object of the set's own, such as a vector."""
    if all(map(is_number, operands)):
        raise TypeError(str(error))  # a ValueError would count as a failed row
    return user.function(*operands)


def _array_forms(table: SymbolTable, shape: tuple[int, ...], seed: int) -> Forms:
    forms: Forms = {}
    compiled = table.is_numeric
    for code, record in table.records.items():
        if record.of_draw:
            rng = np.random.default_rng([seed, code])
            forms[code] = functools.partial(_drawing, record.of_draw, rng, shape)
        elif record.builtin is not None:
            forms[code] = functools.partial(_builtin, record.function)
        elif (user := table.user_functions[code]).reading is Reading.ROWS:
            forms[code] = functools.partial(_row_by_row, user, compiled, shape)
        elif user.reading is Reading.ARRAYS:
            forms[code] = functools.partial(_of_arrays, user, shape)
    return forms


def _as_written(constant: Any) -> Any:
    """A window or a lag has to be an int, and a genome holds only floats."""
    is_whole = type(constant) is float and constant % 1 == 0 and abs(constant) < _LARGEST_INT
    return int(constant) if is_whole and repr(constant) != "-0.0" else constant


def _run(program: Batch, forms: Forms, arrays: Sequence[Any]) -> tuple[Any, ...]:
    for user in _users_in(program):
        if user.reading is Reading.EITHER:
            raise TwoReadings(user.name)
    steps = python_steps(program, forms)
    constants = list(map(_as_written, steps.constants))
    with np.errstate(all="ignore"):
        results = steps._replace(constants=constants).run(*arrays)
    return results if len(steps.outputs) > 1 else (results,)


def call_on_arrays(program: Batch, arrays: Sequence[np.ndarray], seed: int) -> Any:
    """Return what a program of a numeric set gives for arrays of any shapes."""
    shapes = [array.shape for array in arrays]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:  # its functions may know what to do with them
        shape = max(shapes, key=math.prod)
    for user in _users_in(program) if not shape else ():
        if user.needs_all_rows:
            raise NeedsAllRows(user.name, "a call on single numbers")
    inputs = [
        x.astype(float) if x.ndim else float(x) if shape else np.full(1, x, float) for x in arrays
    ]
    results = [
        np.array(result, float) if np.ndim(result) else np.full(shape or 1, result, float)
        for result in _run(program, _array_forms(program.table, shape or (1,), seed), inputs)
    ]
    outputs = results if shape else [result.item() for result in results]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def row_forms(table: SymbolTable) -> Forms:
    """Return how to call those functions of one row that would misread an array."""
    table.readings()
    users = table.user_functions.items()
    return {c: functools.partial(_row_by_row, u, False, ()) for c, u in users if u.misreads_arrays}


def _wants_arrays(program: Batch) -> bool:
    """Among other objects, a function of arrays may be one of the set's own vectors."""
    users = _users_in(program)
    readings = {user.reading for user in users}
    has_numbers = all(map(is_number, python_steps(program).constants))
    is_plain = Reading.OBJECTS not in readings and has_numbers
    return any(user.declares_arrays for user in users) or (is_plain and Reading.ARRAYS in readings)


def outputs_in_python(
    batch: Batch, columns: np.ndarray, seed: int, rows: Callable[[], tuple[np.ndarray, Any]]
) -> np.ndarray:
    """Return the outputs on `columns` as (programs, outputs, rows), for a set without kernels.

    `rows` returns the whole table that `columns` are from, and their place in it.
    """
    table = batch.table
    results = np.empty((batch.n_programs, batch.outputs.shape[1], columns.shape[1]), columns.dtype)
    is_numeric, forms = table.is_numeric and batch.values.dtype != object, dict[int, Forms]()
    on_a_row: Forms = {
        code: functools.partial(_refusing, user, error)
        for code, user in table.user_functions.items()
        for reading, error in (
            (Reading.EITHER, TwoReadings(user.name)),
            (Reading.ARRAYS, NeedsAllRows(user.name, "a program of other objects")),
        )
        if user.refresh() is reading
    }
    whole = functools.cache(rows)
    for index, result in enumerate(results):
        program = batch.part(index, index + 1)
        if not (is_numeric or _wants_arrays(program)):
            result[:] = _by_rows(program, on_a_row, columns)
            continue
        uses_arrays = any(user.reading is Reading.ARRAYS for user in _users_in(program))
        inputs, place = whole() if uses_arrays else (columns, slice(None))
        n_rows = inputs.shape[1]
        if n_rows not in forms:
            forms[n_rows] = _array_forms(table, (n_rows,), seed)
        outputs = _run(program, forms[n_rows], list(np.asarray(inputs, float)))
        for row, output in zip(result, outputs):
            if np.shape(output) not in ((), (1,), (n_rows,)):
                raise ValueError(f"a program gave the shape {np.shape(output)} for {n_rows} rows")
            row[:] = np.broadcast_to(output, n_rows)[place]
    return results


def _by_rows(program: Batch, forms: Forms, columns: np.ndarray) -> np.ndarray:
    steps = python_steps(program, forms)
    try:
        with np.errstate(all="ignore"):
            rows = on_lanes(lambda _, *row: steps.run(*row), [np.zeros(columns.shape[1]), *columns])
    except TypeError as error:
        explain_uncalled(error, program.table)
        raise
    outputs = np.empty((len(rows), len(steps.outputs)))
    for row, values in zip(outputs, rows):
        if not all(map(is_number, values if isinstance(values, tuple) else [values])):
            raise TypeError(f"an Evaluator needs outputs that are numbers, not {values!r}")
        row[:] = values
    return outputs.T

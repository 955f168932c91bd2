"""What every compiled individual shares: being called on numbers, arrays or other objects."""

import decimal
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.engine.direct import NUMBERS, direct_code, watch_of
from deap_gepx.engine.scalar import released, run_case
from deap_gepx.primitives.table import Kernels, SymbolTable
from deap_gepx.primitives.types import as_kind
from deap_gepx.primitives.user.callbacks import guarded

NUMBER_TYPES = frozenset(NUMBERS)


def arguments_in_order(
    names: Sequence[str], args: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    """Return one argument per input, given some by position and the rest by name."""
    if len(args) > len(names) or set(named) != set(names[len(args) :]):
        given = ", ".join([f"{len(args)} by position", *named])
        raise TypeError(f"expected one argument for each of the inputs {list(names)}; got {given}")
    return (*args, *(named[name] for name in names[len(args) :]))


def numeric_array(value: Any) -> np.ndarray | None:
    if not (hasattr(value, "__array__") or isinstance(value, list | tuple | range | float | int)):
        return None
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        return None
    is_column = array.ndim and array.dtype == object
    if is_column and all(isinstance(item, numbers.Real | decimal.Decimal) for item in array.flat):
        array = array.astype(float)
    if np.ma.is_masked(value) and array.dtype.kind in "fiub":
        return np.where(value.mask, np.nan, array)
    return array if array.dtype.kind in "fiub" else None


def _is_faulty_column(value: Any) -> bool:
    """Tell rows that hold text or gaps, which Python's arithmetic would repeat and join."""
    is_column = isinstance(value, list | tuple) or (hasattr(value, "__array__") and np.ndim(value))
    items = np.array(value, object).flat if is_column else ()
    return any(item is None or isinstance(item, str | bytes) for item in items)


def _watch(table: SymbolTable, kernels: Kernels, *, afresh: bool) -> tuple[bytes, Any] | None:
    """Return how a kernel can tell that users' functions still mean what they do now, if it can."""
    known = table.derived.get(_watch)
    if afresh or known is None or known[0] is not kernels:
        places = [user.places for user in table.user_functions.values()]
        watch = None if None in places else watch_of([p for own in places for p in own or ()])
        known = table.derived[_watch] = kernels, watch and (watch[0], (watch[1], kernels))
    return known[1]


class Compiled:
    """A callable with one argument per input. Subclasses say how each kind of argument is run."""

    # A slot, so that a kernel can take its place after the first call on numbers.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    table: SymbolTable
    _rng: Rng = None
    _code: tuple[Kernels, np.ndarray] | None = None

    def __init__(self, table: SymbolTable) -> None:
        self.table, self.__call__ = table, self._call

    def _kernels(self) -> Kernels | None:
        return self.table.kernels(FLOAT64)

    def _assemble(self, kernels: Kernels) -> np.ndarray:
        raise NotImplementedError

    def _on_columns(self, kernels: Kernels, columns: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Return (outputs, rows), given the columns of the inputs `used`."""
        raise NotImplementedError

    def _without_kernels(self, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def _on_objects(self, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def _used_inputs(self) -> np.ndarray:
        return np.arange(len(self.table.inputs))

    @property
    def _is_stochastic(self) -> bool:
        return self.table.draws_numbers

    def _seed(self) -> int:
        return seed_from(self._rng) if self._is_stochastic else 0

    @property
    def code(self) -> np.ndarray:
        """The array that `gx.run` takes."""
        kernels = self.table.row_kernels(FLOAT64, "gx.run")
        if self._code is None or self._code[0] is not kernels or self._is_stochastic:
            self._code = kernels, self._assemble(kernels)
        return released(self._code[1], kernels)

    def _on_numbers(self, kernels: Kernels, args: tuple[Any, ...]) -> Any:
        table, is_new = self.table, self._code is None or self._code[0] is not kernels
        if is_new or self._code is None:
            self._code = kernels, self._assemble(kernels)
        code = self._code[1]
        watch = None if self._is_stochastic else _watch(table, kernels, afresh=not is_new)
        if watch is not None:
            self.__call__ = direct_code(code, table.result_kind, watch, self._call)
            if is_new:
                return self.__call__(*args)
        values = guarded(run_case, code, np.array(args, FLOAT64), self._seed()).tolist()
        values = [as_kind(value, table.result_kind) for value in values]
        return values[0] if len(values) == 1 else tuple(values)

    def _call(self, /, *args: Any, **named: Any) -> Any:
        if named or len(args) != len(self.table.inputs):
            args = arguments_in_order(self.table.inputs, args, named)
        kernels = self._kernels()
        if kernels is None:
            return self._without_kernels(args)
        if NUMBER_TYPES.issuperset(map(type, args)):
            return self._on_numbers(kernels, args)

        arrays = [array for array in map(numeric_array, args) if array is not None]
        if len(arrays) < len(args):
            for name, arg in zip(self.table.inputs, args):
                if _is_faulty_column(arg):
                    raise TypeError(f"the input {name!r} must hold only numbers, not {arg!r:.100}")
            return self._on_objects(args)
        shapes = {array.shape for array in arrays}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        columns = np.empty((len(self._used_inputs), *shape))
        for row, index in enumerate(self._used_inputs):
            columns[row] = arrays[index]
        n_rows = int(np.prod(shape)) if len(shape) != 1 else shape[0]
        columns = columns.reshape(len(columns), n_rows)
        outputs = self._on_columns(kernels, columns, self._used_inputs)
        results = tuple(
            as_kind(each.reshape(shape)[()], self.table.result_kind) for each in outputs
        )
        return results[0] if len(results) == 1 else results

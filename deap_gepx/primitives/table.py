"""Symbol tables: frozen snapshots of a primitive set, in which a symbol is a small integer."""

import dataclasses
import functools
import hashlib
import math
import random
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deap_gepx._checks import is_number
from deap_gepx._jit.threads import RangeTask, in_parallel
from deap_gepx.primitives.builtins import resolve
from deap_gepx.primitives.portable import Portable
from deap_gepx.primitives.record import Primitive
from deap_gepx.primitives.tile_kernels import builtin_kernel
from deap_gepx.primitives.types import FLOAT, Types, for_kernels, typed_record
from deap_gepx.primitives.user.callbacks import Kernel
from deap_gepx.primitives.user.captured import Captured, code_objects
from deap_gepx.primitives.user.function import (
    NeedsAllRows,
    TwoReadings,
    UserFunction,
    user_function,
)
from deap_gepx.primitives.user.readings import Reading

# What a symbol is. An ephemeral's value is stored in the genome; a fixed one's is in the table.
# A cell uses a GENE in place of an input, and it is gone once the chromosome is expressed.
FUNCTION, INPUT, FIXED, EPHEMERAL, GENE = range(5)

_MAX_DERIVED = 256

# A table as kernels see it. `value` is a function's neutral element or a fixed constant.
SYMBOL = np.dtype(
    [
        ("role", np.int32),
        ("arity", np.int32),
        ("column", np.int32),
        ("has_effects", np.int32),
        ("value", np.float64),
        ("whole", np.int64),
        ("low", np.float64),
        ("high", np.float64),
    ]
)


@dataclasses.dataclass(frozen=True)
class Uniform:
    """Draws ephemeral constants from a range. Unlike a callable, it also works in kernels."""

    low: float
    high: float
    whole: bool = False

    def __call__(self) -> float:
        if self.whole:
            return random.randint(int(self.low), int(self.high))
        return random.uniform(self.low, self.high)


def as_range(draw: Any) -> Any:
    """Recognise DEAP's usual ephemerals, which are partials of `random.uniform` and `randint`."""
    if type(draw) is functools.partial and draw.func in (random.uniform, random.randint):
        bounds = draw.args
        if len(bounds) == 2 and all(map(is_number, bounds)) and not draw.keywords:
            return Uniform(float(bounds[0]), float(bounds[1]), whole=draw.func == random.randint)
    return draw


class Entry(NamedTuple):
    """One symbol. `meaning` is its function, its value, or what draws its values."""

    name: str
    role: int
    arity: int = 0
    meaning: Any = None

    @property
    def value(self) -> Any:
        return self.meaning.value if isinstance(self.meaning, Portable) else self.meaning


def _describe(value: Any) -> Any:
    """Describe a meaning in a way that is the same in every process."""
    if isinstance(value, functools.partial):
        return [_describe(part) for part in (value.func, *value.args, *value.keywords.values())]
    if isinstance(value, types.FunctionType):
        codes = [code for each in Captured(value).functions for code in code_objects(each.__code__)]
        described = [[c.co_code, c.co_names, list(filter(is_number, c.co_consts))] for c in codes]
        cells = [cell.cell_contents for cell in value.__closure__ or () if _holds_number(cell)]
        return [value.__name__, *described, *cells]
    if is_number(value) or isinstance(value, str | Uniform | None):
        return value
    return getattr(value, "__name__", type(value).__name__)


def code_digest(value: Any) -> str:
    """Return a digest of a user's function, or "" for anything else."""
    if not isinstance(value, types.FunctionType) or not Captured(value).functions:
        return ""
    if (value.__module__ or "").startswith("deap."):
        return ""
    return hashlib.sha256(repr(_describe(value)).encode()).hexdigest()[:16]


def _holds_number(cell: types.CellType) -> bool:
    return cell != types.CellType() and is_number(cell.cell_contents)


class Kernels(NamedTuple):
    """The tile kernel of each symbol."""

    addresses: np.ndarray
    # Some function runs in Python, so rows are neither split into tiles nor padded.
    in_python: bool
    # These keep their addresses valid.
    of_users: list[Kernel]

    def in_parallel(self, task: RangeTask, count: int, work: int, n_threads: int) -> None:
        has_users = bool(self.of_users)
        in_parallel(task, count, work, n_threads, in_python=self.in_python, has_users=has_users)


class SymbolTable:
    """The functions, then the terminals, then symbols that can be written but are never drawn.

    Make one with `symbol_table`, which returns the same object for the same symbols.
    """

    def __init__(
        self,
        entries: tuple[Entry, ...],
        n_functions: int,
        n_terminals: int,
        has_objects: bool,
        types: Types | None,
    ) -> None:
        """With `has_objects`, some of its types are of other things than numbers and Booleans."""
        self.entries, self.has_objects, self.types = entries, has_objects, types
        self.result_kind = types.kinds[0] if types and not has_objects else FLOAT
        self.n_functions, self.n_terminals = n_functions, n_terminals
        self.inputs = tuple(entry.name for entry in entries if entry.role == INPUT)
        # The code of a number that is none of the set's own.
        self.literal = n_functions + n_terminals
        self.codes = {entry.name: code for code, entry in reversed(list(enumerate(entries)))}
        self.arities = [entry.arity for entry in entries]
        self.max_arity = max(2, *self.arities)
        self.records: dict[int, Primitive] = {
            code: typed_record(
                entry.value, resolve(entry.value, entry.arity), self._kinds(code)[1:]
            )
            for code, entry in enumerate(entries)
            if entry.role == FUNCTION
        }
        fixed = [entry.value for entry in entries if entry.role == FIXED]
        self.holds_numbers = not has_objects and all(map(is_number, fixed))
        self._kernels: dict[np.dtype, Kernels] = {}
        # Weak, since a run with substructures makes a new layout every few generations.
        self.layouts: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        # What `per_table` remembers.
        self.derived: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return symbol_table, (self.entries, *self._shape)

    @property
    def _shape(self) -> tuple[int, int, bool, Types | None]:
        return self.n_functions, self.n_terminals, self.has_objects, self.types

    def __deepcopy__(self, memo: dict[int, Any]) -> "SymbolTable":
        return self

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for tables that mean the same, though built in different processes."""
        described = [(*entry[:3], _describe(entry.value)) for entry in self.entries]
        return hashlib.sha256(repr([*described, *(self.types or ())]).encode()).hexdigest()

    def _kinds(self, code: int) -> list[str]:
        """Return what kinds of number a function gives and takes."""
        if self.types is None or self.has_objects or code >= self.literal:
            return [FLOAT] * (1 + self.arities[code])
        return [self.types.kinds[k] for k in self.types.signatures[code]]

    @functools.cached_property
    def user_functions(self) -> dict[int, UserFunction]:
        """The functions that have no kernel of ours."""
        forms = {
            code: for_kernels(record, *self._kinds(code)) for code, record in self.records.items()
        }
        return {
            code: user_function(form, self.arities[code])
            for code, form in forms.items()
            if form is not None
        }

    @functools.cached_property
    def draws_numbers(self) -> bool:
        return any(record.of_draw for record in self.records.values())

    @property
    def is_stochastic(self) -> bool:
        if self.holds_numbers:
            self.readings()  # probes find what the code does not show
        return self.draws_numbers or not all(user.pure for user in self.user_functions.values())

    @functools.cached_property
    def symbols(self) -> np.ndarray:
        symbols = np.zeros(len(self.entries), SYMBOL)
        for code, entry in enumerate(self.entries):
            value, bounds = entry.value, (False, math.nan, math.nan)
            if isinstance(value, Uniform):
                bounds = value.whole, value.low, value.high
            if entry.role == FUNCTION:
                value = self.records[code].neutral
            effects = code in self.user_functions and not self.user_functions[code].pure
            number = float(value) if is_number(value) else math.nan
            column = code - self.n_functions
            symbols[code] = (entry.role, entry.arity, column, effects, number, *bounds)
        return symbols

    @functools.cached_property
    def ephemerals(self) -> dict[int, Callable[[], Any]]:
        drawn = enumerate(self.entries[: self.literal])
        return {code: entry.value for code, entry in drawn if entry.role == EPHEMERAL}

    def require_real_ephemerals(self, caller: str) -> None:
        """Refuse what would move a typed constant to a value that is not of its type."""
        for code in self.ephemerals if self.types else ():
            if self.types and self.types.kinds[own := self.types.signatures[code][0]] != FLOAT:
                raise ValueError(
                    f"{caller} needs constants that are floats, and the ephemeral "
                    f"{self.entries[code].name!r} is of the type {self.types.names[own]}"
                )

    def readings(self) -> list[Reading]:
        """Bring what is known of users' functions up to date, and return how each is read."""
        return [user.refresh() for user in self.user_functions.values()]

    @property
    def is_numeric(self) -> bool:
        """Whether all values are numbers or arrays of them."""
        return self.holds_numbers and Reading.OBJECTS not in self.readings()

    def kernels(self, dtype: np.dtype) -> Kernels | None:
        """Return every function's kernel, or None if some take whole arrays or other objects."""
        if not self.holds_numbers:
            return None
        for user in self.user_functions.values():
            if user.refresh() is not Reading.ROWS:
                for each in self.user_functions.values() if self.is_numeric else ():
                    if each.reading is Reading.EITHER:
                        raise TwoReadings(each.name)
                return None
        return self._assembled(dtype)

    def row_kernels(self, dtype: np.dtype, caller: str) -> Kernels:
        """Return kernels that take any rows in any order, or refuse on behalf of `caller`."""
        if (kernels := self.kernels(dtype)) is not None:
            return kernels
        if not self.holds_numbers:
            raise ValueError(f"{caller} needs a primitive set of numbers and Booleans")
        for user in self.user_functions.values():
            if user.reading is Reading.OBJECTS:
                raise ValueError(
                    f"{caller} needs functions of numbers, and {user.name!r} is not one"
                )
            if user.needs_all_rows:
                raise NeedsAllRows(user.name, caller)
        return self._assembled(dtype)

    def _assembled(self, dtype: np.dtype) -> Kernels:
        users = self.user_functions
        current = [user.kernel(dtype) for user in users.values()] if users else []
        known = self._kernels.get(dtype)
        if known is None or known.of_users != current:
            addresses = np.zeros(len(self.entries), np.int64)
            for code, record in self.records.items():
                if record.builtin is not None:
                    addresses[code] = builtin_kernel(record, dtype)
            addresses[list(users)] = [kernel.address for kernel in current]
            in_python = not all(user.is_compiled for user in users.values())
            known = self._kernels[dtype] = Kernels(addresses, in_python, current)
        return known

    @functools.cached_property
    def builtin_codes(self) -> dict[str | None, int]:
        return {record.builtin: code for code, record in reversed(self.records.items())}

    def function_code(self, function: Any) -> int | None:
        """Return the code of a function of this table, given its name or itself."""
        if isinstance(function, str):
            code = self.codes.get(function, -1)
            if code >= self.n_functions:  # a terminal has the name, so the function was renamed
                names = {getattr(self.entries[c].value, "__name__", ""): c for c in self.records}
                code = self.builtin_codes.get(function, names.get(function, -1))
        else:
            code = next((code for code in self.records if self.entries[code].value is function), -1)
        return code if 0 <= code < self.n_functions else None

    def including(self, entry: Entry) -> tuple["SymbolTable", int]:
        """Return a table that has a function, though never to be drawn, and its code there."""
        wanted = resolve(entry.value, entry.arity)
        for code, record in self.records.items():
            if record.function is wanted.function and self.arities[code] == entry.arity:
                return self, code
        return self.extended([entry]), len(self.entries)

    def extended(self, entries: Iterable[Entry]) -> "SymbolTable":
        """Return a table with more symbols, which are renamed where their names are taken."""
        added = []
        for entry in entries:
            while entry.name in self.codes:
                entry = entry._replace(name=entry.name + "_")
            added.append(entry)
        return symbol_table((*self.entries, *added), *self._shape)

    def lookup(self, symbol: Any) -> tuple[int, float]:
        """Return the code and value of a name or a number."""
        if isinstance(symbol, str):
            code = self.codes.get(symbol)
            role = EPHEMERAL if code is None else self.entries[code].role
            if code is not None and (role == GENE or (code < self.literal and role != EPHEMERAL)):
                return code, 0.0
            try:
                symbol = float(symbol)
            except ValueError:
                names = [e.name for e in self.entries[: self.literal] if e.role != EPHEMERAL]
                known = ", ".join(names)
                raise ValueError(f"{symbol!r} is not a symbol of this set: {known}") from None
        if not is_number(symbol):
            raise TypeError(f"{symbol!r} is neither the name of a symbol nor a number")
        if not math.isfinite(symbol):
            raise ValueError(f"the constant {symbol!r} is not finite")
        if symbol in self._fixed_numbers:
            return self._fixed_numbers[symbol], 0.0
        return next(iter(self.ephemerals), self.literal), float(symbol)

    @functools.cached_property
    def _fixed_numbers(self) -> dict[Any, int]:
        return {
            entry.value: code
            for code, entry in enumerate(self.entries)
            if entry.role == FIXED and is_number(entry.value) and entry.name == str(entry.value)
        }


_tables: weakref.WeakValueDictionary[Any, SymbolTable] = weakref.WeakValueDictionary()


def symbol_table(
    entries: tuple[Entry, ...],
    n_functions: int,
    n_terminals: int,
    has_objects: bool,
    types: Types | None = None,
) -> SymbolTable:
    # The key must not hold a user's function, which may well hold the table.
    named = ((*e[:3], id(e.meaning)) if isinstance(e.meaning, Portable) else (e,) for e in entries)
    key: Any = (*named, n_functions, n_terminals, has_objects, types)
    return _tables.get(key) or _tables.setdefault(key, SymbolTable(entries, *key[-4:]))


Result = TypeVar("Result")


def per_table(function: Callable[..., Result]) -> Callable[..., Result]:
    """Remember the results for a table and some options, for as long as that table lives."""

    @functools.wraps(function)
    def remembering(table: SymbolTable, *options: Any) -> Result:
        key = function, options, *map(type, options)
        result = table.derived.get(key)
        if result is None:
            if len(table.derived) > _MAX_DERIVED:
                table.derived.clear()
            result = table.derived[key] = function(table, *options)
        return result

    return remembering

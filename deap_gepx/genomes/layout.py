"""How a genome is stored.

Every genome is a float64 matrix. Its first rows are a header: linear weights, then a machine's
constants. Each further row is a site, which is a symbol, a bit or a step. Column 0 says which, and
a chromosome keeps in column 1 the constant that belongs to that position. Moving rows therefore
moves constants too, and one crossover serves every genome.

A `Layout` is all that individuals of one run have in common. It is frozen and shared.
"""

import dataclasses
import functools
import random
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from deap_gepx._jit.intrinsics import unpacker
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import SYMBOL, SymbolTable, Uniform

PREFIX, BINARY, KARVA, MACHINE = range(4)
CODE, VALUE = 0, 1
# `linker` is the code of a function or one of these.
UNLINKED, LINEAR = -1, -2
MAX_SITES = 200_000

# A layout as kernels see it.
SPEC = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kind", "width", "header", "n_weights", "n_functions", "n_terminals", "n_inputs"),
            *("literal", "linker", "genes", "gene_sites", "head", "codon", "pad", "drop"),
            *("n_read_only", "n_connectors", "n_outputs", "in_order"),
        )
    ]
    + [("function_share", np.float64)]
)
# In a kernel, ``spec, symbols = unpack(layout.packed)``.
unpack = unpacker(SPEC, SYMBOL)


def drawn_constants(ephemerals: Iterable[Callable[[], Any]]) -> np.ndarray:
    drawn = [ephemeral() for ephemeral in ephemerals]
    values = np.array(drawn)
    if values.ndim != 1 or values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise ValueError(f"ephemeral constants must be finite numbers, not {drawn[:5]}")
    return values


def _restore(cls: type["Layout"], fields: dict[str, Any]) -> "Layout":
    return cls(**fields).interned()


@dataclasses.dataclass(frozen=True)
class Layout:
    table: SymbolTable
    linker: int

    kind: ClassVar[int]
    is_fixed_length: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return 2

    @property
    def n_parts(self) -> int:
        """The number of values that the linker joins."""
        raise NotImplementedError

    @property
    def n_outputs(self) -> int:
        return self.n_parts if self.linker == UNLINKED else 1

    @functools.cached_property
    def n_weights(self) -> int:
        return self.n_parts + 1 if self.linker == LINEAR else 0

    @functools.cached_property
    def header(self) -> int:
        return self.n_weights

    @property
    def is_stochastic(self) -> bool:
        return self.table.is_stochastic

    def spec(self) -> dict[str, float]:
        """Return this kind's own fields of `SPEC`."""
        raise NotImplementedError

    def decode(self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> Batch:
        """Express the `chosen` genomes. A linear linker's parts come as separate outputs."""
        raise NotImplementedError

    @functools.cached_property
    def packed(self) -> bytes:
        """The layout as one argument, since each argument slows a kernel's call."""
        table, spec = self.table, np.zeros(1, SPEC)
        for name in ("kind", "width", "header", "n_weights", "linker"):
            spec[name] = getattr(self, name)
        for name in ("n_functions", "n_terminals", "literal"):
            spec[name] = getattr(table, name)
        for name, value in {"n_inputs": len(table.inputs), **self.spec()}.items():
            spec[name] = value
        return spec.tobytes() + table.symbols.tobytes()

    @functools.cached_property
    def draws_in_python(self) -> bool:
        return not all(isinstance(draw, Uniform) for draw in self.table.ephemerals.values())

    def finish_constants(self, sites: np.ndarray) -> None:
        """Draw the constants that a kernel left NaN because their ephemeral is a callable."""
        raise NotImplementedError

    def any_constants(self, count: int) -> np.ndarray:
        """Draw from the ephemerals that are callables. Kernels have given ranges their share."""
        draws = [draw for draw in self.table.ephemerals.values() if not isinstance(draw, Uniform)]
        return drawn_constants(random.choices(draws, k=count) if len(draws) > 1 else draws * count)

    def check(self, sites: np.ndarray, lengths: np.ndarray) -> None:
        """Refuse genomes from outside that kernels could not read safely."""
        shaped = (
            sites.ndim == 3 and sites.shape[2] == self.width and lengths.shape == sites.shape[:1]
        )
        typed = sites.dtype == np.float64 and lengths.dtype == np.int64 and sites.flags.c_contiguous
        if not (
            shaped and typed and self.header <= lengths.min() <= lengths.max() <= sites.shape[1]
        ):
            raise ValueError("the genomes have the wrong shape")
        in_use = np.arange(sites.shape[1]) < lengths[:, None]
        body, bounds = sites[:, self.header :][in_use[:, self.header :]], self.bounds(lengths)
        codes = body[:, : len(bounds)]
        valid = ((codes >= 0) & (codes < bounds) & (codes == np.floor(codes))).all()
        if not (
            valid and np.isfinite(sites[:, self.n_weights :][in_use[:, self.n_weights :]]).all()
        ):
            raise ValueError("a genome holds a symbol or a constant that cannot be")

    def bounds(self, lengths: np.ndarray) -> list[int]:
        """Return what each whole-number column of a site must be below."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        table = self.table
        if table.typed:
            raise ValueError("chromosomes and machines cannot use a typed primitive set")
        if not table.n_functions or not table.n_terminals:
            raise ValueError(
                f"the primitive set has no {'terminals' if table.n_functions else 'functions'}"
            )
        if self.linker == LINEAR:
            usable = {"add", "mul"} <= table.builtin_codes.keys()
        else:
            usable = self.linker == UNLINKED or (
                type(self.linker) is int and self.linker in table.records
            )
        if not usable:
            raise ValueError(f"the linker {self.linker!r} is not in the symbol table")

    def interned(self) -> Self:
        return self.table.layouts.setdefault((type(self), *self.fields().values()), self)

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for layouts that mean the same, though built in different processes."""
        return repr([self.kind, {**self.fields(), "table": self.table.fingerprint}])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.fields())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def require_same(self, other: "Layout") -> None:
        if other is not self and other.fingerprint != self.fingerprint:
            same_symbols = other.table.fingerprint == self.table.fingerprint
            what = (
                "kinds, options or substructures"
                if same_symbols
                else "symbol tables (primitive sets)"
            )
            raise ValueError(f"individuals with different {what} cannot be mixed")

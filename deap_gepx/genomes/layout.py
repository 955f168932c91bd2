"""How a genome is stored.

Every genome is a float64 matrix. Its first rows are a header: linear weights, then a machine's
constants. Each further row is a site, which is a symbol, a bit or a step. Column 0 says which, and
a chromosome keeps in column 1 the constant that belongs to that position. Moving rows therefore
moves constants too, and one crossover serves every genome.

A `Layout` is all that individuals of one run have in common. It is frozen and shared.
Each kind of genome has a subclass, and the rest of the package knows the kind only through that.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from deap_gepx._jit.intrinsics import unpacker
from deap_gepx._jit.policy import (
    Pointer,
    Record,
    allocating,
    helper,
    inline,
    kernel,
    may_allocate,
    specialise,
)
from deap_gepx.engine.machines.frame import Machines
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import EPHEMERAL, SYMBOL, SymbolTable, Uniform

if TYPE_CHECKING:
    from deap_gepx.genomes.genome import Genome
    from deap_gepx.genomes.population import Population

GenomeClass = TypeVar("GenomeClass", bound="type[Genome]")

CODE, VALUE = 0, 1
# `linker` is the code of a function or one of these.
UNLINKED, LINEAR = -1, -2

# A layout as kernels see it.
SPEC = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("symbols_start", "width", "header", "n_weights", "n_functions", "n_terminals"),
            *("n_inputs", "literal", "n_symbols", "max_arity", "linker"),
            *("constants_start", "constants_end", "codon"),
            # Of chromosomes. `genes` counts cells too, and `room` is what reading one may take.
            *("genes", "cells", "pad", "breadth_first", "room", "spare_constants"),
            # How far a gene's menu of all symbols is from its first, the length of a reading, and
            # what a site's code must be below.
            *("all_symbols", "n_stored", "n_codes"),
            # Where each of the layout's `words` starts.
            *("genes_at", "owners_at", "menus_at", "choices_at", "readings_at", "spellings_at"),
            "operands_at",
            # Of machines.
            *("n_read_only", "n_connectors", "n_outputs", "in_order", "first_input", "n_loaded"),
        )
    ]
    + [("function_share", np.float64), ("mean_arity", np.float64)]
)
# In a kernel, ``spec, symbols = unpack(layout.packed)``.
unpack = unpacker(SPEC, SYMBOL)

# Each kind's layout, by the name that files know it by.
KINDS: dict[str, type["Layout"]] = {}
# Marks a global of a kernel as a function that each kind supplies: `REDRAW_SITE` stands for the
# layout's `redraw_site`.
BY_KIND: Any = object()
# What an operator passes to its kernel.
Options = tuple[float, ...]


class Context(NamedTuple):
    """What a kernel needs to draw part of a genome."""

    spec: Record
    symbols: np.ndarray
    stream: Pointer


@functools.cache
def _bound(
    template: Callable[..., Any], is_kernel: bool, **functions: Callable[..., Any]
) -> Callable[..., Any]:
    """Kinds that supply the same functions share the result, and so compile it once."""
    # The label names the kernel's file in the cache, so it must tell the functions apart.
    label = "_".join(f"{f.__module__.split('.')[-1]}_{f.__qualname__}" for f in functions.values())
    if is_kernel:
        return kernel(template, label, **functions)
    wrap = allocating if may_allocate(template) else helper
    return wrap(specialise(template, label, **functions)) if functions else template


def _restore(cls: type["Layout"], fields: dict[str, Any]) -> "Layout":
    return cls(**fields).interned()


@dataclasses.dataclass(frozen=True)
class Layout:
    table: SymbolTable
    linker: int

    # `register` sets these.
    name: ClassVar[str]
    genome_class: ClassVar[type["Genome"]]

    # What operators and exports can ask for.
    is_fixed_length: ClassVar[bool] = True
    has_genes: ClassVar[bool] = False  # it is a `ChromosomeLayout`
    has_codons: ClassVar[bool] = False  # a symbol is spelled in bits
    takes_types: ClassVar[bool] = False  # it can keep to a strongly typed set
    has_steps: ClassVar[bool] = False  # a site is a step, as `engine.machines.frame` has it

    width = 2
    # The number of values that a run leaves for a rubric over the state, outputs last.
    n_states = 0
    # Whether a genome stands for one program. If not, each run draws its own.
    has_fixed_order = True

    @classmethod
    def register(cls, name: str) -> Callable[[GenomeClass], GenomeClass]:
        """Decorate the class of the individuals that have this layout."""

        def registering(genome_class: GenomeClass) -> GenomeClass:
            KINDS[name], cls.name, cls.genome_class = cls, name, genome_class
            genome_class._kind = cls
            return genome_class

        return registering

    @classmethod
    @functools.cache
    def bind(cls, template: Callable[..., Any], is_kernel: bool = True) -> Callable[..., Any]:
        """Return `template` as a kernel, or else as a helper, that calls this kind's functions."""
        names = [n for n in template.__code__.co_names if template.__globals__.get(n) is BY_KIND]
        return _bound(template, is_kernel, **{name: getattr(cls, name.lower()) for name in names})

    # These and the static methods are for kernels, which call them by way of `BY_KIND`.
    # ``redraw_site(genome, row, context)`` changes the site at `row`, and ``redraw_constant``, with
    # the same arguments, returns a new value for the constant there.
    redraw_site: ClassVar[Callable[..., None]]
    redraw_constant: ClassVar[Callable[..., float]]

    @staticmethod
    @inline
    def holds_constant(genome: np.ndarray, row: int, context: Context) -> bool:
        """Tell whether one of the `constant_rows` has a constant to evolve."""
        return True

    @staticmethod
    @inline
    def write_constant(
        genome: np.ndarray, row: int, code: int, value: float, is_new: bool, context: Context
    ) -> None:
        """Store a leaf that came from `row`. Its `code` is the one there, unless it `is_new`."""
        genome[row, VALUE] = value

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
    def constant_rows(self) -> slice:
        """The rows whose values are an individual's `constants`."""
        raise NotImplementedError

    @functools.cached_property
    def constant_indices(self) -> np.ndarray:
        return np.r_[self.constant_rows]

    @property
    def is_stochastic(self) -> bool:
        return self.table.is_stochastic

    def spec(self) -> dict[str, float]:
        """Return this kind's own fields of `SPEC`."""
        raise NotImplementedError

    def words(self) -> dict[str, np.ndarray]:
        """Return this kind's tables of whole numbers, by the field that says where each starts."""
        return {}

    def decode(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None = None
    ) -> Batch:
        """Express the `chosen` genomes. A linear linker's parts come as separate outputs."""
        raise NotImplementedError

    def one_run(
        self, population: "Population", chosen: np.ndarray, steps: int | None, kept: int, seed: int
    ) -> Batch | Machines:
        """Return the code of a run that leaves the last `kept` of the `n_states` values."""
        raise NotImplementedError

    def footprint(self, n_rows: int, steps: int | None) -> tuple[int, int]:
        """Return about how many nodes a genome runs, and how many values a case always stores."""
        return n_rows, 0

    def sizes(self, population: "Population", chosen: np.ndarray) -> np.ndarray:
        return population.express(chosen).sizes

    def parameter_rows(self, one: "Population") -> np.ndarray:
        """Return the rows of the evolving constants that one genome expresses."""
        batch = one.parts(np.zeros(1, np.int64))
        codes, origins = batch.nodes[: batch.n_nodes, :2].T
        is_drawn = self.table.symbols["role"][codes] == EPHEMERAL
        return np.unique(origins[is_drawn & (origins >= self.n_weights)]).astype(np.int64)

    def saved_parts(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return views of what a file lists as a genome's sites, and as its constants."""
        raise NotImplementedError

    def read(
        self, sites: list[Any], constants: list[float], weights: list[float] | None
    ) -> np.ndarray:
        """Return the checked matrix that has these `saved_parts`."""
        matrix = np.zeros((self.header + len(sites), self.width))
        codes, values = self.saved_parts(matrix)
        # NumPy would repeat one number for any count that the layout claims.
        n_weights = self.n_weights if weights is None else len(weights)
        if (len(constants), n_weights) != (len(values), self.n_weights):
            raise ValueError("a genome has the wrong number of constants or weights")
        matrix[: self.n_weights, VALUE] = np.nan if weights is None else weights
        codes[:], values[:] = np.reshape(sites, codes.shape), constants
        self.check(matrix[None], np.array([len(matrix)]))
        return matrix

    @functools.cached_property
    def packed(self) -> bytes:
        """The layout as one argument, since each argument slows a kernel's call."""
        table, spec = self.table, np.zeros(1, SPEC)
        for name in ("width", "header", "n_weights", "linker"):
            spec[name] = getattr(self, name)
        for name in ("n_functions", "n_terminals", "literal", "max_arity"):
            spec[name] = getattr(table, name)
        spec["n_inputs"], rows = len(table.inputs), self.constant_rows
        spec["constants_start"], spec["constants_end"] = rows.start, rows.stop
        for name, value in self.spec().items():
            spec[name] = value
        words = bytearray()
        for name, own in self.words().items():
            spec[name] = (SPEC.itemsize + len(words)) // 4
            words += own.astype(np.int32).tobytes() + bytes(4 * (len(own) % 2))
        spec["n_symbols"], spec["symbols_start"] = len(table.entries), SPEC.itemsize + len(words)
        return spec.tobytes() + words + table.symbols.tobytes()

    @functools.cached_property
    def draws_in_python(self) -> bool:
        return not all(isinstance(draw, Uniform) for draw in self.table.ephemerals.values())

    def finish_constants(self, sites: np.ndarray) -> None:
        """Draw the constants that a kernel left NaN because their ephemeral is a callable."""
        raise NotImplementedError

    def check(self, sites: np.ndarray, lengths: np.ndarray) -> None:
        """Refuse genomes from outside that kernels could not read safely."""
        shaped = sites.shape[2:] == (self.width,) and lengths.shape == sites.shape[:1]
        typed = sites.dtype == np.float64 and lengths.dtype == np.int64 and sites.flags.c_contiguous
        fits = shaped and typed and self.header <= lengths.min() <= lengths.max() <= sites.shape[1]
        if not fits:
            raise ValueError("the genomes have the wrong shape")
        in_use = np.arange(sites.shape[1]) < lengths[:, None]
        body, bounds = sites[:, self.header :][in_use[:, self.header :]], self.bounds(lengths)
        codes = body[:, : len(bounds)]
        valid = ((codes >= 0) & (codes < bounds) & (codes == np.floor(codes))).all()
        finite = np.isfinite(sites[:, self.n_weights :][in_use[:, self.n_weights :]]).all()
        if not (valid and finite):
            raise ValueError("a genome holds a symbol or a constant that cannot be")

    def bounds(self, lengths: np.ndarray) -> list[int]:
        """Return what each whole-number column of a site must be below."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        table = self.table
        if (table.types or table.has_objects) and not (self.takes_types and table.types):
            raise ValueError(
                f"a {self.genome_class.__name__} cannot use a typed primitive set; "
                "a PrefixChromosome, a BinaryChromosome or a tree can"
            )
        if not table.n_functions or not table.n_terminals:
            missing = "terminals" if table.n_functions else "functions"
            raise ValueError(f"the primitive set has no {missing}")
        if self.linker == LINEAR:
            usable = {"add", "mul"} <= table.builtin_codes.keys()
        else:
            is_function = type(self.linker) is int and self.linker in table.records
            usable = is_function or self.linker == UNLINKED
        if not usable:
            raise ValueError(f"the linker {self.linker!r} is not in the symbol table")

    def interned(self) -> Self:
        return self.table.layouts.setdefault((type(self), *self.fields().items()), self)

    def fields(self) -> dict[str, Any]:
        """Return the fields, less the optional ones that are not in use."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in values if value or not field.metadata}

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for layouts that mean the same, though built in different processes."""
        return repr([self.name, {**self.fields(), "table": self.table.fingerprint}])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.fields())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def require_same(self, other: "Layout") -> None:
        if other is not self and other.fingerprint != self.fingerprint:
            what = "kinds, options or substructures"
            if other.table.fingerprint != self.table.fingerprint:
                what = "symbol tables (primitive sets)"
            raise ValueError(f"individuals with different {what} cannot be mixed")

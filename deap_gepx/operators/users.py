"""Users' own operators, compiled into the same kernels that run ours.

The function gets views of a copy of the genome, in which codes have been made into integers. What
it leaves is checked as they are made into floats again. After an error the copy is dropped, so
nothing that it does can reach a kernel that trusts a genome.
"""

import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from deap_gepx._checks import is_number
from deap_gepx._jit.generator import generator_on
from deap_gepx._jit.intrinsics import cast_pointer, pointer_to, read_only, strided
from deap_gepx._jit.policy import Pointer, for_users, inline, specialise
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET
from deap_gepx.genomes.genes import Span, span_of
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import CODE, VALUE, Context, Layout
from deap_gepx.genomes.variation import Crossover, Mutation
from deap_gepx.operators.dispatch import Composite
from deap_gepx.primitives.portable import Portable, portable
from deap_gepx.primitives.user.captured import Captured, is_library
from deap_gepx.primitives.user.rebinding import rebound

# Bound for each operator and kind.
FUNCTION: Any = None
OPEN: Any = None
CLOSE: Any = None


class SymbolGene(NamedTuple):
    symbols: np.ndarray
    constants: np.ndarray
    arities: np.ndarray
    head: int
    n_functions: int
    n_terminals: int


class BitGene(NamedTuple):
    bits: np.ndarray
    constants: np.ndarray
    codon: int


class MachineSteps(NamedTuple):
    steps: np.ndarray
    constants: np.ndarray
    arities: np.ndarray
    n_functions: int
    n_registers: int
    n_connectors: int


class _Unsound(Exception):
    """Its arguments are what was written, the value, and what that must be below."""


_PARTS = "a constant", "a symbol", "a bit", "a step's function", "a step's target", "an operand"
_CONSTANT, _SYMBOL, _BIT, _FUNCTION, _TARGET, _OPERAND = range(6)


@numba.njit(_nrt=True, no_cfunc_wrapper=True)
def _refuse(what: int, value: int, bound: int) -> None:
    raise _Unsound(what, value, bound)


@inline
def _codes(genome: np.ndarray, start: int, count: int, column: int, width: int) -> Pointer:
    """Make part of a column into integers where it lies, and return where that is."""
    floats = pointer_to(genome, start * width + column)
    codes = cast_pointer(floats, np.int64)
    for i in range(count):
        codes[i * width] = np.int64(floats[i * width])
    return codes


@inline
def _restore(what: int, codes: np.ndarray, bound: int) -> None:
    floats, largest = cast_pointer(pointer_to(codes, 0), np.float64), np.uint64(0)
    for i in range(len(codes)):
        code = codes[i]
        floats[i * (codes.strides[0] // 8)], largest = code, max(largest, np.uint64(code))
    if largest >= np.uint64(bound):
        _refuse(what, np.int64(largest), bound)


@inline
def _require_finite(constants: np.ndarray) -> None:
    are_finite = True
    for i in range(len(constants)):
        are_finite &= abs(constants[i]) < np.inf
    if not are_finite:
        _refuse(_CONSTANT, 0, 0)


@inline
def _open_gene(genome: np.ndarray, gene: Span, codon: int) -> tuple[np.ndarray, np.ndarray]:
    count = gene.end - gene.start
    constants = strided(pointer_to(genome, 2 * gene.start + VALUE), (count // codon,), (2 * codon,))
    return strided(_codes(genome, gene.start, count, CODE, 2), (count,), (np.int64(2),)), constants


@inline
def _open_symbols(genome: np.ndarray, length: int, number: int, context: Context) -> SymbolGene:
    (spec, symbols, _), gene = context, span_of(context.spec, number)
    codes, constants = _open_gene(genome, gene, 1)
    counts = gene.head_end - gene.start, spec.n_functions, spec.n_terminals
    return SymbolGene(codes, constants, read_only(symbols["arity"]), *counts)


@inline
def _close_symbols(gene: SymbolGene, context: Context) -> None:
    _restore(_SYMBOL, gene.symbols, context.spec.n_codes)
    _require_finite(gene.constants)


@inline
def _open_bits(genome: np.ndarray, length: int, number: int, context: Context) -> BitGene:
    bits, constants = _open_gene(genome, span_of(context.spec, number), context.spec.codon)
    return BitGene(bits, constants, context.spec.codon)


@inline
def _close_bits(gene: BitGene, context: Context) -> None:
    _restore(_BIT, gene.bits, 2)
    _require_finite(gene.constants)
    values = pointer_to(gene.constants, 0)  # each bit holds its codon's
    for i in range(len(gene.constants) * context.spec.spare_constants):
        for bit in range(1, gene.codon):
            values[2 * (i * gene.codon + bit)] = gene.constants[i]


@inline
def _open_steps(genome: np.ndarray, length: int, number: int, context: Context) -> MachineSteps:
    (spec, symbols, _), width = context, genome.shape[1]
    count = length - spec.header
    for column in range(width):
        _codes(genome, spec.header, count, column, width)
    first = cast_pointer(pointer_to(genome, spec.header * width), np.int64)
    values = pointer_to(genome, spec.n_weights * width + VALUE)
    steps = strided(first, (count, width), (width, np.int64(1)))
    constants = strided(values, (spec.header - spec.n_weights,), (width,))
    counts = spec.n_functions, spec.n_read_only + spec.n_connectors, spec.n_connectors
    return MachineSteps(steps, constants, read_only(symbols["arity"]), *counts)


@inline
def _close_steps(machine: MachineSteps, context: Context) -> None:
    _restore(_FUNCTION, machine.steps[:, FUNCTION_CODE], machine.n_functions)
    _restore(_TARGET, machine.steps[:, TARGET], machine.n_connectors)
    for column in range(ARGS, machine.steps.shape[1]):
        _restore(_OPERAND, machine.steps[:, column], machine.n_registers)
    _require_finite(machine.constants)


def _mutating(genome: np.ndarray, length: int, options: Any, context: Context) -> int:
    gene = OPEN(genome, length, below(context.stream, context.spec.genes), context)
    FUNCTION(gene, generator_on(context.stream), *options)
    CLOSE(gene, context)
    return length


def _crossing(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Any, context: Context
) -> tuple[int, int]:
    number = below(context.stream, context.spec.genes)
    one, other = OPEN(a, a_length, number, context), OPEN(b, b_length, number, context)
    FUNCTION(one, other, generator_on(context.stream), *options)
    CLOSE(one, context)
    CLOSE(other, context)
    return a_length, b_length


def _jitted(function: types.FunctionType) -> Any:
    code = function.__code__
    count = code.co_argcount + code.co_kwonlyargcount
    if not (function.__defaults__ and code.co_kwonlyargcount):
        function.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)
    return numba.njit(boundscheck=True, forceinline=True, _nrt=True, no_cfunc_wrapper=True)(
        function
    )


class _Compiling:
    """Builds the kernels of a `Mutation` or a `Crossover` around a user's function."""

    _body: Any
    function: Any

    def _kernels_for(self, kind: type[Layout], runners: Any) -> Any:
        access: Any = (
            (_open_bits, _close_bits) if kind.has_codons else (_open_symbols, _close_symbols)
        )
        access = (_open_steps, _close_steps) if kind.has_steps else access
        bound = dict(zip(("OPEN", "CLOSE"), access), FUNCTION=self.function)
        jit = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")
        body = for_users(specialise(self._body, **bound))
        return [jit(specialise(runner, BODY=body)) for runner in runners]


class _UserMutation(_Compiling, Mutation):
    pass


class _UserCrossover(_Compiling, Crossover):
    pass


class UserOperator(Composite):
    """What `mutation` and `crossover` return."""

    takes_arrays = True

    def __init__(self, function: Portable, n_parents: int) -> None:
        source = function.value
        if not isinstance(source, types.FunctionType):
            raise TypeError(f"an operator must be a function written with def, not {source!r}")
        self._function, self._n_parents = function, n_parents
        self.__name__, self.__doc__ = source.__name__, source.__doc__
        self._prepare()

    def _prepare(self) -> None:
        source, count = self._function.value, self._n_parents
        parameters = list(inspect.signature(source).parameters.values())
        is_plain = all(p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
        if len(parameters) <= count or not is_plain or parameters[count].name != "rng":
            genes = ("gene", "gene1, gene2")[count - 1]
            raise TypeError(
                f"{self.__name__} must take ({genes}, rng), and then any options by name"
            )
        captured = Captured(source)
        if captured.names_a_generator():
            raise ValueError(
                f"{self.__name__} draws from random or numpy.random, which seeds do not reach in "
                "compiled code: draw from its rng argument"
            )
        self._defaults = {p.name: p.default for p in parameters[count + 1 :]}
        self._options: tuple[Any, ...] | None = None
        self._changed = captured.watch(contents=True)
        kind, body = ((_UserMutation, _mutating), (_UserCrossover, _crossing))[count - 1]
        self._variation: Any = kind(self.__name__, body)

        def is_closed(function: Any) -> bool:
            return function is not source and is_library(function)

        self._variation.function = rebound(source, {}, _jitted, closed=is_closed)

    def parts(self) -> list[Any]:
        return [self._function.value]

    def __reduce__(self) -> tuple[Any, ...]:
        return UserOperator, (self._function, self._n_parents)

    def __repr__(self) -> str:
        return f"<{('mutation', 'crossover')[self._n_parents - 1]} {self.__name__}>"

    def _checked(self, given: dict[str, Any]) -> tuple[Any, ...]:
        options = self._defaults | given
        for name, value in options.items():
            if name not in self._defaults or value is inspect.Parameter.empty:
                raise TypeError(f"{self.__name__} takes the options {list(self._defaults)}: {name}")
            if type(value) not in (float, int) and not (is_number(value) or _is_array(value)):
                raise TypeError(f"{name}={value!r} must be a number or a NumPy array")
        return tuple(options.values())

    def __call__(self, /, *individuals: Individual, rng: Rng = None, **given: Any) -> Any:
        if self._changed():
            self._prepare()
        if len(individuals) != self._n_parents:
            raise TypeError(
                f"{self.__name__} takes {self._n_parents} individuals, then options by name"
            )
        if given or (options := self._options) is None:
            options = self._checked(given)
            self._options = self._options if given else options
        try:
            return self._variation(*individuals, options, rng)
        except _Unsound as error:
            what, value, bound = error.args
            fault = f"{value} as {_PARTS[what]}, which must be from 0 to {bound - 1}"
            raise ValueError(
                f"{self.__name__} wrote {fault if bound else 'a constant that is not finite'}"
            ) from None
        except IndexError as error:
            raise IndexError(f"{self.__name__} went outside an array: {error}") from None
        except numba.core.errors.NumbaError as error:
            raise TypeError(
                f"numba cannot compile {self.__name__} for this kind of genome. Change it, or "
                f"register a plain function of individuals in its place.\n{_cause(error)}"
            ) from error


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _cause(error: Exception) -> str:
    """Return numba's account, without the steps by which it got there."""
    lines = [line for line in str(error).partition("During:")[0].splitlines() if line.strip()]
    return "\n".join(line[:200] for line in lines if "Failed in nopython" not in line)


def mutation(function: Callable[..., None], /) -> Callable[..., tuple[Individual]]:
    """Make a compiled mutation of ``function(gene, rng, **options)``, which edits a gene in place.

    It is given one random gene of each individual. Symbols are numbered as in the primitive set:
    functions, then inputs, fixed constants and ephemerals.

    - A prefix or Karva gene has the arrays ``symbols``, ``constants`` and, by symbol, ``arities``;
      and the numbers ``head``, ``n_functions`` and ``n_terminals``.
    - A binary gene has ``bits``, one of its ``constants`` for each codon, and ``codon``, the bits
      in one.
    - A machine has ``steps``, rows of a function, a target and operands; ``constants``,
      ``arities``, ``n_functions``, ``n_registers`` and ``n_connectors``.

    ``rng`` has ``random``, ``integers``, ``uniform`` and ``normal``, for single numbers, as NumPy's
    generator does. An index out of bounds, or a value that a genome cannot hold, is an error.

    Examples
    --------
    >>> @gx.mutation
    ... def mutRoot(gene, rng, symbol=0):
    ...     gene.symbols[0] = symbol
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> mutRoot(gx.PrefixChromosome.from_symbols("add x x", pset), symbol=1)
    (<PrefixChromosome mul x x>,)
    """
    return UserOperator(portable(function), 1)


def crossover(function: Callable[..., None], /) -> Callable[..., tuple[Individual, Individual]]:
    """Like `mutation`, for ``function(gene1, gene2, rng, **options)``.

    It is given the genes at one random position of both parents.
    """
    return UserOperator(portable(function), 2)

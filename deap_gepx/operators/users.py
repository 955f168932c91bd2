"""Users' own operators, compiled into the same kernels that run ours.

The function gets copies of a gene's arrays. What it leaves in them is checked, and only then
stored, so nothing that it does can reach a kernel that trusts a genome.
"""

import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from deap_gepx._checks import is_number
from deap_gepx._jit.generator import generator_on
from deap_gepx._jit.intrinsics import read_only
from deap_gepx._jit.policy import allocating, helper, specialise
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET
from deap_gepx.genomes.genes import span_of
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import CODE, VALUE, Context, Layout
from deap_gepx.genomes.variation import Crossover, Mutation
from deap_gepx.operators.dispatch import Composite
from deap_gepx.primitives.portable import Portable, portable
from deap_gepx.primitives.user.captured import Captured, is_library
from deap_gepx.primitives.user.rebinding import rebound

# Bound for each operator and kind.
FUNCTION: Any = None
LOAD: Any = None
CHECK: Any = None
STORE: Any = None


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


@allocating
def _columns(genome: np.ndarray, number: int, context: Context) -> tuple[np.ndarray, np.ndarray]:
    gene, codon = span_of(context.spec, number), context.spec.codon
    count = gene.end - gene.start
    # One allocation serves both.
    floats = np.empty(count + count // codon)
    codes, constants = floats[:count].view(np.int64), floats[count:]
    for i in range(count):
        codes[i] = genome[np.uint64(gene.start + i), CODE]
    for i in range(len(constants)):
        constants[i] = genome[np.uint64(gene.start + i * codon), VALUE]
    return codes, constants


@allocating
def _load_symbols(genome: np.ndarray, length: int, number: int, context: Context) -> SymbolGene:
    (spec, symbols, _), gene = context, span_of(context.spec, number)
    (codes, constants), arities = _columns(genome, number, context), read_only(symbols["arity"])
    head = gene.head_end - gene.start
    return SymbolGene(codes, constants, arities, head, spec.n_functions, spec.n_terminals)


@allocating
def _load_bits(genome: np.ndarray, length: int, number: int, context: Context) -> BitGene:
    bits, constants = _columns(genome, number, context)
    return BitGene(bits, constants, context.spec.codon)


@allocating
def _load_steps(genome: np.ndarray, length: int, number: int, context: Context) -> MachineSteps:
    spec, symbols, _ = context
    steps = genome[spec.header : length].astype(np.int64)
    constants = genome[spec.n_weights : spec.header, VALUE].copy()
    counts = spec.n_functions, spec.n_read_only + spec.n_connectors, spec.n_connectors
    return MachineSteps(steps, constants, read_only(symbols["arity"]), *counts)


@allocating
def _require_below(what: str, values: np.ndarray, bound: int) -> None:
    largest = np.uint64(0)
    for i in range(len(values)):
        largest = max(largest, np.uint64(values[i]))
    if largest >= bound:
        raise _Unsound(what, np.int64(largest), bound)


@allocating
def _require_finite(constants: np.ndarray) -> None:
    are_finite = True
    for i in range(len(constants)):
        are_finite &= abs(constants[i]) < np.inf
    if not are_finite:
        raise _Unsound("a constant", 0, 0)


@allocating
def _check_symbols(gene: SymbolGene, context: Context) -> None:
    _require_below("a symbol", gene.symbols, context.spec.n_codes)
    _require_finite(gene.constants)


@allocating
def _check_bits(gene: BitGene, context: Context) -> None:
    _require_below("a bit", gene.bits, 2)
    _require_finite(gene.constants)


@allocating
def _check_steps(machine: MachineSteps, context: Context) -> None:
    _require_below("a step's function", machine.steps[:, FUNCTION_CODE], machine.n_functions)
    _require_below("a step's target", machine.steps[:, TARGET], machine.n_connectors)
    for column in range(ARGS, machine.steps.shape[1]):
        _require_below("a step's operand", machine.steps[:, column], machine.n_registers)
    _require_finite(machine.constants)


@helper
def _store_gene(genome: np.ndarray, number: int, gene: Any, context: Context) -> None:
    start, codon = span_of(context.spec, number).start, context.spec.codon
    codes, constants = gene[0], gene[1]
    for i in range(len(codes)):
        genome[np.uint64(start + i), CODE] = codes[i]
    for bit in range(codon):
        for i in range(len(constants)):
            genome[np.uint64(start + i * codon + bit), VALUE] = constants[i]


@helper
def _store_steps(genome: np.ndarray, number: int, machine: MachineSteps, context: Context) -> None:
    for i in range(len(machine.constants)):
        genome[context.spec.n_weights + i, VALUE] = machine.constants[i]
    for i in range(len(machine.steps)):
        for column in range(genome.shape[1]):
            genome[context.spec.header + i, column] = machine.steps[i, column]


def _mutating(genome: np.ndarray, length: int, options: Any, context: Context) -> int:
    number = below(context.stream, context.spec.genes)
    gene = LOAD(genome, length, number, context)
    FUNCTION(gene, generator_on(context.stream), *options)
    CHECK(gene, context)
    STORE(genome, number, gene, context)
    return length


def _crossing(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Any, context: Context
) -> tuple[int, int]:
    number = below(context.stream, context.spec.genes)
    one, other = LOAD(a, a_length, number, context), LOAD(b, b_length, number, context)
    FUNCTION(one, other, generator_on(context.stream), *options)
    CHECK(one, context)
    CHECK(other, context)
    STORE(a, number, one, context)
    STORE(b, number, other, context)
    return a_length, b_length


def _jitted(function: types.FunctionType) -> Any:
    code = function.__code__
    count = code.co_argcount + code.co_kwonlyargcount
    if not (function.__defaults__ and code.co_kwonlyargcount):
        function.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)
    return numba.njit(boundscheck=True, no_cfunc_wrapper=True)(function)


class _Compiling:
    """Builds the kernels of a `Mutation` or a `Crossover` around a user's function."""

    _body: Any
    function: Any

    def _kernels_for(self, kind: type[Layout], runners: Any) -> Any:
        access: Any = (
            (_load_bits, _check_bits) if kind.has_codons else (_load_symbols, _check_symbols)
        )
        access = (
            (_load_steps, _check_steps, _store_steps) if kind.has_steps else (*access, _store_gene)
        )
        bound = dict(zip(("LOAD", "CHECK", "STORE"), access), FUNCTION=self.function)
        jit = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")
        body = jit(specialise(self._body, **bound))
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
        self._variation.function = rebound(source, {}, _jitted, closed=is_library)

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
            fault = f"{value} as {what}, which must be from 0 to {bound - 1}"
            raise ValueError(
                f"{self.__name__} wrote {fault if bound else 'a constant that is not finite'}"
            ) from None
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

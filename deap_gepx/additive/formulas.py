"""Whole formulas in the units of the data: fitting them, tidying them and finding their poles."""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx.additive.climbing import stays_near
from deap_gepx.additive.objective import Objective
from deap_gepx.engine.fitting.marquardt import fit_constants
from deap_gepx.engine.program import Program
from deap_gepx.engine.tiles import interpret
from deap_gepx.ir.algebra import Expression, from_prefix, simplified, spelled
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.lowering import prefix_batch
from deap_gepx.ir.parser import Builder, Unspellable, in_order
from deap_gepx.primitives.table import SymbolTable

Pairs = tuple[tuple[int, float], ...]


class Formula(NamedTuple):
    pairs: Pairs  # (code, value) in prefix order
    error: float
    has_pole: bool = False
    is_tidy: bool = False

    @property
    def size(self) -> int:
        return len(self.pairs)


@functools.cache
def simple_numbers() -> tuple[np.ndarray, list[tuple[Fraction, int]]]:
    """Return simple positive numbers in order, and each as a fraction and a power of π."""
    forms = {(Fraction(p, q), 0) for q in (1, 2, 3, 4, 5, 6, 8, 10) for p in range(1, 4 * q + 1)}
    forms |= {
        (Fraction(p, q), power)
        for power in (1, -1)
        for q in (1, 2, 3, 4, 8)
        for p in (1, 2, 3, 4, 8)
    }
    forms |= {(Fraction(p, q), 0) for q in (2, 3, 4, 5) for p in range(1, 41)}
    ordered = sorted(forms, key=lambda form: form[0] * math.pi ** form[1])
    return np.array([fraction * math.pi**power for fraction, power in ordered]), ordered


def simple_form(value: float) -> tuple[Fraction, int] | None:
    """Return a simple number as a fraction and a power of π, or None if it is not one."""
    numbers, forms = simple_numbers()
    index = np.abs(numbers - abs(value)).argmin()
    if not abs(numbers[index] - abs(value)) <= 5e-16 * abs(value):
        return None
    return forms[index][0] * (1 if value > 0 else -1), forms[index][1]


def _simple_near(value: float) -> list[float]:
    """Return what `value` might really be, the simplest first."""
    numbers = simple_numbers()[0]
    nearest = math.copysign(numbers[np.abs(numbers - abs(value)).argmin()], value)
    near = [
        c
        for c in (float(round(value)), round(2 * value) / 2, nearest)
        if abs(c - value) < 0.1 * abs(value)
    ]
    return list(dict.fromkeys([0.0, *(c for c in near if abs(c) < 1e6)]))


class Workshop:
    """Works on the formulas of one table and one objective."""

    def __init__(
        self,
        table: SymbolTable,
        objective: Objective,
        n_cases: float,
        max_size: int,
        forbidden: list[int],
    ) -> None:
        self.table, self.objective, self.n_cases = table, objective, n_cases
        self.max_size, self._forbidden = max_size, forbidden
        self._build, self._column_of = Builder(table), np.arange(len(table.inputs))
        self.work = 0.0

    def _batch(self, pairs: Pairs) -> Batch:
        codes, values = zip(*pairs)
        return prefix_batch(self.table, codes, np.array(values), [len(pairs)])

    def program(self, formula: Formula) -> Program:
        return Program(self._batch(formula.pairs))

    def _run(self, batch: Batch, columns: np.ndarray) -> np.ndarray:
        self.work += 40 + len(batch.nodes) * columns.shape[1] / 2000
        kernels = self.table.row_kernels(FLOAT64, "a search that samples rows")
        return interpret(batch, kernels, columns, self._column_of, keep_outputs=True)[1][0]

    def outputs(self, formula: Formula) -> np.ndarray:
        return self._run(self._batch(formula.pairs), self.objective.columns)[0]

    def is_tame(self, formula: Formula, probes: np.ndarray) -> bool:
        """Tell whether a formula stays on `probes` near the range that it has on the data."""
        batch = self._batch(formula.pairs)
        return stays_near(self._run(batch, self.objective.columns), self._run(batch, probes))

    def _tune(self, batch: Batch, iterations: int) -> float:
        """Tune in place, and return the error."""
        objective = self.objective
        outputs = self._run(batch, objective.columns)[0]
        error = objective.error(outputs)
        rounds = 0 if error == np.inf or not iterations else 1 if objective.is_quadratic else 3
        for _ in range(rounds):
            before = batch.values.copy()
            fit_constants(batch, objective.problem(outputs), self._column_of, 0, iterations, 1e-6)
            self.work += 60 + iterations * len(batch.nodes) * len(outputs) / 2000
            outputs = self._run(batch, objective.columns)[0]
            reached = objective.error(outputs)
            if not reached < error:
                batch.values[:] = before
                break
            error = reached
        return error

    def pairs_of(self, expression: Expression) -> Pairs | None:
        """Spell an expression, unless the set lacks a function or forbids a nesting."""
        try:
            parts = in_order(spelled(expression, self._build))
        except Unspellable:
            return None
        inside: list[int] = []
        for part in reversed(parts):
            held = functools.reduce(int.__or__, (inside.pop() for _ in part.operands), 0)
            if (
                part.operands
                and part.code < self.table.n_functions
                and held & self._forbidden[part.code]
            ):
                return None
            inside.append(held | bool(part.operands) << part.code)
        return tuple((part.code, part.value or 0.0) for part in parts)

    def _exponents(self, pairs: Pairs) -> list[int]:
        """Return the nodes of the exponents that are whole or halves, which tuning must leave."""
        nodes, power = self._batch(pairs).nodes, self.table.builtin_codes.get("pow")
        exponents = nodes[nodes[:, 0] == power, 2].tolist()
        return [
            k
            for k in exponents
            if nodes[k, 0] == self.table.literal and pairs[-1 - k][1] % 0.5 == 0
        ]

    def _formula(self, pairs: Pairs, batch: Batch, error: float) -> Formula:
        values = np.where(batch.nodes[:, 0] == self.table.literal, batch.values, 0.0)[::-1].tolist()
        return Formula(tuple(zip((code for code, _ in pairs), values)), error)

    def fitted(self, expression: Expression, iterations: int = 6) -> Formula | None:
        """Simplify, spell and tune an expression. Return None if it cannot be used."""
        self.work += 400
        pairs = self.pairs_of(simplified(expression)) or self.pairs_of(expression)
        if pairs is None or len(pairs) > self.max_size + 12:  # tidying may yet make it fit
            return None
        batch = self._batch(pairs)
        batch.nodes[self._exponents(pairs), 1] = -1
        error = self._tune(batch, iterations)
        return self._formula(pairs, batch, error) if error < np.inf else None

    def shrunk(self, formula: Formula) -> Formula | None:
        """Return the best smaller formula that setting one constant to 0 or ±1 gives, if any."""
        pairs, found = formula.pairs, []
        for at, (code, value) in enumerate(pairs):
            for simple in (0.0, math.copysign(1.0, value)) if code == self.table.literal else ():
                changed = (*pairs[:at], (code, simple), *pairs[at + 1 :])
                found.append(self.fitted(from_prefix(changed, self.table), iterations=3))
        smaller = [each for each in found if each is not None and each.size < formula.size]
        return min(smaller, key=lambda each: each.error, default=None)

    def _may_replace(self, value: float, simple: float, before: float, after: float) -> bool:
        """Judge by the errors with each whether a constant can be taken to be a simple number."""
        objective = self.objective
        chi_squared = self.n_cases * (objective.deviance(after) - objective.deviance(before))
        if simple == 0:
            is_precise = before < 1e-3 * objective.baseline
            return chi_squared <= math.log(self.n_cases) * (1 + is_precise)
        distance = abs(simple / value - 1)
        # A loosely known constant is near some fraction or multiple of π by chance alone.
        if simple % 0.5 and distance > 0.005 * math.sqrt(max(chi_squared, 0.01)):
            return False
        return chi_squared <= (9.0 if distance < 0.01 else 0.5)

    def tidied(self, formula: Formula) -> Formula:
        """Replace each constant by 0 or a simple number, if the data cannot tell the difference."""
        deviance, pairs, error = self.objective.deviance, formula.pairs, formula.error
        batch = self._batch(pairs)
        batch.nodes[self._exponents(pairs), 1] = -1
        is_exact = error <= 1e6 * self.objective.floor
        error = self._tune(batch, 20 if is_exact else 4)
        free = np.flatnonzero((batch.nodes[:, 0] == self.table.literal) & (batch.nodes[:, 1] >= 0))

        def distance(node: int) -> float:
            value = batch.values[node]
            return min(abs(value - simple) / max(abs(simple), 1) for simple in _simple_near(value))

        for node in sorted(free.tolist(), key=distance):
            value = batch.values[node]
            for simple in _simple_near(value):
                trial = batch._replace(nodes=batch.nodes.copy(), values=batch.values.copy())
                trial.values[node], trial.nodes[node, 1] = simple, -1
                reached = self._tune(trial, 6 if is_exact else 2)
                if self._may_replace(value, simple, error, reached):
                    batch, error = trial, reached
                    break
        snapped = self._formula(pairs, batch, error)
        shorter = self.fitted(from_prefix(snapped.pairs, self.table), iterations=0)
        if (
            shorter is None
            or shorter.size > snapped.size
            or deviance(shorter.error) > deviance(error) + 1e-6
        ):
            shorter = snapped
        # Constants that have merged may now be simple, or removable, themselves.
        return (
            self.tidied(shorter) if shorter.size < formula.size else shorter._replace(is_tidy=True)
        )

    def _divisors(self, batch: Batch) -> Iterator[int]:
        """Yield the nodes at whose zeros the formula may be infinite."""
        suspects: set[int] = set()
        for node in reversed(range(len(batch.nodes))):
            code, first, second = batch.nodes[node, :3].tolist()
            name = self.table.records[code].builtin if self.table.arities[code] else ""
            if node in suspects:
                yield node
                if name in ("mul", "div", "square", "cube", "pow", "abs", "sqrt", "neg"):
                    suspects.update([first, second][: 1 + (name == "mul")])
            if name in ("div", "pdiv", "inv", "log", "plog", "pow", "ppow"):
                suspects.add(second if name in ("div", "pdiv") else first)
            if name in ("tan", None):  # these change sign as they pass through a pole
                yield node

    def has_pole(self, formula: Formula, probes: np.ndarray) -> bool:
        """Tell whether a formula blows up between the rows.

        Wherever a divisor changes sign from one row to another, bisection finds its zero. The
        formula is tried there, and on `probes`.
        """
        batch, columns = self._batch(formula.pairs), self.objective.columns
        outputs = self._run(batch, columns)[0]
        points = [probes]
        for node in set(self._divisors(batch)):
            inner = batch._replace(outputs=np.array([[node]], np.int32))
            values = self._run(inner, columns)[0]
            low, high = (np.flatnonzero(side)[:8] for side in (values < 0, values > 0))
            if len(low) and len(high):
                a, b = (columns.take(np.resize(side, 8), axis=1) for side in (low, high))
                for _ in range(26):
                    middle = (a + b) / 2
                    is_low = self._run(inner, middle)[0] < 0
                    a, b = np.where(is_low, middle, a), np.where(is_low, b, middle)
                points.append(a + 0.37 * (b - a))
        found = self._run(batch, np.concatenate(points, axis=1))[0]
        reach = 10 * (outputs.max() - outputs.min()) + 1e-9 * np.abs(outputs).max()
        return bool(np.any((found > outputs.max() + reach) | (found < outputs.min() - reach)))

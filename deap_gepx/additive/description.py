"""The criterion: the length, in nats, of a description of the target by way of a formula.

    length = misfit + form + constants + hazard

The misfit is the objective's, and the hazard is in `hazards.py`. Here are the code for a formula's
form and that for its measured constants. Each length is minus the log of a prior probability, so
the shortest description is the most probable formula.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.simple_numbers import simple_nats
from deap_gepx.additive.terms import orthogonalise
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import INPUT, SymbolTable

_SUMS, _QUOTIENTS = ("add", "sub"), ("div", "pdiv")


class Form(NamedTuple):
    nats: float
    # The nodes of the constants that are measured, and among them the weights and intercept.
    measured: list[int]
    weights: list[int]
    intercept: list[int]
    # The part of `nats` that says which inputs enter as they are.
    subset_nats: float


class Code:
    """The prices of one table's symbols, and of the forms that are made of them."""

    def __init__(self, table: SymbolTable) -> None:
        self.table, self.nats = table, [0.0] * len(table.entries)
        self.names = {code: record.builtin or "" for code, record in table.records.items()}
        for code, entry in enumerate(table.entries):
            if entry.role == INPUT:
                self.nats[code] = settings.INPUT_NATS + math.log(len(table.inputs))
            elif code in self.names:
                self.nats[code] = settings.FUNCTION_NATS.get(self.names[code], settings.OTHER_NATS)

    def prices(self, n_cases: float, unexplained: float) -> np.ndarray:
        """Return about what each symbol adds to a description, for screening many at once."""
        prices = np.array(self.nats)
        precision = math.log1p(n_cases / max(unexplained, settings.LEAST_UNEXPLAINED)) / 2
        prices[self.table.literal] = settings.TYPICAL_PRECISION * precision
        return prices

    def form(self, program: Batch) -> Form:
        return _Reading(self, program).form()


class _Reading:
    """Reads a program as a sum of an intercept, weighted inputs and other weighted terms."""

    def __init__(self, code: Code, program: Batch) -> None:
        table, rows = code.table, program.nodes.tolist()
        self._code, self._codes = code, [row[0] for row in rows]
        self._names = [code.names.get(own) for own in self._codes]
        self._operands = [row[1 : 1 + table.arities[row[0]]] for row in rows]
        values = enumerate(program.values.tolist())
        self._numbers = {
            node: abs(value) for node, value in values if rows[node][0] == table.literal
        }
        self._measured: list[int] = []

    def _is_input(self, node: int) -> bool:
        return self._code.table.entries[self._codes[node]].role == INPUT

    def _summands(self, node: int) -> Iterator[int]:
        if self._names[node] not in (*_SUMS, "neg"):
            yield node
            return
        for part in self._operands[node]:
            yield from () if self._numbers.get(part) == 0 else self._summands(part)

    def _weight(self, node: int) -> int | None:
        """Return the number, other than 1, by which a product is multiplied."""
        name = self._names[node]
        for part in self._operands[node][: 2 if name == "mul" else name in _QUOTIENTS]:
            weight = part if self._numbers.get(part, 1) != 1 else self._weight(part)
            if weight is not None:
                return weight
        return None

    def _any_scaled(self, nodes: Iterable[int]) -> bool:
        return any(self._weight(node) is not None for node in nodes)

    def _number(self, node: int, is_exponent: bool = False) -> float:
        if (nats := simple_nats(self._numbers[node], is_exponent)) is None:
            self._measured.append(node)
        return nats or 0.0

    def _tree(self, node: int, depth: int, is_term: bool = False) -> float:
        """`depth` counts the functions around it, arithmetic aside."""
        if node in self._numbers:
            return self._number(node)
        name, parts, own = (
            self._names[node],
            self._operands[node],
            self._code.nats[self._codes[node]],
        )
        numbers = [self._numbers[part] for part in parts if part in self._numbers]
        others = [part for part in parts if part not in self._numbers]
        if name == "pow" and parts[1] in self._numbers:
            own += settings.STEEP_NATS * math.log(max(numbers[-1] / 3, 1))
            return own + self._tree(parts[0], depth) + self._number(parts[1], is_exponent=True)
        if (name, numbers) in (("sub", [0]), ("mul", [1])):  # a change of sign
            return settings.SCALE_NATS + self._tree(others[0], depth, is_term)
        if name in _QUOTIENTS and numbers == [1]:
            return own + self._tree(others[0], depth)
        if name in _SUMS and numbers == [1] and not self._is_input(others[0]):
            return settings.ONE_PLUS_NATS + self._tree(others[0], depth)
        if name == "mul" and numbers:
            return settings.SCALE_NATS + sum(self._tree(part, depth, is_term) for part in parts)
        if name in _QUOTIENTS and numbers and depth:
            own = settings.INVERSE_NATS
        elif name in _SUMS and numbers:
            own = settings.SHIFT_NATS
        elif name in _SUMS:
            # Units have to agree, which takes a factor unless both sides are alike.
            are_alike = self._names[parts[0]] == self._names[parts[1]]
            own += settings.UNSCALED_NATS * (not are_alike and not self._any_scaled(parts))
        elif parts and name not in settings.ARITHMETIC_NAMES:
            own, depth = own + depth * settings.NESTING_NATS, depth + 1
            own += settings.VARYING_EXPONENT_NATS * (name == "pow")
            # A logarithm that is a whole term leaves its units to the intercept.
            if name in settings.UNITLESS_NAMES and not (is_term and name == "log"):
                own += settings.UNSCALED_NATS * (not self._any_scaled(self._summands(parts[0])))
        return own + sum(self._tree(part, depth) for part in parts)

    def form(self) -> Form:
        nats, unit, n_terms = 0.0, settings.ONE_NATS, 0
        weights, intercepts, inputs = list[int](), list[int](), set[int]()
        for node in self._summands(len(self._codes) - 1):
            if node in self._numbers:
                # An intercept has the target's units, in which 1 is no likelier than 2.
                nats += settings.SIMPLE_NATS if self._numbers[node] == 1 else self._number(node)
                intercepts.append(node)
                continue
            if (weight := self._weight(node)) is None:
                nats, unit = nats + unit, settings.FURTHER_ONE_NATS
            else:
                weights.append(weight)
            is_product = self._names[node] == "mul" and weight == self._operands[node][0]
            rest = self._operands[node][1] if is_product else node
            if self._is_input(rest) and self._codes[rest] not in inputs:
                inputs.add(self._codes[rest])
                nats += 0 if weight is None else self._number(weight)
            else:
                n_terms += 1
                nats += self._tree(node, 0, True) - settings.SCALE_NATS * (weight is not None)
        subset = math.log(math.comb(len(self._code.table.inputs), len(inputs)))
        nats += subset + _sum_nats(len(inputs), n_terms)
        nats += settings.THROUGH_ORIGIN_NATS * (not intercepts and not n_terms)
        measured = sorted(self._measured)
        weights, intercepts = ([k for k in own if k in measured] for own in (weights, intercepts))
        return Form(nats, measured, weights, intercepts[:1], subset)


def _sum_nats(n_linear: int, n_terms: int) -> float:
    """Return the cost of saying how many inputs enter as they are, and how many other terms."""
    # The order of the terms says nothing.
    nats = math.log1p(n_linear) + n_terms * settings.TERM_NATS - math.lgamma(1 + n_terms)
    nats += settings.NONLINEAR_NATS * (n_terms > 0)
    return nats + settings.VARYING_NATS * (n_linear + n_terms > 0)


def prior_scales(values: np.ndarray, slopes: np.ndarray, signal: float) -> np.ndarray:
    """Return how large each constant is expected to be: as it is, or as its standard error.

    `slopes` are derivatives and `signal` is the target's spread, both in standard errors. A
    constant whose effect is far below the signal is less likely, and gets a wider prior.
    """
    effects = np.linalg.norm(slopes * values[:, None], axis=1) + 1e-150
    expected = np.maximum(effects, 1)
    return np.abs(values) * expected / effects * np.fmax(signal / expected, 1) ** settings.FAINTNESS


def constants_nats(values: np.ndarray, scales: np.ndarray, slopes: np.ndarray) -> float:
    """Return the cost of stating constants to the precision that the data sets.

    This is Laplace's approximation under normal priors: ½ log det(I + SFS) + ½ |θ/s|², where S
    holds the scales and F is the Fisher information. A row that has a constant to itself is no
    test of the formula, and costs extra.
    """
    vectors = np.zeros((len(values) + 1, slopes.shape[1] + len(values)))
    vectors[:-1] = np.hstack([slopes * scales[:, None], np.eye(len(values))])
    # Less than this is lost to rounding, and must not come free.
    least = np.fmax(1e-8 * np.linalg.norm(vectors, axis=1), 1)
    precisions = np.fmax(orthogonalise(vectors).diagonal(), least)
    leverages = np.square(vectors[:, : slopes.shape[1]]).sum(axis=0)
    n_lone = np.sum(np.fmin(leverages[leverages > 0.5], 1) ** settings.LONE_POWER)
    nats = np.log(precisions).sum() + np.square(values / scales).sum() / 2
    return float(nats + settings.LONE_NATS * n_lone)

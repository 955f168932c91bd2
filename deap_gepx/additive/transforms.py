"""Views of a target in which a formula may be a plain sum: itself, its log, square and inverse.

In the log view, products and powers become sums with weights, and the log of every input is always
on offer at no cost. Only what is left over has to be searched for.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from deap_gepx.additive.climbing import Model
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.terms import Term, Terms
from deap_gepx.genomes.layout import CODE
from deap_gepx.ir.algebra import Expression, from_prefix

_MAX_FREE_TERMS = 16


def _weighted_sum(weighted: Any, intercept: float) -> Expression:
    total: Expression = float(intercept)
    for weight, part in weighted:
        total = "add", total, ("mul", float(weight), part)
    return total


@dataclasses.dataclass
class View:
    name: str
    objective: Objective
    # The view's target is (transformed target - offset) / scale.
    offset: float = 0.0
    scale: float = 1.0
    sign: float = 1.0
    wrapper: int = -1
    free: tuple[Term, ...] = ()

    def expressions(self, model: Model, terms: Terms) -> Iterator[Expression]:
        """Yield formulas for the target itself."""
        weights = model.weights * self.scale
        parts = [from_prefix(term, terms.table) for term in model.terms]
        total = _weighted_sum(zip(weights[1:], parts), weights[0] + self.offset)
        if self.name == "plain":
            yield total
        elif self.name == "square":
            yield "mul", self.sign, ("sqrt", total)
        elif self.name == "inverse":
            yield "div", 1.0, total
        else:
            yield from self._products(model, parts, terms)

    def _products(
        self, model: Model, parts: list[Expression], terms: Terms
    ) -> Iterator[Expression]:
        is_log = np.array([term[0, CODE] == self.wrapper for term in model.terms], bool)
        inner = [term[1:] if log else term for term, log in zip(model.terms, is_log)]
        values, weights = terms.values(inner, self.objective.columns), model.weights[1:]
        negative, mixed = (
            values.max(axis=1) <= 0,
            (values.min(axis=1) < 0) & (values.max(axis=1) > 0),
        )
        halves = np.where(mixed, np.round(weights), np.round(2 * weights) / 2)
        rounded, seen = np.abs(weights - halves), []
        for tolerance in (0.1, 1e-2, 1e-5):
            exponents = np.where(is_log & (mixed | (rounded < tolerance)), halves, weights)
            if exponents.tolist() in seen:
                continue
            seen.append(exponents.tolist())
            plain = [(w, part) for w, part, log in zip(weights, parts, is_log) if not log]
            result: Expression = ("exp", _weighted_sum(plain, 0.0)) if plain else 1.0
            sign = np.ones(values.shape[1])
            for k in np.flatnonzero(is_log & (exponents != 0)):
                base = ("neg", parts[k][1]) if negative[k] else parts[k][1]
                result = "mul", result, ("pow", base, float(exponents[k]))
                sign *= np.sign(values[k]) ** exponents[k] if mixed[k] else 1.0
            # The factor in front makes up for the rounding, and gives the sign.
            shift = np.sum(
                self.objective.weights * np.einsum("i,ij", weights - exponents, model.values)
            )
            agrees = np.sum(self.objective.weights * sign * self.sign) >= 0
            yield "mul", float(np.exp(model.weights[0] + shift)) * (1 if agrees else -1), result


def views_of(objective: Objective, terms: Terms) -> list[View]:
    """Return the views that suit a target and that the set's functions can undo."""
    columns, y, weights = objective.columns, objective.target, objective.weights
    if not objective.is_quadratic:
        return [View("plain", objective)]

    def standardised(name: str, target: np.ndarray, slopes: Any, **options: Any) -> View:
        offset = float(np.sum(weights * target))
        scale = float(np.abs(target - offset).max()) or 1.0
        # An error in the view is one in the target times the slope of the transformation.
        own = Objective(columns, (target - offset) / scale, weights / np.square(slopes))
        own.floor = max(own.floor, (2e-15 * offset / scale) ** 2)
        return View(name, own, offset, scale, **options)

    views, codes = [standardised("plain", y, 1.0)], terms.table.builtin_codes
    has = {name for name, code in codes.items() if code < terms.table.n_functions}
    size = np.abs(y) / (np.abs(y).max() or 1.0)
    if np.mean(size > 0) < 0.98 or objective.baseline <= objective.floor:
        return views
    typical = np.sqrt(np.sum(weights * size**2))
    logged = [k for k, column in enumerate(columns) if column.all() and np.ptp(np.abs(column))]
    if "div" in has:
        wrapper, first = codes["plog"], terms.table.n_functions
        free = tuple(np.array([[wrapper, 0.0], [first + k, 0.0]]) for k in logged[:_MAX_FREE_TERMS])
        # Small values are trusted as far as the noise allows, which is not known: try two levels.
        for level in (0.05, 3.0):
            trust = np.square(size) / (np.square(size) + (level * typical) ** 2) + 1e-300
            own = Objective(columns, np.log(np.abs(y) + (y == 0)), weights * trust)
            views.append(View("log", own, sign=np.sign(y), wrapper=wrapper, free=free))  # type: ignore[arg-type]
    one_sign = max(np.mean(y > 0), np.mean(y < 0)) > 0.98
    if one_sign and "sqrt" in has and 1e-100 < np.abs(y).max() < 1e100:
        views.append(
            standardised("square", y * y, size + 0.3 * typical, sign=float(np.sign(y.sum())))
        )
    if y.all() and "div" in has and np.abs(y).min() > 1e-100:
        views.append(standardised("inverse", 1 / y, 1 / np.square(size) + 1 / (2 * typical) ** 2))
    return views

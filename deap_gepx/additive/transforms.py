"""Transforms of a target under which a formula may be a plain sum: none, log, square and inverse.

In logarithms, products and powers become sums with weights, and the log of every input is always on
offer at no cost. Only what is left over has to be searched for.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.climbing import Model
from deap_gepx.additive.noise import Clipped, ErrorBars, Relative
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.terms import Term, Terms
from deap_gepx.evaluation.losses import SQUARED_ERROR
from deap_gepx.genomes.layout import CODE
from deap_gepx.ir.algebra import Algebra
from deap_gepx.ir.expression import Expression, from_prefix

Inverse = Callable[[Algebra, Expression], Expression]


def weighted_sum(
    algebra: Algebra, terms: Iterable[tuple[float, Expression]], start: float
) -> Expression:
    total = algebra.number(start)
    for weight, part in terms:
        total = algebra.call("add", total, algebra.call("mul", weight, part))
    return total


@dataclasses.dataclass
class Transform:
    """The target as climbs see it: (transformed target - offset) / scale."""

    objective: Objective
    # The noise model that it stands for.
    noise: int
    # How often short climbs come here, and with how many terms.
    weight: float
    n_terms: tuple[int, ...] = settings.SHORT_TERMS
    offset: float = 0.0
    scale: float = 1.0
    inverse: Inverse | None = None
    # The function that most terms are wrapped in, and the terms that cost nothing.
    wrapper: int = -1
    free: tuple[Term, ...] = ()

    def expressions(self, model: Model, terms: Terms, algebra: Algebra) -> Iterator[Expression]:
        """Yield formulas for the target itself."""
        weights = model.weights * self.scale
        parts = [from_prefix(term, terms.table) for term in model.terms]
        total = weighted_sum(algebra, zip(weights[1:], parts), weights[0] + self.offset)
        yield self.inverse(algebra, total) if self.inverse else total


@dataclasses.dataclass(kw_only=True)
class LogTransform(Transform):
    signs: np.ndarray

    def expressions(self, model: Model, terms: Terms, algebra: Algebra) -> Iterator[Expression]:
        """Yield products of powers, with their exponents rounded more and then less."""
        is_log = np.array([term[0, CODE] == self.wrapper for term in model.terms], bool)
        inner = [term[1:] if log else term for term, log in zip(model.terms, is_log)]
        values, weights = terms.values(inner, self.objective.columns), model.weights[1:]
        parts = [from_prefix(term, terms.table) for term in inner]
        negative = values.max(axis=1) <= 0
        mixed = (values.min(axis=1) < 0) & ~negative
        halves = np.where(mixed, np.round(weights), np.round(2 * weights) / 2)
        plain = [(weight, part) for weight, part, log in zip(weights, parts, is_log) if not log]
        rounded, seen, shares = np.abs(weights - halves), [], self.objective.weights
        for tolerance in settings.EXPONENT_TOLERANCES:
            exponents = np.where(is_log & (mixed | (rounded < tolerance)), halves, weights)
            if exponents.tolist() in seen:
                continue
            seen.append(exponents.tolist())
            result = (
                algebra.call("exp", weighted_sum(algebra, plain, 0)) if plain else algebra.number(1)
            )
            sign = np.ones(values.shape[1])
            for k in np.flatnonzero(is_log & (exponents != 0)):
                base = algebra.call("neg", parts[k]) if negative[k] else parts[k]
                result = algebra.call("mul", result, algebra.call("pow", base, exponents[k]))
                sign *= np.sign(values[k]) ** exponents[k] if mixed[k] else 1.0
            # The factor in front makes up for the rounding, and gives the sign.
            shift = np.sum(shares * np.einsum("i,ij", weights - exponents, model.values))
            factor = np.exp(model.weights[0] + shift)
            agrees = np.sum(shares * sign * self.signs) >= 0
            yield algebra.call("mul", factor if agrees else -factor, result)


def transforms_of(objective: Objective, noise: int, terms: Terms) -> list[Transform]:
    """Return the transforms that suit a target and that the set's functions can undo.

    Those that change the target are least squares, weighted as the noise model is at the target.
    """
    loss, columns, y = objective.loss, objective.columns, objective.target
    if not loss.is_regression:
        return [Transform(objective, noise, settings.PLAIN_WEIGHT)]
    found, spread = list[Transform](), loss.spread(y)
    weights = objective.weights * np.square(spread.min() / spread) + 1e-300

    def squares(target: np.ndarray, weights: np.ndarray) -> Objective:
        return Objective(SQUARED_ERROR, columns, target, weights, objective.n_cases)

    def add(target: np.ndarray, slopes: np.ndarray | float, inverse: Inverse | None) -> None:
        # An error here is one in the target times the slope of the transform.
        shares = weights / np.square(slopes) + 1e-300
        offset = float(np.sum(shares * target) / shares.sum())
        scale = float(np.sqrt(np.sum(shares * np.square(target - offset)) / shares.sum())) or 1.0
        own = squares((target - offset) / scale, shares)
        own.floor = max(own.floor, (settings.ROUNDING * offset / scale) ** 2)
        weight = settings.OTHER_WEIGHT if inverse else settings.PLAIN_WEIGHT
        found.append(Transform(own, noise, weight, offset=offset, scale=scale, inverse=inverse))

    is_relative = isinstance(loss, Relative)
    base = loss.base if isinstance(loss, Relative) else loss
    if not base.is_quadratic:
        # A climb's models are not yet of the right sign on every row.
        robust = ErrorBars(base, spread, are_known=False) if is_relative else base
        for seen in (robust, Clipped(robust)):
            own = Objective(seen, columns, y, objective.weights, objective.n_cases)
            found.append(Transform(own, noise, settings.ROBUST_WEIGHT))
    add(y, 1.0, None)
    codes, first = terms.table.builtin_codes, terms.table.n_functions
    has = {name for name, code in codes.items() if code < first}
    if loss.power and y.any() and y.min() >= 0:  # a count of 0 comes from a small mean
        y = np.maximum(y, y[y > 0].min() / 2)
    size = np.abs(y) / (np.abs(y).max() or 1.0)
    if np.mean(size > 0) < settings.SUITED_SHARE or objective.baseline <= objective.floor:
        return found
    typical, log = np.sqrt(np.mean(size**2)), codes["plog"]
    logged = [k for k, column in enumerate(columns) if column.all() and np.ptp(np.abs(column))]
    free = tuple(np.array([[log, 0.0], [first + k, 0]]) for k in logged[: settings.MAX_FREE_TERMS])
    is_even = np.ptp(spread) == 0
    levels = settings.LOG_NOISE_LEVELS if is_even else [math.inf]
    for level in levels if "div" in has else ():
        trust = np.square(size) / (np.square(size) + (level * typical) ** 2 if is_even else 1)
        own = squares(np.log(np.abs(y) + (y == 0)), weights * trust + 1e-300)
        climbs = noise, settings.LOG_WEIGHT, settings.SHORT_LOG_TERMS
        found.append(LogTransform(own, *climbs, wrapper=log, free=free, signs=np.sign(y)))
    if found[-1].free and objective.n_cases <= settings.FEW_CASES:
        # On few rows a free power can stand in for the true term, which then never shows.
        found.append(dataclasses.replace(found[-1], free=(), weight=settings.OTHER_WEIGHT))
    one_sign, sign = max(np.mean(y > 0), np.mean(y < 0)) > settings.SUITED_SHARE, np.sign(y.sum())
    if one_sign and "sqrt" in has and 1e-100 < np.abs(y).max() < 1e100:
        slopes = size + is_even * settings.SQUARE_FLOOR * typical + 1e-100
        add(y * y, slopes, lambda algebra, u: algebra.call("mul", sign, algebra.call("sqrt", u)))
    if y.all() and "div" in has and np.abs(y).min() > 1e-100:
        slopes = 1 / np.square(size) + is_even / (settings.INVERSE_FLOOR * typical) ** 2
        add(1 / y, slopes, lambda algebra, u: algebra.call("div", 1.0, u))
    return found

"""The estimators' search: many short climbs, under whichever transforms have done best.

Two kinds of climb take turns. One allows few terms at a high price per symbol and starts mostly
from nothing, which is how an exact formula is found. The other goes on from the best model at the
criterion's own prices, which is how noisy data is fitted. The worse the best fit so far, the
more of the second there is.
"""

import dataclasses
import math

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.archive import Archive
from deap_gepx.additive.climbing import Climber, Model
from deap_gepx.additive.description import Code
from deap_gepx.additive.edits import grammar_of
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.offers import Offers, Task
from deap_gepx.additive.shrinkage import strongest_inputs
from deap_gepx.additive.terms import Term, Terms
from deap_gepx.additive.transforms import Transform, transforms_of
from deap_gepx.algorithms.budget import Budget
from deap_gepx.genomes.layout import CODE
from deap_gepx.ir.expression import Expression, to_prefix
from deap_gepx.primitives.pset import function_entry


def _is_uneven(objective: Objective) -> bool:
    """Tell whether a noise model weighs the rows unevenly enough to need climbs of its own."""
    low, high = np.quantile(objective.loss.spread(objective.target), settings.UNEVEN_QUANTILES)
    return bool(high > settings.UNEVEN * low)


class Search(Offers):
    def __init__(self, task: Task, budget: Budget, archive: Archive | None = None) -> None:
        super().__init__(task, budget, archive)
        limits = task.constraints
        table = limits.table.including(function_entry("plog"))[0]
        length = max(2, min(settings.TERM_LENGTH, limits.max_size))
        self._terms = Terms(table, length, np.arange(len(table.inputs)), budget, task.n_threads)
        self._code = Code(self._terms.table)
        self._transforms = [
            transform
            for noise, objective in enumerate(task.objectives)
            if not noise or _is_uneven(objective)
            for transform in transforms_of(objective, noise, self._terms)
        ]
        self._max_terms = min(settings.MAX_TERMS, limits.max_constants)
        self._noted = set[tuple[int, int, float]]()
        self._usual_prices = self._code.prices(task.objectives[0].n_cases, settings.NOISY)

    def under(self, objectives: list[Objective], n_formulas: int | None = None) -> "Search":
        """Return a search with other objectives, and the best of these formulas fitted to them."""
        other = Search(dataclasses.replace(self.task, objectives=objectives), self.budget)
        ranked = sorted(self.archive.formulas.values(), key=lambda formula: formula.length)
        for formula in ranked[:n_formulas]:
            noise = min(formula.noise, len(objectives) - 1)
            iterations = settings.FIT_ITERATIONS * (noise != formula.noise)
            found = other.fitter.fitted(formula.expression, iterations, noise, keeps_simple=True)
            shrinks = found and formula.is_shrunk and not found.is_shrunk
            other.keep(other.fitter.shrunk(found) if found and shrinks else found)
        for formula in self.archive.starts:
            other.keep_as_given(formula.expression)
        return other

    def start_from(self, expression: Expression) -> None:
        """Take in a formula, and its terms as a model to go on from."""
        self.offer(expression)
        parts = filter(None, map(self.fitter.spelled, self.fitter.algebra.summands(expression)))
        fitting = [part for part in parts if part.size <= self._terms.length]
        self._adopt([np.array(to_prefix(part)) for part in fitting])

    def begin(self) -> None:
        """Try a constant and a linear model, so that any budget gives a fit."""
        objective, first = self.task.objectives[0], self._terms.table.n_functions
        self.offer(self.fitter.algebra.number(objective.constant), settings.FINAL_ITERATIONS)
        if not self.archive.formulas:
            raise ValueError("the loss must be finite on every row for the mean of y")
        count = max(1, self._constraints.max_size // (1 + settings.TERM_OVERHEAD))
        self._adopt([np.array([[first + k, 0.0]]) for k in strongest_inputs(objective, count)])

    def _adopt(self, terms: list[Term]) -> None:
        climber = self._climber(self._transforms[0], np.random.default_rng(0), grows=True)
        model = climber.fitted(terms[: self._max_terms])
        if model.error < math.inf and self._note(0, climber, model):
            self._publish(0, model)

    def _prices(
        self, objective: Objective, rng: np.random.Generator, grows: bool
    ) -> tuple[np.ndarray, float]:
        """Draw what each symbol and each term must gain, around what the criterion asks."""
        per_row = 2 / objective.n_cases
        prices = per_row * self._code.prices(objective.n_cases, self.unexplained)
        term_price = prices[self._terms.table.literal] + per_row * settings.TERM_NATS
        if grows:
            factor = 2 ** rng.uniform(*settings.GROWING_PRICE_EXPONENTS)
            return factor * prices, factor * term_price
        baseline = objective.baseline / settings.BASELINE_PER_PRICE
        unit = 1.0 if objective.loss.is_regression else baseline
        least = unit * settings.SHORT_PRICE * 10 ** rng.random()
        # Some climbs look past the best formula, so that the front does too.
        factor = 2 ** rng.uniform(*settings.SHORT_PRICE_EXPONENTS)
        factor *= rng.random() > max(settings.PAST_SHARE, settings.PAST_CASES / objective.n_cases)
        least_term = settings.TERM_OVERHEAD * least
        return np.maximum(factor * prices, least), max(factor * term_price, least_term)

    def _climber(self, transform: Transform, rng: np.random.Generator, grows: bool) -> Climber:
        """Draw the settings of a climb. They vary, so that no one bias holds the search back."""
        unexplained, n_free, objective = self.unexplained, len(transform.free), transform.objective
        is_noisy, has_many = unexplained > settings.NOISY, objective.n_cases > settings.FEW_CASES
        # Once no tidy law has turned up, some climbs look for one with measured constants.
        is_late = self.archive.n_climbs > settings.HOPELESS_CLIMBS
        measures = is_late and rng.random() < settings.MEASURING_SHARE[has_many]
        scaled = settings.SCALED_IF_GROWING if grows else settings.SCALED_IF_SHORT
        scaled = settings.SCALED_IF_NOISY if measures or (grows and is_noisy) else scaled
        table, limit = self._constraints.table, self._constraints.max_size
        unary = [code for code in range(table.n_functions) if table.arities[code] == 1]
        without = [code for code in unary if measures and rng.random() > settings.UNARY_KEPT]
        grammar = grammar_of(self._constraints, transform.wrapper, scaled, without)
        # A small formula may do without the intercept and a weight, which `offer` then removes.
        room = max(limit - 1, min(limit + 1 + settings.TERM_OVERHEAD, settings.SMALL)) - 2 * n_free
        limits = self._max_terms, room, *self._prices(objective, rng, grows), n_free
        climber = Climber(self._terms, objective, grammar, rng, *limits)
        climber.n_shapes = settings.SHAPES * (measures and not (grows and has_many))
        if is_noisy and (grows or (is_late and unexplained > settings.HOPELESS_ERROR)):
            climber.probes = self.fitter.hazards.beyond
        if grows:
            n_rows = settings.GROWING_ROWS * math.sqrt(unexplained)
            climber.n_rows = int(np.clip(n_rows, *settings.GROWING_ROW_BOUNDS))
            climber.width = settings.GROWING_WIDTH
        else:
            climber.max_terms = min(int(rng.choice(transform.n_terms)), self._max_terms)
            climber.n_rows = settings.SHORT_ROWS[n_free > settings.FEW_FREE_TERMS]
        rounds = settings.GROWING_ROUNDS if grows else settings.SHORT_ROUNDS
        climber.rounds = int(rng.integers(*rounds))
        return climber

    def _note(self, index: int, climber: Climber, model: Model) -> bool:
        """Keep a model if it is on its transform's trade-off of error against price.

        Return whether it is worth offering. Prices are rough, so one that comes close is too.
        """
        objective, prices = climber.objective, self._usual_prices
        codes = (term[:, CODE].astype(np.intp) for term in model.terms[climber.n_free :])
        nats = sum(prices[own].sum() + prices[self._terms.table.literal] for own in codes)
        deviance = objective.deviance(model.error)
        is_kept = self.archive.add_model(index, round(nats), deviance, model)
        is_new = (key := (index, round(nats), round(deviance, 2))) not in self._noted
        self._noted.add(key)
        known = self.archive.models[index].items()
        least = min(price + objective.n_cases * own / 2 for price, (own, _) in known)
        return is_kept or (
            is_new and nats + objective.n_cases * deviance / 2 < least + settings.NEAR_NATS
        )

    def _publish(self, index: int, model: Model) -> None:
        transform, lengths = self._transforms[index], self.archive.lengths
        expressions = transform.expressions(model, self._terms, self.fitter.algebra)
        lengths[index] = min(lengths.get(index, math.inf), *map(self.offer, expressions))

    def _climb(self, index: int, rng: np.random.Generator, grows: bool) -> None:
        transform = self._transforms[index]
        climber = self._climber(transform, rng, grows)
        known = [model for _, model in self.archive.models.get(index, {}).values()]
        terms = list(transform.free)
        if known and rng.random() > (settings.GROWING_FRESH if grows else settings.SHORT_FRESH):
            from_best = grows or rng.random() < settings.FROM_BEST_SHARE
            start = min(known, key=climber.cost) if from_best else known[rng.integers(len(known))]
            own = list(start.terms[climber.n_free :])
            # Dropping terms is what gets a climb out of where the last one ended.
            drawn = rng.integers(settings.GROWING_DROPS if grows else settings.SHORT_DROPS)
            n_dropped = max(int(drawn), len(own) - climber.max_terms)
            terms += [own[k] for k in sorted(rng.permutation(len(own))[n_dropped:])]
        model = climber.fitted(terms)
        if model.error == math.inf:
            return
        best, tried = model if self._note(index, climber, model) else None, set[int]()
        n_steps = settings.GROWING_STEPS if grows else settings.SHORT_STEPS + 2 * climber.max_terms
        is_plain = transform.inverse is None and transform.wrapper < 0
        exact = transform.objective.floor * settings.NEARLY_EXACT
        for _ in range(n_steps):
            slot = climber.next_slot(model, tried)
            if slot is None or self.budget.reason_to_stop() or model.error <= exact:
                break
            found = climber.step(model, slot)
            tried = tried | {slot} if found is model else set()
            model = found
            if not tried and self._note(index, climber, model):
                if best is not None and (is_plain or len(best.terms) == climber.n_free):
                    self._publish(index, best)
                best = model
        if best is not None:
            self._publish(index, best)

    def _next_climb(self, rng: np.random.Generator) -> tuple[int, bool]:
        archive, n_transforms = self.archive, len(self._transforms)
        if archive.n_climbs < n_transforms:
            return (archive.n_climbs + 1) % n_transforms, False
        share = next(share for bar, share in settings.GROWING_SHARES if self.unexplained > bar)
        grows = rng.random() < share
        ranked = sorted(range(n_transforms), key=lambda index: archive.lengths.get(index, math.inf))
        is_favoured = np.array([each.noise == archive.best.noise for each in self._transforms])
        if grows:
            is_plain = rng.random() < settings.GROWING_PLAIN_SHARE
            return (int(is_favoured.argmax()) if is_plain else ranked[0]), True
        shares = np.array([transform.weight for transform in self._transforms])
        shares *= np.where(is_favoured, 1, settings.UNFAVOURED)
        shares[ranked[0]] += settings.BEST_BONUS
        return int(rng.choice(n_transforms, p=shares / shares.sum())), False

    def run(self, seed: int) -> None:
        """Climb until the budget is spent or the fit is exact."""
        rng, budget = np.random.default_rng(seed), self.budget
        while not self.budget.reason_to_stop():
            if self.archive.n_climbs == len(self._transforms) and self.unexplained > settings.NOISY:
                self.try_linear()
            index, grows = self._next_climb(rng)
            self._climb(index, rng, grows)
            self.archive.n_climbs += 1
            budget.work += settings.CLIMB_WORK
            if budget.call_back(self):
                break
            if self.is_exact:
                extra = settings.WORK_AFTER_EXACT * self.archive.best.size**2
                budget.max_work = min(budget.max_work, budget.work + extra)

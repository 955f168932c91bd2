"""Improve an additive model one term at a time.

A step holds all terms but one still, and runs a short beam search for the best one to put in its
place. Candidates are screened on a sample of rows. The few best have every constant of the model
tuned, the winner is judged on all rows, and terms that no longer pay for their size are dropped.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.additive import settings
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.edits import draw_neighbours, grammar_of
from deap_gepx.additive.hazards import straying
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.terms import Term, Terms, orthogonalised, regress
from deap_gepx.algorithms.budget import Budget
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.evaluation.evaluator import evaluator_in
from deap_gepx.evaluation.losses import SQUARED_ERROR
from deap_gepx.genomes.chromosome import gene_expressions, write_genes
from deap_gepx.genomes.genome import layout_of, make_weights_stale
from deap_gepx.genomes.layout import CODE
from deap_gepx.ir.expression import to_prefix

_NOTHING = np.empty(0)


class Model(NamedTuple):
    terms: tuple[Term, ...]
    weights: np.ndarray  # the intercept first
    error: float
    # On the objective's rows. They are not kept for long.
    values: np.ndarray = _NOTHING
    outputs: np.ndarray = _NOTHING


class _Screened(NamedTuple):
    """Candidates for a term."""

    sites: np.ndarray
    sizes: np.ndarray
    prices: np.ndarray
    costs: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["_Screened"]) -> "_Screened":
        return cls(*map(np.concatenate, zip(*parts)))

    def at(self, indices: np.ndarray) -> "_Screened":
        return _Screened(*(array[indices] for array in self))

    def codes(self) -> np.ndarray:
        """Return the symbols, with -1 past each term's end."""
        in_use = np.arange(self.sites.shape[1]) < self.sizes[:, None]
        return np.where(in_use, self.sites[:, :, CODE], -1)


@dataclasses.dataclass
class Climber:
    terms: Terms
    objective: Objective
    grammar: np.ndarray
    rng: np.random.Generator
    max_terms: int
    max_size: int
    # What each symbol must gain, in deviance per row, and what a term must besides.
    prices: np.ndarray
    term_price: float
    # The first terms of a model can be free: they cost nothing, and are never edited or dropped.
    n_free: int = 0
    n_rows: int = settings.SAMPLE_ROWS
    rounds: int = settings.ROUNDS
    width: int = settings.WIDTH
    # How many candidates of different shapes are tuned, besides the few that screen best.
    n_shapes: int = 0
    # Rows on which a term must stay near the range that it has on the data.
    probes: np.ndarray | None = None

    def size(self, terms: Sequence[Term]) -> int:
        return sum(len(term) + settings.TERM_OVERHEAD for term in terms[self.n_free :])

    def price(self, term: Term) -> float:
        return self.term_price + self.prices[term[:, CODE].astype(np.intp)].sum()

    def cost(self, model: Model) -> float:
        prices = sum(map(self.price, model.terms[self.n_free :]))
        return self.objective.deviance(model.error) + prices

    def fitted(self, terms: Sequence[Term], near: np.ndarray | None = None) -> Model:
        """Fit these terms, starting from the outputs `near`, and drop those that do not pay."""
        objective, terms = self.objective, list(terms)
        values = self.terms.values(terms, objective.columns)
        if not np.isfinite(values).all():
            return Model(tuple(terms), np.zeros(len(terms) + 1), np.inf)
        if near is None:
            near = np.full(len(objective.target), objective.constant)
        best = Model(tuple(terms), np.zeros(len(terms) + 1), np.inf, values, near)
        for _ in range(1 if objective.loss.is_quadratic else settings.REWEIGHTINGS):
            weights, losses, residual = regress(values, objective.problem(best.outputs))
            if not objective.loss.is_quadratic:
                self.terms.budget.work += settings.REGRESS_WORK + len(near) / settings.RIDGE_ROWS
            products = (len(terms) + settings.REGRESS_EXTRA_TERMS) ** 2 * len(near)
            self.terms.budget.work += settings.REGRESS_WORK + products / settings.PRODUCTS
            outputs = weights[0] + np.einsum("i,ij", weights[1:], values)
            error = objective.error(outputs)
            if error > best.error:  # reweighting can overshoot
                weights, outputs = (weights + best.weights) / 2, (outputs + best.outputs) / 2
                error = objective.error(outputs)
            if not error < best.error:
                break
            settled = error > settings.SETTLED * best.error
            best = Model(tuple(terms), weights, error, values, outputs)
            if settled:
                break
        if len(terms) == self.n_free or best.error == np.inf:
            return best
        if objective.loss.is_regression:
            losses = np.log1p(losses / max(residual, objective.floor))
        margins = losses[self.n_free :] - list(map(self.price, terms[self.n_free :]))
        if margins.min() < 0:
            del terms[self.n_free + margins.argmin()]
            smaller = self.fitted(terms, best.outputs)
            return smaller if self.cost(smaller) <= self.cost(best) else best
        return best

    def _sample(self, problem: Problem, outputs: np.ndarray) -> tuple[Problem, np.ndarray | slice]:
        """Draw rows, the weightier ones more often, and weigh them back."""
        weights = np.square(problem.root_weights)
        if len(weights) <= self.n_rows:
            return problem, slice(None)
        misses = np.abs(problem.targets[0] - outputs)
        pull = np.sqrt(weights) if self.objective.loss.is_regression else weights * misses
        chances = np.minimum(pull * (self.n_rows / pull.sum()), 1.0)
        # Systematic sampling, from a random place.
        edges = np.cumsum(chances)
        rows = np.unique(np.searchsorted(edges, np.arange(self.rng.random(), edges[-1])))
        roots = np.sqrt(weights[rows] / chances[rows])
        columns, targets = problem.columns.take(rows, axis=1), problem.targets.take(rows, axis=1)
        return Problem(columns, targets, roots), rows

    def _beam(
        self, parents: np.ndarray, donors: np.ndarray, sample: Problem, basis: np.ndarray, room: int
    ) -> list[_Screened]:
        """Return the candidates of each round, and last the best of them in order."""
        few = sample.columns.take(self.rng.integers(basis.shape[1], size=settings.SCALE_ROWS), 1)
        inputs, symbols = few[self.terms.column_of], self.terms.table.symbols
        leverage = max(settings.MAX_LEVERAGE, settings.TINY_ROWS / basis.shape[1])
        leverage = 2.0 if self.probes is None else leverage
        # Prices are in the log of the squared error.
        is_regression = self.objective.loss.is_regression
        scale = 1.0 if is_regression else 1 / max(np.square(basis[-1]).sum(), 1e-9)
        rounds = []
        for _ in range(self.rounds):
            sites = np.empty((len(parents) + self.width, *parents.shape[1:]))
            sites[: len(parents)] = parents
            draw_neighbours(
                parents, self.terms.inner_values(parents, few), np.concatenate([donors, parents]),
                inputs, self.grammar, symbols, room, sites[len(parents) :],
                int(self.rng.integers(2**63)),
            )  # fmt: skip
            errors, batch = self.terms.screen(sites, sample, basis, leverage)
            fits, sizes, codes = np.log(errors), batch.sizes, batch.nodes[: batch.starts[-1], 0]
            prices = np.add.reduceat(self.prices[codes], batch.starts[:-1])
            costs = np.where(sizes <= room, fits + scale * prices, np.inf)
            rounds.append(_Screened(sites, sizes, prices, costs))
            order = np.argsort(costs, kind="stable")[: settings.BEAM_POOL]
            # Candidates that fit exactly alike are one function, spelled differently.
            _, firsts = np.unique(fits[order].round(settings.SAME_FIT_DECIMALS), return_index=True)
            order = order[np.sort(firsts)[: settings.BEAM]]
            order = order[: max(1, np.count_nonzero(costs[order] < np.inf))]
            parents = sites[order]
        return [*rounds, rounds[-1].at(order)]

    def _to_tune(self, rounds: list[_Screened]) -> _Screened:
        """Screening is unkind to a term whose constants are a guess, so such terms get more tries.

        The best few get one, and so may the best guess of each cheap shape.
        """
        literal = self.terms.table.literal
        has_constants = (rounds[-1].codes() == literal).any(axis=1)
        has_constants[0] = True
        best = rounds[-1].at(np.flatnonzero(has_constants)[: settings.TUNED])
        if not self.n_shapes:
            return best
        pool = _Screened.joined(rounds[:-1])
        ranks = pool.prices + settings.SHAPE_FIT * (pool.costs - pool.prices)
        pool = pool.at(np.argsort(ranks, kind="stable")[: settings.SHAPE_POOL])
        codes = pool.codes()
        usable = np.flatnonzero((codes == literal).any(axis=1) & (pool.costs < np.inf))
        # Terms of the same symbols, in whatever order, count as one shape.
        _, firsts = np.unique(
            np.sqrt(np.pi + codes[usable]).sum(axis=1).round(9), return_index=True
        )
        return _Screened.joined([best, pool.at(usable[np.sort(firsts)[: self.n_shapes]])])

    def _stays_in_range(self, model: Model) -> bool:
        if self.probes is None or model.error == np.inf:
            return True
        return not straying(model.values, self.terms.values(model.terms, self.probes))

    def step(self, model: Model, slot: int) -> Model:
        """Search for a better term at `slot`, which is a new one if it is past the last."""
        others = [term for index, term in enumerate(model.terms) if index != slot]
        room = min(self.terms.length, self.max_size - self.size(others) - settings.TERM_OVERHEAD)
        if room < 1 + (self.grammar["wrapper"][0] >= 0):
            return model
        problem = self.objective.problem(model.outputs)
        sample, rows = self._sample(problem, model.outputs)
        kept = [index for index in range(len(model.terms)) if index != slot]
        basis, _ = orthogonalised(model.values[:, rows][kept], sample)

        table = self.terms.table
        inputs = table.n_functions + self.rng.permutation(len(table.inputs))[: settings.BEAM]
        seeds = np.zeros((len(inputs), self.terms.length, 2))
        seeds[:, 0, CODE] = inputs
        donors = np.concatenate([self.terms.stacked(model.terms[self.n_free :]), seeds[:2]])
        # Now and then a term is sought afresh, or a poor one could hold its place for good.
        is_new = slot >= len(model.terms) or self.rng.random() < settings.AFRESH_SHARE
        parents = np.concatenate([seeds, donors]) if is_new else donors[[slot - self.n_free]]
        rounds = self._beam(parents, donors, sample, basis, room)
        if rounds[-1].costs[0] == np.inf:
            return model

        sites, sizes, prices, _ = self._to_tune(rounds)
        iterations = settings.SAMPLE_ITERATIONS[self.n_shapes > 0]
        errors, genes = self.terms.tuned(others, sites, sample, iterations)
        if self.objective.loss.is_regression:
            errors = np.log(np.maximum(errors, self.objective.floor))
        for index in np.argsort(errors + prices)[: settings.JUDGED]:
            lengths = [*map(len, others), sizes[index]]
            terms = [gene[:n] for gene, n in zip(genes[index], lengths)]
            found = self.polished(terms, model.outputs, problem)
            if self.cost(found) >= self.cost(model) - settings.LEAST_GAIN * self.term_price:
                break
            if self._stays_in_range(found):
                return found
        return model

    def polished(self, terms: list[Term], near: np.ndarray, problem: Problem) -> Model:
        """Return the model of `terms` with their constants tuned on all rows."""
        literal = self.terms.table.literal
        if any(literal in term[:, CODE] for term in terms):
            last = self.terms.stacked(terms[-1:])
            genes = self.terms.tuned(terms[:-1], last, problem, settings.POLISH_ITERATIONS)[1][0]
            terms = [gene[: len(term)] for gene, term in zip(genes, terms)]
        return self.fitted([term.copy() for term in terms], near)

    def next_slot(self, model: Model, tried: set[int]) -> int | None:
        """Draw a slot that has not failed since the last success."""
        last = min(len(model.terms), self.n_free + self.max_terms - 1)
        slots = [slot for slot in range(self.n_free, last + 1) if slot not in tried]
        if slots and slots[-1] == len(model.terms) and self.rng.random() < settings.NEW_TERM_SHARE:
            return slots[-1]
        return slots[self.rng.integers(len(slots))] if slots else None


def mutClimb(
    individual: Any,
    *,
    evaluator: Any,
    steps: int = 1,
    parsimony: float = 0.1,
    forbidden: Mapping[str, Sequence[str]] | None = None,
    rng: Rng = None,
) -> tuple[Any]:
    """Replace one gene by the best of about a thousand edits, judged beside the other genes.

    It takes a `PrefixChromosome` with ``linker="linear"`` and minimises the squared error on the
    evaluator's data. Constants are tuned, and a gene that does not help is emptied. This is the
    search that `SymbolicRegressor` is built on.

    Parameters
    ----------
    steps : int
        How many times to do so, each time with a gene drawn at random.
    parsimony : float
        The share by which each further symbol has to cut the error.
    forbidden : dict, optional
        For a function's name, the functions that may not appear anywhere inside it.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 3, (200, 2))
    >>> evaluator = gx.Evaluator(X, 3 * X[:, 0] / X[:, 1] + np.sin(X[:, 1]))
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul", "div", "sin"])
    >>> chromosome = gx.PrefixChromosome.from_symbols("a | b", pset, length=9, linker="linear")
    >>> _ = gx.mutClimb(chromosome, evaluator=evaluator, steps=30)
    >>> evaluator(chromosome)[0] < 1e-12
    True
    """
    layout = layout_of(individual)
    if not (layout and layout.name == "prefix" and layout.n_weights):
        raise TypeError('mutClimb takes a PrefixChromosome with linker="linear"')
    runner = evaluator_in(evaluator, required=True).first_scorer().runner
    if layout.macros or not layout.is_plain or not parsimony >= 0:
        raise ValueError(
            "mutClimb needs a parsimony of at least 0, and genes that are all alike, with no "
            "types, cells or substructures"
        )
    table, problem = layout.table, runner.problem(1)
    max_size = layout.genes * (layout.length + settings.TERM_OVERHEAD)
    column_of, weights = runner.data.column_of(table.inputs), np.square(problem.root_weights)
    climber = Climber(
        terms := Terms(table, layout.length, column_of, Budget(), runner.n_threads),
        Objective(SQUARED_ERROR, problem.columns, problem.targets[0], weights),
        grammar_of(Constraints(table, max_size, forbidden or {}, len(weights))),
        np.random.default_rng(seed_from(rng)),
        max_terms=layout.genes,
        max_size=max_size,
        prices=np.full(len(terms.table.entries), float(parsimony)),
        term_price=settings.TERM_OVERHEAD * parsimony,
    )
    with np.errstate(all="ignore"):
        # A repair can make a gene longer than its place, and then it is left out.
        expressions = gene_expressions(individual)
        genes = [np.array(to_prefix(gene)) for gene in expressions if gene.size <= layout.length]
        usable = np.isfinite(climber.terms.values(genes, problem.columns)).all(axis=1)
        model = climber.fitted([gene for gene, finite in zip(genes, usable) if finite])
        for _ in range(whole_number("steps", steps, 1)):
            model = climber.step(model, climber.next_slot(model, set()) or 0)
    found = [[(int(code), value) for code, value in term] for term in model.terms]
    found += [[(table.literal, 0.0)]] * (layout.genes - len(found))
    write_genes(individual, dict(enumerate(found)))
    make_weights_stale(individual)
    return (individual,)

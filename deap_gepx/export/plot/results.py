"""Charts of a run's results: its progress, its trade-offs and its fit."""

from collections.abc import Sequence

import numpy as np
from deap import base, gp, tools

from deap_gepx._checks import FLOAT64, whole_number
from deap_gepx._jit.randomness import Rng
from deap_gepx.evaluation.data import Data
from deap_gepx.export.plot import canvas
from deap_gepx.export.plot.canvas import ACCENT, FAINT, INK, Axes
from deap_gepx.genomes.front_ends import compile, program_of
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.genomes.trees import is_tree
from deap_gepx.operators.pareto import pareto_ranks

MAX_POINTS, MAX_INDIVIDUALS = 1_000_000, 100_000
_USUAL_FIELDS = ("best", "min", "median", "avg", "mean", "max")


def convergence(
    logbook: tools.Logbook,
    fields: str | Sequence[str] | None = None,
    *,
    objective: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a logbook's scores against the generation, and return the axes.

    Failed scores leave gaps, and errors that span orders of magnitude get a logarithmic axis.

    Parameters
    ----------
    logbook : deap.tools.Logbook
        From one of our loops or one of DEAP's. For a chapter, pass ``logbook.chapters[name]``.
    fields : str or sequence of str, optional
        By default whichever of best, min, median, avg, mean and max are in the logbook, or else in
        its ``"fitness"`` chapter.
    objective : int
        The entry to draw of a field that has one per objective.

    Examples
    --------
    >>> ax = gx.plot.convergence([{"gen": 0, "min": 4.0}, {"gen": 1, "min": 2.0}])
    >>> ax.lines[0].get_ydata()
    array([4., 2.])
    """
    canvas.refuse_over(MAX_POINTS, len(logbook), "generations")
    known = list(dict.fromkeys(field for record in logbook for field in record))
    if fields is None:
        fields = [field for field in _USUAL_FIELDS if field in known]
        if not fields and "fitness" in getattr(logbook, "chapters", ()):
            return convergence(logbook.chapters["fitness"], objective=objective, ax=ax)
    fields = [fields] if isinstance(fields, str) else list(fields)
    if not fields or not set(fields) <= set(known):
        raise ValueError(
            f"the logbook has the fields {known} and the chapters "
            f"{list(getattr(logbook, 'chapters', ()))}: pass fields= from among them, or a chapter"
        )
    curves = []
    for field in fields:
        records = [(row.get("gen", k), row[field]) for k, row in enumerate(logbook) if field in row]
        generations, values = zip(*records)
        scores = canvas.drawable(values).reshape(len(values), -1)
        column = whole_number("objective", objective, 0, scores.shape[1] - 1)
        curves.append((generations, scores[:, column]))
    ax = canvas.axes(ax)
    lines = [ax.plot(*curve, marker="." if len(logbook) < 30 else "")[0] for curve in curves]
    canvas.fit_y_scale(ax, np.concatenate([scores for _, scores in curves]))
    ax.set(xlabel="generation", ylabel="score")
    ax.locator_params(axis="x", integer=True)
    ax.legend(lines, list(map(canvas.plain, fields)), frameon=False)
    return ax


def _size(individual: Individual, pset: gp.PrimitiveSetTyped) -> int:
    if hasattr(individual, "express"):
        return individual.size if hasattr(individual, "size") else program_of(individual).size
    if is_tree(individual):
        return len(individual)
    if pset is not None:
        return program_of(individual, pset).size
    if len(individual) and all(bit in (0, 1) for bit in individual):
        raise TypeError("the size of a plain sequence of bits is what it expresses: pass pset=")
    return len(individual)


def pareto(
    individuals: Sequence[Individual],
    *,
    pset: Pset = None,
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the first objective against the second, join the front, and return the axes.

    Parameters
    ----------
    individuals : sequence
        Scored individuals. If their fitness has one objective, size is the second, as in
        `eaPareto`. Failed ones are left out.
    pset : deap.gp.PrimitiveSet, optional
        Needed for the size of a plain sequence of bits.
    labels : pair of str, optional
        The names of the two objectives, such as an Evaluator's ``rubrics``.

    Examples
    --------
    >>> from deap import base, creator
    >>> creator.create("ErrorAndSize", base.Fitness, weights=(-1.0, -1.0))
    >>> creator.create("Scored", list, fitness=creator.ErrorAndSize)
    >>> population = [creator.Scored() for _ in range(3)]
    >>> for individual, scores in zip(population, [(0.5, 3), (0.1, 9), (0.6, 5)]):
    ...     individual.fitness.values = scores
    >>> gx.plot.pareto(population, labels=["mse", "size"]).lines[-1].get_xdata()
    array([3., 9.])
    """
    canvas.refuse_over(MAX_INDIVIDUALS, len(individuals), "individuals")
    fitnesses: list[base.Fitness] = [getattr(each, "fitness", None) for each in individuals]
    if not fitnesses or not all(getattr(fitness, "valid", False) for fitness in fitnesses):
        raise ValueError("pareto needs individuals with a valid fitness: evaluate them first")
    scores = canvas.drawable([each.values[:2] for each in fitnesses])
    weights = fitnesses[0].weights[:2]
    names = ["first objective", "second objective"]
    if len(weights) == 1:
        scores = np.column_stack([scores, [_size(each, pset) for each in individuals]])
        weights, names = (weights[0], -1.0), ["fitness", "size"]
    scores = np.unique(scores[np.isfinite(scores).all(axis=1)], axis=0)
    if not len(scores):
        raise ValueError("every individual has failed, so there is no front")
    scores = scores[np.argsort(scores[:, 1])]
    on_front = pareto_ranks(scores * weights) == 0
    ax = canvas.axes(ax)
    if not on_front.all():
        ax.plot(*scores[~on_front].T[::-1], ".", color=FAINT, label="dominated")
    stairs = "steps-post" if weights[1] < 0 else "steps-pre"
    ax.plot(*scores[on_front].T[::-1], "o-", color=ACCENT, drawstyle=stairs, label="front")
    canvas.fit_y_scale(ax, scores[:, 0])
    if (scores[:, 1] % 1 == 0).all():
        ax.locator_params(axis="x", integer=True)
    names[: len(labels or ())] = map(canvas.plain, labels or ())
    ax.set(xlabel=names[1], ylabel=names[0])
    ax.legend(frameon=False)
    return ax


def prediction(
    individual: Individual,
    X: np.ndarray,
    y: np.ndarray,
    pset: Pset = None,
    *,
    steps: int | None = None,
    rng: Rng = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an individual's outputs against the targets, and return the axes.

    A perfect fit lies on the diagonal, and the title counts outputs that are not finite. `X` and
    `y` are as in `Evaluator`, and the other arguments as in `compile`.

    Examples
    --------
    >>> double = gx.Program.from_prefix("add x x", gx.PrimitiveSet(["x"], ["add"]))
    >>> gx.plot.prediction(double, [1, 2], [2, 5]).lines[0].get_ydata()
    array([2., 4.])
    """
    canvas.refuse_over(MAX_POINTS, len(X), "rows")
    data = Data(X, y, None, FLOAT64, {"targets"})
    function = compile(individual, pset, steps=steps, rng=rng)
    if not callable(function):
        raise ValueError("the primitive set has no inputs, so there is nothing to predict from")
    inputs = (function.express() if is_tree(individual) else function).table.inputs
    outputs = function(*data.columns[data.column_of(inputs)])
    outputs = canvas.drawable(outputs if isinstance(outputs, tuple) else [outputs])
    if len(outputs) != data.n_targets:
        raise ValueError(f"there are {len(outputs)} outputs, but y has {data.n_targets} columns")
    ax = canvas.axes(ax, (4.5, 4.3))
    for number, (truth, output) in enumerate(zip(data.targets, outputs), 1):
        output = np.broadcast_to(output, truth.shape)
        ax.plot(truth, output, "o", ms=4, mew=0, alpha=0.7, label=f"output {number}")
    ends = [data.targets.min(), data.targets.max()]
    ax.plot(ends, ends, "--", color=INK, linewidth=0.8, zorder=1)
    ax.set(xlabel="truth", ylabel="prediction")
    if n_failed := np.count_nonzero(np.isnan(outputs)):
        ax.set_title(f"{n_failed} of {outputs.size} predictions are not finite", size="medium")
    if len(outputs) > 1:
        ax.legend(frameon=False)
    return ax

"""Local search on the constants of an expression."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from deap_gepx._checks import finite_numbers, one_of, whole_number
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.engine.fitting.marquardt import fit_constants
from deap_gepx.evaluation.constants import ConstantEditor
from deap_gepx.evaluation.evaluator import Evaluator, evaluator_in
from deap_gepx.genomes.genome import Individual, layout_of
from deap_gepx.operators.dispatch import array_operator
from deap_gepx.operators.objectives import tune_against
from deap_gepx.primitives.table import FIXED


@array_operator
def mutTune(
    individual: Individual,
    *,
    evaluator: Evaluator | None = None,
    iterations: int = 10,
    objective: Callable[[Individual], Any] | None = None,
    maximize: bool | None = None,
    method: str = "Nelder-Mead",
    max_evals: int = 100,
) -> tuple[Individual]:
    """Fit the constants inside an expression, to an `evaluator`'s data or to any `objective`.

    The set's fixed constants stay, and only an improvement is kept.

    Parameters
    ----------
    evaluator : Evaluator
        Minimise the squared error on its data by Levenberg-Marquardt, with exact derivatives, or
        numerical ones for a user's function that declares none. Linear weights are fitted along
        with the rest. Its first rubric judges the result. It takes chromosomes, sequential
        machines and trees.
    iterations : int
        Of Levenberg-Marquardt.
    objective : callable
        In place of `evaluator`. It takes a copy of the individual with other `parameters`, and
        returns a number to minimise, or a fitness tuple whose first value counts.
    maximize : bool, optional
        The objective's direction. For a tuple it is by default the Evaluator's or the fitness's.
    method : {"Nelder-Mead", "Powell", "COBYLA", "BFGS"}
        For `scipy.optimize.minimize`.
    max_evals : int
        The most calls of the objective.

    Examples
    --------
    >>> x, pset = np.linspace(0, 2, 30), gx.PrimitiveSet(["x"], ["mul", "exp"])
    >>> chromosome = gx.PrefixChromosome.from_expression("2*exp(1*x)", pset)
    >>> _ = gx.mutTune(chromosome, evaluator=gx.Evaluator(x, 3.5 * np.exp(0.7 * x)))
    >>> gx.to_sympy(chromosome, digits=6)
    3.5*exp(0.7*x)
    """
    if (evaluator is None) == (objective is None):
        raise TypeError("mutTune needs either evaluator= or objective=")
    if objective is not None:
        if layout := layout_of(individual):
            layout.table.require_real_ephemerals("mutTune")
        tune_against(individual, objective, maximize, method, max_evals)
        return (individual,)
    iterations = whole_number("iterations", iterations, 1)
    editor = ConstantEditor("mutTune", individual, evaluator_in(evaluator, required=True))
    batch, runner = editor.batch, editor.runner
    batch.table.require_real_ephemerals("mutTune")
    problem = runner.problem(batch.outputs.shape[1])
    column_of, n_threads = runner.data.column_of(batch.table.inputs), runner.n_threads
    fit_constants(batch, problem, column_of, editor.n_weights, iterations, n_threads=n_threads)
    # The error with the final linear weights was predicted, not measured.
    if editor.n_weights or not editor.judges_by_squares:
        editor.keep_improvements()
    editor.write_back(as_symbols=False)
    return (individual,)


@array_operator
def mutCreep(
    individual: Individual,
    *,
    evaluator: Evaluator,
    method: str = "creep",
    constants: Iterable[float] | None = None,
    rng: Rng = None,
) -> tuple[Individual]:
    """Try another value for each expressed constant in turn, and keep what improves the score.

    These are the local searches of Li, Zhou, Nelson and Tirpak (2004). Their three schedules are
    ``Schedule(best=True)``, ``Schedule(until=n)`` and ``Schedule(every=n)`` in `eaGEP`.

    Parameters
    ----------
    evaluator : Evaluator
        Its first rubric decides.
    method : {"creep", "random"}
        Try a constant's two neighbours in the sorted list, or one other entry at random.
    constants : sequence of float, optional
        The list. By default, the primitive set's fixed constants.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["mul"], constants=[1, 2, 3, 5, 7])
    >>> chromosome = gx.PrefixChromosome.from_symbols("mul 3 x", pset)
    >>> print(*gx.mutCreep(chromosome, evaluator=gx.Evaluator([1, 2], [7, 14])))
    5*x
    """
    one_of("method", method, ("creep", "random"))
    editor = ConstantEditor("mutCreep", individual, evaluator_in(evaluator, required=True))
    table, layout = editor.batch.table, layout_of(individual)
    fixed = [e.value for e in table.entries if e.role == FIXED and e.name == str(e.value)]
    choices = np.unique(finite_numbers("constants", fixed if constants is None else constants))
    if len(choices) < 2:
        raise ValueError("mutCreep needs two or more constants, in the primitive set or constants=")
    if layout and layout.has_codons and not table.ephemerals and not set(choices) <= set(fixed):
        raise ValueError("without an ephemeral, codons can spell only the set's own constants")

    if layout and table.types:
        raise ValueError("mutCreep cannot tell which constants suit a typed chromosome's places")

    leaves = np.flatnonzero(editor.origins >= editor.n_weights)
    # Leaves with one origin move together. A constant's turn is its rank within its program.
    places = editor.owners[leaves] << 32 | editor.origins[leaves]
    keys, first, group = np.unique(places, return_index=True, return_inverse=True)
    turns = np.arange(len(keys)) - np.searchsorted(keys >> 32, keys >> 32)
    current, last = editor.values[leaves[first]], len(choices) - 1
    below, above = np.searchsorted(choices, current) - 1, np.searchsorted(choices, current, "right")
    if method == "creep":
        trials = [np.maximum(below, 0), np.minimum(above, last)]
    else:
        drawn = np.random.default_rng(seed_from(rng)).integers(last, size=len(keys))
        trials = [(above + drawn) % len(choices)]
    for turn in range(turns.max(initial=-1) + 1):
        moving = turns[group] == turn
        for trial in trials:
            editor.values[leaves[moving]] = choices[trial[group[moving]]]
            editor.keep_improvements()
    editor.write_back(as_symbols=True)
    return (individual,)

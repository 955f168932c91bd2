"""The generational loop of gene expression programming."""

from typing import Any

import numpy as np
from deap import base, tools

from deap_gepx._checks import whole_number
from deap_gepx.algorithms.budget import Spend
from deap_gepx.algorithms.control import Run
from deap_gepx.algorithms.loop import DEFAULT_CROSSOVERS, DEFAULT_MUTATIONS, Loop, Rates, State
from deap_gepx.algorithms.pools import Pool
from deap_gepx.genomes.genome import Individual


class GepLoop(Loop):
    def __init__(self, toolbox: base.Toolbox, elites: int = 1, **options: Any) -> None:
        super().__init__(toolbox, **options)
        self.elites = elites

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "elites": self.elites}

    def start(self, pools: list[Pool], spend: Spend) -> State:
        whole_number("elites", self.elites, 0, len(pools[0]) - 1)
        return super().start(pools, spend)

    def parents(self, pool: Pool, elites: int) -> tuple[Pool, np.ndarray]:
        """Return a pool, and the places in it of the elites and then of those selected."""
        return pool.select(self.select, len(pool) - elites, pool.best(elites))

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        pool = state.pools["population"]
        elites = min(self.elites, len(pool))  # a callback may have removed members
        offspring = self.offspring(*self.parents(pool, elites), elites, spend)
        return State({"population": self.polished(offspring, generation + 1, spend)})


def eaGEP(
    population: list[Individual],
    toolbox: base.Toolbox,
    ngen: int | None,
    *,
    mutations: Rates = DEFAULT_MUTATIONS,
    crossovers: Rates = DEFAULT_CROSSOVERS,
    elites: int = 1,
    rescore: bool = False,
    cache: bool = False,
    **control: Any,
) -> tuple[list[Individual], tools.Logbook]:
    """Evolve with stacked operators and elitism (Ferreira, 2001).

    Each generation keeps the `elites` best and selects the rest with ``toolbox.select``. Those then
    pass through every mutation and every crossover in turn, so one may undergo several.

    Any toolbox works. While its operators and evaluator are ours, the population stays in arrays;
    a step that is the user's gets individuals. Stochastic individuals are scored again each
    generation. Ctrl-C ends the run and returns its last complete generation.

    Parameters
    ----------
    population : list
        It is updated in place.
    ngen : int or None
        The number of generations, or None to leave the end to `control`.
    mutations, crossovers : dict
        Toolbox aliases, each with the probability that an individual, or a pair, undergoes it.
        A mutation can have a `Schedule` instead.
    rescore : bool
        Score everyone in each generation, for an ``evaluate`` that is noisy or changes.
    cache : bool
        Never score one program twice, for an ``evaluate`` that is slow and repeats.
    **control
        ``stats``, ``halloffame``, ``verbose``, ``progress``, ``max_time``, ``max_evals``,
        ``target``, ``patience``, ``callback`` and ``checkpoint``. See `Run`.

    Returns
    -------
    population : list
    logbook : deap.tools.Logbook
        Its ``stop_reason`` names what ended the run.

    Examples
    --------
    >>> from deap import base, creator
    >>> creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
    >>> creator.create("Individual", gx.KarvaChromosome, fitness=creator.FitnessMin)
    >>> x, pset = np.arange(1, 9), gx.PrimitiveSet(["x"], ["add", "sub", "mul"])
    >>> toolbox = base.Toolbox()
    >>> toolbox.register("evaluate", gx.Evaluator(x, x**3 + x))
    >>> toolbox.register("select", gx.selTournament)
    >>> toolbox.register("mutate", gx.mutPoint, indpb=0.1)
    >>> toolbox.register("mate", gx.cxNPoint)
    >>> population = [creator.Individual.random(pset, head=5) for _ in range(200)]
    >>> population, logbook = gx.eaGEP(population, toolbox, 100, target=0)
    >>> logbook.stop_reason, logbook[-1]["best"]
    ('target', 0.0)
    """
    run = Run(**control)
    loop = GepLoop(
        toolbox, elites, mutations=mutations, crossovers=crossovers, rescore=rescore, cache=cache
    )
    run.drive(loop, [population], ngen)
    return population, run.logbook

"""Messy gene expression programming: short chromosomes over a growing library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from deap import base, tools

from deap_gepx._checks import whole_number
from deap_gepx._jit.randomness import seed_from
from deap_gepx.algorithms.budget import Spend
from deap_gepx.algorithms.control import Run
from deap_gepx.algorithms.gep import GepLoop
from deap_gepx.algorithms.loop import DEFAULT_CROSSOVERS, DEFAULT_MUTATIONS, Rates, State
from deap_gepx.algorithms.pools import Pool, copied, first_of, pool_of
from deap_gepx.genomes.genome import Individual, layout_of, make_weights_stale, set_layout
from deap_gepx.genomes.population import Population
from deap_gepx.operators.substructures import SubstructureLibrary


def _uses(individuals: list[Individual], code: int) -> np.ndarray:
    """Tell for each individual whether it expresses a symbol."""
    genomes = Population.of(individuals)
    genomes.layout = layout_of(individuals[0]).with_macros(())
    batch = genomes.parts(np.arange(len(genomes)))
    return np.logical_or.reduceat(batch.nodes[: batch.starts[-1], 0] == code, batch.starts[:-1])


class MessyLoop(GepLoop):
    def __init__(
        self,
        toolbox: base.Toolbox,
        *,
        library: SubstructureLibrary,
        interval: int = 10,
        sources: int = 10,
        **options: Any,
    ) -> None:
        super().__init__(toolbox, **options)
        self.library, self.interval = library, whole_number("interval", interval, 1)
        self.sources = whole_number("sources", sources, 1)

    def settings(self) -> dict[str, Any]:
        own = {"interval": self.interval, "sources": self.sources}
        return {**super().settings(), **own, "max_size": self.library.max_size}

    def start(self, pools: list[Pool], spend: Spend) -> State:
        individuals = pools[0].individuals()
        self.library.check(individuals[0])
        if len(set(map(layout_of, individuals))) > 1:
            raise ValueError("eaMessy needs chromosomes of one kind that share their entries")
        if not layout_of(individuals[0]).macros and self.library.macros:
            # A fresh population starts with the entries that the user has added.
            for individual in individuals:
                self._give_entries(individual)
        return super().start([pool_of(individuals, self.toolbox.clone)], spend)

    def _give_entries(self, individual: Individual) -> None:
        set_layout(individual, layout_of(individual).with_macros(self.library.macros))
        make_weights_stale(individual)
        del individual.fitness.values

    def revised(self, state: State, groups: dict[str, list[Individual]]) -> State:
        """Give a callback's newcomers the entries of the population that they join."""
        self.sync(state.pools["population"])
        for member in groups["population"]:
            self.library.check(member)
            if layout_of(member).macros != self.library.macros and not self.library.adopt(member):
                self._give_entries(member)
        return super().revised(state, groups)

    def leave(self, state: State, populations: Sequence[list[Individual]]) -> None:
        super().leave(state, populations)
        self.sync(state.pools["population"])

    def sync(self, pool: Pool) -> None:
        """Make the library that of a population, which may have come from a checkpoint."""
        self.library.macros = layout_of(first_of(pool)).macros

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        if (generation + 1) % self.interval == 0:
            state = State({"population": self._with_new_entry(state.pools["population"])})
        return super().advance(state, generation, count, spend)

    def admitted(self, pool: Pool, migrants: Pool) -> Pool:
        """Admit the migrants that can be written with this island's entries."""
        self.sync(pool)
        adopted = [each for each in migrants.individuals() if self.library.adopt(each)]
        return super().admitted(pool, pool_of(adopted, self.toolbox.clone)) if adopted else pool

    def _with_new_entry(self, pool: Pool) -> Pool:
        self.sync(pool)
        best = pool.best(min(len(pool), max(self.sources, self.elites)))
        name = self.library.learn(pool.individuals(best), protected=max(self.elites, 1))
        if name is None:
            return pool
        individuals = copied(pool).individuals()
        layout = layout_of(individuals[0]).with_macros(self.library.macros)
        # Those who use the slot in its old meaning give way to copies of others.
        survivors = np.arange(len(pool))
        users = _uses(individuals, layout.table.codes[name])
        rng = np.random.default_rng(seed_from(None))
        survivors[users] = rng.choice(survivors[~users], users.sum())
        for position in np.flatnonzero(~users):
            set_layout(individuals[position], layout)
        for position in best:
            self.library.compress(individuals[position])
        return pool_of([individuals[position] for position in survivors], self.toolbox.clone)


def eaMessy(
    population: list[Individual],
    toolbox: base.Toolbox,
    ngen: int | None,
    *,
    library: SubstructureLibrary,
    interval: int = 10,
    sources: int = 10,
    mutations: Rates = DEFAULT_MUTATIONS,
    crossovers: Rates = DEFAULT_CROSSOVERS,
    elites: int = 1,
    rescore: bool = False,
    cache: bool = False,
    **control: Any,
) -> tuple[list[Individual], tools.Logbook]:
    """Run `eaGEP` while frequent subexpressions of the best individuals become symbols.

    Entries can be built from entries, so very short chromosomes can come to express large formulas.
    When a slot gets a new meaning, the individuals that used the old one are replaced by copies of
    others. No individual ever changes what it computes.

    Parameters
    ----------
    population : list
        Chromosomes made from ``library.pset``.
    library : SubstructureLibrary
        It is left with the entries of the last generation.
    interval : int
        Generations between new entries.
    sources : int
        How many of the best individuals are searched for subexpressions, and then compressed.
    """
    options = {"mutations": mutations, "crossovers": crossovers, "elites": elites}
    options |= {"rescore": rescore, "cache": cache}
    loop = MessyLoop(toolbox, library=library, interval=interval, sources=sources, **options)
    run = Run(**control)
    run.drive(loop, [population], ngen)
    return population, run.logbook

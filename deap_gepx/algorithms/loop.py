"""What a loop gives to run control, and the stacked variation that our loops share."""

import dataclasses
import functools
from collections.abc import Container, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from deap import base, tools

from deap_gepx._checks import probability, whole_number
from deap_gepx._jit.randomness import gap_scale, seed_from
from deap_gepx.algorithms.budget import Spend
from deap_gepx.algorithms.memory import Memory, key_of
from deap_gepx.algorithms.pools import ArrayPool, Pool, copied, pool_of
from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer
from deap_gepx.genomes.genome import Individual
from deap_gepx.operators.dispatch import Operator, takes_arrays
from deap_gepx.operators.pareto import selNSGA2
from deap_gepx.operators.point import draw_positions
from deap_gepx.primitives.user.captured import Captured


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """When a local search such as `mutTune` or `mutCreep` runs. Give it in place of a rate.

    Scheduled mutations run last in a generation, on the scored offspring and the elites.

    Parameters
    ----------
    rate : float
        The probability for each individual.
    best : bool
        Only on the best individual.
    until : int, optional
        Only up to this generation.
    every : int
        Only in every such generation.
    """

    rate: float = 1.0
    best: bool = False
    until: int | None = None
    every: int = 1

    def __post_init__(self) -> None:
        probability("rate", self.rate)
        whole_number("every", self.every, 1, 2**62)
        whole_number("until", self.until or 0, 0, 2**62)

    def chosen(self, pool: Pool, generation: int) -> np.ndarray:
        if generation % self.every or (self.until is not None and generation > self.until):
            return np.empty(0, np.int64)
        candidates = pool.best(1) if self.best else np.arange(len(pool))
        return candidates[_drawn(len(candidates), self.rate)]


Rates = Mapping[str, float | Schedule]

# A large population is bred in blocks of this many, which stay in the cache from step to step.
_BLOCK = 2048

DEFAULT_MUTATIONS: Rates = MappingProxyType({"mutate": 1.0})
DEFAULT_CROSSOVERS: Rates = MappingProxyType({"mate": 0.7})


class State(NamedTuple):
    """All that a loop carries from one generation to the next."""

    pools: dict[str, Pool]
    # For a loop that cannot rely on the global generator.
    seed: int = 0


class Loop:
    """Steps from one state to the next without changing the old one."""

    # Generations in one step.
    stride = 1
    # The pool that the log, the hall of fame and a callback see.
    result = "population"

    def __init__(
        self,
        toolbox: base.Toolbox,
        mutations: Rates = DEFAULT_MUTATIONS,
        crossovers: Rates = DEFAULT_CROSSOVERS,
        rescore: bool = False,
        cache: bool = False,
    ) -> None:
        self.toolbox, self.memory = toolbox, Memory() if cache else None
        for name, rates in (("mutations", mutations), ("crossovers", crossovers)):
            if not isinstance(rates, Mapping):
                raise TypeError(
                    f'{name}={rates!r} must map toolbox aliases to rates: {{"mate": 0.7}}'
                )
        self.scheduled = {a: rate for a, rate in mutations.items() if isinstance(rate, Schedule)}
        plain = {a: rate for a, rate in mutations.items() if a not in self.scheduled}
        self.mutations = {alias: probability(alias, rate) for alias, rate in plain.items()}
        self.crossovers = {alias: probability(alias, rate) for alias, rate in crossovers.items()}
        self.aliases = ["evaluate", "select", *self.mutations, *self.scheduled, *self.crossovers]
        for alias in self.aliases:
            if not callable(getattr(toolbox, alias, None)):
                raise ValueError(
                    f"the toolbox has no {alias!r}: register it, or name the operators that it has "
                    "in mutations= and crossovers="
                )

        self.scorer = ToolboxScorer(toolbox, bool(rescore))
        self._selection: tuple[Operator | None, Any] = None, None

    @property
    def select(self) -> Operator:
        if self._selection[0] is not self.toolbox.select:  # a callback may register another
            self._selection = self.toolbox.select, _adapted(self.toolbox.select)
        return self._selection[1]

    def operators(self) -> dict[str, Operator]:
        return {alias: getattr(self.toolbox, alias) for alias in self.aliases}

    def replaced_since(self, operators: dict[str, Operator]) -> list[str]:
        return [alias for alias, now in self.operators().items() if now is not operators[alias]]

    def settings(self) -> dict[str, Any]:
        """Return the options that a checkpoint must agree with."""
        return {
            "mutations": list(self.mutations.items()),
            "crossovers": list(self.crossovers.items()),
            "schedules": [(a, vars(s)) for a, s in self.scheduled.items()],
            "rescore": self.scorer.rescores or None,
            "cache": self.memory is not None or None,
        }

    def start(self, pools: list[Pool], spend: Spend) -> State:
        return State({"population": self.scored(pools[0], spend)})

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        """Return the state `count` generations after that of `generation`."""
        raise NotImplementedError

    def reported(self, state: State) -> Pool:
        """Return what the log and the hall of fame see."""
        return state.pools[self.result]

    def shown(self, state: State) -> dict[str, Pool]:
        """Return, by name, the pools that what is reported consists of."""
        return {self.result: state.pools[self.result]}

    def revised(self, state: State, groups: dict[str, list[Individual]]) -> State:
        """Return a state in which the shown pools have these members, scored or not."""
        pools = {name: pool_of(members, self.scorer.clone) for name, members in groups.items()}
        return state._replace(pools=state.pools | pools)

    def invalidated(self, state: State, spared: Container[str] = ()) -> State:
        """Return a state in which only the `spared` pools still have their fitnesses."""
        lost = {n: copied(pool).invalidated() for n, pool in state.pools.items() if n not in spared}
        return state._replace(pools=state.pools | lost)

    def renew(self) -> None:
        """Look at the toolbox again, which has changed."""
        self.scorer = ToolboxScorer(self.toolbox, self.scorer.rescores)

    def forget(self) -> None:
        """Forget what programs have scored."""
        if self.memory is not None:
            self.memory.clear()

    def rescored(self, state: State, generation: int, spend: Spend) -> State:
        """Return a state in which those who have lost their fitness have one again."""
        missing = {name: np.flatnonzero(~pool.is_scored) for name, pool in state.pools.items()}
        return State({n: self._score(copied(state.pools[n]), missing[n], spend) for n in missing})

    def without_luck(self, state: State, n_evals: int) -> State:
        """Return the last state of a stochastic run, with unbiased scores for what was chosen."""
        return state

    def leave(self, state: State, populations: Sequence[list[Individual]]) -> None:
        """Put the last generation into the user's lists, as DEAP does."""
        populations[0][:] = state.pools["population"].individuals()

    def _stays_in_arrays(self, pool: Pool, aliases: Iterable[str]) -> TypeGuard[ArrayPool]:
        """Tell whether scoring and these operators all work without individuals."""
        in_arrays = isinstance(pool, ArrayPool) and self.scorer.batch is not None
        return in_arrays and all(takes_arrays(getattr(self.toolbox, alias)) for alias in aliases)

    def draws_globally(self, state: State) -> bool:
        """Tell whether a generation may draw from the `random` module itself."""
        pool = state.pools["population"]
        if not self._stays_in_arrays(pool, self.aliases[1:]):
            return True
        return pool.population.layout.draws_in_python or self.scorer.runs_users_code(pool.model)

    def admitted(self, pool: Pool, migrants: Pool) -> Pool:
        """Return a pool in which `migrants` have taken the places of the worst."""
        staying = np.sort(pool.ranked()[: max(len(pool) - len(migrants), 0)])
        return pool.take(staying).joined(migrants)

    def scored(self, pool: Pool, spend: Spend) -> Pool:
        if self.memory is not None and not self.memory:  # some may have come with a fitness
            for each in pool.individuals(np.flatnonzero(pool.is_scored)):
                self.memory.note(key_of(each, self.scorer.pset), each)
        return self._score(pool, pool.unscored(self.scorer), spend)

    def _score(self, pool: Pool, positions: np.ndarray, spend: Spend) -> Pool:
        if (memory := self.memory) is None or not len(positions):
            spend(len(positions))
            return pool.score(self.scorer, positions)
        individuals = pool.individuals(positions)
        keys = [key_of(each, self.scorer.pset) for each in individuals]
        spend(len(new := memory.unknown(keys)))
        self.scorer.score([individuals[k] for k in new])
        for k in new:
            memory.note(keys[k], individuals[k])
        for key, individual in zip(keys, individuals):
            memory.recall(key, individual)
        return pool.put(positions, individuals)

    def offspring(self, pool: Pool, parents: np.ndarray, n_spared: int, spend: Spend) -> Pool:
        """Copy the `parents`, vary all but the first few, and score them."""
        if not (
            len(parents) > _BLOCK
            and self._stays_in_arrays(pool, [*self.mutations, *self.crossovers])
            and pool.population.layout.is_fixed_length
        ):
            return self.scored(self.varied(pool.take(parents), n_spared), spend)
        blocks = pool.take_by_blocks(parents, _BLOCK)
        whole = next(blocks)
        for block in blocks:
            self.scored(self.varied(block, min(n_spared, len(block))), spend)
            n_spared = max(n_spared - len(block), 0)
        return whole

    def polished(self, pool: Pool, generation: int, spend: Spend) -> Pool:
        """Apply the scheduled mutations to a scored pool."""
        for alias, schedule in self.scheduled.items():
            chosen = schedule.chosen(pool, generation)
            pool = self._score(pool.vary(getattr(self.toolbox, alias), chosen), chosen, spend)
        return pool

    def varied(self, pool: Pool, n_spared: int) -> Pool:
        """Apply each mutation and then each crossover at its rate, to all but the first few."""
        count = len(pool) - n_spared
        for alias, rate in self.mutations.items():
            chosen = n_spared + _drawn(count, rate)
            pool = pool.vary(getattr(self.toolbox, alias), chosen)
        for alias, rate in self.crossovers.items():
            first = n_spared + 2 * _drawn(count // 2, rate)
            pool = pool.vary(getattr(self.toolbox, alias), first, first + 1)
        return pool


def _drawn(count: int, rate: float) -> np.ndarray:
    if rate == 1:
        return np.arange(count)
    return draw_positions(count, gap_scale(rate), seed_from(None))


def _in_fours(select: Operator, individuals: list[Individual], count: int) -> list[Individual]:
    selNSGA2(individuals, 1)  # which sets everyone's crowding_dist
    individuals = individuals * 4 if len(individuals) < 4 else individuals
    chosen: list[Individual] = []
    while (missing := count - len(chosen)) > 0:
        chosen += select(individuals, 4 * min(-(-missing // 4), len(individuals) // 4))
    return chosen[:count]


def _adapted(select: Operator) -> Operator:
    """Give `select` crowding distances and counts in fours if it is or calls `selTournamentDCD`."""
    held = () if takes_arrays(select) else Captured(select).values
    is_crowded = any(value is tools.selTournamentDCD for value in held)
    return functools.partial(_in_fours, select) if is_crowded else select

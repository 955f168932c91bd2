"""What a loop gives to run control, and the stacked variation that our loops share."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from deap_gepx.algorithms.pools import ArrayPool, Pool, batch_evaluator
from deap_gepx.operators.point import draw_positions
from deap_gepx.operators.variation import is_ours, probability
from deap_gepx.primitives.randomness import gap_scale, seed_from
from deap_gepx.primitives.table import SymbolTable

# Called with a number of evaluations before they are made.
Spend = Callable[[int], None]
Rates = Mapping[str, float]

# A large population is bred in blocks of this many, which stay in the cache from step to step.
_BLOCK = 2048

DEFAULT_MUTATIONS: Rates = MappingProxyType({"mutate": 1.0})
DEFAULT_CROSSOVERS: Rates = MappingProxyType({"mate": 0.7})


class State(NamedTuple):
    """All that a loop carries from one generation to the next."""

    pools: dict[str, Pool]


class Loop:
    """Steps from one state to the next without changing the old one."""

    # Generations in one step.
    stride = 1

    def __init__(self, toolbox: Any, mutations: Rates, crossovers: Rates) -> None:
        self.toolbox = toolbox
        for name, rates in (("mutations", mutations), ("crossovers", crossovers)):
            if not isinstance(rates, Mapping):
                raise TypeError(
                    f'{name}={rates!r} must map toolbox aliases to rates: {{"mate": 0.7}}'
                )
        self.mutations = {alias: probability(alias, rate) for alias, rate in mutations.items()}
        self.crossovers = {alias: probability(alias, rate) for alias, rate in crossovers.items()}
        for alias in self.aliases:
            if not callable(getattr(toolbox, alias, None)):
                raise ValueError(
                    f"the toolbox has no {alias!r}: register it, or name the operators that it has "
                    "in mutations= and crossovers="
                )

    @property
    def aliases(self) -> list[str]:
        return ["evaluate", "select", *self.mutations, *self.crossovers]

    def settings(self) -> dict[str, Any]:
        """Return the options that a checkpoint must agree with."""
        return {
            "mutations": list(self.mutations.items()),
            "crossovers": list(self.crossovers.items()),
        }

    def base_table(self, table: SymbolTable) -> SymbolTable:
        """Return the table as it was before the loop changed it."""
        return table

    def start(self, pools: list[Pool], spend: Spend) -> State:
        return State({"population": self.scored(pools[0], spend)})

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        """Return the state `count` generations after that of `generation`."""
        raise NotImplementedError

    def reported(self, state: State) -> Pool:
        """Return what the log and the hall of fame see."""
        return state.pools["population"]

    def scored(self, pool: Pool, spend: Spend) -> Pool:
        positions = pool.unscored(self.toolbox)
        spend(len(positions))
        return pool.score(self.toolbox, positions)

    def offspring(self, pool: Pool, parents: np.ndarray, n_spared: int, spend: Spend) -> Pool:
        """Copy the `parents`, vary all but the first few, and score them."""
        in_blocks = (
            len(parents) > _BLOCK
            and isinstance(pool, ArrayPool)
            and pool.population.layout.is_fixed_length
            and all(is_ours(getattr(self.toolbox, a)) for a in (*self.mutations, *self.crossovers))
            and batch_evaluator(self.toolbox)
        )
        if not in_blocks:
            return self.scored(self.varied(pool.take(parents), n_spared), spend)
        blocks = pool.take_by_blocks(parents, _BLOCK)  # type: ignore[union-attr]
        whole = next(blocks)
        for block in blocks:
            self.scored(self.varied(block, min(n_spared, len(block))), spend)
            n_spared = max(n_spared - len(block), 0)
        return whole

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
    return (
        np.arange(count) if rate == 1 else draw_positions(count, gap_scale(rate), seed_from(None))
    )

"""`eaGEP` turned inside out, for scores that come from elsewhere."""

import copy
import json
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from deap import base, tools

from deap_gepx._checks import is_number, whole_number
from deap_gepx._jit.randomness import Rng, seed_from, undisturbed
from deap_gepx.algorithms import halls
from deap_gepx.algorithms.checkpoint import Describer, describe_log, fill_log, require_same
from deap_gepx.algorithms.gep import GepLoop
from deap_gepx.algorithms.loop import DEFAULT_CROSSOVERS, DEFAULT_MUTATIONS, Rates
from deap_gepx.algorithms.memory import Memory, key_of
from deap_gepx.algorithms.pools import checked_population, copy_of, pool_of
from deap_gepx.algorithms.reporting import add_record, new_logbook, summary
from deap_gepx.algorithms.toolbox import Selection
from deap_gepx.algorithms.toolbox_scorer import assign
from deap_gepx.evaluation.evaluator import bare
from deap_gepx.genomes.genome import Individual, Pset, layout_of
from deap_gepx.io.saved import Reader, Writer, reading, sealed, unsealed
from deap_gepx.io.tables import describe_layout, describe_table
from deap_gepx.io.values import Json, encode, replacing
from deap_gepx.operators.order import is_scored

_FORMAT = "deap_gepx ask-tell"
# After this many generations in a row without a new program, there are taken to be no more.
_BARREN = 100


def _unused(individual: Individual) -> None:
    raise AssertionError("scores come through tell()")


class AskTell:
    """Hands out individuals to score, and breeds the next generation once all are told.

    No program is handed out twice, and the order of the results changes nothing.

    Parameters
    ----------
    population : list
        The first generation. Members that have a fitness keep it.
    toolbox : deap.base.Toolbox
        It needs no ``evaluate``.
    ngen : int, optional
        The last generation. By default there is none.
    mutations, crossovers, elites
        As in `eaGEP`.
    halloffame : deap.tools.HallOfFame, optional
    checkpoint : path, optional
        Each result is saved here before `tell` returns. If the file exists, the run resumes from
        it, and `ask` gives those again whose results had not come.
    pset : deap.gp.PrimitiveSet or BitFormat, optional
        For trees in a checkpoint, and to tell which plain bit lists are the same program.
    rng : int, random.Random or numpy.random.Generator, optional
        The seed of the run, which draws made between the calls do not disturb.

    Attributes
    ----------
    population : list
        The last complete generation.
    logbook : deap.tools.Logbook

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, None)
    >>> run = gx.AskTell(toolbox.population(50), toolbox, 30, rng=0)
    >>> while jobs := run.ask():
    ...     run.tell(jobs, [abs(gx.compile(job)(3) - 30) for job in jobs])
    >>> gx.compile(run.best)(3)
    30.0
    """

    def __init__(
        self,
        population: list[Individual],
        toolbox: base.Toolbox,
        ngen: int | None = None,
        *,
        mutations: Rates = DEFAULT_MUTATIONS,
        crossovers: Rates = DEFAULT_CROSSOVERS,
        elites: int = 1,
        halloffame: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        pset: Pset = None,
        rng: Rng = None,
    ) -> None:
        own = copy.copy(toolbox)
        own.evaluate = _unused
        if isinstance(bare(getattr(own, "select", None)), Selection):
            own.register("select", Selection(own, 0))
        self._loop = loop = GepLoop(own, elites, mutations=mutations, crossovers=crossovers)
        if loop.scheduled:
            raise ValueError("AskTell takes no Schedule, as that varies what has just been scored")
        self._clone, self._pset = loop.scorer.clone, pset
        self._members = [copy_of(each, self._clone) for each in checked_population(population)]
        whole_number("elites", elites, 0, len(population) - 1)
        self._model = self._clone(population[0])
        self._ngen = ngen if ngen is None else whole_number("ngen", ngen, 0, 2**62)
        self.population: list[Individual] = []
        self.logbook, self.halloffame = new_logbook(None), halloffame
        self._memory, self._handed_out, self._seed = Memory(), set[str](), seed_from(rng)
        self._n_logged = self._n_barren = 0
        self._path = None if checkpoint is None else Path(checkpoint)
        if self._path is not None:
            self._describe(len(population))
        if self._path is not None and self._path.exists():
            self._read(self._path)
        else:
            self._begin(self._members)
            self._n_logged = len(self._memory)
            if self._path is not None:  # fail now, not when resuming
                content = self._content()
                self._reader(content).item(content["members"][0])
            self._complete()

    @property
    def generation(self) -> int:
        """The last complete generation, or -1."""
        return len(self.logbook) - 1

    @property
    def n_evals(self) -> int:
        """The number of programs that have a result."""
        return len(self._memory)

    @property
    def pending(self) -> list[Individual]:
        """Those that have been handed out, and not told."""
        return self._copies(k for k in self._unknown() if self._keys[k] in self._handed_out)

    @property
    def done(self) -> bool:
        """Whether the last generation is complete, or variation finds no new program."""
        is_last = self._ngen is not None and self.generation >= self._ngen
        return is_last or self._n_barren >= _BARREN

    @property
    def best(self) -> Individual:
        """A copy of the best that has a result, in the last generation or in this one."""
        unfinished = [each for each, key in zip(self._members, self._keys) if key in self._memory]
        if not (known := self.population + unfinished):
            raise ValueError("no result has been told yet")
        pool = pool_of(known, self._clone)
        return pool.individuals(pool.best(1))[0]

    def ask(self, n: int | None = None) -> list[Individual]:
        """Return up to `n` individuals to score, or all that are left of this generation.

        The list is empty if the run is `done`, or is waiting for those that are `pending`.
        """
        n = n if n is None else whole_number("n", n, 1, 2**62)
        while not (self._members or self.done):
            with undisturbed(random.Random(f"{self._seed} {self.generation}").getrandbits(63)):
                pool = pool_of(self.population, self._clone)
                elites = self._loop.elites
                source, parents = self._loop.parents(pool, elites)
                offspring = self._loop.varied(source.take(parents), elites)
            self._begin(offspring.individuals())
            self._complete()
        chosen = [k for k in self._unknown() if self._keys[k] not in self._handed_out][:n]
        self._handed_out.update(self._keys[k] for k in chosen)
        return self._copies(chosen)

    def tell(self, individuals: Any, fitnesses: Any) -> None:
        """Take the results of one individual or of several, in any order. Copies will do.

        A fitness is a tuple, or a number if it has one objective. Tell NaN for a failed run.
        If a program has a result already, that one stands.
        """
        if hasattr(individuals, "fitness"):
            individuals, fitnesses = [individuals], [fitnesses]
        told, results = list(map(self._clone, individuals)), list(fitnesses)
        if len(told) != len(results):
            raise ValueError(f"{len(told)} individuals came with {len(results)} fitnesses")
        keys = [key_of(each, self._pset) for each in told]
        for individual, key, result in zip(told, keys, results):
            if key not in self._memory and key not in self._keys:
                raise ValueError(f"{individual!r:.200} was not handed out, or has changed since")
            assign(individual.fitness, (result,) if is_number(result) else result, "tell() got")
        for individual, key in zip(told, keys):
            if key not in self._memory:
                self._memory.note(key, individual)
        self._complete()

    def _unknown(self) -> list[int]:
        return self._memory.unknown(self._keys)

    def _copies(self, positions: Iterable[int]) -> list[Individual]:
        return [self._clone(self._members[position]) for position in positions]

    def _begin(self, members: list[Individual]) -> None:
        self._members, self._keys = members, [key_of(each, self._pset) for each in members]
        for member, key in zip(members, self._keys):
            if is_scored(member.fitness) and key not in self._memory:
                self._memory.note(key, member)

    def _complete(self) -> None:
        """Give out the results that are in, close the generation if that is all, and save."""
        for member, key in zip(self._members, self._keys):
            if key in self._memory and not is_scored(member.fitness):
                self._memory.recall(key, member)
        if self._members and not self._unknown():
            pool, n_new = pool_of(self._members, self._clone), self.n_evals - self._n_logged
            first = pool.wvalues[:, 0]
            top, sizes = float(first[pool.best(1)[0]]), pool.sizes(self._pset)
            record = summary(first, top, pool.weights[0], sizes)
            add_record(self.logbook, {"gen": self.generation + 1, "nevals": n_new, **record})
            if self.halloffame is not None:
                halls.update(self.halloffame, pool)
            self._n_logged, self._n_barren = self.n_evals, 0 if n_new else self._n_barren + 1
            self.population, self._members, self._keys = self._members, [], []
        if self._path is not None:
            text = sealed(self._content(), _FORMAT)
            with replacing(self._path) as file:
                file.write(text)

    def _describe(self, size: int) -> None:
        describe, layout = Describer(), layout_of(self._model)
        operators = self._loop.operators().items()
        configuration = {
            "population size": size,
            "fitness weights": encode(list(map(float, self._model.fitness.weights))),
            "genome": layout and describe_layout(layout),
            "primitive set": layout and describe_table(layout.table),
            **{name: describe(value) for name, value in self._loop.settings().items()},
            **{f"toolbox.{alias}": describe(each) for alias, each in operators},
        }
        self._configuration = json.loads(json.dumps(configuration))
        self._tree_set = self._pset or describe.pset

    def _content(self) -> dict[str, Json]:
        writer = Writer()
        groups = {"population": self.population, "members": self._members, "hall": self.halloffame}
        return {
            "configuration": self._configuration,
            "progress": [self._seed, self._n_logged, self._n_barren],
            "results": self._memory.described(),
            "log": describe_log(self.logbook),
            **{name: list(map(writer.item, group or ())) for name, group in groups.items()},
            **writer.shared(),
        }

    def _reader(self, content: dict[str, Json]) -> Reader:
        layout = layout_of(self._model)
        return Reader(content, type(self._model), self._tree_set, layout and layout.table)

    def _read(self, path: Path) -> None:
        text = path.read_bytes()
        with reading(path):
            content = unsealed(text, _FORMAT)
            for name, value in self._configuration.items():
                require_same(name, content["configuration"].get(name), value)
            reader = self._reader(content)
            self.population, members, famous = (
                list(map(reader.item, content[name])) for name in ("population", "members", "hall")
            )
            self._seed, self._n_logged, self._n_barren = map(int, content["progress"])
            self._memory = Memory.read(content["results"])
            fill_log(self.logbook, content["log"])
        self._begin(members)
        if isinstance(self.halloffame, tools.HallOfFame):
            halls.restore(self.halloffame, famous)

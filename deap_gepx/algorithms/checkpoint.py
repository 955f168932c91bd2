"""Checkpoints: a zip of arrays and one JSON document. docs/formats.md gives the format."""

import copy
import functools
import json
import math
import random
import sys
import warnings
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from deap import tools

from deap_gepx.algorithms import halls
from deap_gepx.algorithms.audit import OTHER_MACHINE, Verdict, seeded_scores, spread, verdict_on
from deap_gepx.algorithms.budget import Budget
from deap_gepx.algorithms.loop import Loop, State
from deap_gepx.algorithms.memory import Memory
from deap_gepx.algorithms.pools import ArrayPool, ListPool, Pool, first_of, pool_of
from deap_gepx.algorithms.revision import Change
from deap_gepx.evaluation.agreement import agree
from deap_gepx.evaluation.evaluator import Evaluator, evaluator_in, evaluators_in
from deap_gepx.genomes.genome import Individual, Pset, layout_of, set_layout
from deap_gepx.genomes.population import Population
from deap_gepx.io.saved import Reader, Writer, reading, sealed, unsealed
from deap_gepx.io.tables import Refusal, describe_layout, describe_table
from deap_gepx.io.values import Json, decode, encode, read_arrays, replacing
from deap_gepx.operators.dispatch import Composite, Wrapper
from deap_gepx.primitives.table import code_digest

_FORMAT = "deap_gepx checkpoint"
_ARRAYS = ("sites", "lengths", "wvalues", "sizes")
# How many stochastic individuals are saved with scores under a fixed seed.
_PROBES = 4
_AFRESH = "Delete it or give another path to start afresh"


class Snapshot(NamedTuple):
    """A run between two generations."""

    state: State
    generation: int = -1
    n_evals: int = 0
    best: float = -math.inf  # the best weighted first objective so far
    improved_at: int = 0
    generators: Any = None
    champion: Individual = None  # the best so far, if the fitness has an order of its own
    next_contest: int = 0  # for the hall of fame, as a count of evaluations
    change: Change = Change.NOTHING
    # What a callback went on to register. No file can hold that, so resuming calls it again.
    pending: Sequence[str] = ()


class Describer:
    """Describes toolbox entries by what decides their behaviour."""

    def __init__(self) -> None:
        self.code: list[str] = []
        self.pset: Pset = None

    def __call__(self, value: object) -> Json:
        if isinstance(value, functools.partial):
            options = {name: self(each) for name, each in sorted(value.keywords.items())}
            return [self(value.func), *map(self, value.args), options]
        if isinstance(value, random.Random | np.random.Generator):
            raise ValueError(
                "a checkpoint cannot save an operator's own rng=; use random.seed instead"
            )
        if isinstance(value, Wrapper):
            return [value.around.__name__, self(value.operator)]
        if isinstance(value, Composite):
            return [type(value).__name__, *map(self, value.parts())]
        if isinstance(value, Evaluator):
            self.pset = self.pset or value.pset
            return value.description()
        if hasattr(value, "mapping") and hasattr(value, "arguments"):
            self.pset = self.pset or value
            return list(value.mapping)
        try:
            return encode(value)
        except TypeError:
            self.code.append(code_digest(value))
            return getattr(value, "__name__", type(value).__name__)


def describe_log(logbook: tools.Logbook) -> dict[str, Json]:
    chapters = {name: describe_log(chapter) for name, chapter in logbook.chapters.items()}
    return {"records": encode(list(logbook)), "chapters": chapters}


def fill_log(logbook: tools.Logbook, described: dict[str, Json]) -> None:
    logbook.extend(decode(described["records"]))
    for name, chapter in described["chapters"].items():
        fill_log(logbook.chapters[name], chapter)


def require_same(name: str, saved: Json, value: Json) -> None:
    if saved != value:
        raise Refusal(
            f"it is from a run with another {name}: {saved!s:.200}, and not {value!s:.200}. "
            f"{_AFRESH}"
        )


class Checkpoint:
    def __init__(self, run: Any, loop: Loop, pools: list[Pool], budget: Budget) -> None:
        """The path, the statistics, the log and the hall of fame are those of the `Run`."""
        path, stats, hall = run.checkpoint, run.stats, run.halloffame
        self._path, self._run, self._loop, self._budget = Path(path), run, loop, budget
        self._written: Snapshot | None = None
        self._is_failing = False
        if not (folder := self._path.parent).is_dir():
            raise FileNotFoundError(f"checkpoint={str(path)!r}: there is no folder {folder}")
        self._model, self._clone = first_of(pools[0]), loop.toolbox.clone
        describe, layout = Describer(), layout_of(self._model)
        self._table, self._first_operators = layout and layout.table, loop.operators()
        hall_kind = None if hall is None else [type(hall).__name__, getattr(hall, "maxsize", None)]
        self._configuration = {
            "loop": type(loop).__name__,
            "population size": [len(pool) for pool in pools],
            "fitness weights": encode(list(map(float, pools[0].weights))),
            "genome": layout and describe_layout(layout),
            "primitive set": layout and describe_table(layout.table),
            "stats": stats and list(stats.fields),
            "hall of fame": hall_kind,
            **{name: describe(value) for name, value in loop.settings().items()},
            **{f"toolbox.{a}": describe(each) for a, each in self._first_operators.items()},
        }
        self._saved_operators: dict[str, Json] = {}
        meanings = [code_digest(entry.value) for entry in layout.table.entries] if layout else []
        # Bytecode is comparable only within one version of Python.
        self._code = {sys.implementation.cache_tag: describe.code + meanings}
        for function in vars(loop.toolbox).values():  # trees need their set, wherever it is
            if describe.pset is None and isinstance(function, functools.partial):
                describe(function)
        self._pset = describe.pset or loop.scorer.pset
        self._descriptions: dict[Evaluator, str] = {}
        self._first_evaluators = self._evaluators()

    def _evaluators(self) -> list[str]:
        """Describe the Evaluators that the toolbox's `evaluate` holds now."""
        known, evaluate = self._descriptions, self._loop.toolbox.evaluate
        self._descriptions = {
            each: known.get(each) or json.dumps(each.description())
            for each in ([] if evaluator_in(evaluate) else evaluators_in(evaluate))
        }
        return sorted(set(self._descriptions.values()))

    def _operators(self, aliases: Sequence[str]) -> dict[str, Json]:
        described = {a: Describer()(getattr(self._loop.toolbox, a)) for a in aliases}
        return json.loads(json.dumps(described))

    def check_operators(self, excused: Container[str]) -> None:
        """Refuse a toolbox that lacks what callbacks had registered in the saved run."""
        for alias, value in self._operators(list(self._saved_operators)).items():
            if alias not in excused and value != (saved := self._saved_operators[alias]):
                raise ValueError(
                    f"cannot use {self._path}: a callback had registered another toolbox.{alias}, "
                    f"{saved!s:.200}. Register that before resuming. {_AFRESH}"
                )

    def _probes(self, now: Snapshot, writer: Writer) -> dict[str, Json] | None:
        """Describe a few stochastic individuals with scores that can be repeated."""
        pool, scorer = self._loop.reported(now.state), self._loop.scorer
        if scorer.rescores or not scorer.is_stochastic(self._model) or now.change >= Change.MEMBERS:
            return None
        chosen = pool.take(spread(pool, _PROBES))
        scores = seeded_scores(chosen, scorer)
        return {"items": list(map(writer.item, chosen.individuals())), "wvalues": encode(scores)}

    def write(self, now: Snapshot) -> None:
        """Save the run. If the disk does not take it, warn and keep the file that is there."""
        if now is self._written:
            return
        writer, arrays, pools = Writer(), {}, dict[str, Json]()
        for name, pool in now.state.pools.items():
            if isinstance(pool, ListPool):
                pools[name] = {"items": list(map(writer.item, pool.members))}
                continue
            extras = None if pool.extras is None else encode(pool.extras.tolist())
            pools[name] = {"layout": writer.layout(pool.population.layout), "extras": extras}
            own = (pool.population.sites, pool.population.lengths, pool.wvalues, pool.known_sizes)
            arrays.update({f"{name}.{part}": array for part, array in zip(_ARRAYS, own)})
        content = {
            "configuration": self._configuration,
            "code": self._code,
            "progress": encode(list(now[1:6])),
            "pools": pools,
            "seed": now.state.seed,
            "log": describe_log(self._run.logbook),
            "hall": list(map(writer.item, self._run.halloffame or ())),
            # A callback may have exchanged them, and a script resumes with either.
            "evaluators": [self._first_evaluators, self._evaluators()],
            "probes": self._probes(now, writer),
            "champion": None if now.champion is None else writer.item(now.champion),
            "next contest": now.next_contest,
            "change": int(now.change),
            "registered": self._operators(self._loop.replaced_since(self._first_operators)),
            "pending": list(now.pending),
            "results": (self._loop.memory or Memory()).described(),
            **writer.shared(),
        }
        if self._written is None and isinstance(pool, ListPool):  # fail now, not when resuming
            self._reader(content).item(pools[name]["items"][0])  # type: ignore[index]
        document = np.frombuffer(sealed(content, _FORMAT), np.uint8)
        try:
            with self._budget, replacing(self._path) as file:
                np.savez(file, document=document, **arrays)  # type: ignore[arg-type]
        except OSError as error:
            if not self._is_failing:
                warnings.warn(
                    f"cannot write the checkpoint {self._path} ({error}): the run goes on and "
                    "will try again, and any earlier file is as it was",
                    stacklevel=2,
                )
            self._is_failing = True
        else:
            self._written, self._is_failing = now, False

    def _reader(self, content: dict[str, Json]) -> Reader:
        return Reader(content, type(self._model), self._pset, self._table)

    def _check_configuration(self, content: dict[str, Json]) -> None:
        saved, is_restored = content["configuration"], False
        self._saved_operators = content.get("registered", {})
        for name, value in json.loads(json.dumps(self._configuration)).items():
            registered = self._saved_operators.get(name.removeprefix("toolbox."), ())
            if saved.get(name) != value == registered:
                is_restored = True
            else:
                require_same(name, saved.get(name), value)
        ((tag, code),) = self._code.items()
        # The set's digests come last. An operator that the script has restored has other code.
        start = -len(self._table.entries) if is_restored and self._table else 0
        is_comparable = bool(start) or not is_restored
        if is_comparable and content["code"].get(tag, code)[start:] != code[start:]:
            raise Refusal("it is from a run with other code in the toolbox or the primitive set")
        if self._first_evaluators not in content.get("evaluators", [self._first_evaluators]):
            raise Refusal(
                "it is from a run with another Evaluator inside toolbox.evaluate: "
                f"{content['evaluators'][0]!s:.200}, and not {self._first_evaluators!s:.200}. "
                f"{_AFRESH}"
            )

    def _verdict(
        self, now: Snapshot, famous: list[Individual], probes: tuple[Pool, np.ndarray] | None
    ) -> Verdict:
        """Score saved individuals again, which shows changes that no description would."""
        scorer = self._loop.scorer
        # The user has said that scores change, or that they repeat and are too dear to check.
        if scorer.rescores or (self._loop.memory is not None and not scorer.evaluator):
            return Verdict.SAME
        if probes is not None:
            pool, wvalues = probes
            scores = seeded_scores(pool, scorer)
            if agree(wvalues, scores, OTHER_MACHINE).all():
                return Verdict.SAME
            if agree(scores, seeded_scores(pool, scorer)).all():
                return Verdict.OTHER
        if now.change is Change.PROBLEM:  # the hall has yet to be scored again
            famous = []
        pools = [pool_of(famous, self._clone)] if famous else []
        pools += [pool for name, pool in now.state.pools.items() if name != "everyone"]
        return verdict_on(pools, scorer)

    def _read_pool(
        self, name: str, described: dict[str, Json], reader: Reader, archive: dict[str, np.ndarray]
    ) -> Pool:
        if "items" in described:
            return ListPool(list(map(reader.item, described["items"])), self._clone)
        sites, lengths, wvalues, sizes = (archive[f"{name}.{part}"] for part in _ARRAYS)
        layout = reader.layouts[described["layout"]]
        layout.check(sites, lengths)
        if (
            wvalues.shape != (len(sites), len(self._model.fitness.weights))
            or sizes.shape != lengths.shape
            or not wvalues.dtype == sizes.dtype == np.float64
        ):
            raise ValueError("its arrays are of unequal lengths")
        extras = described["extras"] and np.array(decode(described["extras"]), object)
        model = copy.copy(self._model)
        set_layout(model, layout)  # which has moved on, if there are substructures
        return ArrayPool(model, Population(layout, sites, lengths), wvalues, sizes, extras)

    def read(self) -> Snapshot | None:
        """Restore the log, the hall and the random generators, if there is a file to resume."""
        if not self._path.exists():
            return None
        file, hall = self._path.read_bytes(), self._run.halloffame
        with reading(self._path):
            archive = read_arrays(file)
            content = unsealed(archive["document"].tobytes(), _FORMAT)
            self._check_configuration(content)
            reader = self._reader(content)
            pools = {
                name: self._read_pool(name, each, reader, archive)
                for name, each in content["pools"].items()
            }
            champion, probes = content.get("champion"), content.get("probes")
            now = Snapshot(State(pools, content["seed"]), *decode(content["progress"]))._replace(
                champion=champion and reader.item(champion),
                next_contest=int(content.get("next contest", 0)),
                change=Change(content.get("change", 0)),
                pending=content.get("pending", ()),
            )
            famous = list(map(reader.item, content["hall"]))
            if probes is not None:
                items = list(map(reader.item, probes["items"]))
                probes = pool_of(items, self._clone), decode(probes["wvalues"])
            results = Memory.read(content.get("results", {}))
            # Nothing changes until all is known to be sound.
            fill_log(tools.Logbook(), content["log"])
        self.check_operators(excused=now.pending)
        verdict = Verdict.SAME if "evaluate" in now.pending else self._verdict(now, famous, probes)
        with self._budget:
            if verdict is Verdict.OTHER:
                raise ValueError(
                    f"cannot use {self._path}: it is from another problem, as toolbox.evaluate no "
                    f"longer gives its individuals the fitness that they were saved with. {_AFRESH}"
                )
            fill_log(self._run.logbook, content["log"])
            if hall is not None:
                halls.restore(hall, famous)
            if self._loop.memory is not None:
                self._loop.memory.update(results)
            random.setstate(now.generators[0])
            np.random.set_state(now.generators[1])
        self._written = now
        if verdict is Verdict.NEAR:
            return now._replace(state=self._loop.invalidated(now.state), change=Change.PROBLEM)
        return now

"""Selection against DEAP, tuning against Operon, and how reliably tuning finds constants."""

import copy
import random
import re
import time

import numpy as np
import pyoperon
from common import INPUTS, MIXED, OperonTable, expressions, fastest, report, table
from deap import base, creator, tools

import deap_gepx as gx


def scored(values):
    fitness = type("Fitness", (base.Fitness,), {"weights": (-1.0,) * values.shape[1]})
    return [type("Holder", (), {"fitness": fitness(tuple(row))}) for row in values.tolist()]


def selection():
    pset = gx.PrimitiveSet(INPUTS, MIXED)
    programs = [gx.Program.from_prefix(s, pset) for s in expressions(1000, 15, True).values()]
    population = scored(gx.Evaluator(*table(1000)).errors(programs))
    (ours,) = fastest(lambda: gx.selLexicase(population, 1000, epsilon="dynamic"))
    started = time.perf_counter()
    tools.selAutomaticEpsilonLexicase(population, 1000)
    report("dynamic epsilon-lexicase, 1000 × 1000", ours, time.perf_counter() - started, 100)
    population = scored(np.random.default_rng(0).random((2000, 2)))
    selectors = (gx.selNSGA2, tools.selNSGA2)
    times = fastest(
        *(lambda select=select: select(population, 1000) for select in selectors), rounds=2
    )
    report("selNSGA2, 1000 of 2000, two objectives", *times, 50)


def tuning():
    """Both sides fit the same constants, which are about two fifths of the leaves."""
    (X, y), rng = table(1000), random.Random(0)
    pset, peer = gx.PrimitiveSet(INPUTS, MIXED), OperonTable(X, y)
    evaluator, pairs = gx.Evaluator(X, y, n_jobs=1), []
    for text in expressions(300, 31, True):
        text = re.sub("X[45]", lambda _: f"{rng.uniform(0.5, 2):.3f}", text)
        chromosome, tree = (
            gx.PrefixChromosome.from_expression(text, pset, length=31),
            peer.parse(text),
        )
        nodes = tree.Nodes
        for node in nodes:
            node.Optimize = node.IsConstant
        if evaluator(chromosome)[0] < 1e6 and any(node.IsConstant for node in nodes):
            pairs.append((chromosome, pyoperon.Tree(nodes).UpdateNodes()))
    assert all(
        np.count_nonzero(ours.constants) == theirs.CoefficientsCount for ours, theirs in pairs
    )

    problem, dispatch = pyoperon.Problem(peer.dataset), pyoperon.DispatchTable()
    problem.TrainingRange = problem.TestRange = peer.rows
    problem.Target = peer.dataset.Variables[-1]
    problem.InputHashes = [peer.hashes[name] for name in INPUTS]
    generator = pyoperon.RandomGenerator(0)
    for iterations in (1, 5):
        optimizer = pyoperon.LMOptimizer(dispatch, problem, max_iter=iterations)
        tune = pyoperon.CoefficientOptimizer(optimizer)

        def ours(iterations=iterations):
            copies = [copy.deepcopy(chromosome) for chromosome, _ in pairs]
            return [gx.mutTune(c, evaluator=evaluator, iterations=iterations)[0] for c in copies]

        def in_arrays(iterations=iterations):
            toolbox = base.Toolbox()
            toolbox.register("evaluate", evaluator)
            toolbox.register("select", lambda individuals, k: individuals)
            toolbox.register("tune", gx.mutTune, evaluator=evaluator, iterations=iterations)
            population = [creator.Individual(chromosome) for chromosome, _ in pairs]
            gx.eaGEP(population, toolbox, 1, mutations={"tune": 1}, crossovers={}, elites=0)

        def theirs(tune=tune):
            return [tune(generator, tree)[0] for _, tree in pairs]

        *times, peer_time = fastest(ours, in_arrays, theirs)
        report(
            f"{iterations} tuning iterations on {len(pairs)} expressions, one by one",
            times[0],
            peer_time,
            2,
        )
        report("    in one generation of eaGEP, scoring included", times[1], peer_time, 2)
        errors = [
            np.mean((pyoperon.Evaluate(t, peer.dataset, peer.rows) - y) ** 2) for t in theirs()
        ]
        print(
            f"    median error: ours {np.median(evaluator.batch(ours())):.3f}, "
            f"Operon {np.nanmedian(errors):.3f}"
        )


def finding_constants():
    x, a = np.linspace(-10, 10, 21), np.random.default_rng(0).uniform(-1, 1, 20)
    arithmetic = ["add", "sub", "mul", "div"]
    for name, inputs, y, functions in [
        ("1964 + 9x² + 11x", x, 1964 + 9 * x**2 + 11 * x, arithmetic),
        ("x³ - 0.3x² - 0.4x - 0.6", x, x**3 - 0.3 * x**2 - 0.4 * x - 0.6, arithmetic),
        (
            "4.251a² + ln(a²) + 7.243exp(a)",
            a,
            4.251 * a**2 + np.log(a**2) + 7.243 * np.exp(a),
            [*arithmetic, "log", "exp", "sqrt", "sin"],
        ),
    ]:
        pset, evaluator = (
            gx.PrimitiveSet(1, functions, ephemeral=(-1, 1)),
            gx.Evaluator(inputs, y, n_jobs=1),
        )
        toolbox = base.Toolbox()
        toolbox.register("evaluate", evaluator)
        toolbox.register("select", gx.selTournament)
        toolbox.register("mutate", gx.mutSubtree)
        toolbox.register("mate", gx.cxSubtree)
        toolbox.register("tune", gx.mutTune, evaluator=evaluator)
        found, seconds = 0, []
        for seed in range(20):
            random.seed(seed)
            started, best = time.perf_counter(), tools.HallOfFame(1)
            population = [
                creator.Individual.random(pset, 9, genes=3, linker="linear") for _ in range(500)
            ]
            mutations = {"mutate": 0.7, "tune": gx.Schedule(rate=0.1)}
            gx.eaGEP(
                population,
                toolbox,
                None,
                mutations=mutations,
                halloffame=best,
                max_time=2,
                target=1e-18,
            )
            seconds.append(time.perf_counter() - started)
            found += np.abs(gx.compile(best[0])(inputs) / y - 1).max() < 1e-6
        print(f"{name}: found in {found} of 20 runs (target 18), median {np.median(seconds):.2f} s")


if __name__ == "__main__":
    creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
    creator.create("Individual", gx.PrefixChromosome, fitness=creator.FitnessMin)
    tuning()
    finding_constants()
    selection()

"""Table 2 of Ferreira (2001), arXiv:cs/0102027, and the genomes compared on the same budget."""

import functools
import random
import time

import numpy as np
from deap import base, creator

import deap_gepx as gx

RUNS = 200
pset = gx.PrimitiveSet(["a"], ["add", "sub", "mul", "div"])
creator.create("FitnessMax", base.Fitness, weights=(1.0,))
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Karva", gx.KarvaChromosome, fitness=creator.FitnessMax)


def success_rate(evaluator, perfect, size, ngen, genes, indpb, crossover_rates):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluator)
    toolbox.register("select", gx.selRoulette)
    toolbox.register("mutate", gx.mutPoint, indpb=indpb)
    toolbox.register("insert", gx.mutIS)
    toolbox.register("root", gx.mutRIS)
    toolbox.register("transpose", gx.mutGeneTranspose)
    toolbox.register("one_point", gx.cxNPoint, n=1)
    toolbox.register("two_point", gx.cxNPoint, n=2)
    toolbox.register("gene", gx.cxGene)
    mutations = {"mutate": 1.0, "insert": 0.1, "root": 0.1, "transpose": 0.1}
    crossovers = dict(zip(("one_point", "two_point", "gene"), crossover_rates))
    successes = 0
    for seed in range(RUNS):
        random.seed(seed)
        population = [creator.Karva.random(pset, head=6, genes=genes) for _ in range(size)]
        _, log = gx.eaGEP(
            population, toolbox, ngen, mutations=mutations, crossovers=crossovers, target=perfect
        )
        successes += log.stop_reason == "target"
    return successes / RUNS


def table_two():
    started = time.perf_counter()
    a = np.array([2.81, 6, 7.043, 8, 10, 11.38, 12, 14, 15, 20])
    evaluator = gx.Evaluator(a, a**4 + a**3 + a**2 + a, gx.SelectionRange(100, 0.01))
    rate = success_rate(evaluator, 1000, 30, 50, 3, 0.051, (0.2, 0.5, 0.1))
    print(f"quartic: {rate:.3f}  (published 1.00, target 0.95)")
    a = np.arange(1, 11)
    sequence = 5 * a**4 + 4 * a**3 + 3 * a**2 + 2 * a + 1
    evaluator = gx.Evaluator(a, sequence, gx.SelectionRange(20, 1e-9, relative=True))
    rate = success_rate(evaluator, 200, 50, 100, 7, 0.022, (0.7, 0.1, 0.1))
    print(f"sequence: {rate:.3f}  (published 0.83, target 0.72)")
    print(f"{2 * RUNS} runs in {time.perf_counter() - started:.1f} s  (target 60)")


def problems():
    x = np.linspace(-1, 1, 20)
    X = np.random.default_rng(0).uniform(0.5, 2, (50, 3))
    bits = (np.arange(64)[:, None] >> np.arange(6)) & 1
    arithmetic = ["add", "sub", "mul", "div"]
    yield "quartic", gx.PrimitiveSet(1, arithmetic), x, x**4 + x**3 + x**2 + x
    yield "sextic", gx.PrimitiveSet(1, arithmetic), x, x**6 - 2 * x**4 + x**2
    rational = X[:, 0] * X[:, 1] / (X[:, 0] + X[:, 2]) + np.sin(X[:, 1])
    yield "rational", gx.PrimitiveSet(3, [*arithmetic, "sin", "exp"]), X, rational
    multiplexer = bits[np.arange(64), 2 + bits[:, 0] + 2 * bits[:, 1]]
    yield "6-multiplexer", gx.PrimitiveSet(6, ["and_", "or_", "not_", "if_"]), bits, multiplexer


def genomes(largest_arity):
    """One gene of about 31 symbols each."""
    yield "Karva", gx.KarvaChromosome, {"head": 30 // largest_arity}, False
    yield "prefix, keepValid", gx.PrefixChromosome, {"length": 31}, True
    for repair in ("pass", "pad"):
        yield f"prefix, {repair}", gx.PrefixChromosome, {"length": 31, "repair": repair}, False
        for spare in ("wrap", "drop"):
            options = {"length": 31, "repair": repair, "spare": spare}
            yield f"binary, {repair}, {spare}", gx.BinaryChromosome, options, False


def compare_genomes():
    rows = {}
    for _, symbols, X, y in problems():
        arity = max(primitive.arity for primitive in symbols.primitives[object])
        for name, kind, options, keep_valid in genomes(arity):
            cls = creator.MetaCreator("Individual", kind, {"fitness": creator.FitnessMin})
            make, toolbox = functools.partial(cls.random, symbols, **options), base.Toolbox()
            toolbox.register("evaluate", gx.Evaluator(X, y))
            toolbox.register("select", gx.selTournament)
            toolbox.register("mutate", gx.mutPoint, indpb=2 / len(make()))
            toolbox.register("shift", gx.mutRIS if name == "Karva" else gx.mutRotate)
            toolbox.register("mate", gx.cxNPoint, n=2)
            for alias in ("mutate", "shift", "mate") if keep_valid else ():
                toolbox.decorate(alias, gx.keepValid)
            successes = 0
            for seed in range(100):
                random.seed(seed)
                population, rates = [make() for _ in range(500)], {"mutate": 1.0, "shift": 0.1}
                log = gx.eaGEP(population, toolbox, 100, mutations=rates, target=1e-20)[1]
                successes += log.stop_reason == "target"
            rows.setdefault(name, []).append(successes)
    print("\n| Genome |", " | ".join(name for name, *_ in problems()), "| mean |")
    for name, counts in rows.items():
        print(f"| {name} |", " | ".join(map(str, counts)), f"| {np.mean(counts):.0f} |")


if __name__ == "__main__":
    table_two()
    compare_genomes()

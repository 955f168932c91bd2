"""`eaGEP` against geppy and Operon, and how it scales."""

import functools
import itertools
import operator
import random
import time
import tracemalloc

import geppy
import numpy as np
from common import ARITHMETIC, INPUTS, fastest, report, table, without_shortcuts
from deap import base, creator, tools
from pyoperon.sklearn import SymbolicRegressor as Operon

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Karva", gx.KarvaChromosome, fitness=creator.FitnessMin)
creator.create("Geppy", geppy.Chromosome, fitness=creator.FitnessMin)

x = np.arange(-10, 10) / 10
quartic = x**4 + x**3 + x**2 + x
MUTATIONS = {"mutate": 1.0, "invert": 0.1, "insert": 0.1, "root": 0.1, "transpose": 0.1}
CROSSOVERS = {"one_point": 0.3, "two_point": 0.2, "gene": 0.1}


def karva(pset):
    return creator.Karva.random(pset, 7, genes=3)


def long_karva(pset):
    """Evolves expressions about as large as Operon's."""
    return creator.Karva.random(pset, 5, genes=11)


def evolve(pset, evaluator, n, ngen, make=karva, seed=0):
    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluator)
    toolbox.register("select", gx.selTournament, tournsize=3)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05 * 45 / len(make(pset)))
    toolbox.register("invert", gx.mutInvert)
    toolbox.register("insert", gx.mutIS)
    toolbox.register("root", gx.mutRIS)
    toolbox.register("transpose", gx.mutGeneTranspose)
    toolbox.register("one_point", gx.cxNPoint, n=1)
    toolbox.register("two_point", gx.cxNPoint, n=2)
    toolbox.register("gene", gx.cxGene)
    population = [make(pset) for _ in range(n)]
    return gx.eaGEP(population, toolbox, ngen, mutations=MUTATIONS, crossovers=CROSSOVERS)[1]


def evolve_with_geppy(seed):
    def pdiv(a, b):
        return np.divide(a, b, out=np.ones(20), where=b != 0)

    def evaluate(individual):
        # Whole columns are geppy's fastest way.
        return (np.mean((geppy.compile_(individual, pset)(x) - quartic) ** 2),)

    pset = geppy.PrimitiveSet("Main", ["x"])
    for function in (operator.add, operator.sub, operator.mul, pdiv):
        pset.add_function(function, 2)
    for function in (operator.neg, np.cos, np.sin):
        pset.add_function(function, 1)
    random.seed(seed)
    toolbox = geppy.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mut_uniform", geppy.mutate_uniform, pset=pset, ind_pb=0.05, pb=1)
    toolbox.register("mut_invert", geppy.invert, pb=0.1)
    toolbox.register("mut_is", geppy.is_transpose, pb=0.1)
    toolbox.register("mut_ris", geppy.ris_transpose, pb=0.1)
    toolbox.register("mut_gene", geppy.gene_transpose, pb=0.1)
    toolbox.register("cx_1p", geppy.crossover_one_point, pb=0.3)
    toolbox.register("cx_2p", geppy.crossover_two_point, pb=0.2)
    toolbox.register("cx_gene", geppy.crossover_gene, pb=0.1)
    population = [
        creator.Geppy(lambda: geppy.Gene(pset, 7), 3, lambda a, b, c: a + b + c)
        for _ in range(1000)
    ]
    return geppy.gep_simple(population, toolbox, 40, n_elites=1, verbose=False)[0]


def against_geppy():
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "pdiv", "neg", "cos", "sin"])
    evaluator, times, sizes = gx.Evaluator(x, quartic, n_jobs=1), [], []
    for seed in range(5):
        run = functools.partial(evolve, pset, evaluator, 1000, 40, seed=seed)
        started = time.perf_counter()
        population = evolve_with_geppy(seed)
        times.append((time.perf_counter() - started, *fastest(run)))
        lengths = [2 + sum(len(gene.kexpression) for gene in each) for each in population]
        sizes.append((np.mean(lengths), run()[-1]["size"]))
    report("the quartic, Karva, against geppy", *np.mean(times, axis=0)[::-1], 100)
    print("    final mean size: geppy {:.1f}, ours {:.1f}".format(*np.mean(sizes, axis=0)))


def against_operon(n_rows, ngen):
    X, y = table(n_rows)
    peer = Operon(
        allowed_symbols="add,sub,mul,div,constant,variable",
        population_size=1000,
        generations=ngen,
        max_evaluations=10**9,
        max_length=50,
        n_threads=1,
        random_state=0,
    )
    (seconds,) = fastest(lambda: peer.fit(X, y), rounds=1)
    # Its last generation's mean length stands for the whole run, which favours Operon.
    size = np.mean([each.Genotype.Length for each in peer.individuals_[:1000]])
    rate = peer.stats_["evaluation_count"] / seconds
    print(f"{n_rows} rows. Operon: {rate:,.0f} evaluations/s at size {size:.1f}")
    pset = gx.PrimitiveSet(INPUTS, ARITHMETIC, ephemeral=(-1, 1))
    for make, dtype in itertools.product((long_karva, karva), ("float32", "float64")):

        def run(make=make, dtype=dtype):
            return evolve(pset, gx.Evaluator(X, y, dtype=dtype, n_jobs=1), 1000, ngen, make)

        (usual,), (counts, sizes) = fastest(run, rounds=2), run().select("nevals", "size")
        (seconds,) = fastest(without_shortcuts(run), rounds=2)
        ours, own_size = sum(counts) / seconds, np.average(sizes, weights=counts)
        corrected = f"corrected {ours * own_size / (rate * size):.1f}×  (target 5×)"
        print(f"    {make.__name__}, {dtype}: {ours:,.0f} at size {own_size:.1f}; {corrected}")
        print(f"        our shortcuts make the run {seconds / usual:.2f}× faster")


def scaling():
    pset, evaluator = gx.PrimitiveSet(["x"], ARITHMETIC), gx.Evaluator(x, quartic, n_jobs=1)
    small, large = fastest(
        *(lambda n=n: evolve(pset, evaluator, n, 40) for n in (10_000, 100_000)), rounds=2
    )
    print(f"population 100,000 takes {large / small:.1f}× the time of 10,000  (target 12×)")
    tracemalloc.start()
    for ngen in (1000, 10_000):
        tracemalloc.reset_peak()
        log = evolve(pset, evaluator, 1000, ngen)
        with_log, peak = tracemalloc.get_traced_memory()
        del log
        size = with_log - tracemalloc.get_traced_memory()[0]
        print(f"{ngen} generations: {(peak - size) / 1e6:.1f} MB + log {size / 1e6:.1f} MB")


if __name__ == "__main__":
    against_geppy()
    for n_rows, ngen in [(100, 100), (1000, 50), (10_000, 30)]:
        against_operon(n_rows, ngen)
    scaling()

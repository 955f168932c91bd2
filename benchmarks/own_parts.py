"""What users write themselves: a compiled operator, and the genome of examples/cartesian.py."""

import random
import runpy
from pathlib import Path

import numpy as np
from common import ARITHMETIC, fastest, report
from deap import base

import deap_gepx as gx
from deap_gepx.genomes.population import Population


@gx.mutation
def invert(gene, rng):
    """As `gx.mutInvert`."""
    one, other = rng.integers(gene.head), rng.integers(gene.head - 1)
    other += other >= one
    first, last = min(one, other), max(one, other)
    for k in range((last - first + 1) // 2):
        a, b = first + k, last - k
        gene.symbols[a], gene.symbols[b] = gene.symbols[b], gene.symbols[a]
        gene.constants[a], gene.constants[b] = gene.constants[b], gene.constants[a]


@gx.crossover
def one_point(one, other, rng):
    """As `gx.cxNPoint`."""
    for k in range(rng.integers(1, len(one.symbols)), len(one.symbols)):
        one.symbols[k], other.symbols[k] = other.symbols[k], one.symbols[k]
        one.constants[k], other.constants[k] = other.constants[k], one.constants[k]


def operators(length):
    pset, x = gx.PrimitiveSet(1, ARITHMETIC, ephemeral=(-1, 1)), np.linspace(1, 2, 20)
    made = gx.make_toolbox(
        gx.PrefixChromosome, pset, gx.Evaluator(x, x**3, n_jobs=1), length=length
    )
    population = made.population(1000)
    rows = Population.of(population).whole()
    pairs = list(zip(population[::2], population[1::2]))
    ways = {
        "mutation, one by one": lambda mutate, _: [mutate(each) for each in population],
        "crossover, one by one": lambda _, mate: [mate(*pair) for pair in pairs],
        "mutation, in arrays": lambda mutate, _: mutate(rows),
        "crossover, in arrays": lambda _, mate: mate(rows.part(0, 500), rows.part(500, 1000)),
        "both, in a run of eaGEP": lambda mutate, mate: run(mutate, mate),
    }

    def run(mutate, mate):
        toolbox = base.Toolbox()
        toolbox.evaluate, toolbox.select = made.evaluate, gx.selTournament
        toolbox.mutate, toolbox.mate = mutate, mate
        gx.eaGEP(list(population), toolbox, 50, progress=False)

    for name, way in ways.items():
        times = fastest(
            lambda way=way: way(invert, one_point), lambda way=way: way(gx.mutInvert, gx.cxNPoint)
        )
        print(
            f"a user's {name}, length {length}: {times[0] / times[1]:.2f} times a built-in's time"
        )


def cartesian():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "cartesian.py"))
    genomes = [example["Cartesian"](map(random.randrange, example["BOUNDS"])) for _ in range(500)]
    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 200))
    evaluator = gx.Evaluator(np.column_stack([a, b]), a * b, n_jobs=1)
    functions = np.add, np.subtract, np.multiply, lambda p, q: np.where(q == 0, 1.0, p / q)

    def in_numpy(genome):
        """Only the nodes that reach the output are run, each once."""
        values = {0: a, 1: b}

        def value(address):
            if address not in values:
                function, first, second = genome[3 * address - 6 : 3 * address - 3]
                values[address] = functions[function](value(first), value(second))
            return values[address]

        return np.mean(np.square(value(genome[-1]) - a * b))

    with np.errstate(all="ignore"):
        assert np.allclose(evaluator.batch(genomes)[:, 0], list(map(in_numpy, genomes)))
        times = fastest(lambda: gx.map(evaluator, genomes), lambda: list(map(in_numpy, genomes)))
    report("Cartesian GP, 500 genomes on 200 rows, against NumPy", *times, 4)


if __name__ == "__main__":
    random.seed(0)
    for length in (16, 48):
        operators(length)
    cartesian()

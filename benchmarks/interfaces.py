"""Time every public function at three sizes, and our operators against DEAP's.

Each figure is microseconds per individual, so a row that does not rise grows linearly.
"""

import copy
import functools
import random
import tempfile
from pathlib import Path

from common import INPUTS, MIXED, fastest, table
from deap import base, creator, gp, tools

import deap_gepx as gx

partial = functools.partial
pset = gx.PrimitiveSet(INPUTS, MIXED, [1, 2, 3], ephemeral=(-1, 1))
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
for kind in (
    gx.PrefixChromosome,
    gx.BinaryChromosome,
    gx.KarvaChromosome,
    gx.RegisterMachine,
    gp.PrimitiveTree,
    list,
):
    creator.create(kind.__name__, kind, fitness=creator.FitnessMin)
MAKERS = {
    "prefix": lambda n: creator.PrefixChromosome.random(pset, n),
    "binary": lambda n: creator.BinaryChromosome.random(pset, n),
    "Karva": lambda n: creator.KarvaChromosome.random(pset, max(n // 6, 1), genes=3),
    "sequential": lambda n: creator.RegisterMachine.random(
        pset, n, n_connectors=8, order="sequential"
    ),
    "random order": lambda n: creator.RegisterMachine.random(pset, n, n_connectors=8),
    "tree": lambda n: creator.PrimitiveTree(gx.to_tree(gx.PrefixChromosome.random(pset, n), pset)),
    "bit list": lambda n: creator.list(random.choices([0, 1], k=5 * n)),
}


def row(name, sizes, prepare):
    """`prepare(size)` returns a function and the number of individuals that it handles."""
    cells = []
    for size in sizes:
        function, count = prepare(size)
        cells.append(fastest(function, rounds=3)[0] / count * 1e6)
    print(f"{name:<44}" + "".join(f"{cell:>10.2f}" for cell in cells), flush=True)


def each(function, make, n_parents=1):
    def prepare(length):
        groups = [[make(length) for _ in range(n_parents)] for _ in range(60)]
        return lambda: [function(*group) for group in groups], len(groups)

    return prepare


def by_length():
    lengths, evaluate = (8, 40, 400), gx.Evaluator(*table(100), pset=pset, n_jobs=1)
    print(f"\n{'by genome length':<44}" + "".join(f"{n:>10}" for n in lengths))
    point = partial(gx.mutPoint, indpb=0.02)
    for kind, make in MAKERS.items():
        is_ours = kind not in ("tree", "bit list")
        calls = {"clone": copy.deepcopy, "Evaluator": evaluate}
        calls["compile and call"] = lambda each: gx.compile(each, pset)(*[[1.0]] * 5)
        if is_ours:
            row(
                f"{kind}: random",
                lengths,
                lambda n, make=make: (lambda: [make(n) for _ in range(60)], 60),
            )
            calls.update(mutPoint=point, mutRotate=gx.mutRotate, mutConstants=gx.mutConstants)
            calls.update({"size": lambda each: each.size, "str": str, "item": lambda each: each[3]})
            row(f"{kind}: cxNPoint", lengths, each(gx.cxNPoint, make, 2))
            row(f"{kind}: DEAP's cxTwoPoint", lengths, each(tools.cxTwoPoint, make, 2))
            row(
                f"{kind}: DEAP's cxUniform",
                lengths,
                each(partial(tools.cxUniform, indpb=0.1), make, 2),
            )
        if kind not in ("random order", "bit list"):
            calls["mutTune"] = partial(gx.mutTune, evaluator=evaluate, iterations=3)
            calls["to_source"] = partial(gx.to_source, pset=pset)
        if kind == "Karva":
            calls.update(
                {f.__name__: f for f in (gx.mutIS, gx.mutRIS, gx.mutInvert, gx.mutGeneTranspose)}
            )
        if kind == "random order":
            calls.update(mutEffective=gx.mutEffective, mutInsertDelete=gx.mutInsertDelete)
            calls["run"] = lambda machine: machine.run([1.0] * 5)
            row(f"{kind}: cxMultiset", lengths, each(gx.cxMultiset, make, 2))
        for name, function in calls.items():
            row(f"{kind}: {name}", lengths, each(function, make))

    print(f"\n{'ours, then DEAP':<44}" + "".join(f"{n:>10}" for n in lengths))
    regrow = partial(gp.mutUniform, expr=partial(gp.genGrow, min_=0, max_=2), pset=pset)
    for name, function, kind, n_parents in [
        ("cxNPoint, n=2", partial(gx.cxNPoint, n=2), "bit list", 2),
        ("cxNPoint, n=2", partial(gx.cxNPoint, n=2), "binary", 2),
        ("    cxTwoPoint", tools.cxTwoPoint, "bit list", 2),
        ("mutPoint", point, "bit list", 1),
        ("    mutFlipBit", partial(tools.mutFlipBit, indpb=0.02), "bit list", 1),
        ("cxSubtree", gx.cxSubtree, "prefix", 2),
        ("    gp.cxOnePoint", gp.cxOnePoint, "tree", 2),
        ("mutSubtree", gx.mutSubtree, "prefix", 1),
        ("    gp.mutUniform", regrow, "tree", 1),
    ]:
        row(f"{name} ({kind})", lengths, each(function, MAKERS[kind], n_parents))


def by_population():
    sizes, evaluate = (30, 1000, 10_000), gx.Evaluator(*table(100), pset=pset, n_jobs=1)
    print(f"\n{'by population size':<44}" + "".join(f"{n:>10}" for n in sizes))
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxNPoint)
    toolbox.register("mutate", gx.mutPoint, indpb=0.02)

    @functools.cache
    def scored(kind, size):
        population = [MAKERS[kind](30) for _ in range(size)]
        for individual, values in zip(population, gx.map(evaluate, population)):
            individual.fitness.values = values
        return population

    def on_all(name, function, kind="prefix", times=1):
        row(f"{kind}: {name}", sizes, lambda n: (partial(function, scored(kind, n)), n * times))

    for kind in MAKERS:
        on_all("gx.map", partial(gx.map, evaluate), kind)
        if kind != "tree":
            on_all("eaGEP, per generation", lambda p: gx.eaGEP(list(p), toolbox, 5), kind, 5)
    on_all("eaPareto, per generation", lambda p: gx.eaPareto(list(p), toolbox, 5), times=5)
    on_all("errors", evaluate.errors)
    for name, select in {
        "selTournament": gx.selTournament,
        "    DEAP's": partial(tools.selTournament, tournsize=3),
        "selRoulette": gx.selRoulette,
        "selNSGA2": gx.selNSGA2,
        "selLexicase": partial(gx.selLexicase, evaluator=evaluate, epsilon="semi-dynamic"),
    }.items():
        on_all(name, lambda population, select=select: select(population, len(population)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved.json")
        on_all("save and load", lambda population: (gx.save(population, path), gx.load(path)))


def by_rows():
    sizes = (100, 10_000, 1_000_000)
    print(f"\n{'by rows, per 1,000 rows':<44}" + "".join(f"{n:>10}" for n in sizes))
    chromosome = gx.PrefixChromosome.from_expression("sin(1.5*X1)*X2 + X3/(X4 + 0.5)", pset)

    def on_table(name, prepare):
        row(name, sizes, lambda n: (prepare(*table(n)), n / 1000))

    on_table("Evaluator()", lambda X, y: partial(gx.Evaluator, X, y))
    on_table("one individual", lambda X, y: partial(gx.Evaluator(X, y), chromosome))
    on_table("compiled function", lambda X, y: partial(gx.compile(chromosome), *X.T))
    source = {}
    exec(gx.to_source(chromosome), source)
    on_table("    the same in NumPy", lambda X, y: partial(source["formula"], *X.T))
    model = gx.SymbolicRegressor(max_evals=20_000, random_state=0)
    on_table("SymbolicRegressor.fit, 20,000 evaluations", lambda X, y: partial(model.fit, X, y))
    on_table("SymbolicRegressor.predict", lambda X, y: partial(model.predict, X))


if __name__ == "__main__":
    random.seed(0)
    by_length()
    by_population()
    by_rows()

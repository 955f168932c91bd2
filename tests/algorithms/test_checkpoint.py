import multiprocessing
import random
import time

import numpy as np
import pytest
from deap import gp, tools
from support import ARITHMETIC, ROOT, gep_toolbox, individual_class, sample, table

import deap_gepx as gx


def run(case, ngen, path, size=30, rate=0.7, y_shift=0, **control):
    """Return everything that a run leaves behind."""
    random.seed(5)
    pset = gx.PrimitiveSet(2, ARITHMETIC, ephemeral=lambda: np.random.randint(9))
    np.random.seed(5)
    X, y = table()
    toolbox = gep_toolbox(gx.Evaluator(X, y * y * y + y_shift, pset=pset))
    loop, options = gx.eaPareto if case == "pareto" else gx.eaGEP, {"crossovers": {"mate": rate}}
    if case == "tree":
        cls = individual_class(gp.PrimitiveTree)
        population = [cls(gp.genFull(pset, 1, 2)) for _ in range(size)]
        toolbox.register("mate", gp.cxOnePoint)
        toolbox.register("mutate", gp.mutEphemeral, mode="one")
    elif case == "bits":
        cls = individual_class(list)
        population = [cls(random.choices([0, 1], k=30)) for _ in range(size)]
    elif case == "machine":
        population = sample("machine", size, pset, (-1.0,), order="random")
        toolbox.register("mate", gx.cxMultiset, max_length=30)
    elif case == "messy":
        loop, library = gx.eaMessy, gx.SubstructureLibrary(pset)
        population = sample("prefix", size, library.pset, (-1.0,))
        options.update(library=library, interval=2)
        toolbox.decorate("mutate", gp.staticLimit(len, 99))
    else:
        population = sample("karva", size, pset, (-1.0,), linker="linear")
        for number, individual in enumerate(population):
            individual.origin = (number, np.arange(2).tolist())
    stats = tools.MultiStatistics(length=tools.Statistics(len))
    stats.register("mean", np.mean)
    hall = tools.HallOfFame(5)
    result, log = loop(
        population,
        toolbox,
        ngen,
        stats=stats,
        halloffame=hall,
        checkpoint=path,
        **options,
        **control,
    )
    everyone = [*result, *hall]
    described = [
        (str(each), list(each), each.fitness.values, getattr(each, "origin", 0))
        for each in everyone
    ]
    if case == "tree":
        described = [(text, values) for text, _, values, _ in described]
    return described, list(log), dict(log.chapters)


@pytest.mark.parametrize("case", ["karva", "machine", "tree", "bits", "pareto", "messy"])
def test_five_generations_and_five_more_are_ten(case, tmp_path):
    expected = run(case, 10, None)
    run(case, 5, tmp_path / "run.npz")
    run(case, 10, tmp_path / "run.npz", max_evals=sum(r["nevals"] for r in expected[1][:8]) + 3)
    generations = []
    assert (
        run(case, 10, tmp_path / "run.npz", callback=lambda r: generations.append(r.generation))
        == expected
    )
    assert generations == [8, 9, 10]
    assert [path.name for path in tmp_path.iterdir()] == ["run.npz"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_run_that_is_killed_resumes_to_the_same_result(tmp_path):
    expected, path = run("karva", 400, None), tmp_path / "run.npz"
    for delay in (0.01, 0.03, 0.06, 0.1):
        process = multiprocessing.get_context("fork").Process(target=run, args=("karva", 400, path))
        process.start()
        time.sleep(delay)
        process.kill()
        process.join()
    assert run("karva", 400, path) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 31}, "another population size"),
        ({"rate": 0.5}, "another crossovers"),
        ({"y_shift": 1}, r"another toolbox\.evaluate"),
        ({"case": "pareto"}, "another loop"),
    ],
)
def test_another_configuration_is_refused(change, message, tmp_path):
    path = tmp_path / "run.npz"
    run("karva", 2, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=rf"run\.npz.*{message}"):
        run(**{"case": "karva", "ngen": 4, "path": path, **change})
    assert path.read_bytes() == before


def test_an_operators_own_generator_is_refused(tmp_path):
    toolbox = gep_toolbox(gx.Evaluator(*table()))
    toolbox.register("mate", gx.cxNPoint, rng=random.Random(0))
    with pytest.raises(ValueError, match="own rng="):
        gx.eaGEP(sample("prefix", 4, weights=(-1.0,)), toolbox, 1, checkpoint=tmp_path / "run.npz")


def test_a_damaged_file_is_refused_or_the_damage_is_harmless(tmp_path):
    path = tmp_path / "run.npz"
    expected = run("karva", 2, path)
    sound, refused = path.read_bytes(), 0
    flips = [
        sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]
        for at in random.sample(range(len(sound)), 40)
    ]
    for content in [b"", b"text", sound[:-30], *flips]:
        path.write_bytes(content)
        try:
            assert run("karva", 2, path) == expected
        except ValueError as error:
            refused += "run.npz is damaged" in str(error)
        assert path.read_bytes() == content
    assert refused > 35


def test_a_checkpoint_of_format_one_resumes(tmp_path):
    path = tmp_path / "run.npz"
    path.write_bytes((ROOT / "tests" / "saved" / "checkpoint_1.npz").read_bytes())
    assert [record["gen"] for record in run("karva", 5, path, size=6)[1]] == [0, 1, 2, 3, 4, 5]

import contextlib
import json
import pickle
import random

import numpy as np
import pytest
from deap import gp, tools
from support import KINDS, ROOT, individual_class, random_trees, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.export.saved import sealed


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


@pytest.mark.parametrize("linker", [None, "linear"])
@pytest.mark.parametrize("kind", KINDS)
def test_populations_come_back_whole(kind, linker, path):
    population = sample(kind, 30, weights=(-1.0,), **({"linker": linker} if linker else {}))
    for individual in population[:20]:
        individual.fitness.values = gx.Evaluator(*table())(individual)
    population[0].notes = {"ages": (1, np.float32(2.5)), 3: [np.inf, None, {"a"}]}
    gx.save(population, path)
    for options in ({}, {"cls": type(population[0]), "pset": rich_set()}):
        loaded = gx.load(path, **options)
        assert loaded == population == pickle.loads(pickle.dumps(loaded))
        assert [each.fitness.values for each in loaded] == [
            each.fitness.values for each in population
        ]
        assert loaded[0].notes == population[0].notes
        gx.cxNPoint(loaded[1], pickle.loads(pickle.dumps(population[1])))
    for individual in population[:20]:
        gx.save(individual.express(), path)
        assert gx.load(path) == individual.express()


def test_trees_bit_lists_and_halls(path):
    pset, cls = rich_set(), individual_class(gp.PrimitiveTree)
    hall = tools.HallOfFame(30)
    for number, tree in enumerate(map(cls, random_trees(pset, 30))):
        tree.fitness.values = (number,)
        hall.insert(tree)
    gx.save(hall, path)
    assert gx.load(path, cls=cls, pset=pset) == list(hall)
    with pytest.raises(ValueError, match="pass pset="):
        gx.load(path)
    gx.save([0, 1, 1], path)
    assert gx.load(path) == [0, 1, 1]


def test_a_users_function_is_saved_by_name_only(path):
    def twice(a):
        return 2 * a

    names = ["N", "lambda", "flow rate", 'a"b', "größe"]
    pset = gx.PrimitiveSet(names, [twice, "add"])
    chromosome = gx.BinaryChromosome.from_symbols(["add", "twice", *names[2:]], pset)
    gx.save(chromosome, path)
    with pytest.raises(ValueError, match="your own function 'twice'"):
        gx.load(path)
    pset.addPrimitive(max, 2)
    assert gx.load(path, pset=pset) == chromosome


def test_newer_and_damaged_files_are_refused_by_name(path):
    gx.save(gx.PrefixChromosome.from_symbols("add a 1.25", rich_set()), path)
    text = path.read_text()
    for changed, message in [
        (text.replace('"version": 1', '"version": 2'), "version is 2"),
        (text.replace("1.25", "1.26"), "damaged"),
        (text[:-9], "damaged"),
        ("[]", "damaged"),
        ("[" * 100_000, "damaged"),
    ]:
        path.write_text(changed)
        with pytest.raises(ValueError, match=rf"saved\.json.*{message}"):
            gx.load(path)


def test_a_failed_save_leaves_the_old_file(path):
    (individual,) = sample("prefix", 1)
    gx.save(individual, path)
    individual.callback = print
    with pytest.raises(TypeError, match="cannot be saved"):
        gx.save(individual, path)
    assert gx.load(path) == individual


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_any_content_with_a_valid_checksum_runs_or_is_refused(path):
    library = gx.SubstructureLibrary(
        gx.PrimitiveSet(["a", "b"], ["add", "sin", "if_"]), slots=(1, 1, 0)
    )
    library.add("add _ a")
    messy = gx.PrefixChromosome.from_symbols("sin add b a", library.pset)
    library.compress(messy)
    pset = gx.PrimitiveSet(["a", "b"], ["add", "sin", "if_"], ephemeral=(0, 1))
    originals = [messy, messy.express(), *(sample(kind, 1, pset)[0] for kind in KINDS)]
    loaded = 0
    for original in originals:
        gx.save(original, path)
        text = path.read_text()
        for _ in range(150):
            content = json.loads(text)["content"]
            node, key = random.choice(list(places(content)))
            node[key] = random.choice(
                [-1, -2, 0, 1, 2, 3, 7, 10**6, 10**30, 0.5, None, "add", [], True]
            )
            path.write_bytes(sealed(content))
            with contextlib.suppress(ValueError, TypeError):
                item = gx.load(path)
                gx.Evaluator(*table(3)).batch([item])
                if hasattr(item, "constants"):
                    gx.compile(gx.mutPoint(item, indpb=0.5)[0])(1, 2)
                loaded += 1
    assert 50 < loaded < 700


def test_files_of_format_one_open():
    expected = json.loads((ROOT / "tests" / "saved" / "population_1_outputs.json").read_text())
    loaded = gx.load(ROOT / "tests" / "saved" / "population_1.json", pset=rich_set())
    assert [gx.compile(each, rich_set())(0.7, 1.3) for each in loaded] == pytest.approx(expected)

import contextlib
import hashlib
import json
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deap import gp, tools
from support import KINDS, ROOT, individual_class, random_trees, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.io.saved import sealed
from deap_gepx.io.values import replacing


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
        (text.replace('"version": 2', '"version": 3'), "version is 3"),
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


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
@pytest.mark.parametrize("mode", [0o600, 0o666, 0o440], ids=oct)
def test_a_file_keeps_its_mode(mode, path):
    gx.save([0], path)
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(mode)
    with replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 & ~mode == 0
    assert path.stat().st_mode & 0o777 == mode


def test_killed_saves_do_not_pile_up(path):
    gx.save([0], path)
    dying = (
        "import os, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['replacing'](sys.argv[2]): os._exit(9)"
    )
    for _ in range(3):
        command = [sys.executable, "-c", dying, sys.modules[replacing.__module__].__file__, path]
        assert subprocess.run(command).returncode == 9
    assert (gx.load(path), len(os.listdir(path.parent))) == ([0], 2)
    gx.save([1], path)
    with pytest.raises(KeyboardInterrupt), replacing(path):
        raise KeyboardInterrupt
    assert (gx.load(path), os.listdir(path.parent)) == ([1], [path.name])


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a second saver is refused")
def test_savers_can_share_a_path(path):
    def save_and_load(number):
        gx.save([number] * 2000, path)
        return gx.load(path)

    with ThreadPoolExecutor(4) as pool:
        assert all(each == each[:1] * 2000 for each in pool.map(save_and_load, range(40)))


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(content := document["content"])
    document["checksum"] = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(document))


def assert_refused_at_once(path, **options):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"saved\.json"):
            gx.load(path, **options)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "sequence",
    [
        {"ndarray": ["<U16384", [2000], [""] * 2000]},
        [{"ndarray": ["<U16384", [2], ["", ""]]}] * 1000,
        {"ndarray": ["<U16384", [2000], [[""] * 2000]]},
        {"ndarray": ["<U16384", [2000], [{"ndarray": ["<i8", [2000], [0] * 2000]}]]},
        {"ndarray": ["U", [2001], ["a" * 16384] + [""] * 2000]},
        {"tuple": {"ndarray": ["<f8", [10**6, 0], []]}},
    ],
)
def test_arrays_that_would_inflate_are_refused(sequence, path):
    gx.save([0], path)
    rewrite(path, lambda content: content["items"][0].update(sequence=sequence))
    assert_refused_at_once(path)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({"n_read_only": 5000}, {"constants": 1.0}),
        ({"n_read_only": 5000}, {"constants": [1.0]}),
        ({"n_connectors": 5000, "outputs": 5000, "linker": "linear"}, {"weights": [1.0]}),
        ({"n_connectors": 5000, "outputs": 5000, "linker": "linear"}, {}),
    ],
)
def test_machines_that_would_inflate_are_refused(options, changes, path):
    gx.save(sample("machine", 1, length=1, **options), path)
    rewrite(path, lambda content: content.update(items=[content["items"][0] | changes] * 1000))
    assert_refused_at_once(path)


def test_what_is_saved_can_be_loaded(path):
    (individual,) = sample("prefix", 1)
    individual.notes = [np.full(5000, "a", "<U256"), np.str_("a" * 20_000), np.empty((3, 0))]
    gx.save(individual, path)
    np.testing.assert_equal(gx.load(path).notes, individual.notes)
    individual.notes = np.zeros(2000, "<U16384")
    with pytest.raises(ValueError, match="no wider than it needs"):
        gx.save(individual, path)

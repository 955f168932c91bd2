import sys

import numpy as np
import pandas as pd
import pytest
from deap import algorithms, gp, tools
from matplotlib import pyplot
from support import (
    KINDS,
    gep_toolbox,
    individual_class,
    random_trees,
    rich_set,
    sample,
    scored,
    table,
)

import deap_gepx as gx

PSET = gx.PrimitiveSet(["a", "b"], ["add", "sub", "div"])


def texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_has_every_node_and_none_overlap(kind):
    for individual in sample(kind, 3):
        ax = gx.plot.tree(individual)
        assert len(texts(ax)) == len(gx.to_tree(individual))
        boxes = [text.get_window_extent() for text in ax.texts]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_deap_trees_are_drawn_on_the_axes_given():
    pset, ax = rich_set(), pyplot.subplots()[1]
    (tree,) = random_trees(pset, 1)
    assert gx.plot.tree(tree, pset, ax=ax) is ax
    assert len(texts(ax)) == len(tree)


def test_a_chromosome_shows_its_parts():
    karva = gx.KarvaChromosome.random(PSET, 3, genes=2, linker="linear")
    assert {"gene 2", "head", "tail"} <= set(texts(gx.plot.chromosome(karva)))
    binary = gx.BinaryChromosome.from_bits("011 000 100 11", PSET, spare="drop")
    assert {"011", "dropped codon", "repaired", "11"} <= set(texts(gx.plot.chromosome(binary)))


def test_dollar_signs_are_not_mathtext():
    name = r"$\oops{$"
    pset = gx.PrimitiveSet([name], ["add"])
    chromosome = gx.PrefixChromosome.from_symbols([name], pset)
    machine = gx.RegisterMachine([gx.Step("add", (0, 0), 0)], pset, connectors=[0])
    for ax in (gx.plot.tree(chromosome), gx.plot.chromosome(chromosome), gx.plot.dataflow(machine)):
        assert r"\$\oops{\$" in texts(ax)
    gx.plot.convergence([{name: 1}], name).figure.canvas.draw()
    gx.plot.pareto(scored([(1, 2)]), labels=[name, name]).figure.canvas.draw()


def test_dead_steps_are_grey_and_a_trace_is_the_run():
    steps = [gx.Step("add", (0, 1), 2), gx.Step("sub", (0, 0), 1)]
    machine = gx.RegisterMachine(steps, PSET, connectors=[0, 0, 0], order="sequential")
    colours = {text.get_text(): text.get_color() for text in gx.plot.dataflow(machine).texts}
    assert colours["c2 = add(c0, c1)"] != colours["c1 = sub(c0, c0)"]
    curves = {
        line.get_label(): [*line.get_ydata()] for line in gx.plot.trace(machine, [1, 2]).lines
    }
    assert curves == {"c2 (output)": [0, 3, 3], "c1": [2, 2, 0]}


def test_convergence_reads_our_logbook_and_deaps():
    toolbox = gep_toolbox(gx.Evaluator(*table()))
    population, log = gx.eaGEP(sample("prefix", 30, weights=(-1.0,)), toolbox, 3)
    assert [*gx.plot.convergence(log).lines[0].get_ydata()] == log.select("best")
    stats = tools.MultiStatistics(fitness=tools.Statistics(lambda each: each.fitness.values))
    stats.register("min", np.min, axis=0)
    _, log = algorithms.eaSimple(population, toolbox, 0.5, 0.5, 3, stats, verbose=False)
    expected = np.ravel(log.chapters["fitness"].select("min"))
    assert [*gx.plot.convergence(log).lines[0].get_ydata()] == [*expected]
    with pytest.raises(ValueError, match="nevals"):
        gx.plot.convergence(log, "typo")


def test_the_front_follows_the_weights_and_skips_failures():
    population = scored([(1, 1), (3, 2), (2, 3), (-gx.WORST, 0)], weights=(1.0, -1.0))
    dominated, front = gx.plot.pareto(population).lines
    assert (dominated.get_xydata().tolist(), [*front.get_ydata()]) == ([[3, 2]], [1, 3])


def test_prediction_matches_columns_by_name_and_counts_failures():
    X = pd.DataFrame({"b": [2, 0], "a": [6, 1]})
    ax = gx.plot.prediction(gx.Program.from_prefix("div a b", PSET), X, [4, 5])
    np.testing.assert_equal(ax.lines[0].get_xydata(), [[4, 3], [5, np.nan]])
    assert ax.get_title().startswith("1 of 2")


def test_huge_inputs_are_refused_before_a_figure_is_made(doubling):
    for draw in (
        lambda: gx.plot.tree(doubling),
        lambda: gx.plot.chromosome(gx.PrefixChromosome.random(PSET, 100_000)),
        lambda: gx.plot.dataflow(gx.RegisterMachine.random(PSET, 10_000)),
        lambda: gx.plot.trace(doubling, [1], steps=5_000_000),
        lambda: gx.plot.prediction(doubling, range(10**9), range(10**9)),
    ):
        with pytest.raises(ValueError, match=r"too many to draw|over 300"):
            draw()
    assert not pyplot.get_fignums()


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"deap_gepx\[plot\]"):
        gx.plot.tree(gx.Program.from_prefix("a", PSET))


@pytest.mark.parametrize(("module", "maker"), [("pandas", "DataFrame"), ("pyarrow", "table")])
def test_prediction_takes_a_tree(module, maker):
    X = getattr(pytest.importorskip(module), maker)({"b": [2, 4], "a": [6, 2]})
    ax = gx.plot.prediction(gp.PrimitiveTree.from_string("div(a, b)", PSET), X, [4, 5], PSET)
    assert ax.lines[0].get_ydata().tolist() == [3, 0.5]


@pytest.mark.parametrize("sequence", [list, np.ndarray])
def test_the_size_of_plain_bits_is_what_they_express(sequence):
    bits = individual_class(sequence)(gx.BinaryChromosome.from_expression("a/b", PSET, length=9)[:])
    bits.fitness.values = (1.0,)
    assert gx.plot.pareto([bits], pset=PSET).lines[-1].get_xdata().tolist() == [3]
    with pytest.raises(TypeError, match="pass pset="):
        gx.plot.pareto([bits])

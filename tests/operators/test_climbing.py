import numpy as np
import pytest
from support import ARITHMETIC, gep_toolbox, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.additive.terms import Terms, orthogonalised, regress
from deap_gepx.algorithms.budget import Budget
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.genomes.genome import matrix_of
from deap_gepx.primitives.pset import table_of


def test_screening_and_dropping_against_least_squares():
    pset, (X, y) = gx.PrimitiveSet(2, [*ARITHMETIC, "sin"], ephemeral=(1, 2)), table(500)
    terms, roots = Terms(table_of(pset), 9, np.arange(2), Budget(), 1), np.sqrt(X[:, 0])
    problem = Problem(np.ascontiguousarray(X.T), np.exp(y)[None], roots)

    def left(values):
        design = np.column_stack([np.ones(500), *values]) * roots[:, None]
        return np.linalg.lstsq(design, np.exp(y) * roots, rcond=None)[1][0]

    held = np.array([X[:, 0], np.cos(X[:, 1])])
    sites = np.array([matrix_of(gx.PrefixChromosome.random(pset, 9)) for _ in range(100)])
    errors, _ = terms.screen(sites, problem, orthogonalised(held, problem)[0], 2.0)
    assert np.isfinite(errors).sum() > 60
    for error, values in zip(errors, terms.values(sites, problem.columns)):
        assert error == np.inf or error == pytest.approx(left([*held, values]), rel=1e-6)
    _, losses, total = regress(held, problem)
    assert [total, *(total + losses)] == pytest.approx([left(held), left(held[1:]), left(held[:1])])


def test_climbing_in_a_toolbox_with_any_set():
    X, _ = table(200)
    evaluator = gx.Evaluator(X, np.sin(3 * X[:, 0]) / X[:, 1] + np.maximum(X[:, 0], X[:, 1]))
    toolbox = gep_toolbox(evaluator)
    toolbox.register("climb", gx.mutClimb, evaluator=evaluator, steps=3)
    population = sample("prefix-pad-genes", 20, rich_set(), (-1.0,), linker="linear", length=11)
    log = gx.eaGEP(
        population,
        toolbox,
        20,
        mutations={"mutate": 0.5, "climb": gx.Schedule(rate=0.3)},
        target=1e-15,
    )[1]
    assert log.stop_reason == "target"
    with pytest.raises(TypeError, match="linear"):
        toolbox.climb(*sample("prefix", 1))

"""What release 0.1.0 pickled still opens and computes the same. Never write these files again."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import deap_gepx as gx

SAVED = ROOT / "tests" / "saved"
EXPECTED = json.loads((SAVED / "pickles_1_outputs.json").read_text())
ROWS = pd.DataFrame([[0.7, 1.3], [1.9, 0.6], [1.2, 1.8]], columns=["a", "flow rate"])


def load(name):
    return pickle.loads((SAVED / f"{name}_1.pickle").read_bytes())


@pytest.mark.parametrize("kind", ["prefix", "binary", "karva", "machine", "tree"])
def test_a_population(kind):
    functions = ["add", "sub", "mul", "pdiv", "sin", "max", math.erf]
    pset = gx.PrimitiveSet(["a", "b"], functions, constants=[2], ephemeral=(-2, 2))
    for age, (individual, expected) in enumerate(zip(load(kind), EXPECTED[kind], strict=True)):
        assert str(individual) == expected["text"]
        assert (individual.age, individual.fitness.values) == (age, (expected["fitness"],))
        outputs = gx.compile(individual, pset, rng=0)(np.array([0.7, 1.9]), np.array([1.3, 0.6]))
        assert outputs.tolist() == pytest.approx(expected["outputs"], rel=1e-12)


def test_the_regressor():
    model, expected = load("regressor"), EXPECTED["regressor"]
    assert model.predict(ROWS).tolist() == pytest.approx(expected["outputs"], rel=1e-12)
    assert model.front_["formula"].tolist() == expected["formulas"]
    assert model.front_["error"].tolist() == expected["errors"]
    assert str(model.sympy()) == "5*a**2/2 + sin(flow rate)"
    assert ">" in repr(model.front_)
    with pytest.raises(AttributeError, match="fit it again"):
        model.predict_interval(ROWS)


def test_the_classifier():
    model, expected = load("classifier"), EXPECTED["classifier"]
    np.testing.assert_allclose(model.decision_function(ROWS), expected["outputs"], rtol=1e-12)
    assert model.predict(ROWS).tolist() == expected["labels"]

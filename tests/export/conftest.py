import matplotlib
import pytest
from matplotlib import pyplot

import deap_gepx as gx


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def doubling():
    """A machine whose formula, written out, has 2**61 symbols."""
    steps = [gx.Step("add", (0, 0), 0)] * 60
    pset = gx.PrimitiveSet(["x"], ["add"])
    return gx.RegisterMachine(steps, pset, connectors=[0], order="sequential")

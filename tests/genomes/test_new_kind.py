"""A kind that the package has never heard of works through its layout alone."""

import dataclasses

import numpy as np
import pytest

import deap_gepx as gx
from deap_gepx._jit.policy import inline
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout
from deap_gepx.genomes.layout import CODE, KINDS


@dataclasses.dataclass(frozen=True)
class FadingLayout(ChromosomeLayout):
    """Prefix genes in which a mutated site becomes the first terminal."""

    @staticmethod
    @inline
    def redraw_site(genome, row, context):
        genome[row, CODE] = context.spec.n_functions


@pytest.fixture
def chromosome():
    @FadingLayout.register("fading")
    class Fading(Chromosome):
        pass

    yield Fading.from_symbols("mul x 1.5", gx.PrimitiveSet(["x"], ["add", "mul"]))
    del KINDS["fading"]


def test_it_is_tuned_saved_and_varied(chromosome, tmp_path):
    x = np.arange(1.0, 9)
    gx.mutTune(chromosome, evaluator=gx.Evaluator(x, 4 * x))
    assert gx.compile(chromosome)(2) == pytest.approx(8)
    gx.save(chromosome, tmp_path / "saved.json")
    loaded = gx.load(tmp_path / "saved.json")
    assert type(loaded) is type(chromosome) and loaded == chromosome
    assert gx.mutPoint(chromosome, indpb=1)[0].symbols == ["x"] * 3


def test_operators_go_by_its_capabilities(chromosome):
    with pytest.raises(TypeError, match="mutEffective takes a RegisterMachine, not a Fading"):
        gx.mutEffective(chromosome)
    with pytest.raises(TypeError, match=r"mutIS takes a .*Fading.*, not a list"):
        gx.mutIS([0, 1])

import pytest
from support import KINDS, rich_set, sample

import deap_gepx as gx
from deap_gepx.export.labels import cells_of

PSET = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])


@pytest.mark.parametrize(
    ("bits", "options", "initials"),
    [
        ("010 100 101 000", {}, "ftts"),
        ("000 100 010 101", {}, "ftrt"),
        ("010 101 000", {}, "rtr"),
        ("010 101 000", {"repair": "pad"}, "ftr"),
        ("011 100 101", {"spare": "drop"}, "dts"),
    ],
)
def test_regions_follow_the_reading(bits, options, initials):
    (cells,) = cells_of(gx.BinaryChromosome.from_bits(bits, PSET, **options))
    assert "".join(cell.region[0] for cell in cells) == initials
    assert [cell.bits for cell in cells] == bits.split()


@pytest.mark.parametrize("kind", KINDS)
def test_the_formula_is_shown_with_names_escaped(kind):
    pset = gx.PrimitiveSet(["<b>"], ["add", "mul"])
    individuals = sample(kind, 20, pset)
    pages = [shown._repr_html_() for each in individuals for shown in (each, each.express())]
    assert any("&lt;b&gt;" in page for page in pages)
    assert not any("<b>" in page or "cannot be shown" in page for page in pages)


def test_awkward_individuals_are_shown(doubling):
    assert "stale" in gx.KarvaChromosome.random(PSET, 3, genes=2, linker="linear")._repr_html_()
    assert "in random order" in gx.RegisterMachine.random(rich_set())._repr_html_()
    assert "t59 + t59" in doubling.express()._repr_html_()
    huge = gx.PrefixChromosome.from_symbols("add a " * 50_000 + "b", PSET)
    assert "a formula of 100001 symbols" in huge._repr_html_()
    assert "5000 steps" in gx.RegisterMachine.random(PSET, 5000)._repr_html_()


def test_a_failure_is_shown_and_not_raised():
    class Broken(gx.RegisterMachine):
        def __str__(self):
            raise ValueError("<oops>")

    assert "cannot be shown: &lt;oops&gt;" in Broken.random(PSET)._repr_html_()

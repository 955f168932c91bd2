"""Draw docs/chromosome.png: python scripts/draw_readme_picture.py."""

from pathlib import Path

from matplotlib import pyplot

import deap_gepx as gx

pset = gx.PrimitiveSet(["x", "y"], ["add", "sub", "mul", "sin"], constants=[2, 3])
genes = [
    "mul x sin mul 2 y add x 3 sub y sin",
    "sub mul x x mul 3 sin y y 2 mul x",
    "mul add y 3 add x sub mul 2 sin y add",
]
chromosome = gx.BinaryChromosome.from_symbols(" | ".join(genes), pset)
figure, (above, below) = pyplot.subplots(
    2, figsize=(6.8, 6), height_ratios=[2, 3], layout="constrained"
)
gx.plot.chromosome(chromosome, ax=above)
gx.plot.tree(chromosome, ax=below)
below.set_title(str(chromosome), family="monospace", size=10, pad=10)
figure.savefig(Path(__file__).parents[1] / "docs" / "chromosome.png", dpi=130)

"""The picture of an expression tree."""

from typing import Any

from deap_gepx._jit.randomness import Rng
from deap_gepx.engine.program import Program
from deap_gepx.export.labels import label_of
from deap_gepx.export.plot.canvas import Diagram, refuse_over
from deap_gepx.export.regions import COLOURS
from deap_gepx.export.symbolic import refuse_huge
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.genomes.items import symbol_items
from deap_gepx.primitives.table import CONSTANT

MAX_NODES = 300
_LEVEL, _GAP = 5.0, 2.5


def _labels(program: Program) -> list[str]:
    table = program.table
    return [
        label_of(
            value if table.entries[code].role == CONSTANT else symbol_items(table, [code], [0])[0]
        )
        for code, _, value in program.nodes()
    ]


def tree(
    individual: Any, pset: Any = None, *, steps: int | None = None, rng: Rng = None, ax: Any = None
) -> Any:
    """Draw the expressed formula as a tree, or as one tree per output, and return the axes.

    Shared parts are drawn in full, up to 300 nodes. The arguments are those of `to_sympy`.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "sin"])
    >>> ax = gx.plot.tree(gx.Program.from_prefix("add 1.5 sin x", pset))
    >>> sorted(text.get_text() for text in ax.texts)
    ['1.5', 'add', 'sin', 'x']
    """
    program = program_of(individual, pset, steps=steps, rng=rng)
    refuse_over(MAX_NODES, program.size, "nodes")
    refuse_huge(program, MAX_NODES)
    labels, roots = _labels(program), program.batch.outputs[0].tolist()
    operands = [node[1] for node in program.nodes()]
    widths: list[float] = []
    sizes: list[int] = []
    for label, own in zip(labels, operands):
        widths.append(max(len(label) + _GAP, sum(widths[k] for k in own)))
        sizes.append(1 + sum(sizes[k] for k in own))
    refuse_over(MAX_NODES, sum(sizes[root] for root in roots), "nodes")
    diagram = Diagram(ax, sum(widths[root] for root in roots), (program.height + 1) * _LEVEL)

    def draw(siblings: list[int], left: float, y: float) -> list[float]:
        centres = []
        for node in siblings:
            margin = (widths[node] - sum(widths[k] for k in operands[node])) / 2
            below = draw(operands[node], left + margin, y + _LEVEL)
            x = (below[0] + below[-1]) / 2 if below else left + margin
            reach = (len(labels[node]) + _GAP) / 2
            centres.append(x := min(max(x, left + reach), left + widths[node] - reach))
            for end in below:
                diagram.line([x, end], [y, y + _LEVEL], "#888888")
            diagram.bubble(x, y, labels[node], COLOURS["function" if below else "terminal"])
            left += widths[node]
        return centres

    draw(roots, 0, _LEVEL / 2)
    return diagram.ax

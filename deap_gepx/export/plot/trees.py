"""The picture of an expression tree."""

from collections.abc import Sequence

from deap_gepx._jit.randomness import Rng
from deap_gepx.export.labels import COLOURS, label_of
from deap_gepx.export.plot.canvas import Axes, Diagram, refuse_over
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.genomes.items import symbol_items
from deap_gepx.ir.expression import Expression, from_batch, in_order

_MAX_DRAWN = 300
_LEVEL, _GAP = 5.0, 2.5


def tree(
    individual: Individual,
    pset: Pset = None,
    *,
    steps: int | None = None,
    rng: Rng = None,
    ax: Axes | None = None,
) -> Axes:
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
    refuse_over(_MAX_DRAWN, program.size, "nodes")
    roots, table = from_batch(program.batch, _MAX_DRAWN), program.table
    refuse_over(_MAX_DRAWN, sum(root.size for root in roots), "nodes")

    def label(node: Expression) -> str:
        value = node.value
        return label_of(symbol_items(table, [node.code], [0])[0] if value is None else value)

    widths: dict[int, float] = {}
    for node in (node for root in roots for node in reversed(in_order(root))):
        widths[id(node)] = max(len(label(node)) + _GAP, sum(widths[id(k)] for k in node.operands))

    def width(node: Expression) -> float:
        return widths[id(node)]

    diagram = Diagram(ax, sum(map(width, roots)), (program.height + 1) * _LEVEL)

    def draw(siblings: Sequence[Expression], left: float, y: float) -> list[float]:
        centres = []
        for node in siblings:
            margin = (width(node) - sum(map(width, node.operands))) / 2
            below = draw(node.operands, left + margin, y + _LEVEL)
            x = (below[0] + below[-1]) / 2 if below else left + margin
            reach = (len(label(node)) + _GAP) / 2
            centres.append(x := min(max(x, left + reach), left + width(node) - reach))
            for end in below:
                diagram.line([x, end], [y, y + _LEVEL], "#888888")
            diagram.bubble(x, y, label(node), COLOURS["function" if below else "terminal"])
            left += width(node)
        return centres

    draw(roots, 0, _LEVEL / 2)
    return diagram.ax

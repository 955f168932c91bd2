"""Pictures of a register machine: its wiring, and one run."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_gepx._jit.randomness import Rng
from deap_gepx.export.labels import COLOURS, label_of
from deap_gepx.export.plot import canvas
from deap_gepx.export.plot.canvas import ACCENT, FAINT, INK, Axes, Diagram
from deap_gepx.genomes.genome import Individual, layout_of

MAX_STEPS, _MAX_WIRES, MAX_TRACED = 200, 100, 1_000_000
_ROW, _MAX_NAMED = 3.5, 8


def _check_machine(machine: Individual) -> None:
    if not getattr(layout_of(machine), "has_steps", False):
        raise TypeError(f"a {type(machine).__name__} is not a RegisterMachine; use plot.tree")


def dataflow(machine: Individual, *, ax: Axes | None = None) -> Axes:
    """Draw which registers each step reads and writes, and return the axes.

    Each register is a vertical wire, and each step a row with a dot on the wires that it reads and
    its function on the wire that it writes. Steps that cannot reach an output are grey. In
    sequential order a wire is dark while it carries a value that is needed; in the other orders any
    write can reach any read. The limits are 200 steps and 100 registers in use.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> steps = [gx.Step("add", (0, 1), 0)]
    >>> counter = gx.RegisterMachine(steps, pset, read_only=[1], connectors=[0])
    >>> "c0 = add(1, c0)" in [text.get_text() for text in gx.plot.dataflow(counter).texts]
    True
    """
    _check_machine(machine)
    canvas.refuse_over(MAX_STEPS, len(machine), "steps")
    layout, steps = layout_of(machine), machine.program
    names = list(map(label_of, machine.register_names()))
    names[: len(machine.read_only)] = map(label_of, machine.read_only)
    first = len(names) - len(machine.connectors)
    outputs = range(len(names) - layout.outputs, len(names))
    wires = sorted({*outputs, *(k for _, args, target in steps for k in (*args, first + target))})
    canvas.refuse_over(_MAX_WIRES, len(wires), "registers")
    loaded = layout.table.inputs if layout.input_mode != "read_only" else ()
    inputs = {first + k: label_of(name) for k, name in enumerate(loaded)}
    functions = [label_of(step.function) for step in steps]
    listing = [
        f"{names[first + target]} = {function}({', '.join(names[k] for k in args)})"
        for function, (_, args, target) in zip(functions, steps)
    ]

    x, right = {}, max(map(len, listing), default=0) + 2.0
    for wire in wires:
        written = (f for f, step in zip(functions, steps) if first + step.target == wire)
        room = 2 + max(map(len, [names[wire], inputs.get(wire, ""), "out", *written]))
        x[wire], right = right + room / 2, right + room
    top, bottom = 1.5 * _ROW, (len(steps) + 2.5) * _ROW
    diagram = Diagram(ax, right + 1, bottom + _ROW / 2)
    written_at = dict.fromkeys(wires, top)

    def mark_needed(wire: int, y: float) -> None:
        if layout.has_fixed_order:
            diagram.line([x[wire]] * 2, [written_at[wire], y], "#666666", 1.3)

    for wire in wires:
        colour = "#e2e2e2" if layout.has_fixed_order else FAINT
        diagram.line([x[wire]] * 2, [top, bottom], colour, 0.8)
        diagram.bubble(x[wire], top, names[wire], COLOURS["terminal"] if wire < first else "white")
        if wire in inputs:
            diagram.bubble(x[wire], top - 0.85 * _ROW, inputs[wire], COLOURS["terminal"])
    for row, ((_, args, target), is_live) in enumerate(zip(steps, machine.effective)):
        y, colour = top + (row + 1) * _ROW, ACCENT if is_live else FAINT
        read, end = [x[k] for k in args], x[first + target]
        diagram.text(0, y, listing[row], ha="left", color=INK if is_live else "#999999")
        diagram.line([min([*read, end]), max([*read, end])], [y, y], colour, 1.3)
        diagram.ax.plot(read, [y] * len(read), "o", color=colour, ms=0.55 * diagram.font_size)
        diagram.bubble(end, y, functions[row], COLOURS["function" if is_live else "silent"])
        for wire in args if is_live else ():
            mark_needed(wire, y)
        written_at[first + target] = y
    for wire in outputs:
        mark_needed(wire, bottom)
        diagram.bubble(x[wire], bottom, "out", COLOURS["repaired"])
    return diagram.ax


def trace(
    machine: Individual,
    inputs: ArrayLike,
    *,
    steps: int | None = None,
    state: ArrayLike | None = None,
    rng: Rng = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the outputs, and every other connector that changes, step by step through one run.

    The arguments are those of `RegisterMachine.trace`. Steps times connectors may be up to a
    million. Returns the axes.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> steps = [gx.Step("add", (0, 1), 0)]
    >>> counter = gx.RegisterMachine(steps, pset, read_only=[1], connectors=[0])
    >>> gx.plot.trace(counter, [99], steps=2).lines[0].get_ydata()
    array([ 99., 100., 101.])
    """
    _check_machine(machine)
    layout, count = layout_of(machine), len(machine.connectors)
    canvas.refuse_over(MAX_TRACED, layout.n_runs(len(machine), steps) * count, "traced values")
    states = canvas.drawable(machine.trace(inputs, steps=steps, state=state, rng=rng))
    first_output = count - layout.outputs
    changing = np.flatnonzero((states != states[0]).any(axis=0)[:first_output]).tolist()
    canvas.refuse_over(_MAX_WIRES, len(changing) + count - first_output, "connectors")
    ax = canvas.axes(ax, (7, 4))
    for k in range(first_output, count):
        ax.plot(states[:, k], drawstyle="steps-post", lw=2.5, zorder=3, label=f"c{k} (output)")
    for k in changing:
        style: dict[str, Any] = {"label": f"c{k}"}
        if len(changing) > _MAX_NAMED:
            style = {"color": FAINT, "label": "other connectors" if k == changing[0] else ""}
        ax.plot(states[:, k], drawstyle="steps-post", lw=1, **style)
    if (np.abs(states) > 1000).any():
        ax.set_yscale("symlog")
    if np.isnan(states).any():
        ax.set_title("gaps are values that are not finite", size="medium")
    ax.set(xlabel="steps run", ylabel="value")
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax

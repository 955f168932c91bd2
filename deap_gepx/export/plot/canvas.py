"""What the pictures share: axes, text that stays text, and limits."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deap_gepx._checks import has_failed
from deap_gepx.export.labels import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:  # matplotlib is loaded only to draw
    Axes = Any

INK, FAINT, ACCENT = "#333333", "#b5b5b5", "#1f6fb2"
# Diagrams are measured in characters of a monospace font, whose width is 0.6 of its size.
_FONT_SIZE, _CHARACTER_INCHES = 10, 0.6 * 10 / 72
_MAX_INCHES = 40


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('gx.plot needs matplotlib: pip install "deap_gepx[plot]"') from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def plain(text: object) -> str:
    """Escape the dollar signs that would start mathtext."""
    return printable(str(text)).replace("$", r"\$")


def refuse_over(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise ValueError(f"{count} {things} are too many to draw; the limit is {limit}")


def drawable(values: ArrayLike) -> np.ndarray:
    """Turn failed scores and overflows into NaN, which leaves a gap."""
    values = np.asarray(values, np.float64)
    return np.where(has_failed(values), np.nan, values)


def fit_y_scale(ax: Axes, values: np.ndarray) -> None:
    """Use a logarithmic axis for errors that span orders of magnitude."""
    positive = values[values > 0]
    if len(positive) and not (values < 0).any() and positive.max() > 100 * positive.min():
        if (values == 0).any():
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
        else:
            ax.set_yscale("log")


class Diagram:
    """Bare axes in units of one character's width, with y pointing down and text sized to fit."""

    def __init__(self, ax: Axes | None, width: float, height: float) -> None:
        inches = min(_CHARACTER_INCHES, _MAX_INCHES / max(width, height))
        self.ax = axes(ax, (width * inches + 0.1, height * inches + 0.1))
        self.ax.set(xlim=(0, width), ylim=(height, 0))
        self.ax.set_axis_off()
        if ax is not None:
            room = np.array(ax.get_position().size) * ax.figure.bbox.size / ax.figure.dpi
            inches = min(1.2 * _CHARACTER_INCHES, room[0] / width, room[1] / height)
        self.font_size = _FONT_SIZE * inches / _CHARACTER_INCHES

    def text(self, x: float, y: float, text: str, scale: float = 1.0, **style: Any) -> None:
        style = {"ha": "center", "va": "center", "color": INK, "family": "monospace", **style}
        self.ax.text(x, y, plain(text), size=scale * self.font_size, **style)

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str = FAINT, width: float = 1.0) -> None:
        self.ax.plot(xs, ys, color=colour, linewidth=width, zorder=1)

    def bubble(self, x: float, y: float, text: str, colour: str, **style: Any) -> None:
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "none"}
        self.text(x, y, text, bbox=box, **style)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        corners = [x, x + width, x + width, x], [y, y, y + height, y + height]
        self.ax.fill(*corners, facecolor=colour, edgecolor="white", linewidth=1.5)

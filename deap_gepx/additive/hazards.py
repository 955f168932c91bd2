"""How a formula behaves where there are no rows: its poles, and how far it strays."""

import math
from collections.abc import Iterator

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.probes import likely_rows
from deap_gepx.additive.runner import FormulaRunner
from deap_gepx.ir.batch import Batch


def straying(values: np.ndarray, probed: np.ndarray) -> float:
    """Return by how many of its ranges a row of `probed` leaves that of `values`, past a slack."""
    low, high = values.min(axis=-1), values.max(axis=-1)
    past = np.maximum(probed.max(axis=-1) - high, low - probed.min(axis=-1))
    worst = np.max(past / (high - low + 1e-9 * np.abs(high) + 1e-300), initial=0)
    return max(worst - settings.RANGE_SLACK, 0.0) if worst == worst else np.inf


class Hazards:
    def __init__(self, runner: FormulaRunner, columns: np.ndarray) -> None:
        between, self.beyond = likely_rows(columns)
        self._runner, self._n_rows = runner, columns.shape[1]
        self._points = np.hstack([columns, between, self.beyond])
        self._n_inside = self._n_rows + between.shape[1]

    def of(self, program: Batch) -> tuple[bool, float]:
        """Return whether any part of it is infinite on or between the rows, and how it strays."""
        divisors, unknown = self._suspects(program)
        # Only what is not arithmetic can hide an infinity of its operands.
        hidden = {
            k for code, *operands in program.nodes.tolist() for k in self._hides(code, operands)
        }
        nodes = [len(program.nodes) - 1, *divisors, *unknown, *hidden]
        values = self._runner.inner_values(program, nodes, self._points)
        inside, signs = values[:, : self._n_inside], values[1 : 1 + len(divisors), : self._n_inside]
        has_pole = (
            not np.isfinite(inside).all()
            or bool(np.any((signs.min(axis=1) < 0) & (signs.max(axis=1) > 0)))
            or any(self._blows_up(program, node, inside[nodes.index(node)]) for node in unknown)
        )
        strays = straying(values[0, : self._n_rows], values[0, self._n_rows :])
        for code, operand, *_ in program.nodes.tolist():
            if (record := self._runner.table.records.get(code)) and record.period:
                # Where half a wave fits between two rows, it can be made to pass through anything.
                gaps = np.diff(np.sort(values[nodes.index(operand), : self._n_rows]))
                strays = max(strays, min(2 * gaps.max(initial=0) / record.period - 1, 1))
        return has_pole, strays

    def _hides(self, code: int, operands: list[int]) -> Iterator[int]:
        table = self._runner.table
        if (record := table.records.get(code)) and record.builtin not in ("add", "sub", "mul"):
            yield from operands[: table.arities[code]]

    def _suspects(self, program: Batch) -> tuple[list[int], list[int]]:
        """Return the nodes whose zeros are poles, and those that may change sign at a pole."""
        table, divisors, unknown = self._runner.table, set[int](), []
        for node, (code, *operands) in reversed(list(enumerate(program.nodes.tolist()))):
            if record := table.records.get(code):
                divisors.update(operands[k] for k in record.zeros if node in divisors)
                is_power = record.builtin in ("pow", "ppow") and program.values[operands[1]] > 0
                if record.pole is not None and not (
                    is_power and program.nodes[operands[1], 0] == table.literal
                ):
                    divisors.add(operands[record.pole])
                if record.flips_at_poles or record.builtin is None:
                    unknown.append(node)
        return sorted(divisors), unknown

    def _blows_up(self, program: Batch, node: int, values: np.ndarray) -> bool:
        """Tell by bisection whether a node changes its sign by way of infinity."""
        count = settings.BISECTED
        low, high = np.flatnonzero(values < 0)[:count], np.flatnonzero(values > 0)[:count]
        if not (len(low) and len(high)):
            return False
        a, b = (self._points.take(np.resize(side, count), axis=1) for side in (low, high))
        for _ in range(settings.HALVINGS):
            (found,) = self._runner.inner_values(program, [node], middle := (a + b) / 2)
            a, b = np.where(found < 0, middle, a), np.where(found < 0, b, middle)
        return straying(values[: self._n_rows], found) > settings.POLE_REACH


def hazard_nats(has_pole: bool, strays: float, n_cases: float, unexplained: float) -> float:
    """Return the price of a pole, or of straying. The worse the fit, the less it can vouch."""
    per_case = min(settings.HAZARD_PER_UNEXPLAINED * unexplained, settings.MOST_HAZARD_PER_CASE)
    far = settings.STRAY_NATS * math.log1p(strays) if strays < math.inf and not has_pole else 0
    return settings.POLE_NATS * has_pole + far + (has_pole or min(strays, 1)) * n_cases * per_case

"""The records of a run's log."""

from typing import Any

import numpy as np
from deap import tools

from deap_gepx._checks import WORST

_FIELDS = ["gen", "nevals", "best", "median", "size", "invalid"]


def new_logbook(stats: Any) -> tools.Logbook:
    logbook = tools.Logbook()
    logbook.header = list(dict.fromkeys(_FIELDS + (stats.fields if stats else [])))
    if isinstance(stats, tools.MultiStatistics):
        for name, chapter in stats.items():
            logbook.chapters[name].header = list(chapter.fields)
    return logbook


def summary(first: np.ndarray, top: float, weight: float, sizes: np.ndarray) -> dict[str, float]:
    """Return our fields of a record, given everyone's weighted first objective and the best's."""
    middle = [(len(first) - 1) // 2, len(first) // 2]
    ordered = np.partition(first, middle)
    return {
        "best": top / weight,
        "median": float(ordered[middle[0]] + ordered[middle[1]]) / 2 / weight,
        "size": float(sizes.sum()) / len(first),
        "invalid": np.count_nonzero(first < -0.999 * WORST * abs(weight)) / len(first),
    }


def add_record(logbook: tools.Logbook, fields: dict[str, Any]) -> None:
    """Do as `Logbook.record` does, except that a chapter's own fields win over the shared ones."""
    shared = {name: value for name, value in fields.items() if not isinstance(value, dict)}
    for name, value in fields.items():
        if name not in shared:
            add_record(logbook.chapters[name], {**shared, **value})
    logbook.append(shared)

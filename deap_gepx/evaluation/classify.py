"""Turn individuals into a classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_gepx.genomes.front_ends import compile
from deap_gepx.genomes.genome import Individual, Pset


def classifier(
    individuals: Sequence[Individual],
    classes: Sequence[Any] = (0, 1),
    *,
    threshold: float = 0.0,
    pset: Pset = None,
) -> Callable[..., np.ndarray]:
    """Return a function of the inputs that gives the label which most individuals vote for.

    An individual votes as ``error_rate`` scores it: with one output, for the second class if it is
    above `threshold`; with several, for the class of the largest. One that fails on a case
    abstains. A tie goes to the earlier class.

    Parameters
    ----------
    individuals : sequence
        The ensemble. A list of one gives that individual's own labels.
    classes : sequence
        The labels, such as an Evaluator's `classes`.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["sub"])
    >>> voters = [gx.Program.from_prefix(["sub", "x", bar], pset) for bar in (1, 2, 9)]
    >>> gx.classifier(voters, ["low", "high"])([1.5, 2.5]).tolist()
    ['low', 'high']
    """
    if hasattr(individuals, "express") or hasattr(individuals, "fitness") or not len(individuals):
        raise TypeError("classifier takes a list of one or more individuals")
    functions, labels = [compile(each, pset) for each in individuals], np.asarray(classes)

    def classify(*inputs: ArrayLike, **named: ArrayLike) -> np.ndarray:
        votes: Any = 0
        for function in functions:
            result = function(*inputs, **named)
            outputs = np.stack(result if isinstance(result, tuple) else [result], axis=-1)
            count = outputs.shape[-1]
            if count != len(labels) and (count, len(labels)) != (1, 2):
                raise ValueError(f"{count} outputs cannot choose among {len(labels)} classes")
            choice = outputs > threshold if count == 1 else outputs.argmax(axis=-1)[..., None]
            valid = np.isfinite(outputs).all(axis=-1, keepdims=True)
            votes = votes + ((choice == np.arange(len(labels))) & valid)
        return labels[votes.argmax(axis=-1)]

    return classify

"""Read from a rubric's signature what each of its parameters is to be given."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from deap_gepx.primitives.user.python_calls import name_of

# What a rubric can ask for, and what of a run that reads.
ASKED = {
    "outputs": "outputs",
    "mean": "outputs",
    "variance": "outputs",
    "state": "state",
    "targets": "y",
    "weights": "weights",
    "sample_weight": "weights",
    "individual": "individual",
}
# The words by which a name such as `y_true` or `predictedValues` says what it is.
_WORDS = {
    "outputs": "o p yp out output pred predict predicted prediction hat score prob proba "
    "probability estimate estimated est forecast fit fitted sim simulated model guess approx",
    "targets": "t yt true truth target actual obs observed observation expected label measured "
    "measurement reference ref real desired correct gold",
    "weights": "weight",
    "individual": "ind individual",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
# These yield to the other words of a name, as in `expected_output` and `predicted_label`.
_NOUNS = {"out", "output", "score", "prob", "proba", "probability", "model", "label"}
_USUAL_ORDER = ("outputs", "targets", "individual")


class Argument(NamedTuple):
    meaning: str
    # Set for a parameter that cannot be given by position.
    keyword: str | None = None


def _meaning(name: str) -> str | None:
    if name in ASKED:
        return name
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    spellings = (
        spelling
        for word in words
        if len(word) > 1 or len(words) == 1 or words[0] == "y"
        for spelling in (word, word.removesuffix("s"), word.removeprefix("y"))
    )
    known = _MEANINGS.keys() & spellings
    found = {_MEANINGS[word] for word in known - _NOUNS or known}
    if found >= {"outputs", "targets"}:
        raise ValueError(f"{name} could mean either: call them outputs and targets")
    return found.pop() if len(found) == 1 else None


def arguments_of(function: Callable[..., Any]) -> tuple[Argument, ...]:
    """Return what to pass. Names that say nothing get the outputs, targets and individual."""
    parameters = inspect.signature(function).parameters
    found: dict[str, str | None] = {}
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            found.update({} if found else {"*outputs": "outputs", "*targets": "targets"})
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
            found[name] = _meaning(name)
        elif name == "weights" and "sample_weight" in parameters:
            continue  # in scikit-learn that is an option
        elif name in ASKED and (name != "sample_weight" or parameter.default is None):
            found[name] = name
        elif name.startswith("y_") and _meaning(name) not in (None, *found.values()):
            found[name] = _meaning(name)
    for k, name in enumerate(found):  # as in (outputs, targets, model)
        if k > 1 and name not in ASKED and found[name] in list(found.values())[:k]:
            found[name] = None
    named = [meaning for meaning in found.values() if meaning]
    # Some call the target y, and some the output.
    is_open = list(found.items())[:1] == [("y", None)] and len(found) > len(named) + 1
    if len(set(named)) < len(named) or (is_open and not {"outputs", "targets"} & {*named}):
        raise ValueError(
            f"cannot tell which of the parameters {list(found)} of {name_of(function)} gets the "
            "outputs and which the targets: call them outputs and targets"
        )
    if found.get("y", "") is None and "targets" not in named and len(found) > 1:
        found["y"], named = "targets", [*named, "targets"]
    free = (meaning for meaning in _USUAL_ORDER if meaning not in named)
    meanings = [meaning or next(free, "") for meaning in found.values()]
    if not meanings or "" in meanings:
        raise ValueError(f"a rubric's parameters must be among {list(ASKED)}, not {list(found)}")
    by_position = [name for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
    return tuple(
        Argument(meaning, None if name[0] == "*" or by_position[k : k + 1] == [name] else name)
        for k, (name, meaning) in enumerate(zip(found, meanings))
    )


def takes_target_first(loss: Callable[..., Any]) -> bool:
    """Tell whether the names of a loss of one case say that it is ``loss(target, output)``."""
    try:
        inspect.signature(loss)
    except ValueError:  # a C function
        return False
    return [argument.meaning for argument in arguments_of(loss)[:2]] == ["targets", "outputs"]


def scikit_learn_metric(function: Any) -> str | None:
    """Return the name of the metric that `function` is, with or without options."""
    while isinstance(function, functools.partial):
        function = function.func
    is_metric = (getattr(function, "__module__", None) or "").startswith("sklearn.metrics")
    return getattr(function, "__name__", None) if is_metric else None


def is_maximised(function: Any) -> bool:
    """Tell the direction of a function for which none was given."""
    name = scikit_learn_metric(function)
    if name is None or name.endswith(("_error", "_loss", "_deviance")):
        return False
    if name.endswith("_score"):
        return True
    raise ValueError(f"say whether more is better: gx.rubric({name}, maximize=True or False)")

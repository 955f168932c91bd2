"""Write docs/api.md from the docstrings: python scripts/write_api_reference.py."""

import inspect
import re
from pathlib import Path

import deap_gepx as gx

TARGET = Path(__file__).parents[1] / "docs" / "api.md"
NAMES = sorted(
    {*gx.__all__, "compile", "map", "SymbolicRegressor", "SymbolicClassifier"},
    key=lambda name: (name.lower(), name),
)


def is_ours(value):
    function = getattr(value, "fget", value)
    return (getattr(function, "__module__", None) or "").startswith("deap_gepx")


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = str(inspect.Signature(parameters))
    return re.sub(
        r"mappingproxy\((.*?)\)|<class '(.*?)'>|<function (\w+) at \w+>|\((0\.0, ){9,}0\.0\)",
        lambda m: m[1] or m[2] or m[3] or "(0.0,) * 30",
        text,
    )


def entry(name, value, level):
    call = signature(value) if callable(value) and not name.endswith("Warning") else ""
    summary, _, details = inspect.cleandoc(value.__doc__ or "").partition("\n\n")
    block = f"```text\n{details}\n```\n\n" if details else ""
    return (
        f"{'#' * level} {name}\n\n" + f"`{name}{call}`\n\n" * bool(call) + f"{summary}\n\n{block}"
    )


def reference():
    text = "# API reference\n\nWritten from the docstrings by `scripts/write_api_reference.py`.\n\n"
    for name in NAMES:
        value = getattr(gx, name)
        if name == "WORST":
            text += f"## WORST\n\n`{value}`, the score of an individual that fails.\n\n"
            continue
        text += entry(name, getattr(value, "py_func", value), 2)
        for member, attribute in (
            inspect.getmembers(value) if inspect.isclass(value) or inspect.ismodule(value) else ()
        ):
            documented = (
                is_ours(attribute) and attribute.__doc__ and not inspect.ismodule(attribute)
            )
            if not member.startswith("_") and documented and member not in HIDDEN:
                text += entry(f"{name}.{member}", attribute, 3)
    return text.rstrip() + "\n"


# Members that only the package's own parts call.
HIDDEN = {
    "check_fitness",
    "description",
    "drive",
    "first_scorer",
    "for_one_run",
    "score_rows",
    "suits_lexicase",
    "spend",
    "check",
}

if __name__ == "__main__":
    TARGET.write_text(reference(), encoding="utf-8")

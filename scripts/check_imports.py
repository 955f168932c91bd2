"""Check that each package imports only from those before it: python scripts/check_imports.py."""

import ast
import sys
from pathlib import Path

LAYERS = [
    "_checks",
    "_jit",
    "primitives",
    "ir",
    "engine",
    "genomes",
    "evaluation",
    "operators",
    "io",
    "export",
    "algorithms",
    "additive",
    "estimators",
]


def imports(node):
    """Yield the import statements under `node`, except those of notebook display hooks."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from ((child.lineno, alias.name) for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield child.lineno, "deap_gepx" if child.level else child.module
        elif not (isinstance(child, ast.FunctionDef) and child.name.startswith("_repr_")):
            yield from imports(child)


def violations(root):
    for path in sorted(root.glob("*/**/*.py")):
        allowed = LAYERS[: LAYERS.index(path.relative_to(root).parts[0]) + 1]
        for line, module in imports(ast.parse(path.read_text(encoding="utf-8"))):
            top, package, *_ = [*module.split("."), ""]
            if top == "deap_gepx" and package not in allowed:
                yield f"{path}:{line}: imports {module}, but may use only {', '.join(allowed)}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).parents[1] / "deap_gepx")) or 0)

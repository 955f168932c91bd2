"""Check the boundaries between packages: python scripts/check_imports.py.

Each package imports only from those before it. Outside `genomes`, nothing imports one kind of
genome or uses a genome's private attributes.
"""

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
# The terms of an additive model are prefix genes.
EXCEPTIONS = {("additive/terms.py", "deap_gepx.genomes.prefix")}


def imports(node):
    """Yield what is imported under `node`, except by notebook display hooks."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from ((child.lineno, alias.name) for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            module = "deap_gepx" if child.level else child.module
            if module == "deap_gepx.genomes":
                yield from ((child.lineno, f"{module}.{alias.name}") for alias in child.names)
            else:
                yield child.lineno, module
        elif not (isinstance(child, ast.FunctionDef) and child.name.startswith("_repr_")):
            yield from imports(child)


def attributes(tree):
    """Yield the attributes that are used of anything but `self`, by a dot or by name."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self")):
                pass
            case (
                ast.Attribute(attr=name)
                | ast.Call(
                    func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                    args=[_, ast.Constant(value=name), *_],
                )
            ):
                yield node.lineno, name


def genome_secrets(trees):
    """Return the modules of the registered kinds, and the private attributes of all genomes."""
    classes = {
        node.name: (module, node)
        for module, tree in trees.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }

    def is_genome(name):
        bases = classes[name][1].bases if name in classes else ()
        return name == "Genome" or any(is_genome(ast.unparse(base)) for base in bases)

    kinds, names = set(), set()
    for module, node in (classes[name] for name in classes if is_genome(name)):
        for decorator in node.decorator_list:
            match decorator:
                case ast.Call(func=ast.Attribute(value=ast.Name(id=layout), attr="register")):
                    kinds |= {module, classes[layout][0]}
        for member in node.body:
            match member:
                case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                    names.add(name)
    return kinds, {name for name in names if name.startswith("_") and not name.endswith("_")}


def violations(root):
    paths = sorted(root.glob("*/**/*.py"))
    trees = {path.relative_to(root): ast.parse(path.read_text(encoding="utf-8")) for path in paths}
    kinds, private = genome_secrets(
        {
            f"deap_gepx.genomes.{p.stem}": tree
            for p, tree in trees.items()
            if p.parts[0] == "genomes"
        }
    )
    for path, tree in trees.items():
        allowed = LAYERS[: LAYERS.index(path.parts[0]) + 1]
        is_outside = path.parts[0] != "genomes"
        for line, module in imports(tree):
            top, package, *_ = [*module.split("."), ""]
            if top == "deap_gepx" and package not in allowed:
                yield f"{path}:{line}: imports {module}, but may use only {', '.join(allowed)}"
            elif is_outside and module in kinds and (path.as_posix(), module) not in EXCEPTIONS:
                yield f"{path}:{line}: imports the kind {module}; ask the layout instead"
        for line, name in attributes(tree):
            if is_outside and name in private:
                yield f"{path}:{line}: uses a genome's {name}; see genomes/genome.py"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).parents[1] / "deap_gepx")) or 0)

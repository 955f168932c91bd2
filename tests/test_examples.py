"""Run every example, and check the number on its last line."""

import ast
import runpy
import sys

import pytest
from support import ROOT

THYROID = ROOT.parent / "shared" / "data" / "ann_thyroid.tsv.gz"
EXACT = (0, 1e-18)
RANGES = {
    "ant": (0.9, 1),
    "binary_gep": EXACT,
    "cartesian": EXACT,
    "classifier": (0, 0.1),
    "constant_creation": EXACT,
    "custom_genome": EXACT,
    "custom_primitive": EXACT,
    "estimator": (5, 7),
    "first_program": (0, 0.01),
    "five_sine": EXACT,
    "genetic_algorithm": (4095, 4095),
    "islands": EXACT,
    "job_shop": (0, 0.99),
    "lexicase": EXACT,
    "machine_parity": (0, 0.01),
    "machine_sine": (0, 0.04),
    "machine_thyroid": (0, 0.035),
    "messy": EXACT,
    "multiplexer": (0, 0),
    "object_lessons": (0, 1e-9),
    "pareto_front": (0, 0.01),
    "pole_balancing": (0.9, 1),
    "regression": (0.25, 0.6),
    "tree_quartic": (0, 0.01),
}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.filterwarnings("error::deap_gepx.SlowPrimitiveWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example(name, capsys, monkeypatch):
    arguments = [str(THYROID)] if name == "machine_thyroid" else []
    if arguments and not THYROID.exists():
        pytest.skip("the thyroid data is not there")
    monkeypatch.setattr(sys, "argv", [name, "--seed", "1", *arguments])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    low, high = RANGES[name]
    assert low <= float(capsys.readouterr().out.split()[-1]) <= high


def test_what_programs_print_fits_a_windows_code_page():
    for path in [*ROOT.glob("examples/*.py"), *ROOT.glob("benchmarks/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert node.value.encode("cp1252", "ignore").decode("cp1252") == node.value, path

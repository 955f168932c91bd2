import subprocess
import sys

import deap_gepx as gx


def test_importing_is_light_and_silent():
    script = """
import gc, sys, warnings, numba, numpy, deap.gp
filters, errors = list(warnings.filters), numpy.geterr()
import deap_gepx
assert not {"sympy", "sklearn", "matplotlib", "dask", "pandas", "tqdm"} & set(sys.modules)
assert (filters, errors) == (warnings.filters, numpy.geterr())
dispatchers = [o for o in gc.get_objects() if isinstance(o, numba.core.dispatcher.Dispatcher)]
assert dispatchers and not any(each.signatures for each in dispatchers)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_star_import_hides_no_built_in():
    assert not {"map", "compile"} & set(gx.__all__)

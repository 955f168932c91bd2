"""The disk cache costs time when something is wrong with it, and nothing else."""

import os
import pty
import shutil
import subprocess
import sys

import pytest
from support import ROOT

# It needs one small kernel, which calls a function of another file.
SCRIPT = "import deap_gepx as gx; print(gx.mutRotate([*range(1000)], rng=1)[0][0])"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, -1)); "


@pytest.fixture
def install(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "deap_gepx", tmp_path / "site" / "deap_gepx", ignore=ignored)


def run(install, before="", stderr=None, **variables):
    home = install.parents[1]
    inherited = {k: v for k, v in os.environ.items() if k in ("PATH", "LD_LIBRARY_PATH")}
    own = {"HOME": home, "PYTHONPATH": install.parent, "PYTHONDONTWRITEBYTECODE": 1, **variables}
    environment = inherited | {name: str(value) for name, value in own.items()}
    command = [sys.executable, "-c", before + SCRIPT]
    return subprocess.check_output(command, env=environment, cwd=home, stderr=stderr)


def kernels(install):
    return sorted(install.parents[1].glob(".cache/deap_gepx/*/shift-*"))


def on_a_terminal(install):
    reading, writing = pty.openpty()
    run(install, stderr=writing)
    os.write(writing, b".")
    return os.read(reading, 1000)


def test_kernels_are_kept_outside_the_package_and_damage_is_mended(install):
    files = set(install.rglob("*"))
    assert b"compiling" in on_a_terminal(install)
    assert on_a_terminal(install) == b"."
    assert set(install.rglob("*")) == files
    (kernel,), expected = kernels(install), run(install)
    sound = kernel.read_bytes()
    for damaged in (sound[:100], sound[:5000] + bytes(50) + sound[5050:]):
        kernel.write_bytes(damaged)
        assert run(install) == expected
        assert kernel.read_bytes() != damaged


def test_an_edit_to_a_callee_replaces_the_set_and_another_processor_gets_its_own(install):
    assert run(install) != b"1\n"
    source = install / "_jit" / "randomness.py"
    source.write_text(
        source.read_text("utf-8").replace("int(uniform(stream) * bound)", "0"), "utf-8"
    )
    assert run(install) == b"1\n"
    assert len(kernels(install)) == 1
    run(install, NUMBA_CPU_NAME="generic")
    assert len(kernels(install)) == 2


def test_a_full_or_blocked_cache_and_a_zipped_package_work(install, tmp_path):
    expected = run(install, FULL_DISK)
    assert run(install, "import sys; sys.stderr = None; ", HOME=install / "__init__.py") == expected
    zipped = shutil.make_archive(tmp_path / "package", "zip", install.parent)
    assert run(install, PYTHONPATH=zipped, NUMBA_CACHE_DIR=tmp_path / "given") == expected
    assert len(list(tmp_path.glob("given/deap_gepx/*/shift-*"))) == 1

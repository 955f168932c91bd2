import runpy
import shutil

import pytest
from support import ROOT

violations = runpy.run_path(str(ROOT / "scripts" / "check_imports.py"))["violations"]

NEW_KIND = """
class NewLayout(Layout): ...

@NewLayout.register("new")
class New(Chromosome):
    def _cells(self): ...
"""


def test_the_package_keeps_its_boundaries():
    assert not list(violations(ROOT / "deap_gepx"))


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("from deap_gepx.io.saved import load", "may use only"),
        ("from deap_gepx.genomes.prefix import PrefixChromosome", "imports the kind"),
        ("import deap_gepx.genomes.machine_layout", "imports the kind"),
        ("from deap_gepx.genomes import new", "imports the kind"),
        ("individual._data = b''", "uses a genome's _data"),
        ("self.model._population()", "uses a genome's _population"),
        ("getattr(individual, '_layout', None)", "uses a genome's _layout"),
        ("individual._cells()", "uses a genome's _cells"),
    ],
)
def test_a_violation_is_found(tmp_path, source, complaint):
    shutil.copytree(ROOT / "deap_gepx" / "genomes", tmp_path / "genomes")
    (tmp_path / "genomes" / "new.py").write_text(NEW_KIND)
    (tmp_path / "operators").mkdir()
    (tmp_path / "operators" / "bad.py").write_text(source)
    (found,) = violations(tmp_path)
    assert "bad.py:1: " in found and complaint in found

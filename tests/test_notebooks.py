import nbclient
import nbformat
import pytest
from support import ROOT

# What must hold once each notebook has run.
RESULTS = {
    "tour": "np.allclose(gx.compile(best)(*X_new.T), target_new)",
    "binary_prefix": "str(gx.to_sympy(best).expand()) == 'a**2*b + a - b'",
    "machines": "abs(success[2] - 0.25) < 0.04 and success[16] > 0.99 and fresh_error < 0.05",
    "rubrics": "near_zero[1] < near_zero[0] and len(front) > 2"
    " and front[0].fitness.values[0] < 0.1 and str(with_sine[0]) == 'sin(x)'",
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_reaches_its_result(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {RESULTS[path.stem]}"))
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)

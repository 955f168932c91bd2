"""The code in the docs runs, their links lead somewhere, and the API reference is current."""

import re
import runpy

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target, heading in re.findall(r"\]\((?!http)([\w./]+)(?:#([\w-]+))?\)", text):
        assert (page.parent / target).exists()
        if heading:
            assert (
                f"# {heading.replace('-', ' ')}\n"
                in (page.parent / target).read_text("utf-8").lower()
            )
    if page.name != "cuda.md":  # its code needs a GPU
        monkeypatch.chdir(tmp_path)
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "docs"})


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_api_reference.py"))
    assert script["reference"]() == script["TARGET"].read_text(encoding="utf-8")

"""Every `sh` and `python` block of the manual runs, in order, beside the folders that it names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scenes import make_labelimg_folder, make_masks_folder
from support import make_photos

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    for module in ("pandas", "tensorflow", "tensorflow_datasets", "torch"):
        if any(re.search(rf"\b{module}\b", code) for _, code in blocks(page)):
            pytest.importorskip(module, reason=f"needs {module}")
    make_photos(tmp_path / "photos")
    make_labelimg_folder(tmp_path / "labelled")
    make_masks_folder(tmp_path / "streets")
    steps = [
        code
        if language == "python"
        else f"__import__('subprocess').run({['sh', '-ec', code]}, check=True)"
        for language, code in blocks(page)
    ]
    (tmp_path / "page.py").write_text("\n".join(steps))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recordsmith as rs

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture(scope="module")
def mnist(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("mnist")
    rs.build(rs.recipes.Classwise(data / "mnist"), out)
    yield out
    shutil.rmtree(out)


@pytest.mark.parametrize(
    ("script", "framework"), [("train_keras.py", "tensorflow"), ("train_torch.py", "torch")]
)
def test_an_example_learns_mnist_in_one_epoch(mnist, script, framework):
    pytest.importorskip(framework, reason=f"needs {framework}")
    command = [sys.executable, EXAMPLES / script, mnist]
    printed = subprocess.check_output(command, text=True, timeout=300)
    assert float(re.search(r"^test accuracy: ([\d.]+)%$", printed, re.MULTILINE)[1]) > 90

import os
import pickle
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SUFFIXES = {"jax": ".pickle", "keras": ".keras", "torch": ".pt"}
# On a busy machine, more threads slow so small a model down.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)
CRASH_IN_THE_FOURTH_SAVE = """
import itertools, os, runpy, sys

saves = itertools.count(1)

def crash(event, arguments):
    if event == "os.rename" and str(arguments[1]) == sys.argv[-1] and next(saves) == 4:
        os._exit(9)

sys.addaudithook(crash)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class FinishedRun(NamedTuple):
    printed: str
    checkpoint: Path


@pytest.fixture(scope="module")
def flowers(data, tmp_path_factory):
    """200 photographs to train on, which make 7 batches, and 50 to validate with."""
    out = tmp_path_factory.mktemp("flowers")
    build = [sys.executable, "-m", "recordsmith", "build", "images", data / "photos" / "flowers"]
    subprocess.check_output([*build, "-o", out, "--resize", "256", "--holdout", "validation=0.2"])
    yield out
    shutil.rmtree(out)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SUFFIXES],
)
def framework(request):
    if not find_spec(request.param):  # Imported here, JAX could hang the tests that fork.
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture(scope="module")
def uninterrupted(framework, flowers, tmp_path_factory):
    checkpoint = tmp_path_factory.mktemp(framework) / f"checkpoint{SUFFIXES[framework]}"
    return FinishedRun(train(framework, flowers, checkpoint), checkpoint)


def train(framework, folder, checkpoint, python_options=()):
    command = [sys.executable, *python_options, EXAMPLES / f"train_{framework}.py", folder]
    command += ["--size", "32", "--epochs", "15", "--save-every", "10", "--checkpoint", checkpoint]
    return subprocess.check_output(command, text=True, timeout=300, env=os.environ | ONE_THREAD)


def weights(framework, checkpoint):
    if framework == "jax":
        return [array for layer in pickle.loads(checkpoint.read_bytes())[0] for array in layer]
    module = import_module(framework)
    if framework == "torch":
        return [tensor.numpy() for tensor in module.load(checkpoint)["model"].values()]
    return module.models.load_model(checkpoint).get_weights()


def test_an_example_learns_the_flowers(uninterrupted):
    accuracy = re.search(r"^validation accuracy: ([\d.]+)%$", uninterrupted.printed, re.MULTILINE)
    assert float(accuracy[1]) >= 36  # Guessing gets 20%, and this much once in 160 tries.


def test_an_example_that_crashed_in_mid_epoch_ends_with_the_same_weights(
    framework, flowers, uninterrupted, tmp_path
):
    checkpoint = tmp_path / uninterrupted.checkpoint.name
    with pytest.raises(subprocess.CalledProcessError) as crash:
        train(framework, flowers, checkpoint, ["-c", CRASH_IN_THE_FOURTH_SAVE])
    assert crash.value.returncode == 9

    assert "starting at epoch 4, batch 2\n" in train(framework, flowers, checkpoint)  # Step 30.
    expected = weights(framework, uninterrupted.checkpoint)
    assert len(expected) == 8
    np.testing.assert_equal(weights(framework, checkpoint), expected)


def test_the_practice_data_is_never_drawn_into_a_folder_that_exists(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    command = [sys.executable, EXAMPLES / "make_practice_data.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "exists already" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

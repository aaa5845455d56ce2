import re
import subprocess
import sys
from pathlib import Path

from support import run

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_the_detector_example_learns_to_find_cars_and_trees(tmp_path):
    practice = tmp_path / "practice"
    subprocess.check_output([sys.executable, EXAMPLES / "make_practice_data.py", practice])
    # The score is in the source's pixels, so shrunk records must do as well.
    run("build", "detection", practice / "coco", "-o", tmp_path / "objects", "--resize", 160)
    command = [sys.executable, EXAMPLES / "train_detector.py", tmp_path / "objects"]
    command += [practice / "coco/annotations/instances_val.json", "--size", "96", "--epochs", "120"]
    printed = subprocess.check_output(command, text=True, timeout=300)
    assert float(re.search(r"^validation AP: ([\d.]+)$", printed, re.MULTILINE)[1]) >= 0.4

"""TensorFlow Model Garden's own script for COCO."""

import json
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import official

from benchmarks.contenders import start_clock
from benchmarks.contenders.coco import CAPTIONS, INSTANCES


def coco(source: str, out: str, processes: str, masks: str = "") -> int:
    # The real package imports all of its models, and the script needs none.
    vision = sys.modules["official.vision"] = ModuleType("official.vision")
    vision.__path__ = [str(Path(official.__file__).parent / "vision")]
    script = import_module("official.vision.data.create_coco_tf_record")
    options = {
        "image_dir": f"{source}/train2017",
        "object_annotations_file": f"{source}/{INSTANCES}",
        "caption_annotations_file": f"{source}/{CAPTIONS}",
        "output_file_prefix": f"{out}/train",
        "num_processes": processes,
        "include_masks": bool(masks),
    }
    script.FLAGS(["", *(f"--{name}={value}" for name, value in options.items())])
    count = len(json.loads(Path(source, CAPTIONS).read_text())["images"])
    start_clock()
    script.main(None)
    return count

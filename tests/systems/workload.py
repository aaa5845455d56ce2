"""Builds with each recipe, and notes what loaders give. Usage: workload.py SOURCES OUT"""

import hashlib
import itertools
import json
import sys
from pathlib import Path

import numpy as np
from every_step import EVERY_STEP

import recordsmith as rs
from recordsmith import recipes

sources, out = map(Path, sys.argv[1:])
photos = sources / "photos"
BUILDS = {
    "images": recipes.Images(photos, holdout="val=0.25"),
    "resized": recipes.Images(photos, resize="40x30", folds=2),
    "png": recipes.Images(photos, image_format="png", resize=32),
    "list": recipes.Images(sources / "list.csv", root=photos),
    "zip": recipes.Images(sources / "photos.zip"),
    "tar": recipes.Images(sources / "photos.tar.gz"),
    "copies": recipes.Images(sources / "copies", holdout="val=0.2", folds=3),
    "shared": recipes.Images(sources / "copies"),
    "regrouped": recipes.Repack(out / "shared", holdout="val=0.3"),
    "detection": recipes.Detection(sources / "coco", masks=True, keypoints=True, resize=24),
    "segmentation": recipes.Segmentation(sources / "masks"),
    "imagenet": recipes.ImageNet(sources / "imagenet"),
    "pyramid": recipes.Pyramid(photos, max_size=32),
    "smooth-pyramid": recipes.Pyramid(photos, max_size=16, antialias=True),
    "classwise": recipes.Classwise("sample"),
    "nosaic": recipes.Nosaic("sample"),
    "multimnist": recipes.MultiMNIST("sample", per_digit=3, shuffle=True),
    "index": recipes.MultiMNISTIndex("sample", per_digit=3),
    "repack": recipes.Repack(out / "multimnist", shuffle=True),
}
for name, recipe in BUILDS.items():
    shards = 2 if name == "imagenet" else None
    compression = "gzip" if name == "repack" else "none"
    rs.build(recipe, out / name, shards=shards, compression=compression, quiet=True)

loaded = {}
LOADERS = {
    "crops": {"size": 28, "fit": "random", "flip": True},
    "steps": {"views": [EVERY_STEP] * 3, "channels_first": True},
}
for name, kind in itertools.product(["images", "png", "detection", "segmentation"], LOADERS):
    records = rs.open(out / name, split="train")
    options = LOADERS[kind]
    if (name, kind) == ("detection", "steps"):  # Mirrored padding would copy the objects.
        steps = [step for step in EVERY_STEP if "reflect" not in repr(step)]
        options = options | {"views": [steps] * 3}
    loader = rs.Loader(records, 8, shuffle=True, mean=0.5, std=0.25, **options)
    for number, batch in enumerate(loader):
        for key, column in batch.items():
            for view, values in enumerate(column if isinstance(column, list) else [column]):
                if isinstance(values, np.ndarray) and values.dtype != object:
                    digest = hashlib.sha256(values.tobytes()).hexdigest()
                    loaded[f"{name} {kind} {number} {key} {view}"] = digest
(out / "loaded.json").write_text(json.dumps(loaded))

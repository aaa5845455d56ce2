"""A small COCO source of white rectangles on black, with the cases that detectors trip over."""

import json

import numpy as np
from PIL import Image

import recordsmith as rs

WIDTH, HEIGHT = 128, 64
CATEGORIES = {3: "box", 7: "bar"}
OBJECTS = {
    11: [(3, (8, 8, 40, 32), 0), (7, (64, 16, 120, 56), 0)],
    12: [],
    13: [(3, (4, 4, 60, 60), 1), (7, (80, 8, 112, 40), 0)],
    14: [(3, (16, 16, 48, 48), 1)],
}
"""For each picture's id, each object's category, its corners, and whether it is a crowd."""
LEARNABLE = [[(label, box) for label, box, crowd in own if not crowd] for own in OBJECTS.values()]


def points(left, top, right, bottom):
    """Give a visible point, a hidden one, and one that is not labelled."""
    return [[left + 4, top + 4, 2], [right - 4, bottom - 4, 1], [0, 0, 0]]


def build(folder, **options):
    """Write `source/instances.json` with its pictures. Give the records, in the order of ids."""
    (source := folder / "source").mkdir()
    images, annotations = [], []
    for number, objects in OBJECTS.items():
        pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        for category, (left, top, right, bottom), crowd in objects:
            pixels[top:bottom, left:right] = 255
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": category,
                    "iscrowd": crowd,
                    "area": (right - left) * (bottom - top),
                    "bbox": [left, top, right - left, bottom - top],
                    "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                    "keypoints": np.ravel(points(left, top, right, bottom)).tolist(),
                }
            )
        Image.fromarray(pixels).save(source / f"{number}.png")
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": WIDTH, "height": HEIGHT}
        )
    categories = [
        {"id": number, "name": name, "keypoints": ["head", "tail", "hub"]}
        for number, name in CATEGORIES.items()
    ]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (source / "instances.json").write_text(json.dumps(document))
    recipe = rs.recipes.Detection({"test": source}, masks=True, keypoints=True, **options)
    rs.build(recipe, folder / "records", quiet=True)
    return rs.open(folder / "records")

"""Draw the small data sets that the manual's examples use. Nothing is downloaded.

Usage:
    python examples/make_practice_data.py practice
"""

import argparse
import csv
import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import recordsmith as rs

# The tests draw the same streets.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import scenes

CLASSES = ("car", "house", "tree")


def house(x: int, y: int, size: int, paint: str) -> list[tuple]:
    """Return each part's drawing method, corners and colour, as `scenes.car` does."""
    eaves = y - size * 0.6
    return [
        ("rectangle", (x + size * 0.1, eaves, x + size * 0.9, y), paint),
        ("polygon", (x, eaves, x + size, eaves, x + size / 2, y - size), "#7b3f2a"),
        ("rectangle", (x + size * 0.4, y - size * 0.35, x + size * 0.6, y), "#333"),
    ]


def save_photo(path: Path, name: str, seed: int) -> None:
    """Draw one car, house or tree."""
    draw = random.Random(f"{name}{seed}")
    sky = draw.randrange(150, 210), draw.randrange(200, 235), 245
    picture = Image.new("RGB", (400, 300), sky)
    picture.paste("#8fbf6a", (0, draw.randrange(160, 230), 400, 300))
    x, y, size = draw.randrange(50, 160), draw.randrange(245, 290), draw.randrange(140, 200)
    paint = draw.choice(scenes.PAINTS)
    parts = {
        "car": scenes.car(x, y, size, paint),
        "house": house(x, y, size, paint),
        "tree": scenes.tree(x, y, size * 0.8),
    }
    for method, corners, colour in parts[name]:
        getattr(ImageDraw.Draw(picture), method)(corners, colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90)


def save_list(path: Path, header: str, rows: list[tuple]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def make_class_folders(root: Path) -> None:
    """Make `photos`, two lists about it, and `more-photos`."""
    paths = []
    for name in CLASSES:
        for number in range(20):
            paths.append(f"{name}/{number:03}.jpg")
            save_photo(root / "photos" / paths[-1], name, number)
        for number in range(20, 24):
            save_photo(root / f"more-photos/{name}/{number:03}.jpg", name, number)
    tags = [(path, f"{path.split('/')[0]}|outdoors") for path in paths]
    save_list(root / "tags.csv", "path,tags", tags)
    save_list(root / "pairs.csv", "before,after", list(zip(paths[::2], paths[1::2], strict=True)))


def make_messy(folder: Path, photos: Path) -> None:
    """Copy the photos, and add what a failed download leaves."""
    shutil.copytree(photos, folder)
    (folder / "car/cut.jpg").write_bytes((photos / "car/000.jpg").read_bytes()[:2000])
    (folder / "tree/logo.jpg").write_bytes(b"<!DOCTYPE html><title>Not found</title>")


def make_kaggle(folder: Path) -> None:
    rows = [
        (f"img_{number:03}", CLASSES[number % 3], f"street_{number // 6}") for number in range(60)
    ]
    for number, (image_id, name, _) in enumerate(rows):
        save_photo(folder / f"train_images/{image_id}.jpg", name, 100 + number)
    save_list(folder / "train.csv", "image_id,label,street", rows)


def run_lengths(mask: np.ndarray) -> dict:
    """Encode a mask as COCO does: runs of 0 and of 1 in turn, down each column."""
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": mask.shape, "counts": np.diff([0, *edges, mask.size]).tolist()}


def make_coco(folder: Path) -> None:
    for name in "annotations", "train", "val":
        (folder / name).mkdir(parents=True)
    categories = [{"id": value, "name": name} for name, value in scenes.VALUES.items()]
    for split, numbers in {"train": range(1, 10), "val": range(10, 13)}.items():
        images, objects = [], []
        for number in numbers:
            picture, classes, boxes = scenes.scene(number)
            picture.save(folder / f"{split}/{number:03}.jpg", quality=95)
            size = {"width": picture.width, "height": picture.height}
            images.append({"id": number, "file_name": f"{number:03}.jpg", **size})
            for name, (left, top, right, bottom) in boxes:
                mask, box = np.zeros(picture.size[::-1], bool), np.s_[top:bottom, left:right]
                mask[box] = np.asarray(classes)[box] == scenes.VALUES[name]
                objects.append(
                    {
                        "id": len(objects) + 1,
                        "image_id": number,
                        "category_id": scenes.VALUES[name],
                        "bbox": [left, top, right - left, bottom - top],
                        "area": int(mask.sum()),
                        "iscrowd": 0,
                        "segmentation": run_lengths(mask),
                    }
                )
        document = {"images": images, "annotations": objects, "categories": categories}
        (folder / f"annotations/instances_{split}.json").write_text(json.dumps(document))


def make_record_files(root: Path) -> None:
    """Make `theirs`, in which a training picture has leaked into `test`, and `damaged`."""
    for name in "theirs", "damaged":
        (root / name).mkdir()
    for split, numbers in {"train": range(15), "test": range(15, 20)}.items():
        photos = [(name, number) for number in numbers for name in CLASSES]
        if split == "test":
            photos.append(("house", 3))
        with rs.Writer(root / f"theirs/{split}.tfrecord") as writer:
            for name, number in photos:
                picture = (root / f"photos/{name}/{number:03}.jpg").read_bytes()
                writer.write({"image": picture, "label": CLASSES.index(name)})
    content = bytearray((root / "theirs/train.tfrecord").read_bytes())
    content[-1000] ^= 1
    (root / "damaged/train.tfrecord").write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw the data sets that the manual uses.")
    parser.add_argument("folder", type=Path, help="a new folder")
    root = parser.parse_args().folder
    if root.exists():
        parser.error(f"{root} exists already; delete it, or name a new folder")
    root.mkdir(parents=True)
    (root / ".gitignore").write_text("*\n")
    make_class_folders(root)
    make_messy(root / "messy", root / "photos")
    make_kaggle(root / "kaggle")
    make_coco(root / "coco")
    scenes.make_labelimg_folder(root / "labelled")
    scenes.make_masks_folder(root / "streets")
    make_record_files(root)
    print(f"Wrote the practice data to {root}. Run the manual's examples in that folder.")


if __name__ == "__main__":
    main()

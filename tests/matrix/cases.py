"""A tiny source for every recipe, with the values that its records must have.

Each function makes a source in a folder and returns a `Case`. Pictures are noise, so a record is
recognised by its pixels, whatever its place and its keys.
"""

import csv
import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PIL import Image

import recordsmith as rs

PICTURE, FILENAME = "image/encoded", "image/filename"
LABEL, TEXT = "image/class/label", "image/class/text"
OBJECT, CLASS_MAP = "image/object/", "image/segmentation/class/encoded"
MASK = f"{OBJECT}mask"
HEIGHT, WIDTH = 16, 24
CLASSES = ("cat", "dog", "owl")
SPLITS = ("train",) * 6 + ("test",) * 3
"""The split of each picture, by its number."""
POINTS = ("left_eye", "right_eye")


@dataclass(frozen=True)
class Case:
    recipe: Callable
    """Makes the recipe from further options, such as `rename`."""
    records: dict | Callable
    """Each split's records, decoded, under the keys that they have with no `rename`.

    Where the recipe draws at random, a function that is given the built folder, holds its records
    against the source and returns them.
    """
    class_names: tuple = CLASSES
    names_listed: bool = True
    """The manifest has the class names. Otherwise only the records do."""
    pictures: tuple = (PICTURE,)
    """The keys of the pictures, with the main one first."""
    labels: tuple = (LABEL,)
    """The keys of the picture's own labels."""
    tolerance: int = 0
    """A pixel may be so many levels off, since JPEG decoders differ."""
    rebuilt_by: dict = field(default_factory=dict)
    """For some export formats, what makes the recipe that gives all the values again."""

    @property
    def listed_names(self):
        return self.class_names if self.names_listed else ()


def noise(seed, shape=(HEIGHT, WIDTH, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def regions(seed, values):
    """A map of blocks, each with one of these values."""
    blocks = np.random.default_rng(seed).choice(np.array(values, np.uint8), (4, 6))
    return blocks.repeat(4, axis=0).repeat(4, axis=1)[..., None]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.squeeze()).save(path, **options)


def decoded(file, mode=None):
    picture = Image.open(io.BytesIO(file))
    return np.atleast_3d(picture.convert(mode) if mode else picture)


def _picture(folder, name, number):
    save(folder / name, noise(number))
    return {
        PICTURE: noise(number),
        FILENAME: name.encode(),
        "image/format": b"png",
        "image/height": HEIGHT,
        "image/width": WIDTH,
    }


def _label(number):
    return {LABEL: number % 3, TEXT: CLASSES[number % 3].encode()}


def _by_split(records):
    pairs = list(zip(SPLITS, records, strict=True))
    return {split: [record for own, record in pairs if own == split] for split in SPLITS}


_BY_IMAGES = dict.fromkeys(("folder", "parquet", "webdataset"), rs.recipes.Images)


def images(folder):
    records = [
        _picture(folder, f"{split}/{CLASSES[n % 3]}/p{n}.png", n) | _label(n)
        for n, split in enumerate(SPLITS)
    ]
    return Case(partial(rs.recipes.Images, folder), _by_split(records), rebuilt_by=_BY_IMAGES)


def _listed(folder, cells, values, **options):
    """A case from a list. `cells` and `values` give the rest of each row, and of its record."""
    rows = [{"path": f"p{n}.png", "split": split, **cells(n)} for n, split in enumerate(SPLITS)]
    records = [_picture(folder, row["path"], n) | values(n) for n, row in enumerate(rows)]
    with (folder / "list.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    recipe = partial(rs.recipes.Images, folder / "list.csv", **options)
    return Case(recipe, _by_split(records), rebuilt_by=_BY_IMAGES)


def several_labels(folder):
    labels = [[0], [0, 1], [1, 2], [2], [0, 1, 2], [1], [0, 2], [1], [1, 2]]
    return _listed(
        folder,
        lambda n: {"label": "|".join(CLASSES[each] for each in labels[n])},
        lambda n: {LABEL: labels[n], TEXT: [CLASSES[each].encode() for each in labels[n]]},
    )


def kept_columns(folder):
    def cells(n):
        kept = {"age": 20 + n, "weight": n + 0.25, "town": f"town {n}"}
        return {"label": CLASSES[n % 3], "caption": f"Picture {n}, of noise", **kept}

    def values(n):
        kept = {"age": 20 + n, "weight": n + 0.25, "town": b"town %d" % n}
        return {**_label(n), "image/caption": b"Picture %d, of noise" % n, **kept}

    return _listed(folder, cells, values, keep_columns="age,weight,town")


def target(folder):
    case = _listed(
        folder,
        lambda n: {"age": 1.5 * n},
        lambda n: {"image/target": 1.5 * n},
        target_column="age",
    )
    return replace(case, class_names=(), labels=())


def _pairs(folder, column, second):
    for n in range(len(SPLITS)):
        save(folder / f"second{n}.png", second(n))
    case = _listed(
        folder,
        lambda n: {column: f"second{n}.png", "label": CLASSES[n % 3]},
        lambda n: {column: second(n), **_label(n)},
        path_column="path",
        picture_column=column,
    )
    return replace(case, pictures=(PICTURE, column))


def photograph_pairs(folder):
    return _pairs(folder, "after", lambda n: noise(100 + n))


def mask_pairs(folder):
    return _pairs(folder, "area", lambda n: regions(n, [0, 1, 2, 7]).repeat(3, axis=2))


def _objects(number):
    """Yield the label, box in pixels, mask and points of each of up to two objects."""
    for at in range(number % 3):
        left, top = 1 + 11 * at + number % 2, 2 + number % 4
        right, bottom = left + 8, top + 6 + at
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        mask[top:bottom, left:right] = 1
        mask[top : top + 2, left : left + 3] = 0  # so that its mirror image differs
        points = [(left + 2, top + 3, 2), (left + 7, top + 4, 1)]
        yield 1 + (number + at + number // 3) % 3, (left, top, right, bottom), mask, points


def _runs(mask):
    flat = mask.T.ravel()
    return np.diff([0, *np.flatnonzero(np.diff(flat)) + 1, flat.size]).tolist()


def _object_values(objects):
    points = [point for *_, own in objects for point in own]
    values = {
        "class/label": [label for label, *_ in objects],
        "class/text": [CLASSES[label - 1].encode() for label, *_ in objects],
        "area": [float(mask.sum()) for _, _, mask, _ in objects],
        "is_crowd": [0] * len(objects),
        "mask": np.array([mask for _, _, mask, _ in objects], np.uint8).reshape(-1, HEIGHT, WIDTH),
        "keypoint/x": [x / WIDTH for x, _, _ in points],
        "keypoint/y": [y / HEIGHT for _, y, _ in points],
        "keypoint/visibility": [visibility for _, _, visibility in points],
        "keypoint/text": [name.encode() for name in POINTS] * len(objects),
        "keypoint/num": [len(POINTS)] * len(objects),
    }
    for at, edge in enumerate(("xmin", "ymin", "xmax", "ymax")):
        values[f"bbox/{edge}"] = [box[at] / (WIDTH, HEIGHT)[at % 2] for _, box, *_ in objects]
    return {OBJECT + key: value for key, value in values.items()}


def detection(folder):
    categories = [{"id": n, "name": name, "keypoints": POINTS} for n, name in enumerate(CLASSES, 1)]
    documents = {s: {"categories": categories, "images": [], "annotations": []} for s in SPLITS}
    records = []
    for n, split in enumerate(SPLITS):
        name, objects = f"{split}/p{n}.png", list(_objects(n))
        record = _picture(folder, name, n) | _object_values(objects)
        record["image/source_id"] = b"%d" % (n + 10)
        digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        records.append(record | {"image/key/sha256": digest.encode()})
        picture = {"id": n + 10, "file_name": name, "width": WIDTH, "height": HEIGHT}
        documents[split]["images"].append(picture)
        documents[split]["annotations"] += [
            {
                "id": 10 * n + at,
                "image_id": n + 10,
                "category_id": label,
                "bbox": [left, top, right - left, bottom - top],
                "area": int(mask.sum()),
                "iscrowd": 0,
                "segmentation": {"size": [HEIGHT, WIDTH], "counts": _runs(mask)},
                "keypoints": [each for point in points for each in point],
            }
            for at, (label, (left, top, right, bottom), mask, points) in enumerate(objects)
        ]
    (folder / "annotations").mkdir()
    for split, document in documents.items():
        (folder / f"annotations/instances_{split}.json").write_text(json.dumps(document))
    recipe = partial(rs.recipes.Detection, masks=True, keypoints=True)
    return Case(
        partial(recipe, folder),
        _by_split(records),
        class_names=("background", *CLASSES),
        labels=(),
        rebuilt_by={"coco": recipe},
    )


def segmentation(folder):
    records = []
    for n, split in enumerate(SPLITS):
        save(folder / f"{split}/masks/p{n}.png", classes := regions(n, [0, 1, 2, 255]))
        record = _picture(folder, f"{split}/images/p{n}.png", n)
        records.append(record | {CLASS_MAP: classes, "image/segmentation/class/format": b"png"})
    (names := folder.parent / "names.txt").write_text("\n".join(CLASSES))
    return Case(
        partial(rs.recipes.Segmentation, folder, class_names=names),
        _by_split(records),
        labels=(),
        rebuilt_by={"folder": rs.recipes.Segmentation},
    )


def imagenet(folder):
    synsets, records = ("n01440764", "n01443537", "n01484850"), {"train": [], "validation": []}
    for n, split in enumerate(each.replace("test", "validation") for each in SPLITS):
        path = folder / f"{split}/{synsets[n % 3]}/p{n}.JPEG"
        save(path, noise(n) // 2 + 64, subsampling=0)
        records[split].append({PICTURE: decoded(path.read_bytes()), LABEL: 1 + n % 3})
    recipe = partial(rs.recipes.ImageNet, folder)
    return Case(recipe, records, ("background", *synsets), tolerance=8)


def pyramid(folder):
    records = []
    for n in range(4):  # A picture of 4×4 blocks is the same at every level.
        levels = {s: noise(n, (4, 4, 3)).repeat(s // 4, 0).repeat(s // 4, 1) for s in (4, 8, 16)}
        save(folder / f"p{n}.png", levels[16])
        records.append({f"image_{side}": each.T / 255 for side, each in levels.items()})
    recipe = partial(rs.recipes.Pyramid, folder, max_size=16)
    return Case(
        recipe, {"train": records}, (), pictures=("image_16", "image_8", "image_4"), labels=()
    )


_DIGIT_NAMES = ("0", "1", "2")


def _digits(folder):
    """Return the file, and each split's digits. A digit's pixels tell which digit it is."""
    pixels = np.zeros((len(SPLITS), 28, 28), np.uint8)
    for n in range(len(SPLITS)):
        pixels[n, 8:20, 10:18] = (noise(n, (12, 8)) > 128) * _ink(n)
    labels = np.arange(len(SPLITS), dtype=np.uint8) % 3
    folder.mkdir()
    arrays = {"x_train": pixels[:6], "y_train": labels[:6], "x_test": pixels[6:]}
    np.savez(folder / "digits.npz", **arrays, y_test=labels[6:])
    return folder / "digits.npz", _by_split(zip(pixels[..., None], labels.tolist(), strict=True))


def _ink(number):
    return 10 * (number + 1)


def _class_of_ink(ink):
    return (ink // 10 - 1) % 3


def classwise(folder):
    file, digits = _digits(folder)
    sizes = {"height": 28, "width": 28, "depth": 1}
    records = {
        name: [{"img": each / 255, "label": np.eye(3)[label], **sizes} for each, label in own]
        for name, own in zip(("train", "val"), digits.values(), strict=True)
    }
    return Case(
        partial(rs.recipes.Classwise, file),
        records,
        _DIGIT_NAMES,
        pictures=("img",),
        labels=("label",),
    )


def nosaic(folder):
    file, digits = _digits(folder)

    def records(built):
        splits = {}
        for split, own in digits.items():
            stored = [each["video"] for each in rs.open(built, split, decode=False)]
            videos = [np.frombuffer(each, np.uint8).reshape(-1, 28, 28, 1) for each in stored]
            by_last_frame = {video[-1].tobytes(): video for video in videos}
            splits[split] = [
                {"video": by_last_frame[digit.tobytes()], "label": label} for digit, label in own
            ]
        return splits

    recipe = partial(rs.recipes.Nosaic, file, pixels_per_frame=400)
    return Case(recipe, records, _DIGIT_NAMES, pictures=("video",), labels=("label",))


def multimnist(folder):
    file, digits = _digits(folder)

    def record(stored):
        pixels, labels = decoded(stored["image"]), stored["label"].tolist()
        assert sorted(labels) == sorted(map(_class_of_ink, np.unique(pixels)[1:].tolist()))
        return {"image": pixels, "label": labels}

    def records(built):
        return {split: list(map(record, rs.open(built, split, decode=False))) for split in digits}

    recipe = partial(rs.recipes.MultiMNIST, file, per_digit=1)
    return Case(recipe, records, _DIGIT_NAMES, pictures=("image",), labels=("label",))


def capsules(folder):
    file, digits = _digits(folder)

    def record(stored):
        values = {"height": 36, "width": 36, "depth": 1}
        for n in 1, 2:
            pixels = np.frombuffer(stored[f"image_raw_{n}"], np.uint8).reshape(36, 36, 1)
            values |= {f"image_raw_{n}": pixels, f"label_{n}": _class_of_ink(int(pixels.max()))}
        return values | {"merged_raw": values["image_raw_1"] + values["image_raw_2"]}

    def records(built):
        return {split: list(map(record, rs.open(built, split, decode=False))) for split in digits}

    recipe = partial(rs.recipes.MultiMNIST, file, per_digit=1, layout="capsules")
    pictures = ("image_raw_1", "image_raw_2", "merged_raw")
    return Case(recipe, records, _DIGIT_NAMES, pictures=pictures, labels=("label_1", "label_2"))


def multimnist_index(folder):
    """The recipe alone, since it writes arrays and no records."""
    return rs.recipes.MultiMNISTIndex(_digits(folder)[0], per_digit=2)


def custom(folder):
    def record(n):
        others = {"place": np.array([n, 0.5, -n], np.float32), "note": b"note %d" % n}
        return {"photo": noise(n), "label": n % 3, **others}

    numbers = _by_split(range(len(SPLITS)))
    recipe = partial(
        rs.recipes.Custom, numbers, record, version="1", pictures=["photo"], class_names=CLASSES
    )
    records = {split: list(map(record, own)) for split, own in numbers.items()}
    return Case(recipe, records, pictures=("photo",), labels=("label",))


def _repacked(make, folder):
    case, first = make(folder), folder.parent / "first"
    rs.build(case.recipe(), first, quiet=True)
    return replace(case, recipe=partial(rs.recipes.Repack, first))


def repacked_images(folder):
    return _repacked(kept_columns, folder)


def repacked_detection(folder):
    return _repacked(detection, folder)


def repacked_foreign(folder):
    """Another writer's files with the standard keys, which `repack` gives a manifest."""
    case = images(pictures := folder.parent / "pictures")
    folder.mkdir()
    for split, records in case.records.items():
        with rs.Writer(folder / f"{split}.tfrecord") as writer:
            for record in records:
                file = pictures / record[FILENAME].decode()
                writer.write(record | {PICTURE: file.read_bytes()})
    return replace(case, recipe=partial(rs.recipes.Repack, folder), names_listed=False)


RENAMING = (
    *(images, several_labels, kept_columns, target, photograph_pairs, mask_pairs),
    *(detection, segmentation, repacked_images, repacked_detection, repacked_foreign),
)
"""The cases whose recipes take `rename`."""
OTHERS = (imagenet, pyramid, classwise, nosaic, multimnist, capsules, custom)

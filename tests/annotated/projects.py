"""Small annotated projects, and their records as read without the product's reader."""

import io
import json
import os
import tempfile
import zlib
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sources.folders import folder
from support import example_type, payloads, values

import recordsmith as rs

SIZE = 100, 50
BOX, OTHER_BOX = (10, 5, 40, 30), (50, 20, 90, 45)
EDGES = "xmin", "ymin", "xmax", "ymax"
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def encoded(image, format="JPEG", orientation=1, **options):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    image.save(file, format, **options, **({"exif": exif} if orientation != 1 else {}))
    return file.getvalue()


@cache
def photo(size=SIZE, format="JPEG", orientation=1, name=""):
    """A smooth picture. Those of two names are clearly different, and so are no copies."""
    patches = np.random.default_rng(zlib.crc32(os.fsencode(name))).integers(256, size=(3, 4, 3))
    image = Image.fromarray(patches.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    return encoded(image, format, orientation)


def project(root, *parts):
    """Write pictures by name, and dicts of contents by name. A dict or list in those is JSON."""
    files = {}
    for each in parts:
        if isinstance(each, str):
            files[each] = photo(format="PNG" if ".png" in each else "JPEG", name=each)
        else:
            files |= each
    texts = {n: json.dumps(c) if isinstance(c, dict | list) else c for n, c in files.items()}
    return folder(root, {n: c.encode() if isinstance(c, str) else c for n, c in texts.items()})


def voc(*objects, size=SIZE, filename="", more=""):
    """An object is a name with a box, or a name alone for `BOX`."""
    text = f"<annotation>\n<filename>{filename}</filename>{more}\n"
    text += f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
    for name, box in map(_boxed, objects):
        corners = "".join(f"<{edge}>{at}</{edge}>" for edge, at in zip(EDGES, box, strict=True))
        text += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>\n"
    return text + "</annotation>\n"


def yolo(*objects):
    lines = ""
    for number, (left, top, right, bottom) in map(_boxed, objects):
        lines += f"{number} {(left + right) / 200} {(top + bottom) / 100} "
        lines += f"{(right - left) / 100} {(bottom - top) / 50}\n"
    return lines


def table(**classes):
    """A CSV with one `BOX` for each picture, which is given by its stem."""
    return HEADER + "".join(f"{n}.jpg,100,50,{c},10,5,40,30\n" for n, c in classes.items())


def coco(pictures, categories=None, size=SIZE, **more):
    """`pictures` maps each file name to its objects: a category's id, or a dict of fields."""
    images, annotations = [], []
    for number, (name, objects) in enumerate(pictures.items(), 1):
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for each in objects:
            usual = {"id": len(annotations), "image_id": number, "bbox": [10, 5, 30, 25]}
            own = each if isinstance(each, dict) else {"category_id": each}
            annotations.append({"category_id": 1} | usual | own)
    listed = [
        {"id": number} | (each if isinstance(each, dict) else {"name": each})
        for number, each in (categories or {1: "cat", 2: "dog"}).items()
    ]
    return {"images": images, "annotations": annotations, "categories": listed, **more}


def labelme(*shapes, **more):
    """A shape is its label, its type, its points and perhaps its group."""
    keys = "label", "shape_type", "points", "group_id"
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"shapes": listed, "imageData": None, "imageWidth": 100, "imageHeight": 50, **more}


def _boxed(found):
    return found if isinstance(found, tuple) else (found, BOX)


class Record(dict):
    """The lists of a record, by key."""

    def of_objects(self, key):
        return self[f"image/object/{key}"]

    @property
    def size(self):
        return self["image/width"][0], self["image/height"][0]

    @property
    def names(self):
        return [name.decode() for name in self.of_objects("class/text")]

    @property
    def fractions(self):
        return np.array([self.of_objects(f"bbox/{edge}") for edge in EDGES]).T

    @property
    def boxes(self):
        """In pixels, to a hundredth."""
        return [tuple(box) for box in (self.fractions * (self.size * 2)).round(2).tolist()]

    @property
    def masks(self):
        return [np.asarray(Image.open(io.BytesIO(png))) for png in self.of_objects("mask")]

    @property
    def pixels(self):
        return np.asarray(Image.open(io.BytesIO(self["image/encoded"][0])))

    @property
    def class_map(self):
        image = Image.open(io.BytesIO(self["image/segmentation/class/encoded"][0]))
        assert (image.format, image.mode, image.size) == ("PNG", "L", self.size)
        assert self["image/segmentation/class/format"] == [b"png"]
        return np.asarray(image)


def read(*paths):
    parsed = (example_type().FromString(payload).features.feature for payload in payloads(*paths))
    return [Record({key: values(one) for key, one in each.items()}) for each in parsed]


class Detected:
    """A finished build of `detection`."""

    recipe = rs.recipes.Detection

    def __init__(self, source, out, **options):
        keywords = {"on_error", "splits", "shards", "workers", "overwrite", "scheduler"}
        build = {key: options.pop(key) for key in keywords & options.keys()}
        self.out = out
        self.report = rs.build(self.recipe(source, **options), out, quiet=True, **build)
        self.notices = "\n".join(self.report.notices)
        self.remarks = "\n".join(self.report.remarks)
        self.skipped = {each.path: each.reason for each in self.report.skipped}
        self.repairs = {what: each.count for what, each in self.report.repairs.items()}

    def files(self, split):
        return [self.out / name for name in self.report.files if name.startswith(f"{split}-")]

    def records(self, split="train"):
        """By file name."""
        found = read(*self.files(split))
        named = {os.fsdecode(record["image/filename"][0]): record for record in found}
        assert len(named) == len(found) == self.report.records[split]
        return named

    @property
    def only(self):
        (split,) = self.report.records
        (record,) = self.records(split).values()
        return record

    @property
    def label_map(self):
        """Each class's id by its name, as protobuf's own parser reads them."""
        from google.protobuf import text_format

        text = (self.out / "label_map.pbtxt").read_text("utf-8")
        return {item.name: item.id for item in text_format.Parse(text, _label_map_type()()).item}

    @property
    def classes(self):
        """The names of each picture's objects in each split. Labels must agree with the map."""
        splits, numbers = {s: self.records(s) for s in self.report.records}, self.label_map
        for record in (record for each in splits.values() for record in each.values()):
            assert record.of_objects("class/label") == [numbers[name] for name in record.names]
        return {s: {name: one.names for name, one in each.items()} for s, each in splits.items()}


class Segmented(Detected):
    recipe = rs.recipes.Segmentation

    @property
    def class_names(self):
        return json.loads((self.out / "recordsmith.json").read_text()).get("class_names", [])

    @property
    def values(self):
        """The values of each picture's class map in each split."""
        return {
            split: {n: np.unique(one.class_map).tolist() for n, one in self.records(split).items()}
            for split in self.report.records
        }


@cache
def _label_map_type():
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="map.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    item, whole = file.message_type.add(name="Item"), file.message_type.add(name="Map")
    item.field.add(name="name", number=1, type=kinds.TYPE_STRING)
    item.field.add(name="id", number=2, type=kinds.TYPE_INT32)
    whole.field.add(name="item", number=1, type_name="Item", label=kinds.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))


def detect(tmp_path, *parts, kind=Detected, **options):
    """Write a `project` and build it, each in a new folder."""
    place = Path(tempfile.mkdtemp(dir=tmp_path))
    return kind(project(place / "in", *parts), place / "out", **options)


segment = partial(detect, kind=Segmented)


def refusal(tmp_path, *parts, **options):
    with pytest.raises(rs.Error) as caught:
        detect(tmp_path, *parts, **options)
    return str(caught.value)

"""Small sources of pictures, and their records as read without the product's reader."""

import io
import json
import os
import re
import struct
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import payloads, run, words_of

import recordsmith as rs

CLASSES = ["cat/1.jpg", "cat/2.jpg", "cat/old/3.jpg", "dog/1.jpg", "dog/2.jpg"]


@cache
def _jpeg(seed):
    patches = np.random.default_rng([0, *seed]).integers(0, 256, (4, 6, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(patches).resize((12, 8), Image.Resampling.NEAREST).save(file, "JPEG")
    return file.getvalue()


def picture(name):
    """A 12×8 JPEG that has its name in a comment, and pixels that only its name in any case has."""
    comment = os.fsencode(name)
    jpeg = _jpeg(comment.lower())
    return jpeg[:20] + b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment + jpeg[20:]


def name_in(jpeg):
    return os.fsdecode(jpeg[24 : 22 + int.from_bytes(jpeg[22:24])])


def folder(root, names=()):
    """From names, each of which gets its picture, or from contents by name. `a/` is a folder."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in contents_of(names).items():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content)
    return root


def contents_of(names):
    return names if isinstance(names, dict) else {name: picture(name) for name in names}


def tar_bytes(names, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in contents_of(names).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def pack(source, path, top="."):
    """The folder as the archive that `path` names, with its files in no useful order."""
    files = sorted(source.rglob("*"), key=lambda each: each.name, reverse=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for at, file in enumerate(files):
                method = zipfile.ZIP_DEFLATED if at % 2 else zipfile.ZIP_STORED
                archive.write(file, f"{top}/{file.relative_to(source)}", method)
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            archive.add(source, top, recursive=False)
            for file in files:
                archive.add(file, f"{top}/{file.relative_to(source)}", recursive=False)
    return path


class Built:
    """A build, into a new folder unless one is given."""

    def __init__(self, recipe, out=None, **options):
        self.out = out or Path(tempfile.mkdtemp(dir=Path(recipe.source).parent.parent)) / "out"
        self.report = rs.build(recipe, self.out, quiet=True, **options)
        self.notices = "\n".join(self.report.notices)
        self.remarks = "\n".join(self.report.remarks)
        self.skipped = {each.path: each.reason for each in self.report.skipped}

    def records(self, split="train"):
        files = [name for name in self.report.files if name.startswith((f"{split}-", f"{split}/"))]
        return records(*(self.out / name for name in files))

    def labels(self, split="train"):
        """By file name, in the order of the records."""
        return {
            os.fsdecode(record["image/filename"]): record.get("image/class/label")
            for record in self.records(split)
        }

    def class_names(self):
        return list(rs.open(self.out, split=next(iter(self.report.records))).class_names)


def images(source, on_error="fail", splits=None, **options):
    return Built(rs.recipes.Images(source, **options), on_error=on_error, splits=splits)


def refusal(source, recipe="Images", **options):
    """The message of a build that must fail and publish nothing."""
    out = Path(tempfile.mkdtemp(dir=Path(source).parent.parent)) / "out"
    with pytest.raises(rs.Error) as caught:
        rs.build(getattr(rs.recipes, recipe)(source, **options), out, quiet=True)
    assert not list(out.glob("[!.]*"))
    return str(caught.value)


def follow(message, cwd):
    """Run the first command that a message prints, as printed, and return its output folder."""
    command, *_ = re.findall(r"^  recordsmith (.*)$", message, re.MULTILINE)
    run(*words_of(command), cwd=cwd)
    return cwd / "OUT"


def understood(out):
    """Each split's class names by file name. Several labels are a list."""
    found = {}
    for split in json.loads((out / "recordsmith.json").read_text())["splits"]:
        data, found[split] = rs.open(out, split, decode=False), {}
        for record in data:
            label = record.get("image/class/label")
            name = None if label is None else np.array(data.class_names)[label].tolist()
            found[split][os.fsdecode(record["image/filename"])] = name
    return found


def records(*paths):
    """Each as a dict with the one value of each feature."""
    return [dict(map(_feature, _parts(_parts(each)[0][1]))) for each in payloads(*paths)]


def _feature(entry):
    (_, key), (_, feature) = _parts(entry[1])
    ((kind, values),) = _parts(feature)
    ((_, value),) = _parts(values)
    if kind == 2:
        (value,) = struct.unpack("<f", value)
    elif kind == 3:
        (value,) = struct.unpack("<q", struct.pack("<Q", _varint(value, 0)[0]))
    return key.decode(), value


def _parts(message):
    parts, at = [], 0
    while at < len(message):
        length, start = _varint(message, at + 1)
        parts.append((message[at] >> 3, message[start : start + length]))
        at = start + length
    return parts


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1

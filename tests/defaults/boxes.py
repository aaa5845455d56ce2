"""Annotated sources in the current folder, and the objects that a build has stored of them."""

from pathlib import Path

import numpy as np
from annotated.projects import project, read
from defaults.cases import NAME, builds, splits

BUILD = "detection src -o out"
COLUMNS = "filename,class,xmin,ymin,xmax,ymax"


def source(*parts, at="src"):
    project(Path(at), *parts)


def numbered(pattern, numbers, content=None):
    """Name pictures, or give files of one `content`, with each number in the place of `{}`."""
    names = [pattern.format(number) for number in numbers]
    return names if content is None else dict.fromkeys(names, content)


def rows(header, *lines):
    return "".join(f"{line}\n" for line in (header, *lines))


def records(out="out"):
    """Each split's records by file name, as protobuf's own parser reads them."""
    found = {split: read(*sorted(Path(out).glob(f"{split}-0*"))) for split in splits(out)}
    return {s: {each[NAME][0].decode(): each for each in own} for s, own in found.items()}


def objects(out="out"):
    """The names of each picture's objects in each split."""
    return {s: {n: each.names for n, each in own.items()} for s, own in records(out).items()}


def pictures(out="out"):
    return {split: sorted(own) for split, own in records(out).items()}


def only(*parts, options=""):
    """Build a source of one picture, and return its record."""
    source(*parts)
    builds(f"{BUILD} {options}")
    (record,) = records()["train"].values()
    return record


def points(record, key):
    return np.round(record.of_objects(f"keypoint/{key}"), 3).tolist()

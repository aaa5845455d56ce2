"""What is wrong with a record's boxes, points and masks, such that training would fail."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recordsmith import _imaging
from recordsmith._errors import Error
from recordsmith._sample import keys
from recordsmith._sample.annotations import (
    EXPECTED_KINDS,
    OBJECT_KINDS,
    POINT_KINDS,
    Annotations,
    grey_values,
    name_of,
    names_for,
    pixel_counts,
)
from recordsmith._sample.keys import HEIGHT, WIDTH
from recordsmith._sample.schema import Schema
from recordsmith._text import counted, some

_PNG_DEPTH, _PNG_COLOUR = 24, 25
"""A PNG's header has its bits per sample and its colour type at these offsets."""
_PNG_COLOURS = {2: "an RGB", 3: "a palette", 6: "an RGBA"}


class Fault(NamedTuple):
    cause: str
    """Faults with one cause are summed up. It completes "records with", or is empty."""
    reason: str


def faults_in(record: Annotations, schema: Schema, class_names: Sequence[str]) -> Iterator[Fault]:
    """Yield at most one fault of each cause."""
    if record.wrong_kinds:  # Those lists are left out, so the other checks would mislead.
        wrong = (
            f"{record.keys[name]!r} is a list of {kind}, but readers parse {EXPECTED_KINDS[name]}"
            for name, kind in record.wrong_kinds.items()
        )
        yield Fault("lists of the wrong type", "; ".join(wrong))
        return
    yield from _lengths(record)
    yield from _corners(record)
    yield from _labels(record, names_for(keys.OBJECT_LABEL, schema, class_names))
    yield from _stated_size(record)
    # Going backwards leaves the first mask's fault under each cause.
    yield from {fault.cause: fault for fault in reversed(list(_masks(record)))}.values()
    yield from _class_map(record, names_for(keys.CLASS_MAP, schema, class_names))


def _lengths(record: Annotations) -> Iterator[Fault]:
    # Readers fill in a list that is empty, unless it is a box's edge or all that gives a class.
    needed: set[str] = set(keys.BOX) if any(len(record[name]) for name in keys.BOX) else set()
    if needed and not record[keys.OBJECT_TEXT] and keys.OBJECT_LABEL in record.keys:
        needed.add(keys.OBJECT_LABEL)
    lengths = {name: len(record[name]) for name in OBJECT_KINDS}
    lengths = {name: length for name, length in lengths.items() if length or name in needed}
    if len(set(lengths.values())) > 1:
        yield Fault("lists of unequal length", f"its object lists {_unequal(record, lengths)}")
        return
    points = {name: len(record[name]) for name in POINT_KINDS}
    points = {name: n for name, n in points.items() if n or name in (keys.POINT_X, keys.POINT_Y)}
    cause, count = "keypoints that do not fit the objects", points[keys.POINT_X]
    if len(set(points.values())) > 1:
        yield Fault(cause, f"its keypoint lists {_unequal(record, points)}")
    elif record.objects and count % record.objects:
        shares = f"{counted(count, 'keypoint')} for {record.objects:,} objects"
        yield Fault(cause, f"it has {shares}, but every object needs the same number")


def _unequal(record: Annotations, lengths: dict[str, int]) -> str:
    groups: dict[int, list[str]] = {}
    for name, length in lengths.items():
        groups.setdefault(length, []).append(repr(record.keys.get(name, name)))
    rarest_first = sorted(groups.items(), key=lambda group: len(group[1]))
    return "differ in length: " + "; ".join(f"{n:,} in {some(each, 2)}" for n, each in rarest_first)


def _corners(record: Annotations) -> Iterator[Fault]:
    boxes = record.boxes
    low, high = boxes[:, :2], boxes[:, 2:]
    if ((low >= 0) & (low < high) & (high <= 1)).all():
        return
    outside = "lies outside 0 to 1"
    if (boxes[np.isfinite(boxes)] > 2).any():
        outside = "seems to be in pixels, but corners are fractions of the width and height"
    # Boxes without classes, as in ImageNet's files, only guide crops and need no area.
    classed = bool(len(record[keys.OBJECT_LABEL]) or record[keys.OBJECT_TEXT])
    for cause, wrong, words in (
        ("corners that are NaN", np.isnan(boxes), "has a corner that is not a number"),
        ("corners outside 0 to 1", (boxes < 0) | (boxes > 1), outside),
        ("corners out of order", low > high, "has a minimum above its maximum"),
        ("boxes without area", (low == high) & classed, "has no area"),
    ):
        if len(rows := np.flatnonzero(wrong.any(axis=1))):
            edges = zip(("xmin", "ymin", "xmax", "ymax"), boxes[rows[0]], strict=True)
            corners = ", ".join(f"{edge} {np.float32(value)!s}" for edge, value in edges)
            yield Fault(cause, f"box {rows[0]} ({corners}) {words}")


def _labels(record: Annotations, names: Sequence[str]) -> Iterator[Fault]:
    labels = list(enumerate(map(int, record[keys.OBJECT_LABEL])))
    if low := [f"object {at} has the label {label}" for at, label in labels if label < 1]:
        yield Fault("labels below 1", f"{low[0]}, but classes count from 1; 0 is the background")
    unknown = ((at, label) for at, label in labels if label > 0 and not name_of(label, names))
    if names and (first := next(unknown, None)):
        reason = f"object {first[0]} has the label {first[1]}, which is no class of the manifest"
        yield Fault("labels that are no class", reason)


def _stated_size(record: Annotations) -> Iterator[Fault]:
    if record.size and len(record[HEIGHT]) and len(record[WIDTH]):
        stated = int(record[HEIGHT][0]), int(record[WIDTH][0])
        if stated != record.size:
            reason = (
                f"it states a size of {_sides(stated)}, but its picture is {_sides(record.size)}"
            )
            yield Fault("a wrong height or width", reason)


def _masks(record: Annotations) -> Iterator[Fault]:
    for at, file in enumerate(record[keys.MASK]):
        try:
            values = grey_values(file)
        except Error as error:
            yield Fault("masks that do not decode", f"cannot decode mask {at}: {error}")
            continue
        if record.size and values.shape != record.size:
            sizes = f"{_sides(values.shape)}, but its picture is {_sides(record.size)}"
            yield Fault("masks of the wrong size", f"mask {at} is {sizes}")
        if (coding := _odd_coding(file)) == "a 16-bit PNG":
            reason = f"mask {at} is {coding}, whose 1 is read as 0; store 8 bits"
            yield Fault("masks of 16 bits", reason)
        elif (most := values.max()) > 1:
            yield Fault(
                "mask values other than 0 and 1",
                f"mask {at} {f'is {coding} that decodes to' if coding else 'has'} the value "
                f"{most}; Model Garden needs 0 and 1, though the Object Detection API accepts it",
            )


def _class_map(record: Annotations, names: Sequence[str]) -> Iterator[Fault]:
    for file in record[keys.CLASS_MAP][:1]:
        try:
            values = grey_values(file)
        except Error as error:
            yield Fault("class maps that do not decode", f"cannot decode the class map: {error}")
            return
        if record.size and values.shape != record.size:
            sizes = f"{_sides(values.shape)}, but its picture is {_sides(record.size)}"
            yield Fault("class maps of the wrong size", f"the class map is {sizes}")
        if coding := _odd_coding(file):
            yield Fault(
                "class maps that are not 8-bit grey PNGs",
                f"the class map is {coding}, which TensorFlow reads as other values than its "
                "class numbers; store an 8-bit grey PNG",
            )
        elif names:
            present = pixel_counts(values).keys() - {keys.IGNORE}
            if unknown := [str(value) for value in sorted(present) if not name_of(value, names)]:
                yield Fault(
                    "class map values that are no class",
                    "the class map has values that are neither a class of the manifest "
                    f"nor {keys.IGNORE}: {some(unknown)}",
                )


def _odd_coding(file: bytes) -> str:
    """Name the kind of a picture file that decodes, unless it is an 8-bit grey PNG."""
    if (header := _imaging.probe(file)) and header.format != "png":
        return f"a {header.format.upper()}"
    if colour := _PNG_COLOURS.get(file[_PNG_COLOUR]):
        return f"{colour} PNG"
    return "" if file[_PNG_DEPTH] == 8 else f"a {file[_PNG_DEPTH]}-bit PNG"


def _sides(size: tuple[int, ...]) -> str:
    return f"{size[1]}×{size[0]}"

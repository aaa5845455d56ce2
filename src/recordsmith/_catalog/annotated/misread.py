"""Doubts about objects as a whole: numbers that mean something else than their format says."""

from typing import NamedTuple

import numpy as np

from recordsmith._catalog.annotated.headers import headers, spread
from recordsmith._catalog.annotated.project import BoxForm, decode_annotation
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._imaging.geometry import Floats, turned_size
from recordsmith._text import counted

_PICTURES, _MEASURED = 500, 32
"""So many pictures of a split are judged, and so many of those are read for their size."""
_OR = " If they are right as they are, add --trust-shapes."
_SEVERAL = 5
_FAR = 1.05
"""A tiny box at the edge can lose much of its area, but does not reach so far."""
_NEARLY_ALL, _FEWEST_CROWDS = 0.9, 4


class _Sample(NamedTuple):
    """Some boxes of a split, in fractions of their pictures."""

    boxes: Floats
    areas: Floats
    """What the annotation states, or 0."""
    truncated: np.ndarray
    """The annotation says that the object goes on past the edge."""
    rows: list[int]
    """The picture of each box."""


def doubt_crowds(source: Catalog) -> None:
    for split, pictures in source.splits.items():
        assert pictures.annotations is not None
        crowds, objects = (
            sum(each.count(mark) for each in pictures.annotations)
            for mark in (b'"crowd":true', b'{"name":')
        )
        if crowds >= max(_NEARLY_ALL * objects, _FEWEST_CROWDS):
            raise Doubt(
                f"{crowds:,} of the {counted(objects, 'object')} of {split} are marked as crowds, "
                "which detectors do not train on. CVAT marks every brush mask so, with iscrowd",
                "If they are single objects",
                {"crowds": "clear"},
            ).otherwise("If they are crowds", {"crowds": "keep"})


def refuse_misread(pictures: Pictures, split: str, form: BoxForm | None) -> None:
    """Raise if a split's boxes fit their pictures only when they are read in another `form`.

    With no form, the boxes are not stored, and only show where the outlines lie.
    """
    boxes, areas, truncated, rows = _sample(pictures)
    low, high = boxes[:, :2], boxes[:, 2:]
    whole = abs(high - low).prod(axis=1)
    inside = abs(high.clip(0, 1) - low.clip(0, 1)).prod(axis=1)

    def refuse(marked: np.ndarray, fewest: float, sign: str, cause: str, more: str = _OR) -> None:
        if marked.sum() < fewest:
            return
        row = rows[marked.argmax()]
        (header,) = headers(pictures.files, [row])
        # The size that is stated for a turned photograph may be that of its other view.
        if header and turned_size(*header) == header.size:
            raise Error(
                f"{marked.sum():,} of {counted(len(boxes), 'box', 'boxes')} checked in {split} "
                f"{sign}, as in {shown(pictures.files.names[row : row + 1].tolist()[0])}. "
                f"{cause}{more}"
            )

    def all_fit(first: Floats, second: Floats) -> bool:
        return bool(((first > -0.01) & (first < second) & (second < 1.01)).all())

    start = (low + high) / 2 if form == "centre and size" else low
    if form and form != "corners" and all_fit(start, high - low):
        cause = (
            "All fit if their last two numbers are the far corner. Write width and height there."
        )
        refuse(inside < 0.8 * whole, max(2, len(boxes) / 10), "reach past the picture", cause)
        is_theirs = np.isclose(areas, (high - low - start).prod(axis=1), 0.001, 0)
        is_theirs &= ~np.isclose(areas, whole, 0.001, 0)
        refuse(is_theirs, max(2, len(boxes) / 2), "state another area than they have", cause)
    if form == "corners" and all_fit(low, low + high):
        cause = (
            "All fit if their last two numbers are width and height. Write the far corner there."
        )
        refuse(
            (high - low).min(axis=1, initial=0) < 0,
            max(_SEVERAL, len(boxes) / 4),
            "end before they start",
            cause,
        )
    if (low > -0.01).all():
        cause = (
            "They seem to be drawn on larger pictures, or to start at their centres. Mend them, or "
            "state the size that they were drawn on and add --scale-annotations."
        )
        far = (inside < 0.75 * whole) & (high > _FAR).any(axis=1) & ~truncated
        refuse(far, max(_SEVERAL, len(boxes) / 4), "lie far past the edge", cause)
    if form:
        cause = "A box needs two corners."
        refuse(whole == 0, max(1, _NEARLY_ALL * len(boxes)), "have no area", cause, more="")


def _sample(pictures: Pictures) -> _Sample:
    assert pictures.annotations is not None
    rows = spread(range(len(pictures)), _PICTURES)
    annotations = {row: decode_annotation(pictures.annotations[row]) for row in rows}
    sizes = {row: (1, 1) if one.fractions else one.size for row, one in annotations.items()}
    unstated = [r for r, size in sizes.items() if annotations[r].objects and min(size or [0]) <= 0]
    unstated = spread(unstated, _MEASURED)
    for row, header in zip(unstated, headers(pictures.files, unstated), strict=True):
        if header:
            sizes[row] = turned_size(*header)
    found = [
        (*each.box, *size, each.area or 0, each.truncated, row)
        for row, size in sizes.items()
        if size and min(size) > 0
        for each in annotations[row].objects
        if each.box
    ]
    columns = np.array(found, np.float64).reshape(-1, 9)
    width, height, area, truncated, row_of = columns[:, 4:].T
    boxes = columns[:, :4] / columns[:, [4, 5, 4, 5]]
    return _Sample(boxes, area / (width * height), truncated > 0, row_of.astype(int).tolist())

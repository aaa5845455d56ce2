"""The object lists of one detection record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recordsmith._catalog.annotated.points import Points
from recordsmith._catalog.annotated.project import Annotation, Object
from recordsmith._catalog.catalog import CAPTION
from recordsmith._catalog.classes import BACKGROUND, IGNORED, numbers_of
from recordsmith._imaging import BadPicture
from recordsmith._imaging.geometry import Floats, Size
from recordsmith._imaging.outlines import Region
from recordsmith._sample import keys
from recordsmith._sample.schema import Feature, Schema
from recordsmith.recipes._placing import Placing, areas

_FLOATS, _INTEGERS, _TEXTS = (Feature(kind, (None,)) for kind in ("float", "int64", "bytes"))
_ROUNDING = 1e-9
"""A corner that is no further than this past the edge is only off by rounding, in pixels."""


@dataclass(frozen=True)
class ObjectLists:
    """What all records of a data set hold about their objects."""

    class_names: Sequence[str]
    masks: bool
    points: Points
    crowds: bool
    """The source's marks of crowds are stored."""
    clips_all: bool
    """A box is clipped however much of it lies outside."""
    is_voc: bool
    has_captions: bool

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        return numbers_of(self.class_names)

    def schema(self, height: int | None, width: int | None) -> Schema:
        schema = dict.fromkeys([*keys.BOX, keys.AREA], _FLOATS)
        schema |= {
            keys.OBJECT_LABEL: Feature("int64", (None,), label=True),
            keys.OBJECT_TEXT: _TEXTS,
        }
        schema[keys.IS_CROWD] = _INTEGERS
        if self.is_voc:
            schema |= {keys.DIFFICULT: _INTEGERS, keys.TRUNCATED: _INTEGERS, keys.VIEW: _TEXTS}
        if self.masks:
            schema[keys.MASK] = Feature("bytes", (None, height, width), "mask")
        if self.points.names:
            schema[keys.POINT_X] = replace(_FLOATS, mirrored=self.points.mirrored)
            schema |= {keys.POINT_Y: _FLOATS, keys.POINT_TEXT: _TEXTS}
            schema |= {keys.POINT_VISIBILITY: _INTEGERS, keys.POINT_COUNT: _INTEGERS}
        return schema | ({CAPTION: _TEXTS} if self.has_captions else {})

    def features(self, annotation: Annotation, placing: Placing, size: Size) -> dict[str, Any]:
        """Make the lists for a picture of this size. Arrays give even empty ones their kind."""
        objects = [each for each in annotation.objects if each.name not in (IGNORED, BACKGROUND)]
        unit = placing.view if annotation.fractions else (1, 1)
        corners = _corners(objects, annotation.fractions, placing) * (unit * 2)
        drawn = _mended(corners, placing, self.clips_all)
        boxes = placing.boxes(drawn)
        fractions = (boxes / (size * 2)).astype(np.float32)
        has_area = (drawn[:, 2:] > drawn[:, :2]).all(axis=1)
        kept = np.flatnonzero(has_area & (fractions[:, 2:] > fractions[:, :2]).all(axis=1))
        placing.repairs["Boxes with no area left out"] += len(objects) - int(has_area.sum())
        placing.repairs["Objects cropped away"] += int(has_area.sum()) - len(kept)
        objects, boxes, drawn = [objects[row] for row in kept], boxes[kept], drawn[kept]

        masks, sizes = [], areas(boxes)
        for row, share in enumerate((sizes / areas(drawn)).tolist()):
            found, region = objects[row], None
            if self.masks:
                region = placing.required(found, annotation.fractions)
                masks.append(placing.encoded(region))
            elif found.outline and not found.area:
                region = _region_if_sound(found, annotation.fractions, placing)
            if found.area:
                sizes[row] = found.area * share
            elif region:
                sizes[row] = placing.area(region) or sizes[row]
        labels = [self.numbers[each.name] for each in objects]
        lists = {
            **dict(zip(keys.BOX, fractions[kept].T, strict=True)),
            keys.OBJECT_LABEL: np.array(labels, np.int64),
            keys.OBJECT_TEXT: _texts([self.class_names[label] for label in labels]),
            keys.AREA: sizes,
            keys.IS_CROWD: np.array([each.crowd and self.crowds for each in objects], np.int64),
            keys.DIFFICULT: np.array([each.difficult for each in objects], np.int64),
            keys.TRUNCATED: np.array([each.truncated for each in objects], np.int64),
            keys.VIEW: _texts([each.view for each in objects]),
            keys.MASK: _texts(masks),
            CAPTION: _texts(annotation.captions),
        }
        return lists | self._points(objects, unit, placing, size) if self.points.names else lists

    def _points(
        self, objects: Sequence[Object], unit: Size, placing: Placing, size: Size
    ) -> dict[str, Any]:
        rows = [
            (o.points or {}).get(name, (0, 0, 0)) for o in objects for name in self.points.names
        ]
        values = np.array(rows, np.float64).reshape(-1, 3)
        points, shown = placing.points(values[:, :2] * unit)
        labelled = values[:, 2] > 0
        outside = int((labelled & ~shown).sum())
        placing.repairs["Keypoints outside the picture unlabelled"] += outside
        labelled &= shown
        x, y = np.where(labelled[:, None], (points / size).clip(0, 1), 0).T
        return {
            keys.POINT_X: x,
            keys.POINT_Y: y,
            keys.POINT_VISIBILITY: (values[:, 2] * labelled).astype(np.int64),
            keys.POINT_COUNT: labelled.reshape(-1, len(self.points.names)).sum(axis=1),
            keys.POINT_TEXT: _texts(
                [n for each in objects for n in self.points.of_class(each.name)]
            ),
        }


def _corners(objects: Sequence[Object], fractions: bool, placing: Placing) -> Floats:
    boxes: list[Sequence[float]] = []
    for found in objects:
        if found.box is None and (region := placing.filled(found, fractions)):
            boxes.append(region.extent())
        elif found.box is None:
            raise BadPicture(f"an object {found.name!r:.60} has neither a box nor an outline")
        else:
            boxes.append(found.box)
    return np.array(boxes, np.float64).reshape(-1, 4)


def _mended(boxes: Floats, placing: Placing, clips_all: bool) -> Floats:
    """Put the corners in order and within the picture. Raise if that is no small repair."""
    ordered = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    clipped: Floats = ordered.clip(0, placing.view * 2)
    if (clipped == boxes).all():
        return boxes
    if not clips_all and len(
        lost := np.flatnonzero(2 * areas(clipped) < areas(ordered) - _ROUNDING)
    ):
        corners, (width, height) = ", ".join(f"{n:.6g}" for n in ordered[lost[0]]), placing.view
        raise BadPicture(
            f"over half of the box {corners} lies outside its {width}×{height} pixels; if that is "
            "right, add --trust-shapes"
        )
    swapped, past = (ordered != boxes).any(axis=1), (abs(clipped - ordered) > _ROUNDING).any(axis=1)
    placing.repairs["Boxes whose corners were put in order"] += int(swapped.sum())
    placing.repairs["Boxes clipped to the picture"] += int(past.sum())
    return clipped


def _region_if_sound(found: Object, fractions: bool, placing: Placing) -> Region | None:
    """Where no masks are wanted, a broken outline only means that the box gives the area."""
    try:
        return placing.filled(found, fractions)
    except BadPicture:
        return None


def _texts(values: Sequence[str | bytes]) -> np.ndarray:
    return np.array(values, object)

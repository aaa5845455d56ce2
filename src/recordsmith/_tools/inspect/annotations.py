"""Figures about objects and class maps, gathered a batch at a time."""

from collections import Counter
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._imaging.masks import grey_values, pixel_counts
from recordsmith._sample import keys
from recordsmith._sample.annotations import Annotations, class_names_of
from recordsmith._sample.layout import Layout
from recordsmith._sample.objects import ObjectClass, name_of
from recordsmith._tools.inspect.result import (
    USUAL_MOST_OBJECTS,
    ClassCount,
    ClassMaps,
    MinMedianMax,
    ObjectFigures,
)

_MOST_MAPS = 500
"""At most so many class maps of a split are decoded, at even steps."""
_SIZES = ("small", "medium", "large")
_AREAS = (32**2, 96**2)
"""COCO's evaluation parts the sizes at these numbers of pixels."""


class ObjectTally:
    """The running figures of a split's objects."""

    def __init__(self, layout: Layout) -> None:
        self._names = class_names_of(keys.OBJECT_LABEL, layout)
        self._seen = False
        self._label: str | None = None
        self._counts: list[int] = []
        self._classes: Counter[ObjectClass] = Counter()
        self._sides: list[NDArray[np.float64]] = [np.empty((0, 2))]

    def add(self, record: Annotations) -> None:
        self._seen |= any(name in record.keys for name in (*keys.BOX, keys.OBJECT_LABEL, keys.MASK))
        self._label = self._label or record.keys.get(keys.OBJECT_LABEL)
        if objects := record.objects:
            self._counts.append(len(objects))
            self._classes.update(objects.classes(self._names))
            if record.size and objects.boxes is not None:
                boxes = objects.boxes[np.isfinite(objects.boxes).all(axis=1)]
                self._sides.append(abs(boxes[:, 2:] - boxes[:, :2]))

    def summary(self, records: int) -> ObjectFigures | None:
        if not self._seen:
            return None
        empty = records - len(self._counts)
        counts = np.array(self._counts + [0] * empty)
        # The error of a stored fraction must not decide a size.
        sides = np.concatenate(self._sides).round(2)
        sizes = np.bincount(np.digitize(sides.prod(axis=1), _AREAS), minlength=len(_SIZES))
        classes = sorted(self._classes, key=lambda each: (each.label or 0, each.name))
        return ObjectFigures(
            count=int(counts.sum()),
            label=self._label,
            classes=tuple(ClassCount(*each, self._classes[each]) for each in classes),
            records_without=empty,
            records_over_100=int((counts > USUAL_MOST_OBJECTS).sum()),
            per_record=_spread(counts),
            sizes=dict(zip(_SIZES, sizes.tolist(), strict=True)),
            width=_spread(sides[:, 0]) if len(sides) else None,
            height=_spread(sides[:, 1]) if len(sides) else None,
        )


class PixelTally:
    """The running count of each class's pixels in a split's class maps."""

    def __init__(self, layout: Layout, records: int) -> None:
        """About `records` records will be added."""
        self._names = class_names_of(keys.CLASS_MAP, layout)
        self._step = max(-(-records // _MOST_MAPS), 1)
        self._seen = self._decoded = 0
        self._pixels: Counter[int] = Counter()

    def add(self, record: Annotations) -> None:
        for file in record[keys.CLASS_MAP][:1]:
            if self._seen % self._step == 0:
                with suppress(Error):  # `verify --deep` names what does not decode.
                    self._pixels.update(pixel_counts(grey_values(file)))
                    self._decoded += 1
            self._seen += 1

    def summary(self) -> ClassMaps | None:
        classes = tuple(
            ClassCount(value, "ignored" if value == keys.IGNORE else name_of(value, self._names), n)
            for value, n in sorted(self._pixels.items())
        )
        return ClassMaps(self._decoded, classes) if classes else None


def _spread(values: NDArray[np.float64]) -> MinMedianMax:
    least, median, most = np.percentile(values, (0, 50, 100)).round(1).tolist()
    return least, median, most

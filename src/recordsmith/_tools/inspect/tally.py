"""Figures about records, gathered a batch at a time."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith import _imaging
from recordsmith._arrays import Spans
from recordsmith._sample.annotations import annotations_in
from recordsmith._sample.layout import Layout
from recordsmith._sample.sample import labels_in
from recordsmith._sample.schema import Feature, has_sequences
from recordsmith._tfrecord.decode import KINDS, START_OF_STEPS, ParsedFeature
from recordsmith._tools.examples import runs_of_examples
from recordsmith._tools.inspect.annotations import ObjectTally, PixelTally
from recordsmith._tools.inspect.result import FeatureSummary, MinMax, PictureFiles, RecordKind
from recordsmith._tools.values import array_text

_SMALLEST_PICTURE = 26
"""A value with fewer bytes, such as a word, cannot be a picture."""


class Tally:
    """The running figures of one split."""

    def __init__(self, layout: Layout, records: int, *, examples: bool) -> None:
        """About `records` records will be added. Unless they are `examples`, none is parsed."""
        self._layout, self._examples = layout, examples
        self.records = self.unparsed = 0
        self.payload_bytes: MinMax | None = None
        self.classes: Counter[int] = Counter()
        self.objects = ObjectTally(layout)
        self.pixels = PixelTally(layout, records)
        self._features: dict[tuple[str, bool], _FeatureTally] = defaultdict(_FeatureTally)

    def add(self, payloads: Spans) -> None:
        self.records += len(payloads)
        self.payload_bytes = _widened(self.payload_bytes, payloads.lengths)
        if not self._examples:
            return
        schema, label = self._layout.schema, self._layout.label
        for rows, features in runs_of_examples(payloads, has_sequences(schema)):
            self.unparsed += features is None
            for record in annotations_in(features or {}, len(rows), self._layout):
                self.objects.add(record)
                self.pixels.add(record)
            for key, found in (features or {}).items():
                self._features[key, found.sequence].add(found)
                if key == label:
                    self.classes.update(_classes_of_records(found, schema[key]))

    @property
    def kind(self) -> RecordKind:
        if not self._examples or not self.records:
            return "other"
        return "sequence_example" if any(sequence for _, sequence in self._features) else "example"

    def features(self, *, sequences: bool) -> dict[str, FeatureSummary]:
        return {
            key: self._features[key, sequence].summary(self._layout.schema.get(key))
            for key, sequence in sorted(self._features)
            if sequence == sequences
        }


class _FeatureTally:
    def __init__(self) -> None:
        self._records = self._without_kind = 0
        self._kinds: set[int] = set()
        self._formats: Counter[str] = Counter()
        self._ranges: dict[str, Any] = defaultdict(lambda: None)

    def add(self, found: ParsedFeature) -> None:
        values = found.kinds != START_OF_STEPS
        self._kinds.update(np.unique(found.kinds[values]).tolist())
        self._without_kind += int((found.kinds == 0).sum())
        self._widen("values", found.counts[values])
        if found.sequence:
            self._records += int((~values).sum())
            self._widen("steps", np.diff(np.flatnonzero(~values), append=len(values)) - 1)
        else:
            self._records += len(found.rows)
        self._widen("numbers", found.ints)
        self._widen("numbers", found.floats[np.isfinite(found.floats)])
        lengths = found.strings.lengths
        self._widen("bytes", lengths)
        candidates = found.strings[np.flatnonzero(lengths >= _SMALLEST_PICTURE)].tolist()
        if pictures := list(filter(None, map(_imaging.probe, candidates))):
            formats, heights, widths = zip(*pictures, strict=True)
            self._formats.update(formats)
            self._widen("height", np.array(heights))
            self._widen("width", np.array(widths))

    def summary(self, feature: Feature | None) -> FeatureSummary:
        kinds, ranges = [f"{KINDS[kind]}_list" for kind in self._kinds if kind], self._ranges
        least, most = ranges["values"] or (0, 0)
        fewest_steps, most_steps = ranges["steps"] or (None, None)
        formats = dict(self._formats.most_common())
        return FeatureSummary(
            kind="mixed" if len(kinds) > 1 else next(iter(kinds), None),
            records=self._records,
            records_without_kind=self._without_kind,
            min_values=least,
            max_values=most,
            min_steps=fewest_steps,
            max_steps=most_steps,
            value_range=ranges["numbers"],
            value_bytes=ranges["bytes"],
            images=PictureFiles(formats, ranges["width"], ranges["height"]) if formats else None,
            array=array_text(feature) if feature and feature.dtype else None,
        )

    def _widen(self, name: str, values: NDArray[Any]) -> None:
        self._ranges[name] = _widened(self._ranges[name], values)


def _classes_of_records(found: ParsedFeature, feature: Feature) -> list[int]:
    """List each record's classes. One that a record has several times, as of boxes, counts once."""
    if feature.encoding:
        return [label for value in found.strings.tolist() for label in labels_in(value, feature)]
    labels: list[int] = found.ints.tolist()
    integers = found.kinds == KINDS.index("int64")
    rows = np.repeat(found.rows[integers], found.counts[integers]).tolist()
    return [label for _, label in set(zip(rows, labels, strict=True))]


def _widened(known: MinMax | None, values: NDArray[Any]) -> MinMax | None:
    if not len(values):
        return known
    ends = (values.min().item(), values.max().item(), *(known or ()))
    return min(ends), max(ends)

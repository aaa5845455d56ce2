"""Finding the copies and clips among a split's records, where its build has not looked for them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.clips import clip_marks
from recordsmith._catalog.groups import group_leaders
from recordsmith._catalog.originals import find_originals
from recordsmith._dataset.records import Records
from recordsmith._imaging.depth import kind_of_values
from recordsmith._imaging.limits import MAX_PIXELS
from recordsmith._imaging.npy import npy_file
from recordsmith._imaging.sketches import Content, Sketches, are_drawn, sketches_of
from recordsmith._sample.layout import Layout
from recordsmith._sample.sample import Sample, stored_picture
from recordsmith._storage.system import available_cores
from recordsmith._threads import ordered_map


class _Sketched(NamedTuple):
    sketches: list[Sketches]
    """Those of the main pictures, and of any second ones."""
    names: Spans
    labels: list[int]
    """Each record's class, or -1 unless it has exactly one."""


def find_alike(records: Records, layout: Layout, keys: Sequence[str], *, clips: bool) -> Ints:
    """Give each record the number of the first one that is its copy or, if asked, in its clip.

    The `keys` are those of the main picture and of any second one.
    """
    cores, blocks = available_cores(), records.stream(0, None, bulk=True)
    parts = list(ordered_map(partial(_sketch, layout, keys), blocks, cores))
    sketches, *seconds = np.concatenate([part.sketches for part in parts], axis=1)

    def read(key: str, rows: Ints) -> list[Content]:
        return [compared_picture(sample, key) for sample in layout.decode(records.take(rows))]

    originals, _ = find_originals(sketches, partial(read, keys[0]), cores)
    copies = [originals]
    for second in seconds:
        marks, _ = find_originals(second, partial(read, keys[1]), cores)
        # Masks are often equal by chance.
        copies.append(np.where(are_drawn(second), 0, marks))
    signs = [copies]
    if clips:
        names = Spans.join([part.names for part in parts])
        labels = np.concatenate([part.labels for part in parts])
        classes = np.unique(labels, return_inverse=True)[1]
        signs.append([clip_marks(names, classes, sketches, originals)])
    return group_leaders(len(records), signs)


def compared_picture(sample: Sample, key: str | None = None) -> Content:
    """Give a picture, by default the main one, as a build compares it: deep values as a file."""
    picture = stored_picture(sample, key)
    if isinstance(picture, bytes) or not kind_of_values(picture).deep:
        return picture
    return npy_file(picture)


def _sketch(layout: Layout, keys: Sequence[str], payloads: Spans) -> _Sketched:
    samples = layout.decode(payloads)
    labels = (sample.labels or [] for sample in samples)
    return _Sketched(
        [sketches_of((compared_picture(s, key) for s in samples), MAX_PIXELS)[0] for key in keys],
        Spans.of_strings([sample.name for sample in samples]),
        [own[0] if len(own) == 1 else -1 for own in labels],
    )

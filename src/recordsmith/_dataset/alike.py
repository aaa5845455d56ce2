"""Finding the copies and clips among a split's records, where its build has not looked for them."""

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
from recordsmith._imaging.sketches import Content, Sketches, sketches_of
from recordsmith._sample.layout import Layout
from recordsmith._sample.sample import Sample, stored_picture
from recordsmith._storage.system import available_cores
from recordsmith._threads import ordered_map


class _Sketched(NamedTuple):
    sketches: Sketches
    names: Spans
    labels: list[int]
    """Each record's class, or -1 unless it has exactly one."""


def find_alike(records: Records, layout: Layout, *, clips: bool) -> Ints:
    """Give each record the number of the first one that is its copy or, if asked, in its clip."""
    cores, blocks = available_cores(), records.stream(0, None, bulk=True)
    parts = list(ordered_map(partial(_sketch, layout), blocks, cores))
    sketches = np.concatenate([part.sketches for part in parts])

    def read(rows: Ints) -> list[Content]:
        return list(map(compared_picture, layout.decode(records.take(rows))))

    originals, _ = find_originals(sketches, read, cores)
    signs = [[originals]]
    if clips:
        names = Spans.join([part.names for part in parts])
        labels = np.concatenate([part.labels for part in parts])
        classes = np.unique(labels, return_inverse=True)[1]
        signs.append([clip_marks(names, classes, sketches, originals)])
    return group_leaders(len(records), signs)


def compared_picture(sample: Sample) -> Content:
    """Give the main picture, and deep values as a file, so that it is compared as in a build."""
    picture = stored_picture(sample)
    if isinstance(picture, bytes) or not kind_of_values(picture).deep:
        return picture
    return npy_file(picture)


def _sketch(layout: Layout, payloads: Spans) -> _Sketched:
    samples = layout.decode(payloads)
    sketches, _ = sketches_of(map(compared_picture, samples), MAX_PIXELS)
    labels = (sample.labels or [] for sample in samples)
    return _Sketched(
        sketches,
        Spans.of_strings([sample.name for sample in samples]),
        [own[0] if len(own) == 1 else -1 for own in labels],
    )

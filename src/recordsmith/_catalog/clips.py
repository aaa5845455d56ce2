"""Finding the runs of like frames that come from one clip.

Files whose names differ only in their last number have one *stem*. Two that follow each other are
*linked* if they are far more alike than two pictures of their class usually are.
"""

import re
from collections.abc import Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import ROBOFLOW_ENDING
from recordsmith._imaging.likeness import TINY_SIDE
from recordsmith._imaging.sketches import GREYS, Sketches

_NUMBERED = re.compile(rb"(.*\D|)(\d{1,18})(\D*)", re.DOTALL)
_LINK, _STILL = 30, 8
"""Linked frames, and a still scene's, differ by under so many hundredths of what is usual."""
_SHORTEST_RUN, _FAR = 6, 8
_LEAST_DISTANCE = 8
"""With this, noise cannot link some of a fixed camera's frames, which are all alike."""
_AT_ONCE = 1 << 14


def clip_marks(names: Spans, classes: Ints, sketches: Sketches, originals: Ints) -> Ints:
    """Give the frames of each clip a number of their own, and 0 to any other picture.

    The `classes` are numbered from 0 with no gaps, and `originals` are those of `find_originals`.
    """
    marks, thumbnails = np.zeros(len(names), np.int64), sketches["thumbnail"]
    stems, numbers = _stems_and_numbers(names)
    detailed = (originals != 0) & (sketches["size"].min(axis=1) >= TINY_SIDE)
    rows = np.flatnonzero(detailed & (numbers >= 0))
    rows = rows[np.lexsort((numbers[rows], stems[rows]))]
    if not (follows := stems[rows[1:]] == stems[rows[:-1]]).any():
        return marks
    usual = _usual_distances(sketches, classes, np.flatnonzero(detailed))[classes[rows[1:]]]
    distances = _distances(thumbnails, rows[1:], rows[:-1])
    # Copies are a group already, and however many they are, they make no clip.
    steps = follows & (originals[rows[1:]] != originals[rows[:-1]])
    linked = follows & (100 * distances < _LINK * usual)

    # Sorted items, such as digits, are often linked too, but are just as like those further off.
    later = np.arange(1, len(rows))
    before, after = (rows.take(later + step, mode="wrap") for step in (-_FAR, _FAR))
    far = np.minimum(*(_distances(thumbnails, rows[1:], each) for each in (before, after)))
    runs = _numbered_runs(linked & ((2 * distances < far) | (100 * distances < _STILL * usual)))
    frames = 1 + _counts(runs, steps)
    marks[rows] = np.where(frames[runs] >= _SHORTEST_RUN, runs + 1, 0)

    # Among other stems, one whose frames are mostly linked is a clip, whatever cuts it has.
    own = _numbered_runs(follows)
    mostly = 2 * _counts(own, steps & linked) > _counts(own, steps)
    whole = (mostly & ~_fills_a_class(own, classes, rows))[own]
    marks[rows[whole]] = -1 - own[whole]
    return marks


def _stems_and_numbers(names: Spans) -> tuple[Ints, Ints]:
    """Hash each name's stem. A name without a number has -1.

    A stem reaches across folders, as a clip's frames can across classes, unless a number repeats.
    """
    _, ending = next(_folders_and_bases(names), (b"", b""))
    for _, base in _folders_and_bases(names):
        while not base.endswith(ending):
            ending = ending[1:]
    # What all names end in, such as `_cam0`, counts no frames.
    cut = -len(ending.lstrip(b"0123456789")) or None

    def parse(folder: bytes, base: bytes) -> tuple[int, int, int]:
        if not (match := _NUMBERED.fullmatch(base[:cut])):
            return 0, 0, -1
        stem = match[1] + b"/" + match[3]
        return (
            xxhash.xxh3_64_intdigest(stem) >> 1,
            xxhash.xxh3_64_intdigest(folder) >> 1,
            int(match[2]),
        )

    parsed = (parse(*each) for each in _folders_and_bases(names))
    stems, folders, numbers = np.fromiter(parsed, np.dtype((np.int64, 3)), len(names)).T
    order = np.lexsort((folders, numbers, stems))
    repeats = (np.diff(stems[order]) == 0) & (np.diff(numbers[order]) == 0)
    local = np.isin(stems, stems[order[1:][repeats & (np.diff(folders[order]) != 0)]])
    return np.where(local, stems ^ folders, stems), numbers


def _folders_and_bases(names: Spans) -> Iterator[tuple[bytes, bytes]]:
    for at in range(0, len(names), _AT_ONCE):
        for name in names[at : at + _AT_ONCE].tolist():
            folder, _, base = name.rpartition(b"/")
            roboflow = b".rf." in base and ROBOFLOW_ENDING.search(base)
            yield folder, base[: roboflow.start()] if roboflow else base.rpartition(b".")[0] or base


def _distances(thumbnails: NDArray[np.uint8], ones: Ints, others: Ints) -> Ints:
    """Compare the greys of pairs, without regard to how bright each picture is."""
    distances = np.empty(len(ones), np.int64)
    for at in range(0, len(ones), _AT_ONCE):
        part = slice(at, at + _AT_ONCE)
        gaps = thumbnails[ones[part], :GREYS].astype(np.int16) - thumbnails[others[part], :GREYS]
        gaps -= ((gaps.sum(axis=1, keepdims=True) + GREYS // 2) // GREYS).astype(np.int16)
        distances[part] = np.maximum(np.abs(gaps) - 1, 0).sum(axis=1)  # One level is rounding.
    return distances + _LEAST_DISTANCE


def _usual_distances(sketches: Sketches, classes: Ints, rows: Ints) -> Ints:
    """Give each class the upper quartile of the distances of its rows, paired by their hashes."""
    rows = rows[np.lexsort((sketches["content"][rows], classes[rows]))]
    within = classes[rows[1:]] == classes[rows[:-1]]
    ones, others = rows[1:][within], rows[:-1][within]
    distances = _distances(sketches["thumbnail"], ones, others)
    ordered = distances[np.lexsort((distances, classes[ones]))]
    present, firsts, counts = np.unique(classes[ones], return_index=True, return_counts=True)
    usual = np.zeros(classes.max() + 1, np.int64)
    usual[present] = ordered[firsts + 3 * counts // 4]
    return usual


def _numbered_runs(continues: NDArray[np.bool_]) -> Ints:
    """Number the runs of a sequence, given for each item but the first whether it goes on."""
    return np.concatenate([[0], np.cumsum(~continues)])


def _counts(runs: Ints, steps: NDArray[np.bool_]) -> Ints:
    """Count in each run those of its steps, from an item to the next, that are true."""
    return np.bincount(runs[1:][steps & (runs[1:] == runs[:-1])], minlength=runs[-1] + 1)


def _fills_a_class(stems: Ints, classes: Ints, rows: Ints) -> NDArray[np.bool_]:
    """Tell which stems have over three quarters of some class. `stems` has those of `rows`."""
    sizes = np.bincount(classes)
    pairs, counts = np.unique(stems * len(sizes) + classes[rows], return_counts=True)
    large = pairs[4 * counts > 3 * sizes[pairs % len(sizes)]] // len(sizes)
    return np.isin(np.arange(stems[-1] + 1), large)

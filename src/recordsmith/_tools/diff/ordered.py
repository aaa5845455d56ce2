"""The first place at which two splits hold different records."""

from collections.abc import Iterator

from recordsmith._arrays import Spans
from recordsmith._dataset.stored import StoredRecords
from recordsmith._tools.diff.content import comparable, contents, surely_alike


def first_unlike(a: StoredRecords, b: StoredRecords, examples: bool) -> int:
    """Return the number of the first record that differs, or else the length of the shorter."""
    done = 0
    for ours, theirs in _in_step(a.stream(0, None), b.stream(0, None)):
        if not surely_alike(ours, theirs, examples):
            pairs = zip(contents(ours, examples), contents(theirs, examples), strict=True)
            for row, (one, other) in enumerate(pairs):
                if comparable(one) != comparable(other):
                    return done + row
        done += len(ours)
    return done


def _in_step(a: Iterator[Spans], b: Iterator[Spans]) -> Iterator[tuple[Spans, Spans]]:
    """Yield pairs of batches of equal length, until either side ends."""
    ours, theirs = next(a, None), next(b, None)
    while ours is not None and theirs is not None:
        size = min(len(ours), len(theirs))
        yield ours[:size], theirs[:size]
        ours, theirs = ours[size:] or next(a, None), theirs[size:] or next(b, None)

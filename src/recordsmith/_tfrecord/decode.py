"""Parsing payloads into the features that they hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from recordsmith import _native
from recordsmith._arrays import Ints, Spans

Kind = Literal["bytes", "float", "int64"]
KINDS: tuple[Kind | None, ...] = (None, "bytes", "float", "int64")
"""The codes in `ParsedFeature.kinds` are positions in this tuple."""
START_OF_STEPS = 4

_NO_INTS = np.empty(0, np.int64)
_NO_FLOATS = np.empty(0, np.float32)


class NoExampleError(Exception):
    """The payload at `row` of the batch does not parse."""

    def __init__(self, row: int) -> None:
        self.row = row


@dataclass(frozen=True)
class ParsedFeature:
    """One feature in a batch, with an entry for each record that has it.

    A SequenceExample's feature list has a `START_OF_STEPS` entry, then one for each step.
    """

    sequence: bool
    uniform: bool
    """Every record of the batch has the feature, with the same kind and number of values."""
    entries: Ints
    """Three numbers for each entry: its row, its kind and its number of values."""
    strings: Spans
    floats: NDArray[np.float32]
    ints: Ints

    @property
    def rows(self) -> Ints:
        return self.entries[0::3]

    @property
    def kinds(self) -> Ints:
        return self.entries[1::3]

    @property
    def counts(self) -> Ints:
        return self.entries[2::3]

    def all_have(self, kind: Kind | None, count: int) -> bool:
        return self.uniform and self.entries[1:3].tolist() == [KINDS.index(kind), count]

    def lists(self, records: int, empty: Kind | None = None) -> list[Any]:
        """Give each record's array or list of bytes, a list of those for its steps, or None.

        A feature of no kind gives an empty list of the kind `empty`.
        """
        values: list[Any] = [[], self.strings.tolist(), self.floats, self.ints]
        taken = [0] * len(values)
        found: list[Any] = [None] * records
        entries = zip(self.rows.tolist(), self.kinds.tolist(), self.counts.tolist(), strict=True)
        for row, kind, count in entries:
            if kind == START_OF_STEPS:
                found[row] = []
                continue
            kind = kind or KINDS.index(empty)
            one = values[kind][taken[kind] : taken[kind] + count]
            taken[kind] += count
            if self.sequence:
                found[row].append(one)
            else:
                found[row] = one
        return found


def decode(payloads: Spans, sequences: bool = False) -> dict[str, ParsedFeature]:
    """Return the features by name. With `sequences` the payloads are SequenceExamples."""
    parsed, columns = _native.decode(payloads.buffer, payloads.starts, payloads.stops, sequences)
    if parsed < len(payloads):
        raise NoExampleError(parsed)
    features: dict[str, ParsedFeature] = {}
    for key, sequence, uniform, entries, starts, stops, floats, ints in sorted(
        columns, key=lambda column: column[:2]
    ):
        try:
            name = key.decode()
        except UnicodeDecodeError:
            raise NoExampleError(int(entries[0])) from None
        if name in features:  # a feature list may share its name with a context feature
            name += "/steps"
        features[name] = ParsedFeature(
            sequence,
            uniform,
            entries,
            Spans(payloads.buffer, *(_NO_INTS if at is None else at for at in (starts, stops))),
            _NO_FLOATS if floats is None else floats,
            _NO_INTS if ints is None else ints,
        )
    return features


def runs_of_examples(
    payloads: Spans, sequences: bool
) -> Iterator[tuple[range, dict[str, ParsedFeature] | None]]:
    """Yield rows with their features. A payload that does not parse comes alone, with None."""
    pending = [range(len(payloads))]
    while pending:
        rows = pending.pop()
        try:
            features = decode(payloads[rows.start : rows.stop], sequences)
        except NoExampleError:
            if len(rows) > 1:
                pending += [rows[len(rows) // 2 :], rows[: len(rows) // 2]]
                continue
            features = None
        yield rows, features

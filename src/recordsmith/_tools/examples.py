"""Parsing batches in which some payloads may not be Examples."""

from collections.abc import Iterator
from typing import Any

from recordsmith._arrays import Spans
from recordsmith._sample.columns import to_records
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._tfrecord.decode import NoExampleError, ParsedFeature, decode

Record = dict[str, Any] | bytes
"""A record has its values as stored, or is the payload of one that is not an Example."""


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


def stored_records(payloads: Spans, schema: Schema | None) -> list[Record]:
    if schema is None:
        return list(payloads.tolist())
    records: list[Record] = []
    for rows, features in runs_of_examples(payloads, has_sequences(schema)):
        run = payloads[rows.start : rows.stop]
        records += run.tolist() if features is None else to_records(run, schema)
    return records

"""Parsing batches in which some payloads may not be Examples."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from recordsmith._arrays import Spans
from recordsmith._sample.codecs import PAYLOAD, to_records
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._tfrecord.decode import NoExampleError, ParsedFeature, decode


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


def stored_records(payloads: Spans, schema: Schema | None) -> list[dict[str, Any]]:
    """Give each record's undecoded values. A payload that is no Example stands under `PAYLOAD`."""
    if schema is None:
        return [{PAYLOAD: payload} for payload in payloads.tolist()]
    with suppress(NoExampleError):
        return to_records(payloads, schema)
    records = []
    for rows, features in runs_of_examples(payloads, has_sequences(schema)):
        run = payloads[rows.start : rows.stop]
        records += stored_records(run, None if features is None else schema)
    return records

"""`recordsmith.inspect`: what record files hold."""

import hashlib
from collections.abc import Iterator
from itertools import chain

from recordsmith._dataset.locate import Located, Paths, locate
from recordsmith._errors import UsageError
from recordsmith._text import printable, some
from recordsmith._tools.compression import compression_type
from recordsmith._tools.examples import stored_records
from recordsmith._tools.inspect.result import SplitSummary, Summary
from recordsmith._tools.inspect.tally import Tally
from recordsmith._tools.sample import Sampler
from recordsmith._tools.splits import IndexRows, SplitRecords, chosen_splits
from recordsmith._tools.values import shortened

_WHOLE_RECORDS, _WHOLE_BYTES = 100_000, 256 << 20
"""A split within both is read whole."""
_SAMPLE_RECORDS, _SAMPLE_BYTES, _LEAST_SAMPLE = 5000, 128 << 20, 8


def inspect(path: Paths, *, split: str | None = None, records: slice | None = None) -> Summary:
    """Splits, counts, sizes, features and class balance. A large split is sampled.

    `records`, such as `slice(0, 3)`, adds those records of each split, with long values shortened.
    """
    if records is not None and not (isinstance(records, slice) and records.step is None):
        raise UsageError(f"records: expected a slice such as slice(0, 3), got {records!r}")
    located = locate(path)
    samplers = {name: Sampler(located, name) for name in chosen_splits(located, split)}
    return summarise(located, samplers, records)


def summarise(located: Located, samplers: dict[str, Sampler], shown: slice | None) -> Summary:
    manifest = located.manifest
    notices = [f"{printable(name)}: {reason}" for name, reason in located.gaps]
    if located.ignored:
        notices.append(f"not record files: {some(located.ignored)}")
    return Summary(
        path=located.shown,
        recipe=manifest.recipe if manifest else None,
        options=dict(manifest.options) if manifest else {},
        class_names=tuple(manifest.class_names) if manifest else (),
        splits={name: _summarise_split(each, shown) for name, each in samplers.items()},
        notices=tuple(notices),
    )


def _summarise_split(sampler: Sampler, shown: slice | None) -> SplitSummary:
    records, count = sampler.records, sampler.count
    tally, digest = Tally(records.schema), hashlib.sha256()
    small = count <= _WHOLE_RECORDS and sampler.bytes <= _WHOLE_BYTES
    if whole := small and not sampler.partial:
        for payloads in records.stream(0, None):
            digest.update(payloads.concatenated().data)
            tally.add(payloads)
    else:
        most = max(_SAMPLE_BYTES * count // sampler.bytes, _LEAST_SAMPLE)
        for _, payloads in sampler.take(min(most, _SAMPLE_RECORDS)):
            tally.add(payloads)
    compression = records.files[0].compression if records.files else "none"
    mixed = any(file.compression != compression for file in records.files)
    return SplitSummary(
        records=count,
        estimated=sampler.estimated,
        files=len(records.files),
        bytes=sampler.bytes,
        compression="mixed" if mixed else compression,
        compression_type=None if mixed else compression_type(compression),
        kind="array" if isinstance(records, IndexRows) else tally.kind,
        examined=tally.records,
        examined_files=sampler.files,
        records_sha256=digest.hexdigest() if whole else None,
        payload_bytes=tally.payload_bytes,
        unparsed=tally.unparsed,
        features=tally.features(sequences=False),
        feature_lists=tally.features(sequences=True),
        label=tally.label,
        classes=dict(sorted(tally.classes.items())),
        shown={} if shown is None else dict(_shown(records, shown)),
    )


def _shown(records: SplitRecords, wanted: slice) -> Iterator[tuple[int, dict[str, str]]]:
    first, stop, schema = wanted.start or 0, wanted.stop, records.schema
    if min(first, stop or 0) < 0:  # otherwise the length, which can cost a scan, is not needed
        first, stop, _ = wanted.indices(len(records))
    batches = (stored_records(payloads, schema) for payloads in records.stream(first, stop))
    for row, record in enumerate(chain.from_iterable(batches), first):
        if isinstance(record, bytes):
            array = isinstance(records, IndexRows)
            record = dict(IndexRows.columns(record)) if array else {"payload": record}
        yield row, {k: shortened(v, (schema or {}).get(k)) for k, v in sorted(record.items())}

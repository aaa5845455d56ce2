"""`recordsmith.inspect`: what record files hold."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Integral

from recordsmith._dataset.file import ArrayFile
from recordsmith._dataset.selection import Splits
from recordsmith._errors import UsageError
from recordsmith._text import some
from recordsmith._tfrecord.compression import compression_type
from recordsmith._tools.examples import stored_records
from recordsmith._tools.inspect import page, text
from recordsmith._tools.inspect.duplicates import find_duplicates
from recordsmith._tools.inspect.flags import typed_flags
from recordsmith._tools.inspect.result import Findings, SplitSummary
from recordsmith._tools.inspect.stats import pixel_stats
from recordsmith._tools.inspect.tally import Tally
from recordsmith._tools.inspect.walk import PictureWalk
from recordsmith._tools.spread import RecordSpread
from recordsmith._tools.subject import Source, Subject, open_subject
from recordsmith._tools.values import shortened

_WHOLE_RECORDS, _WHOLE_BYTES = 100_000, 256 << 20
"""A split within both limits is read whole."""
_SAMPLE_RECORDS, _SAMPLE_BYTES, _LEAST_SAMPLE = 5000, 128 << 20, 8


class Summary(Findings):
    """The result of `inspect`, which shows itself in a terminal and in a notebook."""

    def __str__(self) -> str:
        return text.render(self)

    def _repr_html_(self) -> str:
        return page.render(self, {})


def inspect(
    path: Source,
    *,
    split: Splits | None = None,
    records: slice | None = None,
    stats: bool = False,
    duplicates: bool = False,
) -> Summary:
    """Report splits, counts, sizes, features, classes and box sizes. A large split is sampled.

    `path` may also be a `Dataset`. `records`, such as `slice(0, 3)`, adds those records of each
    split, with long values shortened.

    Two more read every picture. `stats` adds each channel's mean and standard deviation, and the
    spread of sizes. `duplicates` finds equal pictures, and those that were resized or saved again.
    """
    if records is not None and not (
        isinstance(records, slice)
        and records.step is None
        and all(isinstance(end, Integral | None) for end in (records.start, records.stop))
    ):
        raise UsageError(f"records: expected a slice such as slice(0, 3), got {records!r}")
    subject = open_subject(path, split)
    summary = summarise(
        subject, {n: RecordSpread(one) for n, one in subject.splits.items()}, records
    )
    if not (stats or duplicates):
        return summary
    walks = {name: PictureWalk(each) for name, each in subject.splits.items()}
    if without := [name for name, walk in walks.items() if not walk.key]:
        summary = replace(
            summary, notices=(*summary.notices, f"found no pictures in {some(without)}")
        )
    if stats:
        splits = {n: replace(one, stats=pixel_stats(walks[n])) for n, one in summary.splits.items()}
        summary = replace(summary, splits=splits)
    return replace(
        summary, duplicates=find_duplicates(walks, subject.class_names) if duplicates else None
    )


def summarise(subject: Subject, samples: dict[str, RecordSpread], shown: slice | None) -> Summary:
    manifest = subject.manifest
    return Summary(
        path=subject.shown,
        recipe=manifest.recipe if manifest else None,
        options=dict(manifest.options) if manifest else {},
        flags=tuple(typed_flags(manifest)) if manifest else (),
        class_names=tuple(subject.class_names),
        splits={
            name: _summarise_split(each, subject.class_names, shown)
            for name, each in samples.items()
        },
        notices=tuple(subject.notices),
    )


def _summarise_split(
    sample: RecordSpread, class_names: Sequence[str], shown: slice | None
) -> SplitSummary:
    records, count = sample.records, sample.count
    small = count <= _WHOLE_RECORDS and count * sample.record_bytes <= _WHOLE_BYTES
    whole = small and not sample.partial
    most = min(max(int(_SAMPLE_BYTES / sample.record_bytes), _LEAST_SAMPLE), _SAMPLE_RECORDS, count)
    tally, digest = Tally(records.schema, class_names, count if whole else most), hashlib.sha256()
    if whole:
        for payloads in records.stream(0, None):
            digest.update(payloads.concatenated().data)
            tally.add(payloads)
    else:
        for _, payloads in sample.take(most):
            tally.add(payloads)
    compression = sample.files[0].compression if sample.files else "none"
    mixed = any(file.compression != compression for file in sample.files)
    return SplitSummary(
        records=count,
        estimated=sample.estimated,
        files=len(sample.files),
        bytes=sample.bytes,
        compression="mixed" if mixed else compression,
        compression_type=None if mixed else compression_type(compression),
        kind="array" if sample.is_array else tally.kind,
        examined=tally.records,
        examined_files=sample.examined_files,
        records_sha256=digest.hexdigest() if whole else None,
        payload_bytes=tally.payload_bytes,
        unparsed=tally.unparsed,
        features=tally.features(sequences=False),
        feature_lists=tally.features(sequences=True),
        label=tally.label,
        classes=dict(sorted(tally.classes.items())),
        shown={} if shown is None else dict(_shown(sample, shown)),
        objects=tally.objects.summary(tally.records - tally.unparsed),
        class_maps=tally.pixels.summary(),
    )


def _shown(sample: RecordSpread, wanted: slice) -> Iterator[tuple[int, dict[str, str]]]:
    records = sample.records
    first, stop, schema = wanted.start or 0, wanted.stop, records.schema
    if min(first, stop or 0) < 0:  # otherwise the length, which can cost a scan, is not needed
        first, stop, _ = wanted.indices(len(records))
    batches = (stored_records(payloads, schema) for payloads in records.stream(first, stop))
    for row, record in enumerate(chain.from_iterable(batches), first):
        if isinstance(record, bytes):
            record = dict(ArrayFile.columns(record)) if sample.is_array else {"payload": record}
        yield row, {k: shortened(v, (schema or {}).get(k)) for k, v in sorted(record.items())}

"""The splits that one split of the source becomes, and how their records are edited."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import xxhash

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import Pictures
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.spool import Spool, Take
from recordsmith._engine.plan import Chunk, Request, Split, sized_shards
from recordsmith._engine.tasks import digest
from recordsmith._errors import Error
from recordsmith._random import key, permute
from recordsmith._sample import keys
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._storage import LocalPath
from recordsmith._text import counted, printable
from recordsmith._tfrecord.encode import encode_flat
from recordsmith._tfrecord.frames import frame
from recordsmith.recipes._repack import catalog
from recordsmith.recipes._repack.class_edits import ClassEdit
from recordsmith.recipes._repack.labels import Labels, columns_of
from recordsmith.recipes._repack.transform import Function, Transform
from recordsmith.recipes._repack.uniting import SourceSplit

_LARGE_RECORD = 32 << 10
"""From this size on, reading records at random is about as quick as reading them in order."""


@dataclass(frozen=True, kw_only=True)
class Edits:
    shuffle: bool
    seed: int
    renames: Mapping[str, str]
    transform: Function | None
    version: str | int | None
    classes: ClassEdit | None = None
    class_names: Sequence[str] = ()


class Part(NamedTuple):
    """The records that one new split has."""

    rows: Ints | None
    """They have these numbers in the source's split. None stands for all of them."""
    groups: Ints | None
    skipped: Sequence[Skipped]
    shuffled: bool = False


class EditedSplit:
    def __init__(self, name: str, source: SourceSplit, request: Request) -> None:
        self._name, self.source, self._request = name, source, request
        self.schema = source.schema or {}
        self.spools: list[Spool] = []

    @cached_property
    def labels(self) -> Labels:
        return Labels.read(self.source, self.schema, self._request.workers)

    def require_examples(self) -> None:
        if self.source.count and (self.source.schema is None or has_sequences(self.schema)):
            raise Error(
                f"the records of {printable(self._name)} are no plain Examples, so they can only "
                "be shuffled or held out"
            )
        roles = Counter(feature.role or name for name, feature in self.schema.items())
        if twice := [role for role, uses in roles.items() if uses > 1]:
            raise Error(
                f"the sources keep {printable(twice[0])} under different keys. Repack each alone "
                "first, with --rename."
            )

    def fingerprint(self, part: Part, edits: Edits) -> str | None:
        if edits.transform and edits.version is None:
            return None
        table = edits.classes and edits.classes.table.tolist()
        changes = [table, edits.transform and str(edits.version)]
        kept = self._kept_rows(edits)
        if part.rows is not None and (kept is None or len(kept) != len(part.rows)):
            changes.append(xxhash.xxh3_128_hexdigest(part.rows.astype("<i8").data))
        edited = any(changes) or edits.shuffle or edits.renames
        return digest(self.source.fingerprint, *changes) if edited else self.source.fingerprint

    def whole(self, edits: Edits) -> Part:
        """Return all the records of the classes that are kept."""
        rows, groups = self._kept_rows(edits), catalog.stored_groups(self.source)
        return Part(
            rows, groups if groups is None or rows is None else groups[rows], self.source.skipped
        )

    def pictures(self, edits: Edits, grouped_by: str | None) -> Pictures:
        """Describe the records of the classes that are kept, to group and deal them."""
        labels = edits.classes.mapped(self.labels.values) if edits.classes else self.labels.values
        pictures = catalog.as_pictures(self.source, grouped_by, self._request.workers)
        pictures = catalog.with_labels(pictures, self.labels.rows, labels, edits.class_names)
        return pictures if (rows := self._kept_rows(edits)) is None else pictures[rows]

    def _kept_rows(self, edits: Edits) -> Ints | None:
        if not edits.classes:
            return None
        rows = edits.classes.kept_records(self.labels, self.source.count, self.schema)
        if left_out := self.source.count - len(rows):
            count = counted(left_out, "record")
            self._request.remark(f"--classes leaves out {count} of {printable(self._name)}")
        return rows

    def split(self, name: str, part: Part, edits: Edits) -> Split:
        source, request, rows, groups = self.source, self._request, part.rows, part.groups
        count = source.count if rows is None else len(rows)
        take: Take = source.take if rows is None else partial(_take_rows, source, rows)
        if (edits.shuffle or part.shuffled) and count:
            order = permute(key(edits.seed, name, "repack"), np.arange(count), count)
            rows = order if rows is None else rows[order]
            groups = None if groups is None else groups[order]
            take = partial(_take_rows, source, rows)
            if request.writes and not self._reads_at_random():
                folder = request.scratch() / digest(name)
                spool = Spool(source.take, rows, source.record_bytes, folder, request.workers)
                self.spools.append(spool)
                take = spool.take
        schema, sizes = _renamed(self.schema, edits), source.sizes(rows)
        transform = edits.transform and Transform(
            edits.transform, name, schema, edits.class_names, tells_gaps=groups is not None
        )
        return Split(
            files=[sized_shards(name, count, sizes, request.shards)],
            make=partial(_make, take, self.schema, edits, transform),
            schema=None if source.schema is None else schema,
            fingerprint=self.fingerprint(part, edits),
            sizes=sizes,
            skipped=part.skipped,
            widens_schema=bool(transform),
            groups=groups,
        )

    def _reads_at_random(self) -> bool:
        files = self.source.files
        plain = (isinstance(f.path, LocalPath) and f.compression == "none" for f in files if f.size)
        return self.source.record_bytes >= _LARGE_RECORD and not self.source.skipped and all(plain)


def _renamed(schema: Schema, edits: Edits) -> Schema:
    """A standard key keeps its meaning as its role."""
    if not (edits.classes or edits.renames):
        return schema
    renamed = {}
    for name, feature in schema.items():
        new, role = edits.renames.get(name, name), feature.role or name
        if edits.classes and role.startswith("image/object/") and not feature.encoding:
            feature = replace(feature, shape=(None,))
        if name == keys.label_key(schema) and (edits.classes or new != name):
            feature = replace(feature, label=True)
        standard = role.startswith("image/")
        renamed[new] = replace(feature, role=role if standard and role != new else None)
    return renamed


def _take_rows(source: SourceSplit, rows: Ints, slots: Ints) -> Spans:
    return source.take(rows[slots])


def _make(
    take: Take, schema: Schema, edits: Edits, transform: Transform | None, slots: Ints
) -> Chunk:
    if edits.classes or edits.renames:
        columns = columns_of(take(slots))
        if edits.classes:
            edits.classes.apply(columns, schema)
        frames = encode_flat({edits.renames.get(k, k): v for k, v in columns.items()}, len(slots))
    else:
        frames = frame(take(slots))
    return transform.chunk(frames.payloads, slots) if transform else Chunk(frames)

"""What a format's `write` is given: the records, ways to go through them, and the output."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import structs
from xxhash import xxh3_64_intdigest

from recordsmith._arrays import Spans
from recordsmith._catalog.context import EXPORT_NOTE
from recordsmith._dataset.records import Records, naming
from recordsmith._dataset.selection import find_group_key
from recordsmith._errors import Error
from recordsmith._formats.export.notes import ExportNote, GroupsNote, NotedPicture, encode_note
from recordsmith._formats.export.output import Output
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.layout import Layout
from recordsmith._sample.objects import ClassDetails
from recordsmith._sample.sample import Sample
from recordsmith._threads import ordered_map

if TYPE_CHECKING:
    from recordsmith._engine.report import Progress

T = TypeVar("T")
_MOST_IN_A_BLOCK = 512
"""Small records may each become a PNG, so a few hundred are work enough for one thread."""


class RecordBlock(NamedTuple):
    """Some neighbouring records of a split."""

    records: Records
    rows: range
    payloads: Spans


class ExportSchema(NamedTuple):
    """What holds for the records of all splits."""

    layout: Layout
    binary_keys: Set[str]
    """The keys whose bytes are no text in some record."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """One run of `export`."""

    splits: Mapping[str, Records]
    """No split is empty, and each has a name that is fit for a folder."""
    shards: Mapping[str, Sequence[range]]
    """The rows of each split, in runs of the usual size of a file."""
    note: ExportNote
    """What a build from the export needs to know, whatever the format."""
    original_keys: Mapping[str, str]
    """The name that each key had before the first build's `--rename`."""
    class_details: Mapping[str, ClassDetails]
    """What the manifests say of classes, by their names."""
    workers: int
    progress: "Progress"
    find_schema: Callable[["Export"], ExportSchema]
    find_groups: Callable[["Export"], Mapping[str, list[NotedPicture]]]
    groups_were_sought: bool
    """A build has looked for the groups of all records."""
    tfds_files: Callable[[], dict[str, bytes]]
    """Gives the files that describe the records to TensorFlow Datasets, if there are any."""
    open_output: Callable[[], Output]
    _converted: dict[int, int] = field(default_factory=dict)
    _part_notes: dict[str, str] = field(default_factory=dict)
    """The name of the note in each split's folder that has one."""
    _passing_marks: dict[str, str] = field(default_factory=dict)
    """The name of the note that each other split's folder has until the export is finished."""

    @cached_property
    def output(self) -> Output:
        """Lock the folder on first use, and with `--overwrite` clear it."""
        output = self.open_output()
        self.progress.start("writing", sum(map(len, self.splits.values())))
        return output

    @cached_property
    def schema(self) -> ExportSchema:
        """Look through the records on first use, and raise unless they hold pictures."""
        return self.find_schema(self)

    @cached_property
    def layout(self) -> Layout:
        """The layout of all splits. An empty class name is a gap in the numbering."""
        return self.schema.layout

    @cached_property
    def class_titles(self) -> list[str]:
        """The names of the classes, made distinct. A gap is called by its number."""
        names = [name or str(label) for label, name in enumerate(self.layout.class_names)]
        uses = Counter(names)
        return [name if uses[name] == 1 else f"{name} ({n})" for n, name in enumerate(names)]

    @cached_property
    def group_key(self) -> str | None:
        """A key such as `patient_id`, which counts if no build has looked for groups."""
        return None if self.groups_were_sought else find_group_key(self.layout.schema)

    def has_groups(self) -> bool:
        stored = (records.groups() for records in self.splits.values())
        return bool(self.group_key) or any(each is not None and each.any() for each in stored)

    @cached_property
    def pictures(self) -> Mapping[str, list[NotedPicture]]:
        """Each split's pictures with their groups, if any has one. Convert pictures first."""
        return self.find_groups(self)

    def begin_notes(self, folders: Mapping[str, str] = {}, *, lasting: bool = True) -> None:
        """Mark the export as unfinished, at its top and in these folders of splits.

        Each folder's mark becomes the note of its split if it is `lasting`, or else is deleted.
        """
        names = {split: f"{folder}/{EXPORT_NOTE}" for split, folder in folders.items()}
        (self._part_notes if lasting else self._passing_marks).update(names)
        for name in EXPORT_NOTE, *names.values():
            self.output.write_stand_in(name, encode_note(ExportNote(unfinished=True)))

    def finish_notes(self, note: ExportNote) -> None:
        self.output.delete(self._passing_marks.values())
        for split, name in self._part_notes.items():
            part = structs.replace(note, is_part=True, split_names={split: split})
            self.output.rewrite(name, encode_note(part, self._groups(self.pictures.get(split, []))))
        groups = self._groups([each for split in self.pictures.values() for each in split])
        names = self.output.names() if note.guarded else None
        self.output.rewrite(EXPORT_NOTE, encode_note(note, groups, names))

    def inner_note(self, note: ExportNote, split: str, rows: range | None = None) -> bytes | None:
        """Make the note for a file of these rows, if without one a build would go wrong."""
        pictures = self.pictures.get(split, [])
        groups = self._groups(pictures[rows.start : rows.stop] if rows else pictures)
        if not (groups or note.is_needed_by_parts()):
            return None
        return encode_note(structs.replace(note, is_part=True), groups)

    def _groups(self, pictures: list[NotedPicture]) -> GroupsNote | None:
        return GroupsNote(pictures, self.groups_were_sought) if pictures else None

    def note_conversion(self, stored: bytes, written: bytes) -> None:
        """Remember that a picture was written with other bytes, by which a build will know it."""
        if written != stored:
            self._converted[xxh3_64_intdigest(stored)] = xxh3_64_intdigest(written)

    def written_hash(self, stored: bytes) -> int:
        """Give the hash of the file that a stored picture has become."""
        digest = xxh3_64_intdigest(stored)
        return self._converted.get(digest, digest)

    def classes_of(self, labels: Sequence[int]) -> list[str]:
        titles = self.class_titles
        return [titles[n] if 0 <= n < len(titles) else str(n) for n in labels]

    def blocks(self, split: str, rows: range | None = None) -> Iterator[RecordBlock]:
        records = self.splits[split]
        first, stop = (0, len(records)) if rows is None else (rows.start, rows.stop)
        for run in records.stream(first, stop, bulk=rows is None):
            for at in range(0, len(run), _MOST_IN_A_BLOCK):
                payloads = run[at : at + _MOST_IN_A_BLOCK]
                yield RecordBlock(records, range(first, first + len(payloads)), payloads)
                first += len(payloads)

    def map_samples(self, convert: Callable[[int, Sample], T], block: RecordBlock) -> list[T]:
        """Call `convert` with each record's number and sample. An error names the record."""
        converted = []
        with naming(block.records, block.rows):
            for row, sample in enumerate(self.layout.decode(block.payloads)):
                try:
                    converted.append(convert(block.rows[row], sample))
                except BadValueError as error:
                    raise BadValueError(row, error.key, error.reason) from None
        return converted

    def write_files(
        self, split: str, convert: Callable[[int, Sample], T], name: Callable[[T], dict[str, bytes]]
    ) -> None:
        """Write some small files for each record of a split.

        Threads `convert` the records and write the files. In between, `name` gives each record's
        files by their paths. It is called in stored order, so that every run gives the same.
        """
        output = self.output

        def claim(converted: list[T]) -> tuple[int, dict[str, bytes]]:
            files = {path: data for each in converted for path, data in name(each).items()}
            output.claim(list(files))
            return len(converted), files

        def write(claimed: tuple[int, dict[str, bytes]]) -> None:
            count, files = claimed
            for path, data in files.items():
                output.write(path, data)
            self.progress.advance(count, reused=False)

        blocks = ordered_map(partial(self.map_samples, convert), self.blocks(split), self.workers)
        list(ordered_map(write, map(claim, blocks), self.workers))

    def write_shards(
        self,
        name: Callable[[str, int, int], str],
        write: Callable[[Path, Iterator[RecordBlock], bytes | None], None],
        note: ExportNote | None = None,
    ) -> None:
        """Write the shards that are not there yet, each on one thread.

        `name` takes a split, a shard's number and the number of the split's shards. `write` takes
        the shard's path, its records and any `inner_note` that is made of `note`.
        """
        shards = {
            name(split, number, len(runs)): (split, rows)
            for split, runs in self.shards.items()
            for number, rows in enumerate(runs)
        }
        output, stopping = self.output, threading.Event()
        output.claim(list(shards))
        notes = {}
        if note is not None:
            # Readers of shards take every file in these folders for one, so no note may stay.
            folders = {split: shard.rpartition("/")[0] for shard, (split, _) in shards.items()}
            self.begin_notes(folders, lasting=False)
            notes = {shard: self.inner_note(note, *place) for shard, place in shards.items()}

        def blocks(split: str, rows: range) -> Iterator[RecordBlock]:
            for block in self.blocks(split, rows):
                if stopping.is_set():
                    raise KeyboardInterrupt
                yield block
                self.progress.advance(len(block.rows), reused=False)

        def write_shard(name: str) -> None:
            split, rows = shards[name]
            if output.has(name):
                return self.progress.advance(len(rows), reused=True)
            with output.draft(name) as path:
                write(path, blocks(split, rows), notes.get(name))

        list(ordered_map(write_shard, shards, self.workers, stopping.set))


def main_picture(sample: Sample) -> bytes:
    """Give the file of a sample's main picture, or of its first frame."""
    key = sample.layout.picture or ""
    if not (files := picture_files(sample, key)):
        raise BadValueError(0, key, "the record has no picture there")
    return files[0]


def picture_files(sample: Sample, key: str) -> list[bytes]:
    """Give the stored files under a key of pictures, or files that hold its numbers."""
    if (value := sample.record.get(key)) is None:
        return []
    if sample.layout.pictures[key].encoded:
        return value if isinstance(value, list) else [value]
    with suppress(BadValueError, Error):
        if files := sample.layout.raster(key, sample.record).files():
            return files
    raise BadValueError(0, key, "its numbers are no picture, as those of other records are")

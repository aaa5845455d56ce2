"""The notes that an export leaves: hidden ones for its next run, and a visible one for a build.

The visible note goes wherever the pictures are copied. Each of its lines is JSON, and the long ones
are parsed only on demand: an `ExportNote`, any `GroupsNote`, and any names of a `folder`'s files.
A split's folder, a shard or a COCO file has a note of its own part, in case it is passed on alone.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from recordsmith._catalog.context import EXPORT_FOLDER, EXPORT_NOTE
from recordsmith._errors import Error
from recordsmith._storage import LocalPath, StoragePath, storage_path
from recordsmith._storage.notes import load_note, note_bytes

STATE, NAMES = f"{EXPORT_FOLDER}/state.json", f"{EXPORT_FOLDER}/names"
NOTE_OF_VERSION_1 = f"{EXPORT_FOLDER}/options.json"
_UNFINISHED = (
    "an export that was not finished, so it lacks pictures. Run the same export command again to "
    "finish it."
)
Note = TypeVar("Note")
FieldKind = Literal["int", "float", "text", "bytes"]


class ExportState(msgspec.Struct):
    identity: str = ""
    """Two exports with the same identity write the same files."""
    finished: bool = False


class NotedColumn(msgspec.Struct, frozen=True):
    key: str
    kind: FieldKind


class ExportNote(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an export's files do not say, and a build needs to give the same records again."""

    # The options of a recipe, which a build takes unless the user gives others.
    background: Literal["none"] | None = None
    keep_profile: bool | None = None
    """Every export but those of version 1.3 notes this option."""
    group_copies: bool | None = None
    drawn_on: Literal["stored"] | None = None
    """Pictures have kept their EXIF turns, and records are annotated as their pixels lie."""
    path_column: str | None = None
    picture_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    split_column: str | None = None
    keep_columns: tuple[str, ...] = ()

    splits: bool = False
    """Each split has a folder of its own name."""
    is_part: bool = False
    """This note is not the one at the top of the export."""
    unfinished: bool = False
    """This note was written before the pictures, and is replaced after the last of them."""
    split_names: dict[str, str] = {}
    """The split that each folder, or each word in the names of Parquet files, stands for."""
    guarded: bool = False
    """The export is a `folder`. Its cells, and the class names here, are guarded by `as_cell`."""
    class_names: tuple[str, ...] | None = None
    gaps: tuple[int, ...] = ()
    """The numbers of no class, for which `class_names` has fillers."""
    class_folders: dict[str, str] = {}
    """The class in each folder that is not named after its class."""
    columns: dict[str, NotedColumn] = {}
    """What each of the `keep_columns` holds."""
    picture_title: str | None = None
    """What the files call the `picture_column`."""
    picture_tags: tuple[str, ...] | None = None
    """The words that end the names of all pictures but the main ones. Version 1.3 noted none."""

    def labels_are_read(self, label_column: object) -> bool:
        """Tell whether a build with this `--label-column` takes the exported labels."""
        return label_column in (None, self.label_column)

    def is_needed_by_parts(self) -> bool:
        """Tell whether a part of the export, without this note, could give other records."""
        return bool(self.class_names or self.drawn_on or self.background or self.keep_profile)

    def misleading_numbers(self) -> dict[str, str]:
        """Map each label, as text, to its class, if that is named by another number."""
        numbered = ((str(label), name) for label, name in enumerate(self.class_names or ()))
        return {label: name for label, name in numbered if name.isdigit() and name != label}


class NotedPicture(NamedTuple):
    content: int | None
    """The hash of the file, if it can be read."""
    name: str
    """The stored name without its suffix, which an export may change."""
    group: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]


class GroupsNote(msgspec.Struct):
    pictures: list[NotedPicture]
    sought: bool
    """A build has looked for the groups of all records, so their subfolders tell nothing new."""


def encode_note(
    options: ExportNote, groups: GroupsNote | None = None, names: Sequence[str] | None = None
) -> bytes:
    return b"".join(note_bytes(line) + b"\n" for line in (options, groups, names))


class StoredNote(NamedTuple):
    """An export's visible note, as `encode_note` gave it."""

    title: str
    data: bytes

    def options(self) -> ExportNote:
        """Parse the first line, and raise if the export was stopped."""
        options = self._parse(0, ExportNote) or ExportNote()
        if options.unfinished:
            raise Error(f"{self.title} is of {_UNFINISHED}")
        return options

    def groups(self) -> GroupsNote | None:
        return self._parse(1, GroupsNote)

    def names(self) -> list[str]:
        return self._parse(2, list[str]) or []

    def _parse(self, line: int, kind: type[Note]) -> Note | None:
        try:
            parsed = json.loads(self.data.split(b"\n", line + 1)[line])
            note: Note | None = msgspec.convert(parsed, kind | None)
        except (IndexError, RecursionError, ValueError, msgspec.ValidationError) as error:
            raise Error(
                f"{self.title} is damaged: {error}. Run the same export command again to mend it."
            ) from None
        return note


def load_export_note(source: object) -> ExportNote:
    """Read the note at the top of a source. A source that is no whole export gives an empty one."""
    if not isinstance(source, str | os.PathLike):
        return ExportNote()
    if (data := (path := storage_path(source) / EXPORT_NOTE).load()) is None:
        path = storage_path(source) / NOTE_OF_VERSION_1
        data = (path.load() or b"{}").replace(b"\n", b"")
    note = StoredNote(str(path), data).options()
    return ExportNote() if note.is_part else note


def exported_names(top: StoragePath) -> list[str]:
    """List the files that a `folder` had as it was exported. Version 1.3 noted them only hidden."""
    if (data := (top / EXPORT_NOTE).load()) is not None:
        return StoredNote(str(top / EXPORT_NOTE), data).names()
    return ((top / NAMES).load() or b"").decode(errors="replace").split("\0")


def notes_around(sources: Iterable[Any]) -> tuple[dict[bytes, str], dict[bytes, str]]:
    """Read the notes in and above the sources, and give each with the name of its file.

    Returns the sources' own, and then all. The top folder of an export may hold other pictures too,
    so its note is not the own one of whatever lies below it.
    """
    titles: dict[bytes, str] = {}

    def look_in(folder: StoragePath) -> None:
        if (data := (folder / EXPORT_NOTE).load()) is not None:
            titles[data] = str(folder / EXPORT_NOTE)

    for path in (paths := [path for source in sources for path in _paths_in(source)]):
        for folder in _folders_around(path):
            look_in(folder)
        if not isinstance(path, LocalPath):
            with suppress(Error):  # The user's rights in a bucket may end at the source.
                look_in(path.parent)
                look_in(path.parent.parent)  # As for `annotations/train.json`
    tops = {str(path / EXPORT_NOTE) for path in paths}
    own = {n.data: n.title for n in stored_notes(titles) if n.options().is_part or n.title in tops}
    return own, titles


def stored_notes(titles: Mapping[bytes, str]) -> list[StoredNote]:
    return [StoredNote(title, data) for data, title in titles.items()]


def is_export_of_version_1(source: object, note: ExportNote) -> bool:
    """Tell whether version 1.3 exported the source. For `coco` it left a state, but no note."""
    if note.keep_profile is not None or not isinstance(source, str | os.PathLike):
        return False
    return (storage_path(source) / STATE).size() is not None


def require_finished_exports(source: Any) -> None:
    """Raise if a folder or glob among the sources lies in an export that was stopped."""
    for path in _paths_in(source):
        for folder in _folders_around(path) if path.size() is None else ():
            if (folder / NAMES).size() and not load_note(folder / STATE, ExportState).finished:
                raise Error(f"{folder} is {_UNFINISHED}")


def refuse_stopped_export(hidden: str) -> None:
    """Raise if this hidden folder, which lies within a source, is that of a stopped export."""
    if hidden.endswith(EXPORT_FOLDER):
        require_finished_exports(hidden)


def _paths_in(source: Any) -> list[StoragePath]:
    several = source.values() if isinstance(source, Mapping) else [source]
    return [storage_path(each) for each in several if isinstance(each, str | os.PathLike)]


def _folders_around(path: StoragePath) -> Iterator[StoragePath]:
    """Yield a path and, on this machine, the folders above it."""
    yield path
    while isinstance(path, LocalPath) and path != path.parent:
        yield (path := path.parent)

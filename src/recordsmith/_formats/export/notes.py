"""The notes that an export leaves in its folder, for its own next run and for a build from it."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from recordsmith._errors import Error
from recordsmith._storage import LocalPath, StoragePath, storage_path

FOLDER = ".recordsmith-export"
OPTIONS, STATE, NAMES = (f"{FOLDER}/{name}" for name in ("options.json", "state.json", "names"))


class ExportState(msgspec.Struct):
    identity: str = ""
    """Two exports with the same identity write the same files."""
    finished: bool = False


def load_state(root: StoragePath) -> ExportState:
    """A state that is missing, or torn by a power cut, is that of an unfinished export."""
    try:
        return msgspec.json.decode((root / STATE).load() or b"{}", type=ExportState)
    except (ValueError, msgspec.DecodeError):
        return ExportState()


def require_finished_exports(source: Any) -> None:
    """Raise if a folder or glob among the sources lies in an export that was stopped."""
    several = source.values() if isinstance(source, Mapping) else [source]
    for path in (storage_path(each) for each in several if isinstance(each, str | os.PathLike)):
        for folder in _folders_around(path) if path.size() is None else ():
            if (folder / NAMES).size() and not load_state(folder).finished:
                raise Error(
                    f"{folder} is an export that was not finished, so it lacks pictures. Run the "
                    "same export command again to finish it."
                )


def refuse_stopped_export(hidden: str) -> None:
    """Raise if this hidden folder, which lies within a source, is that of a stopped export."""
    if hidden.endswith(FOLDER):
        require_finished_exports(hidden)


def _folders_around(path: StoragePath) -> Iterator[StoragePath]:
    """Yield a path and, on this machine, the folders above it."""
    yield path
    while isinstance(path, LocalPath) and path != path.parent:
        yield (path := path.parent)

"""The folder of an export: whole files only, none of anyone else's replaced, and work kept.

.recordsmith-export/state.json   what is being exported, and whether it is finished
.recordsmith-export/names        every name that the export may have written
.recordsmith-export/drafts/      files that are not whole yet
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from recordsmith._catalog.context import EXPORT_FOLDER
from recordsmith._dataset.manifest import MANIFEST, is_safe_name
from recordsmith._errors import Error, os_errors
from recordsmith._formats.export.notes import NAMES, NOTE_OF_VERSION_1, STATE, ExportState
from recordsmith._storage import LocalPath, system
from recordsmith._storage.notes import load_note, save_note
from recordsmith._text import some

_DRAFTS = f"{EXPORT_FOLDER}/drafts"


@contextmanager
def open_output(
    root: LocalPath, identity: str, notice: Callable[[str], None], *, overwrite: bool
) -> Iterator["Output"]:
    """Lock an export's folder, and mark the export as finished unless the block raises."""
    if (root / MANIFEST).size() is not None:
        raise Error(f"{root} holds a data set. Export into another folder.")
    with root.lock(f"{EXPORT_FOLDER}/lock", notice), os_errors(f"write to {root}"):
        output = Output(root, identity, notice, overwrite=overwrite)
        try:
            yield output
        finally:
            (root / _DRAFTS).clear()
        save_note(root / STATE, ExportState(identity, finished=True))


class Output:
    """The folder of an export. One thread claims each name before any thread writes it."""

    def __init__(
        self, root: LocalPath, identity: str, notice: Callable[[str], None], *, overwrite: bool
    ) -> None:
        self._root, self._identity, self._overwrite = root, identity, overwrite
        self._lock = threading.Lock()
        self._draft_numbers = count()
        self.written = self.kept = 0
        state, listed = load_note(root / STATE, ExportState), (root / NAMES).load() or b""
        self._claimed = set(filter(is_safe_name, listed.decode(errors="replace").split("\0")[:-1]))
        if self._claimed and state.identity != identity and not overwrite:
            raise Error(
                f"{root} holds an export of other records, or in another format. Choose another "
                "folder, or add --overwrite, which deletes that export's files."
            )
        if overwrite:
            root.delete([STATE, *self._claimed, NAMES, NOTE_OF_VERSION_1])
            self._claimed = set()
        self._finished = bool(self._claimed and state.finished)
        self._names = set(self._claimed)
        """The names that earlier runs have `_claimed`, and those of this run."""
        self._folders: set[str] = set()
        children = root.children()
        self._found_at_top = sorted(children.keys() - {EXPORT_FOLDER})
        self.found_folders = {n for n, size in children.items() if size is None and n[0] != "."}
        """The visible folders that were there before this run."""
        if self._found_at_top and not self._claimed:
            notice(f"{root} has other files too, which stay: {some(self._found_at_top, 3)}")

    def claim(self, names: Sequence[str]) -> None:
        """Note that these names are the export's, or raise if someone else's file has one."""
        if not (new := [name for name in names if name not in self._names]):
            return
        for folder in {name.rpartition("/")[0] for name in new} - self._folders:
            real_root = self._root.resolved().path
            if not Path((self._root / folder).resolved().path).is_relative_to(real_root):
                raise Error(f"{self._root / folder} is a link that leads out of {self._root}")
        taken = [n for n in new if os.path.lexists(self._path(n))] if self._found_at_top else []
        if taken and not self._overwrite:
            raise Error(
                f"this export would replace {self._root / taken[0]}, which it did not "
                "write. Choose another folder, or add --overwrite."
            )
        for name in taken:
            os.unlink(self._path(name))
        if not self._folders:
            save_note(self._root / STATE, ExportState(self._identity), durable=True)
        with open(self._path(NAMES), "ab") as file:
            file.write("".join(f"{name}\0" for name in new).encode())
        self._names.update(new)
        self._make_folders([_DRAFTS + "/", *new])

    def is_anothers(self, name: str) -> bool:
        """Tell whether the top of the folder has a file of this name that no export wrote."""
        return name in self._found_at_top and name not in self._claimed

    def has(self, name: str, size: int | None = None) -> bool:
        """Tell whether an earlier run wrote the file, and count it as kept if so.

        Small files are not synced, so after a power cut one may have another `size`.
        """
        if name not in self._claimed:
            return False
        try:
            found = os.stat(self._path(name))
        except FileNotFoundError:
            return False
        if whole := self._finished or size in (None, found.st_size):
            with self._lock:
                self.kept += 1
        return whole

    def write(self, name: str, data: bytes) -> None:
        """Write a small file, unless it is there."""
        if not self.has(name, len(data)):
            with open(draft := self._new_draft(name), "wb") as file:
                file.write(data)
            self._publish(draft, name)

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """Give a path to write. Unless that fails, the file is then synced and gets the name."""
        yield Path(draft := self._new_draft(name))
        with open(draft, "r+b") as file:
            system.sync_file(file.fileno())
        self._publish(draft, name)

    def write_at_once(self, files: dict[str, bytes]) -> None:
        self.claim(list(files))
        for name, data in files.items():
            self.write(name, data)

    def rewrite(self, name: str, data: bytes) -> None:
        """Write a file that is not the user's to edit, in place of one with other bytes."""
        self.claim([name])
        if (self._root / name).load() != data or not self.has(name):
            with self.draft(name) as path:
                path.write_bytes(data)

    def write_stand_in(self, name: str, data: bytes) -> None:
        """Write a file that `rewrite` is to replace, unless an earlier run has left one."""
        self.claim([name])
        if (self._root / name).size() is None:
            Path(draft := self._new_draft(name)).write_bytes(data)
            system.replace(draft, self._path(name))

    def delete(self, names: Iterable[str]) -> None:
        self._root.delete(names)

    def names(self) -> list[str]:
        return sorted(self._names)

    def _new_draft(self, name: str) -> str:
        if _DRAFTS not in self._folders or name.rpartition("/")[0] not in self._folders:
            self._make_folders([_DRAFTS + "/", name])
        return self._path(f"{_DRAFTS}/{next(self._draft_numbers)}")

    def _publish(self, draft: str, name: str) -> None:
        system.replace(draft, self._path(name))
        with self._lock:
            self.written += 1

    def _make_folders(self, names: Sequence[str]) -> None:
        for folder in {name.rpartition("/")[0] for name in names} - self._folders:
            os.makedirs(self._path(folder), exist_ok=True)
            self._folders.add(folder)

    def _path(self, name: str) -> str:
        return f"{self._root.path}{os.sep}{name.replace('/', os.sep)}"

"""The staging area: which earlier work a build can keep, and which names are its own.

.recordsmith/staging/build.json    settings, versions, and names claimed in an object store
.recordsmith/staging/SPLIT/KEY     a file being written, with KEY.json, its receipt
.recordsmith/published.json        the receipts of the published files
"""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from recordsmith._dataset.manifest import MANIFEST, PRIVATE, Manifest
from recordsmith._engine.identity import settings_difference
from recordsmith._engine.receipt import Receipt, load_json, save_json
from recordsmith._engine.tasks import RUN, STAGING, Task
from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._text import some

PUBLISHED = f"{PRIVATE}/published.json"
NOTE = f"{STAGING}/build.json"


class Staging:
    """Reads the area when made, and changes nothing until `begin`."""

    def __init__(
        self, root: StoragePath, settings: Mapping[str, Any], versions: Mapping[str, str]
    ) -> None:
        self._root = root
        self._identity = {"settings": settings, "versions": versions}
        self._note = load_json(root / NOTE) or {}
        self._ours = self._note.get("identity") == self._identity
        self._sizes = cache(lambda folder: folder.children())
        self.claims: dict[str, str] = self._note.get("claims", {})
        """Final names that an unfinished build may have written, each with its split."""

    def conflict(self) -> str | None:
        """How the unfinished work here differs, if it is of other settings."""
        if not self._note:
            return None
        return settings_difference(self._note["identity"]["settings"], self._identity["settings"])

    def staged(self, tasks: Iterable[Task]) -> dict[str, Receipt]:
        """The receipts, finished or not, whose bytes are still there."""
        found = {}
        for task in tasks if self._ours else ():
            place = self._root / f"{task.staged}.json"
            receipt = self._size(place) and Receipt.from_json(load_json(place))
            if receipt and self._is_there(receipt):
                found[task.key] = receipt
        return found

    def published(
        self, tasks: Iterable[Task], manifest: Manifest, by_content: Container[str]
    ) -> dict[str, Receipt]:
        """The receipts of files that the manifest lists and that need not be made again.

        Splits whose fingerprint is `by_content` need no stored receipts: the manifest will do.
        """
        notes = load_json(self._root / PUBLISHED) or {}
        entries = {f.name: f for split in manifest.splits.values() for f in split.files}
        found = {}
        for task in (task for task in tasks if task.split in manifest.splits):
            receipt = Receipt.from_json(notes.get(task.split, {}).get(task.key))
            if not receipt and task.split in by_content and (entry := entries.get(task.name)):
                receipt = Receipt(
                    entry.name, True, task.slots, entry.records, entry.size, entry.hash
                )
                receipt = replace(receipt, schema=manifest.splits[task.split].schema)
            if receipt and self._is_there(receipt):
                entry = entries.get(receipt.location)
                if not receipt.records or (entry and entry.hash == receipt.hash):
                    found[task.key] = receipt
        return found

    def has_stale_work(self, tasks: Sequence[Task]) -> bool:
        """Whether work was staged for these splits from inputs that have changed since."""
        return bool(self._note) and (not self._ours or bool(self._stale(tasks, tasks)))

    def refuse_strangers(self, names: Iterable[str], old: Manifest | None, overwrite: bool) -> None:
        """Stop if a file that is not ours has one of these names."""
        own = {*self.claims, *(old.names if old else ())}
        self._sizes.cache_clear()
        taken = [
            place
            for name in names
            if name not in own and (place := self._root / name).name in self._sizes(place.parent)
        ]
        if folders := [str(place) for place in taken if self._size(place) is None]:
            raise Error(f"a folder has the name of a file that this build writes: {some(folders)}")
        if taken and not overwrite:
            raise Error(
                f"this build would replace {some(list(map(str, taken)))}, which it did not write. "
                "Choose another folder, or add --overwrite."
            )

    def begin(
        self,
        tasks: Sequence[Task],
        kept: Mapping[str, Receipt],
        old: Manifest | None,
        replacing: bool,
    ) -> Manifest | None:
        """Drop what cannot be used and note this build. Returns the manifest as it now is."""
        root = self._root
        (root / RUN).save(os.urandom(16).hex().encode())
        if self._ours:
            root.delete(self._stale(tasks, [task for task in tasks if task.key in kept]))
        else:
            for name, size in (root / STAGING).children().items():
                if size is None:
                    (root / STAGING / name).clear()
            self.claims = dict.fromkeys(self.claims, "")
        if root.renames:
            self._save()
            return old

        # Files go straight to their final names here, so no manifest may list those meanwhile.
        pending = [task for task in tasks if task.key not in kept]
        redone = {task.split for task in pending}
        retired = {
            name: split
            for name, split in (old.splits.items() if old else ())
            if replacing or name in redone
        }
        for name, split in retired.items():
            self.claims |= {file.name: "" if replacing else name for file in split.files}
        if old and retired:
            self.claims |= dict.fromkeys(old.extras, "")
        self.claims |= {task.name: task.split for task in pending}
        self._save()
        if not old or not retired:
            return old
        for task in tasks:
            if task.key in kept and task.split in retired:
                save_json(root / f"{task.staged}.json", kept[task.key].to_json())
        if left := {name: split for name, split in old.splits.items() if name not in retired}:
            old = replace(old, splits=left)
            (root / MANIFEST).save(old.to_bytes())
            return old
        root.delete([MANIFEST])
        return None

    def _save(self) -> None:
        note = {"identity": self._identity, "claims": self.claims}
        save_json(self._root / NOTE, note, durable=True)

    def _stale(self, tasks: Iterable[Task], keep: Iterable[Task]) -> list[str]:
        wanted = {task.staged for task in keep}
        return [
            f"{folder}/{name}"
            for folder in {task.staged.rpartition("/")[0] for task in tasks}
            for name in self._sizes(self._root / folder)
            if f"{folder}/{name.partition('.')[0]}" not in wanted and not name.startswith(".")
        ]

    def _size(self, place: StoragePath) -> int | None:
        size: int | None = self._sizes(place.parent).get(place.name)
        return size

    def _is_there(self, receipt: Receipt) -> bool:
        if not receipt.records:
            return receipt.finished
        size = self._size(self._root / receipt.location) or 0
        return size == receipt.size if receipt.finished else size >= receipt.size

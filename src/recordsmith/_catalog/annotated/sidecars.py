"""Pairing pictures with files that are each about one of them."""

from collections import defaultdict
from collections.abc import Iterable

from recordsmith._catalog.annotated.documents import Broken
from recordsmith._catalog.annotated.project import Entry
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import parent, raw, shown, stem


class SidecarPairs:
    """A file is about the picture of its own stem, or else about the one that it names."""

    def __init__(self, names: Iterable[bytes], tree: Tree) -> None:
        self._finder = tree.finder
        self._pairs = tree.finder.pair({name: stem(name) for name in names})
        self._owners = {found: name for name, found in self._pairs.items()}
        self._homes: dict[bytes, set[bytes]] = defaultdict(set)
        """The folders of the pictures that each folder's files are about."""
        for name, found in self._pairs.items():
            if isinstance(found, bytes):
                self._homes[parent(name)].add(parent(found))

    def is_paired(self, name: bytes) -> bool:
        return isinstance(self._pairs[name], bytes)

    def picture(self, name: bytes, stated: str = "") -> bytes:
        """Return the file's picture, or raise. `stated` is the path that the file itself gives."""
        if isinstance(found := self._pairs[name], bytes):
            return found
        try:
            picture = self._finder.find(raw(stated), parent(name))
        except Broken:
            raise found from None
        folder, homes = parent(picture), self._homes[parent(name)]
        if folder not in homes and folder in self._finder.astray({folder, *homes}, parent(name)):
            raise found
        # Renaming leaves stale names behind, which may be those of other pictures by now.
        if (owner := self._owners.setdefault(picture, name)) != name:
            raise Broken(f"it names {shown(picture)}, but {shown(owner)} is about that picture")
        return picture

    def bad(self, entry: Entry, error: Broken) -> Entry:
        """Mark an entry as bad, under its picture's name if that is known."""
        if isinstance(found := self._pairs[entry.origin], bytes):
            entry = entry._replace(picture=found)
        known = entry.picture != entry.origin
        return entry.bad(f"{shown(entry.origin)}: {error}" if known else error)

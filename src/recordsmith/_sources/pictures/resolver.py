"""Finding the file that a list's path or id refers to."""

import posixpath
import unicodedata
from dataclasses import dataclass, field

from recordsmith._sources.pictures.limits import MAX_FILE_BYTES, too_large
from recordsmith._sources.pictures.names import base, is_picture, parent, raw, suffix
from recordsmith._storage.files import FileLocation
from recordsmith._storage.folders import find_file, list_names

_SEVERAL = b""


@dataclass
class PathResolver:
    root: bytes
    """This folder is absolute, and ends in `/`."""
    _folders: dict[bytes, dict[bytes, bytes]] = field(default_factory=dict)
    _stored: dict[bytes, bytes] = field(default_factory=dict)

    def resolve(self, cell: str) -> tuple[bytes, FileLocation | str]:
        """Return the file's name, and its location or the reason why it cannot be used."""
        name = posixpath.normpath(raw(cell).replace(b"\\", b"/")).removeprefix(self.root)
        if not cell or b"\0" in name:
            return raw(cell), "no path"
        found = self._look_up(name)
        if isinstance(found, str):
            folder, typed = self._as_stored(parent(name)), _composed(base(name))
            spellings = self._spellings(folder)
            meant = spellings.get(typed)
            if meant is None and is_picture(typed):
                # Windows and macOS find a.JPG under a.jpg, so lists made there mix the two.
                other = spellings.get(typed.rpartition(b".")[0], b"")
                meant = other if suffix(other) == suffix(typed) else None
            if meant == _SEVERAL:
                return name, "several pictures have this name; add the extension"
            if meant:
                name = folder + meant
                found = self._look_up(name)
            elif folder != parent(name):
                name = folder + base(name)
                found = self._look_up(name)
        return name, found

    def exists(self, cell: str) -> bool:
        return isinstance(self.resolve(cell)[1], FileLocation)

    def _look_up(self, name: bytes) -> FileLocation | str:
        found = find_file(name if name.startswith(b"/") else self.root + name)
        if isinstance(found, FileLocation) and found.size > MAX_FILE_BYTES:
            return too_large(found.size)
        return found

    def _as_stored(self, folder: bytes) -> bytes:
        """Respell the folder's path with its accents in the form that the disk has."""
        if folder.isascii():
            return folder
        if folder not in self._stored:
            above, typed = self._as_stored(parent(folder[:-1])), base(folder[:-1])
            alike = [name for name in self._names(above) if _composed(name) == _composed(typed)]
            self._stored[folder] = above + (alike[0] if len(alike) == 1 else typed) + b"/"
        return self._stored[folder]

    def _names(self, folder: bytes) -> list[bytes]:
        return list_names(folder if folder.startswith(b"/") else self.root + folder)

    def _spellings(self, folder: bytes) -> dict[bytes, bytes]:
        """Map each id, and each name with its accents composed, to the folder's picture."""
        if folder not in self._folders:
            spellings = self._folders[folder] = {}
            for name in filter(is_picture, self._names(folder)):
                whole = _composed(name)
                stem = whole.rpartition(b".")[0]
                for spelling in (stem,) if name.isascii() else (stem, whole):
                    spellings[spelling] = _SEVERAL if spelling in spellings else name
        return self._folders[folder]


def _composed(name: bytes) -> bytes:
    if name.isascii():
        return name
    return raw(unicodedata.normalize("NFC", name.decode(errors="surrogateescape")))

"""The folders in a list of pictures that is in path order."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recordsmith._catalog.catalog import Fault, Pictures
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._storage.files import Files


@dataclass(frozen=True)
class Folder:
    """A folder among pictures that are in path order."""

    path: bytes
    """The folder's name, which ends in `/` or is empty for the top."""
    files: Files
    """All the pictures under the folder, at any depth."""

    @cached_property
    def _contents(self) -> tuple[dict[bytes, "Folder"], bytes | None]:
        names, depth = self.files.names.tolist(), len(self.path)
        folders, loose, row = {}, None, 0
        while row < len(names):
            slash = names[row].find(b"/", depth)
            if slash < 0:
                loose, stop = loose or names[row], row + 1
            else:
                path = names[row][: slash + 1]
                # "0" is the byte after "/", so this is the first name outside the folder.
                stop = bisect_left(names, path[:-1] + b"0", row)
                folders[path[depth:-1]] = Folder(path, self.files[row:stop])
            row = stop
        return folders, loose

    @property
    def folders(self) -> dict[bytes, "Folder"]:
        """Return the direct subfolders that hold pictures, by name."""
        return self._contents[0]

    @property
    def loose(self) -> bytes | None:
        """Return a picture that lies directly in the folder, if any does."""
        return self._contents[1]

    def first(self) -> bytes:
        return self.files.names[:1].tolist()[0]

    def refuse_mixture(self) -> None:
        if self.loose and self.folders:
            nested = next(iter(self.folders.values())).first()
            raise Error(
                f"there are pictures both in folders, such as {shown(nested)}, and beside those "
                f"folders, such as {shown(self.loose)}. Move the loose ones into a folder or out "
                "of the source."
            )

    def by_class(self) -> Pictures:
        """Label the pictures by subfolder. Without subfolders they get no labels."""
        self.refuse_mixture()
        if not self.folders:
            return Pictures(self.files)
        counts = [len(folder.files) for folder in self.folders.values()]
        labels = np.repeat(np.arange(len(counts)), counts)
        return Pictures(self.files, labels, dict(enumerate(self.folders)))


def faults_by_split(
    faults: Sequence[Fault], splits: Mapping[str, Folder]
) -> dict[str, list[Fault]]:
    """Sort faults into splits. One that lies outside all splits goes to the first."""
    shared: dict[str, list[Fault]] = {split: [] for split in splits}
    for fault in faults:
        homes = (split for split, folder in splits.items() if fault.name.startswith(folder.path))
        shared[next(homes, next(iter(splits)))].append(fault)
    return shared

"""Gathering files, folders and faults while a source is listed."""

import posixpath
from array import array
from dataclasses import dataclass, field

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Fault
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import base, is_junk_file, is_junk_folder, parent
from recordsmith._storage.files import Archive, FileLocation, Files

PROGRESS_STEP = 1024
_WIDTH = len(FileLocation._fields)
_LONGEST_CHAIN = 40


@dataclass
class ListingBuilder:
    """The files found so far, in the order in which they were found."""

    context: Context
    names: list[bytes] = field(default_factory=list)
    locations: "array[int]" = field(default_factory=lambda: array("q"))
    archives: list[Archive] = field(default_factory=list)
    folders: set[bytes] = field(default_factory=set)
    """Each ends in `/`."""
    faults: list[Fault] = field(default_factory=list)

    def add(self, name: bytes, location: FileLocation) -> None:
        self.names.append(name)
        self.locations.extend(location)
        if not len(self.names) % PROGRESS_STEP:
            self.context.progress(PROGRESS_STEP)

    def finish(self) -> None:
        self.context.progress(len(self.names) % PROGRESS_STEP)

    def files(self, root: bytes) -> Files:
        locations = np.frombuffer(self.locations, np.int64).reshape(-1, _WIDTH)
        return Files(root, self.archives, Spans.of_strings(self.names), locations)

    def location(self, row: int) -> FileLocation:
        return FileLocation(*self.locations[row * _WIDTH : (row + 1) * _WIDTH])

    def admit(self, name: bytes) -> bool:
        """Note the folders of an archive's member, and tell whether it is a file worth adding."""
        folder = parent(name)
        if folder not in self.folders:
            above = b""
            for part in folder.split(b"/")[:-1]:
                if is_junk_folder(part):
                    return False
                above += part + b"/"
                self.folders.add(above)
        return name != folder and not is_junk_file(base(name))

    def follow(self, links: dict[bytes, bytes]) -> None:
        """Add an archive's links, each given with the member that it stands for."""
        targets = set(links.values())
        rows = {name: row for row, name in enumerate(self.names) if name in targets}
        for name, target in links.items():
            for _ in range(_LONGEST_CHAIN):
                target = links.get(target, target)
            if target in rows:
                self.add(name, self.location(rows[target]))
            elif not is_junk_folder(base(name)):
                reason = "a link to no file in the archive; pack it with links followed (tar -h)"
                self.faults.append(Fault(name, reason))


def member_name(name: bytes) -> bytes:
    """Return the name as it would be unpacked: with no `./`, and not above the top."""
    return posixpath.normpath(b"/" + name).lstrip(b"/")


def link_target(name: bytes, target: bytes) -> bytes:
    return posixpath.normpath(posixpath.join(parent(name), target))

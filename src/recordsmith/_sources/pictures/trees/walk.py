"""Walking a folder, through its symbolic links."""

import os

from recordsmith._sources.pictures.context import Fault
from recordsmith._sources.pictures.names import is_junk_file, is_junk_folder, shown
from recordsmith._sources.pictures.trees.builder import ListingBuilder
from recordsmith._storage.files import FileLocation
from recordsmith._storage.folders import exists, list_folder, real_folder

_MARKS_OF_OUTPUT = (b"recordsmith.json", b".recordsmith")
_LOOP = "a loop: the link leads to a folder that holds it"


def is_output(folder: bytes) -> bool:
    return any(exists(folder + mark) for mark in _MARKS_OF_OUTPUT)


def walk(root: bytes, builder: ListingBuilder) -> None:
    """Add all that lies under `root`, which ends in `/`."""
    out = real_folder(os.fsencode(builder.context.out)) if builder.context.out else b""
    outputs = []
    # Each folder comes with the real paths of those that led to it, its own last.
    waiting: list[tuple[bytes, tuple[bytes, ...]]] = [(b"", (real_folder(root),))]
    while waiting:
        folder, trail = waiting.pop()
        if folder and (trail[-1] == out or is_output(root + folder)):
            outputs.append(folder)
            continue
        if not out.startswith(trail[-1]):
            builder.folders.add(folder)
        for own_name, entry in list_folder(root + folder, skip=is_junk_file):
            name = folder + own_name
            if isinstance(entry, FileLocation):
                builder.add(name, entry)
            elif is_junk_folder(own_name):
                continue
            elif isinstance(entry, str):
                builder.faults.append(Fault(name, entry))
            else:
                real = entry.target or trail[-1] + own_name + b"/"
                if any(above.startswith(real) for above in trail):
                    builder.faults.append(Fault(name, _LOOP))
                else:
                    waiting.append((name + b"/", (*trail, real)))
    for output in sorted(outputs):
        builder.context.notice(f"{shown(output)} is an output folder, so it is not read as input")
        # A folder that was made only to hold output must not count as a class with no pictures.
        builder.folders = {folder for folder in builder.folders if not output.startswith(folder)}

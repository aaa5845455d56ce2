"""Walking a folder, through its symbolic links."""

import os
from collections.abc import Collection, Iterable
from itertools import filterfalse

from recordsmith._catalog.catalog import Fault
from recordsmith._catalog.names import is_junk_file, is_junk_folder, shown
from recordsmith._catalog.trees.builder import ListingBuilder
from recordsmith._catalog.trees.selection import Selection
from recordsmith._storage.files import FileLocation
from recordsmith._storage.folders import list_folders, real_folder
from recordsmith._storage.system import path_text

_MARKS_OF_OUTPUT = (b"recordsmith.json", b".recordsmith")
_LOOP = "a loop: the link leads to a folder that holds it"


def is_output(names: Collection[bytes]) -> bool:
    """Tell by a folder's names whether a build has written there."""
    return any(mark in names for mark in _MARKS_OF_OUTPUT)


def walk(root: bytes, builder: ListingBuilder) -> None:
    """Add all that lies under `root`, which ends in `/`, one level after another."""
    out = real_folder(os.fsencode(builder.context.out)) if builder.context.out else b""
    outputs, selection = [], Selection((), builder.context.options.exclude)
    # Each folder comes with the real paths of those that led to it, its own last.
    level: dict[bytes, tuple[bytes, ...]] = {b"": (real_folder(root),)}

    def choose(folder: bytes, names: Collection[bytes]) -> Iterable[bytes]:
        if folder and (level[folder][-1] == out or is_output(names)):
            outputs.append(folder)
            return ()
        if not out.startswith(level[folder][-1]):
            builder.folders.add(folder)
        return filterfalse(is_junk_file, names)

    while level:
        below = {}
        for folder, own_name, entry in list_folders(root, level, choose):
            name = folder + own_name
            if isinstance(entry, FileLocation):
                builder.add(name, entry)
            elif is_junk_folder(own_name):
                if not selection.excludes(name):
                    builder.context.check_hidden(path_text(root + name))
            elif isinstance(entry, str):
                builder.faults.append(Fault(name, entry))
            else:
                real = entry.target or level[folder][-1] + own_name + b"/"
                if any(above.startswith(real) for above in level[folder]):
                    builder.faults.append(Fault(name, _LOOP))
                else:
                    below[name + b"/"] = (*level[folder], real)
        level = below
    for output in sorted(outputs):
        builder.context.remark(f"The output folder {shown(output)} is not read as input")
        # A folder that was made only to hold output must not count as a class with no pictures.
        builder.folders = {folder for folder in builder.folders if not output.startswith(folder)}

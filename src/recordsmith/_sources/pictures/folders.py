"""Walking a folder, through its symbolic links."""

import errno
import os
import stat

from recordsmith._errors import os_errors
from recordsmith._sources.pictures.files import FileLocation
from recordsmith._sources.pictures.names import is_litter_file, is_litter_folder, shown
from recordsmith._sources.pictures.survey import Fault, Survey

_MARKS_OF_OUTPUT = (b"recordsmith.json", b".recordsmith")


def walk(root: bytes, survey: Survey) -> None:
    """Add all that lies under `root`, which ends in `/`."""
    out = _real(os.fsencode(survey.context.out)) if survey.context.out else b""
    outputs = []
    # Each folder comes with the real paths of those that led to it, its own last.
    waiting: list[tuple[bytes, tuple[bytes, ...]]] = [(b"", (_real(root),))]
    while waiting:
        folder, trail = waiting.pop()
        marks = (root + folder + mark for mark in _MARKS_OF_OUTPUT)
        if folder and (trail[-1] == out or any(map(os.path.exists, marks))):
            outputs.append(folder)
            continue
        if not out.startswith(trail[-1]):
            survey.folders.add(folder)
        for entry in _add_files(root, folder, survey):
            name = folder + entry.name
            real = _real(entry.path) if entry.is_symlink() else trail[-1] + entry.name + b"/"
            if any(above.startswith(real) for above in trail):
                survey.faults.append(
                    Fault(name, "a loop: the link leads to a folder that holds it")
                )
            else:
                waiting.append((name + b"/", (*trail, real)))
    for output in sorted(outputs):
        survey.context.notice(f"{shown(output)} is an output folder, so it is not read as input")
        # A folder that was made only to hold output must not count as a class with no pictures.
        survey.folders = {folder for folder in survey.folders if not output.startswith(folder)}


def _add_files(root: bytes, folder: bytes, survey: Survey) -> list[os.DirEntry[bytes]]:
    """Returns the folders beside them."""
    folders = []
    with os_errors(f"list {shown(root + folder)}"), os.scandir(root + folder) as entries:
        for entry in entries:
            if is_litter_file(entry.name):
                continue
            name = folder + entry.name
            try:
                found = entry.stat()
            except OSError as error:
                if not entry.is_symlink():
                    raise
                if not is_litter_folder(entry.name):
                    survey.faults.append(Fault(name, _broken(entry.path, error)))
                continue
            if stat.S_ISREG(found.st_mode):
                survey.add(name, FileLocation(found.st_size, found.st_mtime_ns))
            elif is_litter_folder(entry.name):
                continue
            elif stat.S_ISDIR(found.st_mode):
                folders.append(entry)
            else:
                survey.faults.append(Fault(name, "a pipe, socket or device, not a file"))
    return folders


def _broken(link: bytes, error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return "a loop of links"
    return f"a broken link to {shown(os.readlink(link))}: {error.strerror}"


def _real(path: bytes) -> bytes:
    return os.path.join(os.path.realpath(path), b"")

"""A folder or an archive as one list of files in path order, whichever it was."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from recordsmith._errors import Error, os_errors
from recordsmith._sources.pictures.folders import walk
from recordsmith._sources.pictures.limits import MAX_FILE_BYTES, too_large
from recordsmith._sources.pictures.names import (
    SPLITS,
    SYNSET,
    base,
    is_picture,
    is_table,
    parent,
    shown,
    suffix,
    text,
)
from recordsmith._sources.pictures.survey import Context, Fault, Survey
from recordsmith._sources.pictures.tars import inflate, scan_tar
from recordsmith._sources.pictures.zips import scan_zip
from recordsmith._storage.files import ABSENT, DiskFile, FileLocation, Files
from recordsmith._text import counted, some


@dataclass(frozen=True)
class Listing:
    path: Path
    pictures: Files
    others: Files
    folders: set[bytes]
    """Each with a final `/`, also those that hold no pictures."""
    faults: Sequence[Fault]

    def require_pictures(self) -> None:
        if len(self.pictures):
            return
        held = [
            f"{count:,} {kind or 'with no extension'}"
            for kind, count in by_suffix(self.others).most_common()
        ]
        lines = [f"{shown(self.path)} holds no pictures" + (f", only {some(held)}" if held else "")]
        lines += [f"  {shown(name)}: {reason}" for name, reason in self.faults[:5]]
        if len(self.faults) > 5:
            lines.append(f"  and {counted(len(self.faults) - 5, 'more such fault')}")
        raise Error("\n".join([*lines, "Give the folder, archive or list that holds them."]))


def by_suffix(files: Files) -> Counter[str]:
    return Counter(text(suffix(name)) for name in files.names.tolist())


def list_files(path: Path, context: Context) -> Listing:
    """All that a folder, zip, tar or tar.gz holds, but for litter."""
    survey = Survey(context)
    root = os.path.join(os.fsencode(path.absolute()), b"")
    with os_errors(f"read {shown(path)}"):
        if is_folder := path.is_dir():
            walk(root, survey)
        else:
            _scan_archive(path, survey)
            _unwrap(survey)
        every_tar = not is_folder and not any(map(is_picture, survey.names))
        opened = _open_tars(path, root, every_tar, survey)
    survey.finish()

    names = survey.names
    order = sorted(range(len(names)), key=names.__getitem__)
    # Of members with one name the last counts, as it does when the archive is unpacked.
    latest = [row for row, after in pairwise(order) if names[row] != names[after]] + order[-1:]
    rows = np.array(latest, np.int64)
    del order, latest
    rows = rows[~np.isin(rows, opened)]
    pictures = np.fromiter(map(is_picture, names), bool, len(names))[rows]
    files = survey.files(root)
    large = files.sizes[rows] > MAX_FILE_BYTES
    faults = [Fault(names[row], too_large(files.sizes[row])) for row in rows[pictures & large]]
    names.clear()
    return Listing(
        path,
        files[rows[pictures & ~large]],
        files[rows[~pictures]],
        survey.folders,
        sorted(survey.faults + faults),
    )


def _scan_archive(path: Path, survey: Survey) -> None:
    packed = DiskFile.at(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise Error(f"{shown(path)} is a spreadsheet. Save it as CSV in UTF-8, and give that.")
    start = packed.head(512) if path.is_file() else b""
    is_tar = start[257:262] == b"ustar"
    is_zip = not is_tar and start.startswith((b"PK\3\4", b"PK\5\6"))
    if not is_tar and start.startswith(b"\x1f\x8b"):
        plain = DiskFile.at(inflate(path, survey.context.scratch()))
    elif is_tar or is_zip or (start and path.suffix.lower() == ".tar"):
        plain = packed
    else:
        raise Error(
            f"{shown(path)} is not a folder, nor a whole .zip, .tar or .tar.gz, nor a list named "
            ".csv, .tsv or .txt. If it is another kind of archive, unpack it and give the folder."
        )
    survey.archives.append(plain)
    whole = FileLocation(plain.size, packed.mtime, archive=0)
    if is_zip:
        scan_zip(path, whole, survey)
    else:
        scan_tar(whole, str(path), b"", survey)


def _open_tars(path: Path, root: bytes, every: bool, survey: Survey) -> list[int]:
    """Read inner tars as folders, where they are ImageNet's or all there is. Returns their rows."""
    tars = {name: row for row, name in enumerate(survey.names) if name.endswith(b".tar")}
    opened = []
    for name, row in sorted(tars.items()):
        folder, location = name.removesuffix(b".tar") + b"/", survey.location(row)
        wanted = every or SYNSET.fullmatch(base(folder[:-1]))
        if not wanted or folder in survey.folders or location.crc != ABSENT:
            continue
        if location.archive == ABSENT:
            survey.archives.append(DiskFile(root + name, location.size, location.mtime))
            location = location._replace(archive=len(survey.archives) - 1)
        scan_tar(location, f"{text(name)} in {path}", folder, survey)
        opened.append(row)
    return opened


def _unwrap(survey: Survey) -> None:
    """Drop the folder that an archive wraps everything in."""
    telling = {
        parent(name)
        for name in survey.names
        if is_picture(name) or is_table(name) or name.endswith(b".tar")
    }
    chain = [b""]
    while chain[-1] not in telling:
        inner = inside(survey.folders, chain[-1])
        if len(inner) != 1 or inner[0].lower() in SPLITS:
            break
        chain.append(chain[-1] + inner[0] + b"/")
    # `tar -c data/photos` wraps twice, but in `photos/roses/1.jpg` the second folder is a class.
    wrap = chain[-1] if inside(survey.folders, chain[-1]) else chain[:2][-1]
    for row, name in enumerate(survey.names):
        survey.names[row] = name.removeprefix(wrap)
    survey.folders = {each[len(wrap) :] for each in survey.folders if each.startswith(wrap)}
    survey.faults = [Fault(name.removeprefix(wrap), reason) for name, reason in survey.faults]


def inside(folders: Iterable[bytes], folder: bytes) -> list[bytes]:
    """The names of those that lie directly in `folder`."""
    return sorted(base(each[:-1]) for each in folders if each and parent(each[:-1]) == folder)

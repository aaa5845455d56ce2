"""Listing a folder or an archive as one table of files in path order."""

import os
from collections import Counter
from collections.abc import Sequence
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
    subfolders,
    suffix,
    text,
)
from recordsmith._sources.pictures.survey import Context, Fault, ListingBuilder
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
    """Each ends in `/`. Folders without pictures are included."""
    faults: Sequence[Fault]

    def require_pictures(self) -> None:
        if len(self.pictures):
            return
        held = [
            f"{count:,} {kind or 'with no extension'}"
            for kind, count in count_suffixes(self.others).most_common()
        ]
        lines = [f"{shown(self.path)} holds no pictures" + (f", only {some(held)}" if held else "")]
        lines += [f"  {shown(name)}: {reason}" for name, reason in self.faults[:5]]
        if len(self.faults) > 5:
            lines.append(f"  and {counted(len(self.faults) - 5, 'more such fault')}")
        raise Error("\n".join([*lines, "Give the folder, archive or list that holds them."]))


def count_suffixes(files: Files) -> Counter[str]:
    return Counter(text(suffix(name)) for name in files.names.tolist())


def list_files(path: Path, context: Context) -> Listing:
    """List a folder, zip, tar or tar.gz, without its junk files."""
    builder = ListingBuilder(context)
    root = os.path.join(os.fsencode(path.absolute()), b"")
    with os_errors(f"read {shown(path)}"):
        if is_folder := path.is_dir():
            walk(root, builder)
        else:
            _scan_archive(path, builder)
            _unwrap(builder)
        every_tar = not is_folder and not any(map(is_picture, builder.names))
        opened = _open_tars(path, root, every_tar, builder)
    builder.finish()

    names = builder.names
    order = sorted(range(len(names)), key=names.__getitem__)
    # Of members with one name the last counts, as it does when the archive is unpacked.
    latest = [row for row, after in pairwise(order) if names[row] != names[after]] + order[-1:]
    rows = np.array(latest, np.int64)
    del order, latest
    rows = rows[~np.isin(rows, opened)]
    pictures = np.fromiter(map(is_picture, names), bool, len(names))[rows]
    files = builder.files(root)
    large = files.sizes[rows] > MAX_FILE_BYTES
    faults = [Fault(names[row], too_large(files.sizes[row])) for row in rows[pictures & large]]
    names.clear()
    return Listing(
        path,
        files[rows[pictures & ~large]],
        files[rows[~pictures]],
        builder.folders,
        sorted(builder.faults + faults),
    )


def _scan_archive(path: Path, builder: ListingBuilder) -> None:
    packed = DiskFile.at(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise Error(f"{shown(path)} is a spreadsheet. Save it as CSV in UTF-8, and give that.")
    start = packed.head(512) if path.is_file() else b""
    is_tar = start[257:262] == b"ustar"
    is_zip = not is_tar and start.startswith((b"PK\3\4", b"PK\5\6"))
    if not is_tar and start.startswith(b"\x1f\x8b"):
        plain = DiskFile.at(inflate(path, builder.context.scratch()))
    elif is_tar or is_zip or (start and path.suffix.lower() == ".tar"):
        plain = packed
    else:
        raise Error(
            f"{shown(path)} is not a folder, nor a whole .zip, .tar or .tar.gz, nor a list named "
            ".csv, .tsv or .txt. If it is another kind of archive, unpack it and give the folder."
        )
    builder.archives.append(plain)
    whole = FileLocation(plain.size, packed.mtime, archive=0)
    if is_zip:
        scan_zip(path, whole, builder)
    else:
        scan_tar(whole, str(path), b"", builder)


def _open_tars(path: Path, root: bytes, every: bool, builder: ListingBuilder) -> list[int]:
    """List inner tars as folders (ImageNet's, or `every` one), and return the tars' rows."""
    tars = {name: row for row, name in enumerate(builder.names) if name.endswith(b".tar")}
    opened = []
    for name, row in sorted(tars.items()):
        folder, location = name.removesuffix(b".tar") + b"/", builder.location(row)
        wanted = every or SYNSET.fullmatch(base(folder[:-1]))
        if not wanted or folder in builder.folders or location.crc != ABSENT:
            continue
        if location.archive == ABSENT:
            builder.archives.append(DiskFile(root + name, location.size, location.mtime))
            location = location._replace(archive=len(builder.archives) - 1)
        scan_tar(location, f"{text(name)} in {path}", folder, builder)
        opened.append(row)
    return opened


def _unwrap(builder: ListingBuilder) -> None:
    """Drop the folder that an archive wraps everything in."""
    occupied = {
        parent(name)
        for name in builder.names
        if is_picture(name) or is_table(name) or name.endswith(b".tar")
    }
    chain = [b""]
    while chain[-1] not in occupied:
        inner = subfolders(builder.folders, chain[-1])
        if len(inner) != 1 or inner[0].lower() in SPLITS:
            break
        chain.append(chain[-1] + inner[0] + b"/")
    # `tar -c data/photos` wraps twice, but in `photos/roses/1.jpg` the second folder is a class.
    wrap = chain[-1] if subfolders(builder.folders, chain[-1]) else chain[:2][-1]
    for row, name in enumerate(builder.names):
        builder.names[row] = name.removeprefix(wrap)
    builder.folders = {each[len(wrap) :] for each in builder.folders if each.startswith(wrap)}
    builder.faults = [Fault(name.removeprefix(wrap), reason) for name, reason in builder.faults]

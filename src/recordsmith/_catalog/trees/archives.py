"""Listing an archive of any kind, the tars inside a source, and the folder that wraps them."""

from collections.abc import Collection

from recordsmith._catalog.names import (
    SYNSET,
    base,
    is_picture,
    is_table,
    parent,
    shown,
    subfolders,
    text,
)
from recordsmith._catalog.splits import is_split_word
from recordsmith._catalog.trees.builder import ListingBuilder
from recordsmith._catalog.trees.tars import inflate, scan_tar
from recordsmith._catalog.trees.zips import scan_zip
from recordsmith._errors import Error
from recordsmith._storage.files import ABSENT, DiskFile, FileLocation
from recordsmith._storage.remote import SourcePath, source_path

TARS = (b".tar", b".tar.gz", b".tgz")
_NEVER_ABOVE_A_WRAPPER = (b".tar", b".jsonl", b".xlsx", b"dataset.json", b"labels.json")


def scan_archive(path: SourcePath, builder: ListingBuilder) -> None:
    """Add the members of a zip, tar or tar.gz. Its first bytes tell which it is."""
    packed = DiskFile.at(path)
    if path.suffix.lower() == ".numbers":
        raise Error(f"{shown(path)} is a spreadsheet. Save it as .xlsx or CSV, and give that.")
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
            ".csv, .tsv, .txt, .jsonl, .parquet or .xlsx. If it is another kind of archive, unpack "
            "it and give the folder."
        )
    builder.archives.append(plain)
    whole = FileLocation(plain.size, packed.mtime, archive=0)
    if is_zip:
        scan_zip(path, plain, whole, builder)
    else:
        scan_tar(plain, whole, str(path), b"", builder)


def open_inner_tars(
    path: SourcePath, root: bytes, wanted: Collection[bytes], builder: ListingBuilder
) -> dict[bytes, int]:
    """List the `wanted` inner tars and ImageNet's as folders. Map those to the tars' rows."""
    tars = {name: row for row, name in enumerate(builder.names) if name.endswith(TARS)}
    opened = {}
    for name, row in sorted(tars.items()):
        ending = next(ending for ending in TARS if name.endswith(ending))
        folder, location = name.removesuffix(ending) + b"/", builder.location(row)
        packed = ending != b".tar"
        if name not in wanted and (packed or not SYNSET.fullmatch(base(folder[:-1]))):
            continue
        if folder in builder.folders or location.crc != ABSENT:
            continue
        if location.archive == ABSENT:
            file = DiskFile(root + name, location.size, location.mtime)
            if packed:
                file = DiskFile.at(inflate(source_path(file.path), builder.context.scratch()))
            builder.archives.append(file)
            location = location._replace(size=file.size, archive=len(builder.archives) - 1)
        elif packed:
            continue
        outer = builder.archives[location.archive]
        assert isinstance(outer, DiskFile)
        scan_tar(outer, location, f"{text(name)} in {path}", folder, builder)
        opened[folder] = row
    return opened


def wrapping_folder(builder: ListingBuilder) -> bytes:
    """Find the folder that an archive wraps everything in."""
    occupied = {
        parent(name)
        for name in builder.names
        if is_picture(name) or is_table(name) or name.endswith(_NEVER_ABOVE_A_WRAPPER)
    }
    nested = [b""]
    while nested[-1] not in occupied:
        inner = subfolders(builder.folders, nested[-1])
        if len(inner) != 1 or is_split_word(inner[0]):
            break
        nested.append(nested[-1] + inner[0] + b"/")
    # `tar -c data/photos` wraps twice, but in `photos/roses/1.jpg` the second folder is a class.
    return nested[-1] if subfolders(builder.folders, nested[-1]) else nested[:2][-1]

"""Folders with a list of their own pictures: Hugging Face's imagefolder, and Roboflow's export."""

import re

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import base, parent, shown
from recordsmith._catalog.tables.formats import read_table
from recordsmith._catalog.tables.header import plain
from recordsmith._catalog.tables.rows import RowCollector
from recordsmith._catalog.tables.table import Row, Table, listed_table
from recordsmith._catalog.trees.listing import Listing
from recordsmith._catalog.trees.lookup import ListedTree
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import Error
from recordsmith._formats.folders.described import FolderFacts
from recordsmith._formats.format import Format, PictureFormat

_NAMES = (b"metadata.csv", b"metadata.jsonl", b"metadata.parquet", b"_classes.csv")


def read_metadata(
    listing: Listing, context: Context, whole: Listing | None = None
) -> Catalog | None:
    """Return None if the listing holds no such list. Its paths may lead into a `whole` one."""
    named = [name for name in listing.others.names.tolist() if base(name) in _NAMES]
    # Of two forms of one list, the last is read.
    names = list({parent(n): n for n in named if _has_file_names(listing, n, context)}.values())
    if not names:
        return None
    folders = FolderFacts(listing, named, context)
    rows = RowCollector(context, listing.pictures.root, listing.pictures.archives)
    home = f"{shown(listing.path.name)}/" if context.split else ""  # Each split may have one.
    for name in names:
        table, resolver = _open(whole or listing, name, context)
        table.by_convention, table.name = True, home + shown(name)
        table.labelled = folders.has_labels
        table.only_flags = base(name) == b"_classes.csv"
        rows.read(table, resolver, folders.split_of, parent(name))
    listed = {*rows.files.names, *rows.partners.named, *(bad.fault.name for bad in rows.faults)}
    for row, name in enumerate(listing.pictures.names.tolist()):
        if name not in listed:
            rows.add_unlisted(name, listing.pictures.location(row), folders.split_of(name))
    source = rows.collect(f"folders with a {shown(base(names[0]))}")
    return folders.complete(source, rows.label_column)


def _open(listing: Listing, name: bytes, context: Context) -> tuple[Table, PathResolver]:
    file, resolver = listing.find(name), PathResolver(ListedTree(listing, parent(name)))
    assert file
    return read_table(listed_table(file, shown(listing.path_of(name))), context, resolver), resolver


def _has_file_names(listing: Listing, name: bytes, context: Context) -> bool:
    """Both conventions have this column. Another file of that name is just a list nearby."""
    try:
        table, _ = _open(listing, name, context)
        titles = next(table.rows, Row(0, [])).cells if table.header is None else table.header
    except Error:
        if _seems_meant(listing, name):
            raise
        return False
    return any(plain(title).endswith("filename") for title in titles)


def _seems_meant(listing: Listing, name: bytes) -> bool:
    """Tell whether a list that cannot be read may have that column."""
    file = listing.find(name)
    content = next(file.read()) if file else b""
    cut = name.endswith(b".parquet") and not content.endswith(b"PAR1")
    return cut or bool(re.search(rb"file_?name", content))


FORMAT: PictureFormat = Format(
    name="Hugging Face's imagefolder",
    read=read_metadata,
)

"""Parquet files with the pictures inside, as Hugging Face's Hub keeps them."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count
from typing import NamedTuple

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import base, raw, shown, text
from recordsmith._catalog.splits import split_in, split_named
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.joining import without_hidden_labels
from recordsmith._sources.pictures.tables.header import PATH, columns_called, plain
from recordsmith._sources.pictures.tables.parquet import binary_columns, open_parquet, read_parquet
from recordsmith._sources.pictures.tables.partners import AS_PAIRS, mixed_pair
from recordsmith._sources.pictures.tables.rows import RowCollector
from recordsmith._sources.pictures.tables.table import FoundFile, Row, disk_table
from recordsmith._sources.pictures.trees.selection import literal
from recordsmith._storage.files import DiskFile, FileLocation
from recordsmith._storage.parquet import ParquetColumn, parquet_errors
from recordsmith._storage.remote import SourcePath
from recordsmith._text import counted, some

_SHARD = re.compile(r"(\w+)-(\d{5})-of-(\d{5})\b.*")


class _PictureColumn(NamedTuple):
    title: str
    stored: ParquetColumn
    archive: int
    """This is its number among the source's archives."""


def read_hub(files: Mapping[str, SourcePath], context: Context) -> Catalog | None:
    """Read files, given by their names within the source. Return None if none holds pictures."""
    tables = {n: p for n, p in files.items() if p.suffix.lower() == ".parquet" and p.is_file()}
    found = {name: each for name, path in tables.items() if (each := _pictures(path, context))}
    if all(column.is_empty() for each in found.values() for column in each.values()):
        return None
    _refuse_several_sets(list(found), context)
    archives = [column for each in found.values() for column in each.values()]
    rows, numbers = RowCollector(context, b"", archives), count()
    for name, columns in found.items():
        own = [_PictureColumn(title, column, next(numbers)) for title, column in columns.items()]
        if not own[0].stored.sizes():
            continue
        table = read_parquet(disk_table(tables[name]))
        table.by_convention, table.name = True, shown(name)
        table.rows = _with_pictures(table.rows, name, list(table.header or ()), own)
        split = b"train" if context.paths_only else _split_of(name) or context.default_split
        rows.read(table, None, split)
    if without := [name for name in tables if name not in found]:
        context.notice(f"no pictures are inside {some(without, 3)}, so that is not read")
    if len(files) > 1:
        _mention_gaps(list(found), context)
    layout = f"{counted(len(found), 'Parquet file')} with pictures inside"
    return without_hidden_labels(rows.collect(layout))


def is_hub_shard(name: bytes) -> bool:
    return name.endswith(b".parquet") and bool(_SHARD.fullmatch(text(base(name))))


def picture_columns(
    titles: Sequence[str], binary: Sequence[str], table: str, context: Context
) -> list[str]:
    """Choose among the columns that hold bytes: none, the pictures', or those of a pair."""
    options = context.options
    called = columns_called(titles, options.picture_column) if options.picture_column else []
    second = [titles[at] for at in called[:1] if titles[at] in binary]
    if options.path_column in second:
        raise Error(f"--picture-column: {shown(second[0])} is already the column of first pictures")
    if options.picture_column and not called and len(binary) > 1:
        raise Error(
            f"--picture-column: {table} has no column {shown(options.picture_column)}. Its "
            f"pictures are in {some(binary)}."
        )
    first = _first_column([name for name in binary if name not in second], table, context)
    if second and not first:
        raise mixed_pair(table)
    return [first, *second] if first else []


def _first_column(binary: Sequence[str], table: str, context: Context) -> str | None:
    if named := context.options.path_column:
        return named if named in binary else None
    likely = [name for name in binary if PATH.fullmatch(plain(name))] or binary
    if len(binary) < 2:
        return next(iter(binary), None)
    others = [name for name in binary if name != likely[0]]
    may_pair = context.takes_pairs and not context.options.picture_column
    pair = {"path_column": likely[0], "picture_column": others[0]}
    if len(likely) > 1:
        problem = f"{table} has pictures in {some(likely)}. Name one with --path-column"
        if may_pair:
            raise Doubt(problem, AS_PAIRS, pair)
        raise Doubt(problem, f"If it is {shown(likely[0])}", {"path_column": likely[0]})
    problem = f"the pictures are taken from {shown(likely[0])}, and {some(others)} is not stored"
    context.hint(Doubt(problem, AS_PAIRS, *([pair] if may_pair else [])))
    return likely[0]


def _pictures(path: SourcePath, context: Context) -> dict[str, ParquetColumn]:
    """Return the column of pictures, if there is one, and then that of any second ones."""
    file = disk_table(path)
    stored, parquet = DiskFile.at(path), open_parquet(file)
    with closing(parquet), parquet_errors(file.title):
        binary = binary_columns(parquet)
        lists = [each.name for each in parquet.schema_arrow if "bytes: binary" in str(each.type)]
        if lists and not binary and not context.options.path_column:
            raise Error(
                f"{file.title} has a list of pictures in each row of {some(lists)}, but a record "
                "holds one. Save it with one picture in each row."
            )
        titles = picture_columns(parquet.schema_arrow.names, list(binary), file.title, context)
        return {
            title: ParquetColumn(
                stored, file.title, binary[title], parquet.metadata, context.scratch()
            )
            for title in titles
        }


def _with_pictures(
    rows: Iterator[Row], file: str, header: list[str], columns: list[_PictureColumn]
) -> Iterator[Row]:
    sizes = columns[0].stored.sizes()
    for number, row in enumerate(rows):
        if number >= len(sizes):
            raise Error(f"{shown(file)} is damaged: it has more rows than it says")
        size = sizes[number] // len(columns)  # The guess is for the whole row.
        found: list[FoundFile] = []
        for title, stored, archive in columns:
            unnamed = f"{file}/{number}/{title}" if found else f"{file}/{number}"
            name = raw(row.cell(header.index(title)) or unnamed)
            found.append((name, FileLocation(size, stored.mtime, archive, number)))
        yield Row(row.line, row.cells, *found)


def _split_of(name: str) -> bytes | None:
    shard = _SHARD.fullmatch(posixpath.basename(name))
    if (
        shard
        and shard[1] not in ("data", "part", "shard")
        and not split_in(raw(posixpath.dirname(name)))
    ):
        return raw(shard[1].lower())
    return raw(split_in(raw(name)) or "") or None


def _refuse_several_sets(names: Sequence[str], context: Context) -> None:
    """A Hub data set may have several configurations, often of the same pictures."""
    sets = {_configuration(name): name for name in reversed(names)}
    if len(sets) < 2 or context.options.include:
        return
    first = _configuration(names[0])
    others = sorted(sets.keys() - {first})
    raise Doubt(
        f"{shown(names[0])} and {shown(sets[others[0]])} seem to be of different data sets. "
        "Choose with --include; '*' takes them all",
        "To read the first",
        {"include": [literal(raw(first)) + "/*"]}
        if first
        else context.excluding(*(literal(raw(other)) for other in others)),
    )


def _configuration(name: str) -> str:
    folders = name.split("/")[:-1]
    return "/".join(f for f in folders if not split_named(raw(f)) and split_in(raw(f)) != f.lower())


def _mention_gaps(names: Sequence[str], context: Context) -> None:
    series: dict[tuple[str, int], int] = {}
    for name in names:
        if shard := _SHARD.fullmatch(posixpath.basename(name)):
            key = posixpath.join(posixpath.dirname(name), shard[1]), int(shard[3])
            series[key] = series.get(key, 0) + 1
    for (prefix, total), held in series.items():
        if held < total:
            context.notice(f"only {held:,} of the {total:,} files {shown(prefix)}-* are read")

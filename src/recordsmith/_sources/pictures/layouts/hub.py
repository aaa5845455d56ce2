"""Parquet files with the pictures inside, as Hugging Face's Hub keeps them."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Collection
from recordsmith._sources.pictures.context import Advice, Context
from recordsmith._sources.pictures.names import raw, shown, split_in, split_named
from recordsmith._sources.pictures.tables.header import PATH, plain
from recordsmith._sources.pictures.tables.parquet import binary_columns, open_parquet, read_parquet
from recordsmith._sources.pictures.tables.rows import RowCollector
from recordsmith._sources.pictures.tables.table import Row, TableFile, disk_table
from recordsmith._sources.pictures.trees.selection import literal
from recordsmith._storage.files import DiskFile, FileLocation
from recordsmith._storage.parquet import ParquetColumn, parquet_errors
from recordsmith._text import counted, some

_SHARD = re.compile(r"(\w+)-(\d{5})-of-(\d{5})\b.*")


def read_hub(files: Mapping[str, Path], context: Context) -> Collection | None:
    """Read files, given by their names within the source. Return None if none holds pictures."""
    rows, read, without = RowCollector(context, b"", []), [], []
    for name, path in files.items():
        if path.suffix.lower() != ".parquet" or not path.is_file():
            continue
        file = disk_table(path)
        if not (found := _pictures(file, path, context)):
            without.append(name)
            continue
        read.append(name)
        _refuse_several_sets(read[0], name, context)
        title, column = found
        table = read_parquet(file)
        table.by_convention, table.name = True, shown(name)
        at = list(table.header or ()).index(title)
        table.rows = _with_pictures(table.rows, name, at, column, len(rows.files.archives))
        rows.files.archives.append(column)
        split = b"train" if context.paths_only else _split_of(name) or context.default_split
        if column.sizes():
            rows.read(table, None, partial(lambda own, _: own, split))
    if not read:
        return None
    if without:
        context.notice(f"no pictures are inside {some(without, 3)}, so that is not read")
    if len(files) > 1:
        _mention_gaps(read, context)
    return rows.collect(f"{counted(len(read), 'Parquet file')} with pictures inside")


def picture_column(binary: Sequence[str], title: str, context: Context) -> str | None:
    """Choose among the columns that hold bytes."""
    if named := context.options.path_column:
        return named if named in binary else None
    likely = [name for name in binary if PATH.fullmatch(plain(name))] or binary
    if len(likely) > 1:
        problem = f"{title} has pictures in {some(likely)}. Name one with --path-column"
        raise Advice(problem, f"If it is {shown(likely[0])}", {"path_column": likely[0]})
    if others := [name for name in binary if name not in likely]:
        problem = (
            f"the pictures are taken from {shown(likely[0])}, and {some(others)} is not stored"
        )
        context.hint(Advice(problem, ""))
    return next(iter(likely), None)


def _pictures(file: TableFile, path: Path, context: Context) -> tuple[str, ParquetColumn] | None:
    stored, parquet = DiskFile.at(path), open_parquet(file)
    with closing(parquet), parquet_errors(file.title):
        binary = binary_columns(parquet)
        if not (title := picture_column(list(binary), file.title, context)):
            return None
        column = ParquetColumn(
            stored, file.title, binary[title], parquet.metadata, context.scratch()
        )
    return None if column.is_empty else (title, column)


def _with_pictures(
    rows: Iterator[Row], file: str, at: int, column: ParquetColumn, archive: int
) -> Iterator[Row]:
    sizes = column.sizes()
    for number, row in enumerate(rows):
        if number >= len(sizes):
            raise Error(f"{shown(file)} is damaged: it has more rows than it says")
        name = raw(row.cell(at) or f"{file}/{number}")
        yield row._replace(
            picture=(name, FileLocation(sizes[number], column.mtime, archive, number))
        )


def _split_of(name: str) -> bytes | None:
    shard = _SHARD.fullmatch(posixpath.basename(name))
    if (
        shard
        and shard[1] not in ("data", "part", "shard")
        and not split_in(raw(posixpath.dirname(name)))
    ):
        return raw(shard[1].lower())
    return raw(split_in(raw(name)) or "") or None


def _refuse_several_sets(first: str, name: str, context: Context) -> None:
    """A Hub data set may have several configurations, often of the same pictures."""
    one, other = (
        [p for p in each.split("/")[:-1] if not split_named(raw(p))] for each in (first, name)
    )
    if one != other:
        problem = f"{shown(first)} and {shown(name)} seem to be of different data sets"
        glob = literal(raw("/".join(one))) + "/*"
        raise Advice(problem, "To read the first", {"include": [glob]})


def _mention_gaps(names: Sequence[str], context: Context) -> None:
    series: dict[tuple[str, int], int] = {}
    for name in names:
        if shard := _SHARD.fullmatch(posixpath.basename(name)):
            key = posixpath.join(posixpath.dirname(name), shard[1]), int(shard[3])
            series[key] = series.get(key, 0) + 1
    for (prefix, total), count in series.items():
        if count < total:
            context.notice(f"only {count:,} of the {total:,} files {shown(prefix)}-* are read")

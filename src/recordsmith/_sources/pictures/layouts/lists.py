"""A list of pictures as a source, on disk or inside an archive."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.names import parent, raw, shown, text
from recordsmith._catalog.splits import split_in, split_named, train_and_others
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.tables.formats import SUFFIXES, read_table
from recordsmith._sources.pictures.tables.rows import RowCollector
from recordsmith._sources.pictures.tables.table import Table, disk_table, listed_table
from recordsmith._sources.pictures.trees.lookup import folder_tree, open_tree, within_archive
from recordsmith._sources.pictures.trees.resolver import PathResolver
from recordsmith._storage.remote import SourcePath, source_path, started_from
from recordsmith._storage.system import path_text
from recordsmith._text import counted, some

_MOST_ROOTS = 200


def is_list(path: SourcePath) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_list(path: SourcePath, context: Context) -> Catalog:
    file, home = disk_table(path), path.parent
    if not path.exists() and (inside := within_archive(path, context)):
        archive, name = inside
        file = listed_table(archive.require(name), file.title)
        home = archive.path / path_text(parent(name))
    elif not path.exists():
        raise Error(f"cannot read {file.title}: No such file or directory")
    return read_paths(lambda resolver: read_table(file, context, resolver), home, "a list", context)


def read_paths(
    read: Callable[[PathResolver], Table], home: SourcePath, layout: str, context: Context
) -> Catalog:
    """Read a table whose paths start from `--root`, or else from `home`."""
    root = source_path(context.options.root or home)
    if not (tree := open_tree(root, context) or open_tree(started_from(home, root), context)):
        raise Error(f"--root {shown(root)} is not a folder or an archive")
    resolver = PathResolver(tree, context.split)
    rows = RowCollector(context, tree.root, tree.archives)
    table = read(resolver)
    resolver.likely_split = context.split or split_in(raw(Path(table.title).name))
    cells = rows.read(table, resolver, context.default_split)
    if context.options.exclude and not rows.left_out and not context.split:
        context.notice(f"--exclude matches no row of {table.title}; paths start from the root")
    if resolver.ambiguous:
        roots = [] if context.split else _inner_roots(root, tree.names(b""), table.title)
        problem = f"some ids of {table.title} fit several pictures in {shown(root)}"
        advice = Doubt(problem, "To look in one folder only", *roots)
        if not rows.files.names or context.trial:
            raise advice
        context.hint(advice)
    if rows.faults and not rows.files.names and not any(resolver.each_exists(cells)):
        name, reason, _ = rows.faults[0].fault
        raise Doubt(
            f"no row of {table.title} leads to a file in {shown(root)} ({shown(name)}, {reason}). "
            "Give the pictures' folder with --root, or their column with --path-column",
            "To use those that lie nearby",
            *islice(_nearby_roots(home, cells[:5]), 3),
        )
    if found := resolver.found_in:
        context.notice(
            f"{table.title}: {counted(found.total(), 'picture')} found by name, in "
            + some([text(folder) + "/" for folder in sorted(found)])
        )
    del resolver  # Its index of ids can be large.
    source = rows.collect(layout)
    _mention_folders(source, table.title, context)
    return source


def _inner_roots(root: SourcePath, names: Sequence[bytes], title: str) -> list[Changes]:
    """Return the folders under the root that are named after the list's split."""
    split = split_in(raw(Path(title).name)) or "train"
    named = (name for name in sorted(names) if split_in(name) == split and b"." not in name)
    return [{"root": str(root / name.decode(errors="surrogateescape"))} for name in named]


def _nearby_roots(home: SourcePath, cells: Sequence[str]) -> Iterator[Changes]:
    above = home.parent if home.name not in ("", "..") else home / ".."
    # Any folder may hold a 1.jpg, so bare numbers are not sought outside the list's own.
    tops = [home] if all(cell.isdecimal() and len(cell) < 6 for cell in cells) else [home, above]
    with suppress(OSError, Error):
        folders = chain(tops, *(top.glob(depth) for depth in ("*/", "*/*/") for top in tops))
        for folder in islice(folders, _MOST_ROOTS):
            if any(map(PathResolver(folder_tree(folder)).exists, cells)):
                yield {"root": str(folder)}
        for archive in chain.from_iterable(map(home.glob, ("*.zip", "*.tar"))):
            yield {"root": str(archive)}
    if not home.is_dir():  # It lies in an archive.
        yield {"root": str(above)}


def _mention_folders(source: Catalog, title: str, context: Context) -> None:
    options = context.options
    folders = set(map(parent, next(iter(source.splits.values())).files.names.tolist()))
    tops = sorted({folder.partition(b"/")[0] for folder in folders})
    if len(source.splits) == 1 and not context.paths_only and train_and_others(tops):
        listed = some([text(top) + "/" for top in tops])
        context.notice(
            f"{title} has no column of splits, so its pictures in {listed} all go into one. Add "
            "such a column, or choose one folder with --include"
        )
    decided = context.paths_only or options.label_column or options.label_from
    labelled = any(pictures.labels is not None for pictures in source.splits.values())
    if decided or context.default_split != b"train" or labelled:
        return
    if len({each for each in folders if not split_named(each[:-1])}) > 1:
        problem = f"{title} has no labels, so the pictures get none"
        advice = Doubt(
            problem, "If their folders are the classes", {"label_from": "folder"}, guess=True
        )
        if context.trial:
            raise advice
        context.hint(advice)

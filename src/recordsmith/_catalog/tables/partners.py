"""The column of second pictures: gathering its files, and asking about one that nobody named."""

from collections.abc import Sequence
from dataclasses import replace

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt, doubt_of
from recordsmith._catalog.names import is_picture, raw, shown
from recordsmith._catalog.tables.columns import ColumnChooser, ColumnRoles, kept_column
from recordsmith._catalog.tables.header import PATH, columns_called, plain
from recordsmith._catalog.tables.table import FoundFile, Row
from recordsmith._catalog.trees.builder import ListingBuilder
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import Error
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._text import some

AS_PAIRS = "To store pairs"
_ROWS_TRIED = 20


class Partners:
    """The second files of the usable rows. It stays empty without `--picture-column`."""

    def __init__(self, context: Context, archives: Sequence[Archive]) -> None:
        self._wanted = bool(context.options.picture_column)
        self.files = ListingBuilder(replace(context, progress=lambda _: None), archives=[*archives])
        self.named: set[bytes] = set()
        """Some row has each of these as its second picture, even if it is bad or left out."""
        self.splits: set[bytes] = set()
        """Every row of these splits needs a second picture."""

    def add(self, found: FoundFile | None) -> None:
        if found and isinstance(found[1], FileLocation):
            self.files.add(found[0], found[1])
        elif self._wanted:
            self.files.add(b"", FileLocation(0, 0))

    def name(self, row: int) -> bytes:
        return self.files.names[row] if self._wanted else b""


def bad_partner(name: bytes, reason: object) -> str:
    return f"the second picture{f', {shown(name)}' if name else ''}: {reason}"


def mixed_pair(title: str) -> Error:
    return Error(
        f"--picture-column: {title} holds one picture of each pair itself, but not the other. "
        "Both columns must hold paths, or both the pictures' bytes."
    )


def several_pictures(table: str, columns: Sequence[str], firsts: int, context: Context) -> Doubt:
    """Ask which of these columns to store. Any of so many `firsts` may have the first pictures."""
    readings = {f"To store only {shown(name)}": {"path_column": name} for name in columns[:firsts]}
    if context.options.picture_column:
        readings = {f"If the first is {shown(n)}": {"path_column": n} for n in columns[:firsts]}
    elif context.takes_pairs:
        readings = {AS_PAIRS: {"path_column": columns[0], "picture_column": columns[1]}, **readings}
    problem = f"{table} has pictures in the columns {some(columns)}. Name one with --path-column"
    return doubt_of(problem, readings)


def roles_of_pictures(
    chooser: ColumnChooser, rows: Sequence[Row], resolver: PathResolver | None, context: Context
) -> ColumnRoles:
    """Choose the roles, unless several columns lead to pictures and the user has named none."""
    options = context.options
    if resolver and not options.path_column and not context.paths_only:
        columns = _picture_columns(chooser.titles, rows, resolver, context)
        if options.picture_column and len(columns) > 1:
            chooser.named(options.picture_column, "--picture-column")  # It may be mistyped.
        if len(columns) > 1:
            titled = sum(bool(PATH.fullmatch(plain(chooser.titles[at]))) for at in columns)
            names = list(map(chooser.given_as, columns))
            raise several_pictures(chooser.title, names, titled or len(names), context)
    return chooser.roles(resolver)


def _picture_columns(
    titles: Sequence[str], rows: Sequence[Row], resolver: PathResolver, context: Context
) -> list[int]:
    """Return the spare columns that lead to pictures of their own, the likeliest paths first."""
    options, rows = context.options, rows[:_ROWS_TRIED]
    kept = (name for name, _ in map(kept_column, options.keep_columns))
    named = (options.label_column, options.group_column, options.picture_column, *kept)
    used = {at for name in named if isinstance(name, str) for at in columns_called(titles, name)}
    titled = {at for at, title in enumerate(titles) if PATH.fullmatch(plain(title))}
    named_so = {
        at for at in range(len(titles)) if any(is_picture(raw(row.cell(at))) for row in rows)
    }
    likely = (named_so | titled) - used if named_so else set()
    columns: dict[tuple[bytes, ...], int] = {}
    for column in sorted(likely, key=lambda at: (at not in titled, at)) if len(likely) > 1 else ():
        found = [resolver.resolve(row.cell(column)) for row in rows]
        names = tuple(name for name, location in found if isinstance(location, FileLocation))
        # Row numbers may lead to files by chance.
        is_number = all(row.cell(column).isdecimal() for row in rows)
        if 2 * len(names) >= len(rows) and not is_number:
            columns.setdefault(names, column)
    return list(columns.values())

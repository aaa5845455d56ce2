"""The column of second pictures: gathering its files, and pointing out one that nobody named."""

from collections.abc import Sequence
from dataclasses import replace

from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import is_picture, raw, shown
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.tables.columns import ColumnChooser, ColumnRoles, kept_column
from recordsmith._sources.pictures.tables.header import PATH, columns_called, plain
from recordsmith._sources.pictures.tables.table import FoundFile, Row
from recordsmith._sources.pictures.trees.builder import ListingBuilder
from recordsmith._sources.pictures.trees.resolver import PathResolver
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


def roles_with_advice(
    chooser: ColumnChooser, rows: Sequence[Row], resolver: PathResolver | None, context: Context
) -> ColumnRoles:
    """Choose the roles, and say so if two columns lead to pictures but only one is stored."""
    if not resolver or not context.takes_pairs:
        return chooser.roles(resolver)
    try:
        roles = chooser.roles(resolver)
    except Doubt as advice:
        if len(columns := _picture_columns(chooser.titles, None, rows, resolver, context)) < 2:
            raise
        if not (name := context.options.picture_column):
            raise _advice(
                chooser, columns, f"{advice.problem}. The columns", "hold pictures"
            ) from None
        chooser.named(name, "--picture-column")  # If the name is mistyped, that is the cause.
        raise
    if not context.options.picture_column:
        columns = _picture_columns(chooser.titles, roles.path, rows, resolver, context)
        if len(columns) > 1:
            end = "hold pictures, but only the first is stored as one"
            context.hint(_advice(chooser, columns, f"{chooser.title}: the columns", end))
    return roles


def _advice(chooser: ColumnChooser, columns: Sequence[int], start: str, end: str) -> Doubt:
    first, second = map(chooser.given_as, columns[:2])
    problem = f"{start} {some(list(map(chooser.given_as, columns)))} {end}"
    return Doubt(problem, AS_PAIRS, {"path_column": first, "picture_column": second})


def _picture_columns(
    titles: Sequence[str],
    path: int | None,
    rows: Sequence[Row],
    resolver: PathResolver,
    context: Context,
) -> list[int]:
    """Return the columns that lead to pictures of their own. That of the paths comes first."""
    options, rows = context.options, rows[:_ROWS_TRIED]
    if path is None and options.path_column:
        path = columns_called(titles, options.path_column)[0]
    kept = (name for name, _ in map(kept_column, options.keep_columns))
    named = (options.label_column, options.group_column, *kept)
    used = {at for name in named if isinstance(name, str) for at in columns_called(titles, name)}
    likely = [
        column
        for column in range(len(titles))
        if column == path
        or (column not in used and any(is_picture(raw(row.cell(column))) for row in rows))
    ]
    likely.sort(key=lambda column: (column != path, not PATH.fullmatch(plain(titles[column]))))
    columns: dict[tuple[bytes, ...], int] = {}
    for column in likely if len(likely) > 1 else ():
        found = [resolver.resolve(row.cell(column)) for row in rows]
        names = tuple(name for name, location in found if isinstance(location, FileLocation))
        if column == path or 2 * len(names) >= len(rows):
            columns.setdefault(names, column)
    return list(columns.values())

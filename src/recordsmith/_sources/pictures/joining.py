"""Making one collection of several, and making its splits agree in their columns."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Catalog, KeptColumn, Pictures
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.groups import places_of
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.tables.numbers import kind_of
from recordsmith._text import some

_LEADING_ZERO = re.compile(rb"0\d")


def joined(parts: Mapping[str, Catalog], context: Context) -> Catalog:
    """Make each part the split that the user has named it."""
    splits, faults = {}, {}
    for name, part in parts.items():
        if len(part.splits) > 1:
            raise Error(
                f"the source of {name} has the splits {some(list(part.splits))} itself. Give it "
                "with no NAME=, or give only one of its splits."
            )
        own = next(iter(part.splits))
        # Three letters make val and validation one. Any source without splits is called train.
        if own[:3] not in (name[:3], "tra"):
            context.notice(f"the source of {name} calls its pictures {own}")
        (splits[name],), (faults[name],) = part.splits.values(), part.faults.values()
    if context.trial:  # No command is suggested that would put one file into two splits.
        places = [set(places_of(pictures.files)) for pictures in splits.values()]
        if sum(map(len, places)) > len(set().union(*places)):
            raise Error("the splits share files")
    every = parts.values()
    return Catalog(
        splits,
        faults,
        f"a source for each split ({'; '.join(dict.fromkeys(part.layout for part in every))})",
        ignored=sum((Counter(part.ignored) for part in every), Counter()),
        declared_classes=frozenset().union(*(part.declared_classes for part in every)),
        class_names=list({name: None for part in every for name in part.class_names}),
        one_hot=any(part.one_hot for part in every),
    )


def without_hidden_labels(source: Catalog) -> Catalog:
    """Take the labels from a split in which all are -1, as is the custom for secret ones."""
    splits = {
        name: part.with_labels(None) if part.present() == [b"-1"] else part
        for name, part in source.splits.items()
    }
    return replace(source, splits=splits)


def agreed(source: Catalog, context: Context) -> Catalog:
    """Give all splits the same form of label, and the same further columns with the same types."""
    splits = dict(source.splits)
    labelled = {name: part for name, part in splits.items() if part.labels is not None}
    if any(part.label_sets is not None for part in labelled.values()):
        sizes = {len(each) for part in labelled.values() for each in part.label_lists()}
        for name, part in labelled.items():
            texts = part.class_texts()
            if source.one_hot and sizes == {1}:
                splits[name] = part.with_labels(t if isinstance(t, bytes) else t[0] for t in texts)
            else:
                splits[name] = part.with_labels(texts, several=True)
    for key in sorted({key for part in splits.values() for key in part.kept}):
        model = _typed(key, list(splits.values()), context)
        for name, part in splits.items():
            cells = (
                part.kept[key].cells if key in part.kept else Spans.of_strings([b""] * len(part))
            )
            splits[name] = replace(part, kept={**part.kept, key: replace(model, cells=cells)})
    return replace(source, splits=splits)


def _typed(key: str, splits: list[Pictures], context: Context) -> KeptColumn:
    """Return one split's column, with the type that suits the cells of all."""
    columns = [part.kept[key] for part in splits if key in part.kept]
    if columns[0].filled:
        return columns[0]
    values = {cell for column in columns for cell in column.cells.tolist()}
    optional = b"" in values or len(columns) < len(splits)
    stated = {column.kind for column in columns}
    kind = "bytes" if "bytes" in stated else kind_of(key, values - {b""}, context.notice)
    if kind == "int64" and (padded := min(filter(_LEADING_ZERO.match, values), default=None)):
        kept = [f"{name}:text" if name == key else name for name in context.options.keep_columns]
        problem = (
            f"the column {shown(key)} is stored as numbers, so {shown(padded)} loses its zeros"
        )
        context.hint(Doubt(problem, "To keep it as text", {"keep_columns": kept}))
    if kind == "int64" and "float" in stated:
        kind = "float"
    return replace(columns[0], kind=kind, optional=optional)

"""Keeping each class's number, and giving new classes new ones."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from recordsmith._catalog.catalog import Catalog
from recordsmith._dataset import classes
from recordsmith._errors import Error
from recordsmith._sources.pictures.classes import relabelled
from recordsmith._text import printable


def with_earlier_classes(source: Catalog, earlier: Sequence[str], *, given: bool) -> Catalog:
    """`given` says that the user has fixed the source's numbering. An empty name is a gap."""
    if not source.class_names:
        return source
    names = [old or new for old, new in zip_longest(earlier, source.class_names, fillvalue="")]
    named = list(filter(None, names))
    changes = classes.conflicts(earlier, source.class_names)
    if changes and given:
        label, old, new = changes[0]
        raise Error(
            f"--class-names makes {printable(new)} the class {label}, which is {printable(old)} in "
            "the data set. For --update, list new classes after the old ones."
        )
    if changes or len(set(named)) < len(named):
        known = {"", *earlier}
        names = [*earlier, *(name for name in source.class_names if name not in known)]
    texts = {number: name.encode() for number, name in enumerate(names) if name}
    labels = {name: number for number, name in texts.items()}
    splits = {name: relabelled(part, labels, texts) for name, part in source.splits.items()}
    return replace(source, splits=splits, class_names=names)

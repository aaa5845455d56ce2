"""Doubts about what `--on-error skip` would lose: a whole class, or a whole split."""

from collections.abc import Mapping, Sequence

import numpy as np

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.names import text
from recordsmith._catalog.splits import is_held_out
from recordsmith._errors import Error
from recordsmith._text import some

_REMEDY = (
    "Mend the bad inputs, which a build without --on-error lists, or leave them out on purpose "
    "with --exclude."
)


def refuse_emptied(source: Catalog, gaps: Mapping[str, Sequence[int]]) -> None:
    """`gaps` has the bad rows of each split that was built."""
    before: dict[bool, set[bytes]] = {False: set(), True: set()}
    after: dict[bool, set[bytes]] = {False: set(), True: set()}
    for split, pictures in source.splits.items():
        held, bad = is_held_out(split), gaps.get(split, ())
        if len(bad) == len(pictures) and len(source.splits) > 1:
            raise Error(f"every picture of {split} is bad, so the split would be empty. {_REMEDY}")
        labels = (fault.label for fault in source.faults.get(split, ()) if fault.label)
        before[held].update(
            pictures.present(), *([n] if isinstance(n, bytes) else n for n in labels)
        )
        after[held].update(pictures[np.delete(np.arange(len(pictures)), bad)].present())
    if not after[False] | after[True]:
        return  # The engine says that there is no record to write, and why.
    lost = (before[False] - after[False]) | (before[True] - after[True] - after[False])
    if lost:
        names = some(sorted(map(text, lost)))
        raise Error(f"no sound picture is left to train the class {names} on. {_REMEDY}")

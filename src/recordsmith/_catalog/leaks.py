"""Keeping what a source's own held-out splits have out of its training splits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import inf
from statistics import median

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.groups import roboflow_marks, text_marks
from recordsmith._catalog.names import ROBOFLOW_ENDING, base, shown, text
from recordsmith._catalog.splits import is_fold, is_held_out, rank, split_in
from recordsmith._text import counted, some


def rivals(splits: Sequence[str]) -> list[tuple[str, str]]:
    """List each split that is trained on with each split whose pictures it must not have.

    Two held-out splits are no rivals, since scores on them must stay comparable with others'.
    """
    ordered = sorted(splits, key=rank)
    # Any fold is trained on at some time. So may be a split called 0, if none is called train.
    no_training = all(map(is_held_out, splits))
    in_turn = [s for s in ordered if is_fold(s) or (no_training and not split_in(s.encode()))]
    held = [split for split in ordered if is_held_out(split) and split not in in_turn]
    pairs = product((split for split in ordered if split not in held), held)
    return [*pairs, *combinations(in_turn, 2)]


def without_shared_pictures(
    source: Catalog, marks: Mapping[str, Sequence[Ints]], pairs: Sequence[tuple[str, str]]
) -> tuple[Catalog, dict[str, Ints]]:
    """Take out of each pair's first split what the second has. Also return the rows that stay.

    A split's `marks` has a column for each picture of a row, in which copies have one number.
    """
    reasons: dict[str, dict[int, str]] = {split: {} for split in source.splits}
    for split, other in pairs:
        theirs, firsts = np.unique(np.concatenate(marks[other]), return_index=True)
        names = source.splits[other].stored_names
        for column in marks[split]:
            rows = np.flatnonzero(np.isin(column, theirs) & (column != 0))
            twins = names[firsts[np.searchsorted(theirs, column[rows])] % len(names)]
            for row, twin in zip(rows.tolist(), twins.tolist(), strict=True):
                reasons[split].setdefault(row, f"{other} has the same picture, as {text(twin)}")
    splits, left_out, kept = {}, {}, {}
    for split, pictures in source.splits.items():
        lost = np.array(sorted(reasons[split]), np.int64)
        names = pictures.stored_names[lost]
        faults = list(map(Fault, names.tolist(), map(reasons[split].__getitem__, lost)))
        left_out[split] = [*source.left_out.get(split, ()), *faults]
        kept[split] = np.delete(np.arange(len(pictures)), lost)
        splits[split] = pictures[kept[split]] if faults else pictures
        if faults:
            _doubt_loss(split, pictures, splits[split], faults)
    return replace(source, splits=splits, left_out=left_out), kept


def _doubt_loss(split: str, before: Pictures, after: Pictures, lost: Sequence[Fault]) -> None:
    """Raise if a split has lost over half of its pictures, or `train` a class."""
    what = f"{len(lost):,} of the {counted(len(before), 'picture')} of {split}"
    if 2 * len(lost) <= len(before):
        emptied = sorted(map(text, set(before.present()) - set(after.present())))
        if not emptied or split != "train" or before.label_sets is not None:
            return
        what += f", with all of the class {some(emptied)},"
    name, reason, _ = lost[0]
    raise Doubt(
        f"{what} are in a held-out split too, such as {shown(name)} ({shown(reason)}). Give the "
        "splits pictures of their own, or build only the training pictures and add --holdout",
        "If they are meant to be in both",
        {"group_copies": False},
    )


def first_cut_photographs(splits: Mapping[str, Pictures]) -> str | None:
    """Describe two rivals that were divided after Roboflow had made its augmented copies.

    Unrelated photographs often have one name. But such a name has more files than Roboflow makes of
    one photograph, which the names that only the training split has show.
    """
    for split, other in rivals(list(splits)):
        own, theirs = _photographs(splits[split]), _photographs(splits[other])
        if not own or median(own.values()) < 2:
            continue
        usual = median([count for name, count in own.items() if name not in theirs] or [inf])
        cut = [name for name, count in theirs.items() if 0 < own[name] <= usual - count]
        if 2 * len(cut) > len(theirs):
            what = f"Roboflow's copies of {counted(len(cut), 'photograph')}"
            return f"{split} and {other} share {what}, such as {shown(cut[0])}"
    return None


def _photographs(pictures: Pictures) -> Counter[bytes]:
    """Count Roboflow's files by the name of the photograph that they were made from."""
    names = pictures.stored_names[np.flatnonzero(roboflow_marks(pictures))].tolist()
    return Counter(ROBOFLOW_ENDING.sub(b"", base(name)) for name in names)


def first_cut_group(names: Mapping[str, Spans]) -> str | None:
    """Describe the groups that two rivals share, given the name of each row's group."""
    for split, other in rivals(list(names)):
        own, theirs = text_marks(names[split]), text_marks(names[other])
        if len(rows := np.flatnonzero(np.isin(own, theirs) & (own != 0))):
            count, first = len(np.unique(own[rows])), names[split][rows[:1]].tolist()[0]
            return f"{split} and {other} share {counted(count, 'group')}, such as {shown(first)}"
    return None

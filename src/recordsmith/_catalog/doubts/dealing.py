"""Doubts about holdouts and folds: groups that do not fit the shares, or that an update tears."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.deal import FREE, Shares
from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.names import shown, text
from recordsmith._errors import Error
from recordsmith._text import counted, some

_MOST_OFF = 1.5
"""A part may be so many times as large or as small as its share, give or take one picture."""
_FEWER_GROUPS: tuple[Changes, ...] = (
    {"group_from": "none"},
    {"group_column": "none"},
    {"group_column": "none", "group_from": "none"},
    {"group_copies": False},
    {"group_copies": False, "group_from": "none"},
    {"group_column": "none", "group_copies": False, "group_from": "none"},
)
_UNGROUPED = "If those pictures have nothing to do with each other"


def doubt_shares(
    splits: Mapping[str, Pictures], sizes: Ints, shares: Shares, causes: str, *, updated: bool
) -> None:
    """Raise if a part is empty or, because of the groups of these `sizes`, unfit for its use.

    `causes` names the signs that made groups. An update cannot help what earlier builds dealt.
    """
    count, sizes = int(sizes.sum()), sizes[sizes > 0]
    wanted = {name: quota * count for name, quota in zip(splits, shares.quotas, strict=True)}
    empty = [name for name, pictures in splits.items() if not len(pictures)]
    if empty and (not causes or min(wanted.values()) < 1):
        remedy = "fewer folds" if shares.folds and empty[0] in shares.training else "other shares"
        size = counted(count, "picture")
        raise Error(f"train has only {size}, which leaves {some(empty)} empty. Ask for {remedy}.")
    if not causes or (updated and not empty):
        return
    off = [
        name
        for name in reversed(wanted)
        if not wanted[name] / _MOST_OFF - 1 <= len(splits[name]) <= wanted[name] * _MOST_OFF + 1
    ]
    if off := empty or off:
        effect = f"{off[0]} would get {len(splits[off[0]]):,} in place of {wanted[off[0]]:,.0f}"
        if shares.holdouts and off[0] in empty and splits[shares.names[0]].present():
            effect += ", or a class would leave train"
    elif lonely := _in_one_fold(splits, shares):
        effect = f"all of the class {some(lonely)} would be in one fold"
    else:
        return
    problem = (
        f"the {count:,} pictures of train make {counted(len(sizes), 'group')} ({causes}), the "
        f"largest of {sizes.max():,}, so {effect}"
    )
    doubt = Doubt(problem, "To keep the groups, in other shares", *_other_shares(sizes, shares))
    raise doubt.otherwise(_UNGROUPED, *_FEWER_GROUPS)


def doubt_torn_groups(
    train: Pictures, leaders: Ints, published: Ints, shares: Shares, causes: str
) -> None:
    """Raise if an update finds one group's pictures in two of the `published` parts."""
    rows = np.flatnonzero(published != FREE)
    witnesses = np.zeros_like(leaders)
    witnesses[leaders[rows]] = rows
    others = witnesses[leaders[rows]]
    if len(torn := np.flatnonzero(published[rows] != published[others])):
        pair = np.array([rows[torn[0]], others[torn[0]]])
        one, other = (
            f"{shown(name)} in {shares.names[part]}"
            for name, part in zip(train.stored_names[pair].tolist(), published[pair], strict=True)
        )
        problem = (
            f"--update keeps each picture in its split, but {one} and {other} are one group "
            f"({causes}), and {counted(len(np.unique(others[torn])), 'group')} in all would be on "
            "two sides. Remove one side's pictures"
        )
        doubt = Doubt(problem, "To deal all pictures anew", {"update": False})
        raise doubt.otherwise(_UNGROUPED, *_FEWER_GROUPS)


def _in_one_fold(splits: Mapping[str, Pictures], shares: Shares) -> list[str]:
    """Name the classes that have pictures for every fold, but which one fold would hold alone."""
    folds = [splits[name] for name in shares.training]
    if not shares.folds or folds[0].label_sets is not None:
        return []
    sizes = [Counter(fold.class_texts()) for fold in folds]
    homes = Counter(name for own in sizes for name in own)
    return [
        text(name)
        for own in sizes
        for name, size in own.items()
        if isinstance(name, bytes) and homes[name] == 1 and size >= len(folds)
    ]


def _other_shares(sizes: Ints, shares: Shares) -> list[Changes]:
    """List divisions that groups of these sizes may allow, the nearest first."""
    if shares.folds:
        fewer = range(min(shares.folds - 1, len(sizes)), 1, -1)[:8]
        return [*({"folds": n} for n in fewer), {"folds": None, "holdout": (("validation", 0.2),)}]
    usual = [0.05, 0.1, 0.15, 0.2, 0.25, 0.33, 0.4, 0.5]
    names = [name for name, _ in shares.holdouts]
    return [
        {"holdout": tuple((name, share) for name in names)}
        for share in sorted(usual, key=lambda share: abs(share - shares.holdouts[0][1]))
        if share * len(names) < 1
    ]

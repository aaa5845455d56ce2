"""Doubts about holdouts and folds: groups that do not fit the shares, or that an update tears."""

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
_MOST_LONELY, _FEW = 0.1, 2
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
    train: Pictures, leaders: Ints, parts: Ints, shares: Shares, causes: str, *, updated: bool
) -> None:
    """Raise if one of the `parts` is empty or, because of the groups, unfit for its use.

    `causes` names the signs that made groups. An update cannot help what earlier builds dealt.
    """
    names, wanted = shares.names, np.array(shares.quotas) * len(train)
    dealt = np.bincount(parts, minlength=len(names))
    empty = [names[part] for part in np.flatnonzero(dealt == 0)]
    if empty and (not causes or wanted.min() < 1):
        remedy = "fewer folds" if shares.folds and empty[0] in shares.training else "other shares"
        size = counted(len(train), "picture")
        raise Error(f"train has only {size}, which leaves {some(empty)} empty. Ask for {remedy}.")
    if not causes or (updated and not empty):
        return
    off = (dealt == 0) | (dealt < wanted / _MOST_OFF - 1) | (dealt > wanted * _MOST_OFF + 1)
    if lonely := _lonely_classes(train, leaders, shares):
        effect = f"a whole class is one group, and cannot be on both sides: {some(lonely)}"
    elif off.any():
        part = np.flatnonzero(off)[-1]
        effect = f"{names[part]} would get {dealt[part]:,} pictures in place of {wanted[part]:,.0f}"
        if train.labels is not None and shares.holdouts and dealt[part] < wanted[part]:
            effect += ", if every class is to stay in train"
    elif narrow := _holdouts_of_one_class(train, parts, shares):
        effect = f"{narrow[0]} would get pictures of only one class"
    else:
        return
    sizes = np.unique(leaders, return_counts=True)[1]
    problem = (
        f"the {len(train):,} pictures of train make {counted(len(sizes), 'group')} ({causes}), the "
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


def _lonely_classes(train: Pictures, leaders: Ints, shares: Shares) -> list[str]:
    """Name the classes that are a single group, if that spoils the folds or the holdouts.

    A fold would hold such a class alone. A holdout can do without a few small ones.
    """
    if train.labels is None or train.label_sets is not None:
        return []
    labels, firsts, kinds, sizes = np.unique(
        train.labels, return_index=True, return_inverse=True, return_counts=True
    )
    lonely = sizes >= (shares.folds or 2)
    lonely[kinds[leaders != leaders[firsts][kinds]]] = False
    if not shares.folds and sizes[lonely].sum() <= _MOST_LONELY * len(train):
        return []
    return [text(train.classes[label]) for label in labels[lonely].tolist()]


def _holdouts_of_one_class(train: Pictures, parts: Ints, shares: Shares) -> list[str]:
    """Name the holdouts that have one class, where the others are due more than a few pictures."""
    if train.labels is None or train.label_sets is not None:
        return []
    narrow = []
    for part, (name, share) in enumerate(shares.holdouts, len(shares.training)):
        own = np.unique(train.labels[parts == part])
        others = np.count_nonzero(train.labels != own[0])
        if len(own) == 1 and others > _MOST_LONELY * len(train) and share * others > _FEW:
            narrow.append(name)
    return narrow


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

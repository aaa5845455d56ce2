"""Dealing the training pictures out into holdouts and folds, class by class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.groups import group_leaders
from recordsmith._errors import Error
from recordsmith._random import key, permute
from recordsmith._sources.pictures.context import Notice
from recordsmith._text import counted, some
from recordsmith.recipes._equal_files import mention_parted_copies

Holdouts = Sequence[tuple[str, float]]
_LEAST_OF_SHARE = 0.9


@dataclass(frozen=True)
class Labelled:
    """All that dealing needs to know of some pictures or records. It is as in `Pictures`."""

    count: int
    labels: Ints | None
    label_sets: Sequence[tuple[int, ...]] | None = None

    def __len__(self) -> int:
        return self.count

    def label_lists(self) -> list[tuple[int, ...]]:
        assert self.labels is not None and self.label_sets is not None
        return [self.label_sets[code] for code in self.labels.tolist()]


def training_splits(folds: int | None) -> list[str]:
    return [f"fold{fold}" for fold in range(folds)] if folds else ["train"]


def part_names(holdouts: Holdouts, folds: int | None) -> list[str]:
    """Name the splits that `train` is dealt into, if it is divided at all."""
    return training_splits(folds) + [name for name, _ in holdouts] if holdouts or folds else []


def partition(
    source: Catalog,
    holdouts: Holdouts,
    folds: int | None,
    seed: int,
    settled: Ints | None = None,
    notice: Notice | None = None,
) -> Catalog:
    """Replace `train` by its parts, each in path order. The first part takes its faults.

    `settled` has the part that each row must stay in, or -1. `notice` hears of parted copies.
    """
    if not holdouts and not folds:
        return source
    if "train" not in source.splits:
        raise Error(
            f"--holdout and --folds divide the split train, but the source has only "
            f"{some(list(source.splits))}"
        )
    train = source.splits["train"]
    others = {split: pictures for split, pictures in source.splits.items() if split != "train"}
    names = part_names(holdouts, folds)
    if taken := [name for name in names if name in others]:
        raise Error(f"the source already has a split {some(taken)}. Choose another name.")

    groups = _groups(train)
    rows = Labelled(len(train), train.labels, train.label_sets)
    parts = deal(rows, groups, holdouts, folds, seed, settled)
    splits = {name: train[np.flatnonzero(parts == part)] for part, name in enumerate(names)}
    if empty := [name for name, pictures in splits.items() if not len(pictures)]:
        size = counted(len(train), "picture")
        if groups is not None:
            size = counted(int(groups.max()) + 1, "group")
        remedy = "fewer folds" if empty[0] in training_splits(folds) and folds else "other shares"
        raise Error(f"train has only {size}, which leaves {some(empty)} empty. Ask for {remedy}.")
    if notice:
        mention_parted_copies(train, parts, names, notice)
    faults = {**dict.fromkeys(names, ()), **source.faults, names[0]: source.faults["train"]}
    return replace(source, splits=splits | others, faults=faults)


def deal(
    rows: Labelled,
    groups: Ints | None,
    holdouts: Holdouts,
    folds: int | None,
    seed: int,
    settled: Ints | None = None,
) -> Ints:
    """Give each row the number of its part. Groups are numbered from 0, with no gaps."""
    shares, stream = [share for _, share in holdouts], key(seed, "partition")
    if groups is None and settled is None:
        return _deal_pictures(rows, folds or 1, shares, stream)
    groups = np.arange(len(rows)) if groups is None else groups
    return _deal_groups(rows, groups, folds or 1, shares, stream, settled)


def _strata(pictures: Labelled) -> Ints:
    """Number the classes, or the sets of labels so that those with one rare label are adjacent."""
    if pictures.labels is None:
        return np.zeros(len(pictures), np.int64)
    if pictures.label_sets is None:
        return np.unique(pictures.labels, return_inverse=True)[1]
    rare_first = _rare_first(pictures)
    numbers = {labels: number for number, labels in enumerate(sorted(set(rare_first)))}
    return np.array([numbers[labels] for labels in rare_first], np.int64)


def _memberships(pictures: Labelled) -> tuple[Ints, Ints]:
    """Return a row and a class for each label. Pictures with none are a class of their own."""
    if pictures.label_sets is None:
        return np.arange(len(pictures)), _strata(pictures)
    lists = [labels or (-1,) for labels in pictures.label_lists()]
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return rows, np.unique([n for labels in lists for n in labels], return_inverse=True)[1]


def _rare_first(pictures: Labelled) -> list[tuple[int, ...]]:
    """Give each picture's labels as their ranks from the rarest, in rising order."""
    lists = pictures.label_lists()
    uses = Counter(label for labels in lists for label in labels)
    ranks = {label: rank for rank, label in enumerate(sorted(uses, key=lambda n: (uses[n], n)))}
    ranked = {labels: tuple(sorted(ranks[label] for label in labels)) for labels in set(lists)}
    return [ranked[labels] for labels in lists]


def _groups(pictures: Pictures) -> Ints | None:
    """Number the groups, if there are any. The rows that list one file are a group too."""
    # The rows are in path order, so those of one file are adjacent.
    places, names = pictures.files.locations[:, :4], pictures.files.names
    alike = np.flatnonzero((places[1:] == places[:-1]).all(axis=1))
    own, following = (np.array(names[rows].tolist(), object) for rows in (alike, alike + 1))
    repeats = alike[own == following]
    if pictures.groups is None and not len(repeats):
        return None
    texts = [b""] * len(pictures) if pictures.groups is None else pictures.groups.tolist()
    seen: dict[bytes | int, int] = {}
    codes = [seen.setdefault(text or row, len(seen)) for row, text in enumerate(texts)]
    leaders = group_leaders(len(seen), ((codes[row], codes[row + 1]) for row in repeats.tolist()))
    return np.unique([leaders[code] for code in codes], return_inverse=True)[1]


def _deal_pictures(pictures: Labelled, folds: int, shares: Sequence[float], stream: int) -> Ints:
    """Deal class by class, unless there are several labels or that leaves a holdout short."""
    classes, count = _strata(pictures), len(pictures)
    shuffled = permute(stream, np.arange(count), count)
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
    if pictures.label_sets is None:
        parts = _deal_by_class(classes, order, folds, shares)
        held = np.bincount(parts, minlength=folds + len(shares))[folds:]
        if (held >= np.floor(_LEAST_OF_SHARE * count * np.array(shares) + 0.5)).all():
            return parts
    return _deal_in_turn(order, folds, shares)


def _deal_in_turn(order: Ints, folds: int, shares: Sequence[float]) -> Ints:
    """Take pictures at even steps through all classes. A tiny class may then miss train."""
    parts, rest, left = np.zeros(len(order), np.int64), order, 1.0
    for part, share in enumerate(shares, folds):
        taken = np.diff(np.floor(np.arange(len(rest) + 1) * share / left + 0.5)) > 0
        parts[rest[taken]], rest, left = part, rest[~taken], left - share
    parts[rest] = np.arange(len(rest)) % folds
    return parts


def _deal_by_class(classes: Ints, order: Ints, folds: int, shares: Sequence[float]) -> Ints:
    """Deal the pictures out, and leave each class one at least. The folds are the first parts."""
    count = len(classes)
    sizes = np.bincount(classes)
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    rank = np.arange(count) - np.repeat(bounds[:-1], sizes)
    parts, taken = np.zeros(count, np.int64), np.zeros_like(sizes)
    for part, share in enumerate(shares, folds):
        # Rounding the running total, not each class, keeps the share true for small classes.
        wanted = np.diff(np.floor(bounds * share + 0.5).astype(np.int64))
        until = np.minimum(taken + wanted, sizes - 1)
        parts[order[(np.repeat(taken, sizes) <= rank) & (rank < np.repeat(until, sizes))]] = part
        taken = until
    rest = order[parts[order] == 0]
    parts[rest] = np.arange(len(rest)) % folds
    return parts


def _deal_groups(
    pictures: Labelled,
    groups: Ints,
    folds: int,
    shares: Sequence[float],
    stream: int,
    settled: Ints | None,
) -> Ints:
    """Largest first, each group goes to the part that is least full, overall and in its classes."""
    quotas = np.array([(1 - sum(shares)) / folds] * folds + list(shares))
    rows, classes = _memberships(pictures)
    class_sizes, group_sizes = np.bincount(classes), np.bincount(groups)
    members, counts = classes[np.argsort(groups[rows], kind="stable")], np.bincount(groups[rows])
    ends = np.cumsum(counts)
    shuffled = permute(stream, np.arange(len(ends)), len(ends))
    # How much of all pictures, and of each class, each part has so far.
    overall, by_class = np.zeros(len(quotas)), np.zeros((len(class_sizes), len(quotas)))
    parts = np.full(len(ends), -1)
    if settled is not None:  # New members join their group, and all count towards what is full.
        parts[groups[settled >= 0]] = settled[settled >= 0]
        settled = np.where(settled >= 0, settled, parts[groups])
        overall += np.bincount(settled[settled >= 0], minlength=len(quotas)) / len(groups)
        known = settled[rows] >= 0
        np.add.at(by_class, (classes[known], settled[rows][known]), 1 / class_sizes[classes[known]])
        shuffled = shuffled[parts[shuffled] < 0]
    for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")].tolist():
        own = members[ends[group] - counts[group] : ends[group]]
        weight = group_sizes[group] / len(groups)
        # Unlike `sum`, this adds in a fixed order, so that every machine breaks ties alike.
        in_classes = np.add.accumulate(by_class[own])[-1] / len(own)
        if settled is not None:  # So the first picture of a new class goes to the largest part.
            in_classes += 0.5 / class_sizes[own].min()
        part = parts[group] = np.argmin((overall + weight / 2 + in_classes) / quotas)
        overall[part] += weight
        np.add.at(by_class[:, part], own, 1 / class_sizes[own])
    return parts[groups] if settled is None else np.where(settled >= 0, settled, parts[groups])

"""Dealing the training pictures out into holdouts and folds, class by class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._errors import Error
from recordsmith._random import key, permute
from recordsmith._sources.pictures.collection import Collection
from recordsmith._text import counted, some

Holdouts = Sequence[tuple[str, float]]


def training_splits(folds: int | None) -> list[str]:
    return [f"fold{fold}" for fold in range(folds)] if folds else ["train"]


def partition(source: Collection, holdouts: Holdouts, folds: int | None, seed: int) -> Collection:
    """Replace `train` by its parts, each in path order. The first part takes its faults."""
    if not holdouts and not folds:
        return source
    if "train" not in source.splits:
        raise Error(
            f"--holdout and --folds divide the split train, but the source has only "
            f"{some(list(source.splits))}"
        )
    train = source.splits["train"]
    others = {split: pictures for split, pictures in source.splits.items() if split != "train"}
    names = training_splits(folds) + [name for name, _ in holdouts]
    if taken := [name for name in names if name in others]:
        raise Error(f"the source already has a split {some(taken)}. Choose another name.")

    labels = np.zeros(len(train), np.int64) if train.labels is None else train.labels
    classes = np.unique(labels, return_inverse=True)[1]
    shares, stream = [share for _, share in holdouts], key(seed, "partition")
    if train.groups is None:
        parts = _deal(classes, folds or 1, shares, stream)
        size = counted(len(train), "picture")
    else:
        parts = _deal_groups(classes, train.groups, folds or 1, shares, stream)
        size = counted(int(train.groups.max()) + 1, "group")
    splits = {name: train[np.flatnonzero(parts == part)] for part, name in enumerate(names)}
    if empty := [name for name, pictures in splits.items() if not len(pictures)]:
        raise Error(
            f"train has only {size}, which leaves {some(empty)} empty. Ask for fewer folds or "
            "other shares."
        )
    faults = {**dict.fromkeys(names, ()), **source.faults, names[0]: source.faults["train"]}
    return replace(source, splits=splits | others, faults=faults)


def _deal(classes: Ints, folds: int, shares: Sequence[float], stream: int) -> Ints:
    """Deal the pictures out, stratified. Parts are numbered with the folds first."""
    count = len(classes)
    shuffled = permute(stream, np.arange(count), count)
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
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
    classes: Ints, groups: Ints, folds: int, shares: Sequence[float], stream: int
) -> Ints:
    """Largest first, each group goes to the part that is least full, overall and in its classes."""
    quotas = np.array([(1 - sum(shares)) / folds] * folds + list(shares))
    class_sizes, group_sizes = np.bincount(classes), np.bincount(groups)
    members = classes[np.argsort(groups, kind="stable")]
    ends = np.cumsum(group_sizes)
    shuffled = permute(stream, np.arange(len(ends)), len(ends))
    # How much of all pictures, and of each class, each part has so far.
    overall, by_class = np.zeros(len(quotas)), np.zeros((len(class_sizes), len(quotas)))
    parts = np.zeros(len(ends), np.int64)
    for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")].tolist():
        own = members[ends[group] - group_sizes[group] : ends[group]]
        weight = len(own) / len(classes)
        # Unlike `sum`, this adds in a fixed order, so that every machine breaks ties alike.
        in_classes = np.add.accumulate(by_class[own])[-1] / len(own)
        part = parts[group] = np.argmin((overall + weight / 2 + in_classes) / quotas)
        overall[part] += weight
        np.add.at(by_class[:, part], own, 1 / class_sizes[own])
    return parts[groups]

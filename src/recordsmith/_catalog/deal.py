"""Dealing pictures into train or its folds, and holdouts: stratified, and with groups whole.

The *parts* are numbered from 0, the training ones first. Groups of several pictures are placed one
by one, and single pictures then fill each part up to its share of each stratum.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Pictures
from recordsmith._random import key, permute
from recordsmith._sample.keys import TARGET

Holdouts = Sequence[tuple[str, float]]
FREE = -1
"""A row with this in place of a part has not been dealt yet."""
_QUANTILES = 20
_LEAST_OF_SHARE, _MOST_OF_SHARE = 0.9, 1.1


@dataclass(frozen=True)
class Shares:
    """The parts that `train` is dealt into."""

    holdouts: Holdouts = ()
    folds: int | None = None

    @property
    def training(self) -> list[str]:
        return [f"fold{fold}" for fold in range(self.folds)] if self.folds else ["train"]

    @property
    def names(self) -> list[str]:
        """Name the parts, which are none if `train` is not divided."""
        divided = self.holdouts or self.folds
        return self.training + [name for name, _ in self.holdouts] if divided else []

    @property
    def quotas(self) -> list[float]:
        held, training = [share for _, share in self.holdouts], self.folds or 1
        return [(1 - sum(held)) / training] * training + held


@dataclass(frozen=True)
class _Balance:
    """What each part should have its share of."""

    strata: Ints
    """The stratum of each row. Like strata have neighbouring numbers."""
    rows: Ints
    traits: Ints
    """Row `rows[i]` has the trait `traits[i]`: a class, having none, or a range of targets."""
    classes: int
    """The traits below this number are classes."""

    @classmethod
    def of(cls, pictures: Pictures) -> Self:
        rows = np.arange(len(pictures))
        if pictures.labels is None:
            strata, traits, classes = np.zeros_like(rows), np.zeros_like(rows), 0
        elif pictures.label_sets is None:
            strata = traits = _numbered(pictures.labels)
            classes = int(strata.max()) + 1
        else:
            lists = pictures.label_lists()
            uses = Counter(label for labels in lists for label in labels)
            ranks = {label: at for at, label in enumerate(sorted(uses, key=lambda n: (uses[n], n)))}
            classes = len(ranks)
            rarest_first = {
                own: sorted(map(ranks.__getitem__, own)) or [classes] for own in {*lists}
            }
            numbers = {
                own: n for n, own in enumerate(sorted(rarest_first, key=rarest_first.__getitem__))
            }
            strata = np.array([numbers[own] for own in lists], np.int64)
            rows = np.repeat(rows, [len(rarest_first[own]) for own in lists])
            traits = np.array([rank for own in lists for rank in rarest_first[own]], np.int64)
        if TARGET in pictures.kept:
            ranges = _quantiles(pictures)
            strata = _numbered(strata * _QUANTILES + ranges)
            rows = np.concatenate([rows, np.arange(len(pictures))])
            traits = np.concatenate([traits, classes + 1 + ranges])
        return cls(strata, rows, traits, classes)


def deal(pictures: Pictures, leaders: Ints, shares: Shares, seed: int, settled: Ints) -> Ints:
    """Give each row its part. `leaders` has the first row of each row's group.

    `settled` has the part that each row must stay in, or `FREE`, and agrees within each group.
    """
    count, balance = len(pictures), _Balance.of(pictures)
    sizes = np.bincount(leaders, minlength=count)
    shuffled = permute(key(seed, "partition"), np.arange(count), count)
    waiting = shuffled[(sizes[shuffled] > 0) & (settled[shuffled] == FREE)]
    waiting = waiting[np.argsort(-sizes[waiting], kind="stable")]
    for_training = _kept_for_training(balance, leaders, waiting, shares, settled)
    if _holdouts_fall_short(pictures, balance, for_training & (sizes == 1), shares):
        for_training &= sizes > 1
    groups, singles = waiting[sizes[waiting] > 1], waiting[sizes[waiting] == 1]
    parts = _place_groups(balance, leaders, groups, for_training, shares, settled)
    _fill(parts, balance.strata, singles, for_training, shares)
    return parts


def _kept_for_training(
    balance: _Balance, leaders: Ints, waiting: Ints, shares: Shares, settled: Ints
) -> np.ndarray:
    """Mark the first waiting group of each class that training lacks, which no holdout may take."""
    places = np.full(len(leaders), len(waiting))
    places[waiting] = np.arange(len(waiting))
    first = np.full(balance.traits.max() + 1, len(waiting))
    np.minimum.at(first, balance.traits, places[leaders[balance.rows]])
    trained_on = (settled != FREE) & (settled < len(shares.training))
    first[balance.traits[trained_on[balance.rows]]] = len(waiting)
    first, kept = first[: balance.classes], np.zeros(len(leaders), bool)
    kept[waiting[first[first < len(waiting)]]] = bool(shares.holdouts)
    return kept


def _holdouts_fall_short(
    pictures: Pictures, balance: _Balance, kept: np.ndarray, shares: Shares
) -> bool:
    """Tell whether so many classes are tiny that no fair holdout leaves them all these rows."""
    share, totals = sum(share for _, share in shares.holdouts), np.bincount(balance.traits)
    if pictures.label_sets is not None:  # Rare objects share their pictures with common ones.
        return bool(np.count_nonzero(~kept) < round(share * len(kept)))
    spare = totals - np.bincount(balance.traits[kept[balance.rows]], minlength=len(totals))
    fair = np.cumsum(np.minimum(spare, share * totals)[: balance.classes + 1])[-1]
    return bool(fair < _LEAST_OF_SHARE * share * totals[: balance.classes + 1].sum() - 0.5)


def _place_groups(
    balance: _Balance,
    leaders: Ints,
    groups: Ints,
    for_training: np.ndarray,
    shares: Shares,
    settled: Ints,
) -> Ints:
    """Put each group where it fits and is most lacking, overall and in its traits."""
    if not len(groups):
        return settled.copy()
    quotas, training = np.array(shares.quotas), len(shares.training)
    weights = np.bincount(leaders) / len(leaders)
    owners, totals = leaders[balance.rows], np.bincount(balance.traits)
    traits = balance.traits[np.argsort(owners, kind="stable")]
    bounds = np.concatenate([[0], np.cumsum(np.bincount(owners))])
    # How much of all pictures, and of each trait, each part has so far.
    overall = np.bincount(settled[settled != FREE], minlength=len(quotas)) / len(leaders)
    by_trait, known = np.zeros((len(totals), len(quotas))), settled[balance.rows] != FREE
    old = balance.traits[known]
    np.add.at(by_trait, (old, settled[balance.rows][known]), 1 / totals[old])
    parts = settled.copy()
    for group in groups[np.argsort(~for_training[groups], kind="stable")].tolist():
        own, weight = traits[bounds[group] : bounds[group + 1]], weights[group]
        # Unlike `sum`, this adds in a fixed order, so that every machine breaks ties alike.
        in_traits = np.add.accumulate(by_trait[own])[-1] / len(own)
        fullness = (overall + weight / 2 + in_traits) / quotas
        overflows = overall + weight > _MOST_OF_SHARE * quotas
        choices = training if for_training[group] else len(quotas)
        part = parts[group] = np.lexsort((fullness[:choices], overflows[:choices]))[0]
        overall[part] += weight
        np.add.at(by_trait[:, part], own, 1 / totals[own])
    return parts[leaders]


def _fill(
    parts: Ints, strata: Ints, singles: Ints, for_training: np.ndarray, shares: Shares
) -> None:
    """Deal the single pictures, from the last part to the first, which takes what is left."""
    singles, quotas = singles[np.argsort(strata[singles], kind="stable")], shares.quotas
    kinds = int(strata.max()) + 1
    for part in range(len(quotas) - 1, 0, -1):
        share = quotas[part] / sum(quotas[: part + 1])
        open_to = singles if part < len(shares.training) else singles[~for_training[singles]]
        available = np.bincount(strata[open_to], minlength=kinds)
        undecided = np.bincount(strata[parts <= part], minlength=kinds)
        present = np.bincount(strata[parts == part], minlength=kinds)
        total = min(round(share * undecided.sum()) - present.sum(), len(open_to))
        taken = _apportion(total, np.clip(share * undecided - present, 0, available), available)
        ranks = np.arange(len(open_to)) - np.repeat(np.cumsum(available) - available, available)
        parts[open_to[ranks < np.repeat(taken, available)]] = part
        singles = singles[parts[singles] == FREE]
    parts[singles] = 0


def _apportion(total: int, lacking: np.ndarray, available: Ints) -> Ints:
    """Share out `total` by what each stratum lacks, and any more by what it can still give."""
    if total <= 0:
        return np.zeros_like(available)
    running = np.cumsum(lacking)
    if running[-1] >= total:
        running *= total / running[-1]
    else:
        spare = np.cumsum(available) - running
        running += spare * ((total - running[-1]) / spare[-1])
    # Rounding the running total, and not each stratum, keeps the share true for small ones.
    return np.asarray(np.diff(np.floor(running + 0.5), prepend=0), np.int64)


def _quantiles(pictures: Pictures) -> Ints:
    targets = np.array(pictures.kept[TARGET].values(), float)
    ranks: Ints = np.argsort(np.argsort(targets, kind="stable"))
    return ranks * _QUANTILES // len(ranks)


def _numbered(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]

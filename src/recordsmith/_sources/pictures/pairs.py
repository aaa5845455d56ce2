"""Keeping a picture that is in several pairs out of several splits."""

from dataclasses import replace
from itertools import chain, combinations

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.groups import with_groups_joined
from recordsmith._sources.pictures.context import Notice
from recordsmith._sources.pictures.joining import places_of
from recordsmith._text import counted


def mention_splits(source: Catalog, notice: Notice) -> None:
    """Say which of the source's own splits have no pairs, and which share second pictures."""
    firsts, seconds = {}, {}
    for name, pictures in source.splits.items():
        if pictures.partners is None:
            notice(f"{name} has no column of second pictures, so its records have only the first")
        if len(source.splits) > 1:
            firsts[name] = set(places_of(pictures.files))
            seconds[name] = set(places_of(pictures.partners) if pictures.partners else ())
    for one, other in combinations(firsts, 2):
        shared = seconds[one] & (firsts[other] | seconds[other]) | firsts[one] & seconds[other]
        if shared:
            notice(f"{one} and {other} share {counted(len(shared), 'second picture')}")


def with_pairs_grouped(source: Catalog) -> Catalog:
    """Make one group of the training rows that share a file, so that no holdout parts them."""
    train = source.splits.get("train")
    if train is None or train.partners is None:
        return source
    files = chain.from_iterable(enumerate(places_of(each)) for each in train.all_files())
    return replace(source, splits={**source.splits, "train": with_groups_joined(train, files)})

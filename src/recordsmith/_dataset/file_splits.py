"""The splits of record files that no manifest lists, as their paths tell them."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence, Set

from recordsmith._catalog.splits import (
    Purpose,
    plain_splits,
    purpose_of,
    split_in,
    split_named,
    splits_of_shards,
)

RECORD_ENDING = re.compile(r"\.(tfr|tfrec|tfrecords?|records?)(\.gz|\.z)?$", re.IGNORECASE)
_NUMBER_AND_COUNT = re.compile(r"(?<!\d)\d{1,3}[-_]\d+$")
"""Kaggle's `train07-1338` is shard 7, with 1,338 records."""


def foreign_splits(
    paths: Sequence[str], origins: Sequence[Hashable], ours: Set[Hashable]
) -> list[str]:
    """Name each file's split, given the folder or glob that it came from.

    An origin that names no split is `train`, unless it has files of `ours` too.
    """
    plain = [os.fsencode(_NUMBER_AND_COUNT.sub("0", RECORD_ENDING.sub("", p))) for p in paths]
    words = defaultdict(set)
    for path, origin in zip(plain, origins, strict=True):
        words[origin].add(split_in(path))
    # An origin with several splits is a data set. Those with one are named together, as its parts.
    data_sets = defaultdict(list)
    for row, origin in enumerate(origins):
        if any(words[origin]):
            data_sets[origin if len(words[origin]) > 1 else None].append(row)
    names = ["other" if origin in ours else "train" for origin in origins]
    for rows in data_sets.values():
        splits = splits_of_shards(plain[row] for row in rows)
        in_parts = "train" not in splits.values()  # as with `train_cat` and `train_dog`
        for row in rows:
            name = splits.get(plain[row], names[row])
            names[row] = "train" if in_parts and _is_training(name) else name
    return names


def may_name_a_split(folder: str) -> bool:
    """Tell `test_a` and `raw_test` from a folder such as `my_test_run`."""
    name = os.fsencode(folder)
    return bool(split_named(name) or plain_splits([name]))


def _is_training(split: str) -> bool:
    purposes = map(purpose_of, re.split(r"[-_]", split))
    return split_in(split.encode()) == "train" and Purpose.EXTRA not in purposes

"""A split's digits in order of class, which the recipes that pair or sort them share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recordsmith._arrays import Ints


@dataclass(frozen=True)
class ByClass:
    """A class's *place* is its rank among the classes that the split has."""

    rows: Ints
    """By ascending class, and in source order within one."""
    classes: Ints
    starts: Ints
    counts: Ints
    """By place: the label, where its digits start in `rows`, and how many there are."""
    places: Ints
    """By source row."""

    @classmethod
    def of(cls, labels: Ints) -> Self:
        classes, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
        rows = np.argsort(labels, kind="stable")
        return cls(rows, classes, np.cumsum(counts) - counts, counts, places)

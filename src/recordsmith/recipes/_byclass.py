"""A split's digits in order of class, which the recipes that pair or sort them share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recordsmith._arrays import Ints


@dataclass(frozen=True)
class ByClass:
    """A class's *rank* is its position among the classes that the split has."""

    rows: Ints
    """These are sorted by class, and are in source order within one."""
    classes: Ints
    starts: Ints
    counts: Ints
    """For each rank, these three give the label, its start in `rows` and its count."""
    ranks: Ints
    """Each source row's class has this rank."""

    @classmethod
    def of(cls, labels: Ints) -> Self:
        classes, ranks, counts = np.unique(labels, return_inverse=True, return_counts=True)
        rows = np.argsort(labels, kind="stable")
        return cls(rows, classes, np.cumsum(counts) - counts, counts, ranks)

"""Faults that a writer repeats in many records: the first few are listed, and the rest counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from recordsmith._text import counted
from recordsmith._tools.verify.result import Problem

_MOST_LISTED = 3


@dataclass
class Repeats:
    """The faults of one file, by their cause."""

    first: dict[str, list[Problem]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, cause: str, problem: Problem) -> None:
        self.counts[cause] += 1
        if self.counts[cause] <= _MOST_LISTED:
            self.first.setdefault(cause, []).append(problem)


def summed_up(files: Sequence[Repeats], shown: str) -> Iterator[Problem]:
    """List the first faults of each cause in a data set, which is called `shown`."""
    for cause in dict.fromkeys(cause for file in files for cause in file.first):
        having = [file for file in files if cause in file.first]
        yield from [problem for file in having for problem in file.first[cause]][:_MOST_LISTED]
        if (total := sum(file.counts[cause] for file in having)) > _MOST_LISTED:
            where = f", in {len(having):,} files" if len(having) > 1 else ""
            yield Problem(shown, f"in all, {counted(total, 'record')} with {cause}{where}")

"""Doubts: reasons to stop before writing, because a source can be read in more than one way.

The modules of this package only look, and raise a `Doubt` or do nothing. A reader raises one itself
only where it has no reading to go on with. Otherwise it hands a `Check` over with its result.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from recordsmith._errors import Error

Changes = Mapping[str, Any]
"""New values for some of a recipe's options."""
Check = Callable[[], None]
"""Looks at what a reader has found, once the source is read, and may raise a `Doubt`."""


class Reading(NamedTuple):
    """One way to understand a source, for which a command is printed."""

    purpose: str
    """The start of a sentence, such as "To take them as the classes"."""
    alternatives: Sequence[Changes]
    """The first of these changes that works in a trial is the one that is printed."""


class Doubt(Error):
    """A problem that other options would solve. Its message gets a command for each reading."""

    def __init__(
        self, problem: str, purpose: str, *alternatives: Changes, guess: bool = False
    ) -> None:
        """A `guess` can work and still be wrong, so a command that builds on it says so."""
        super().__init__(problem)
        self.problem, self.guess = problem, guess
        self.readings = [Reading(purpose, alternatives)]

    def otherwise(self, purpose: str, *alternatives: Changes) -> Self:
        """Add another reading."""
        self.readings.append(Reading(purpose, alternatives))
        return self


def explained(doubt: Doubt, remedy: Callable[[Reading], str]) -> Error:
    """Word a doubt for the user. `remedy` gives a reading's sentence, or none if nothing works."""
    remedies = "\n".join(filter(None, map(remedy, doubt.readings)))
    return Error(f"{doubt.problem}. {remedies}".strip())


def doubt_of(problem: str, readings: Mapping[str, Changes], *, guess: bool = False) -> Doubt:
    """`readings` has the changes for each purpose."""
    (purpose, changes), *others = readings.items()
    doubt = Doubt(problem, purpose, changes, guess=guess)
    for purpose, changes in others:
        doubt.otherwise(purpose, changes)
    return doubt

"""Making a doubt of any number of readings."""

from collections.abc import Mapping

from recordsmith._catalog.doubts import Changes, Doubt


def doubt_of(problem: str, readings: Mapping[str, Changes], *, guess: bool = False) -> Doubt:
    """`readings` has the changes for each purpose."""
    (purpose, changes), *others = readings.items()
    doubt = Doubt(problem, purpose, changes, guess=guess)
    for purpose, changes in others:
        doubt.otherwise(purpose, changes)
    return doubt

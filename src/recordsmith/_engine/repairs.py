"""Counting what a recipe mended or assumed in its inputs, so that the user hears of all of it."""

from collections.abc import Mapping
from dataclasses import dataclass

_MOST_NAMED = 20


@dataclass(frozen=True)
class Repair:
    count: int
    inputs: tuple[str, ...]
    """These are the first inputs that needed it."""


Repairs = Mapping[str, Repair]
"""A key says what was done, as in "Boxes clipped to the picture"."""


def added(*parts: Repairs) -> dict[str, Repair]:
    total: dict[str, Repair] = {}
    for part in parts:
        for what, more in part.items():
            so_far = total.get(what, Repair(0, ()))
            inputs = (*so_far.inputs, *more.inputs)[:_MOST_NAMED]
            total[what] = Repair(so_far.count + more.count, inputs)
    return dict(sorted(total.items()))

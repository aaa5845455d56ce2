"""Joining rows into groups, which no holdout or fold may part."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Pictures


def group_leaders(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """Give each number under `count` the lowest one that some chain of links leads it to."""
    leaders = list(range(count))

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    for one, other in links:
        low, high = sorted([leader(one), leader(other)])
        leaders[high] = low
    return list(map(leader, range(count)))


def with_groups_joined(pictures: Pictures, marks: Iterable[tuple[int, object]]) -> Pictures:
    """Join the groups of the rows that share a mark. Each pair is a row and one of its marks."""
    texts = [] if pictures.groups is None else pictures.groups.tolist()
    marks = chain(marks, ((row, text) for row, text in enumerate(texts) if text))
    first_rows: dict[object, int] = {}
    links = ((row, first_rows.setdefault(mark, row)) for row, mark in marks)
    groups = group_leaders(len(pictures), links)
    if len(set(groups)) == len(groups):
        return pictures
    return replace(pictures, groups=Spans.of_strings([b"%d" % group for group in groups]))

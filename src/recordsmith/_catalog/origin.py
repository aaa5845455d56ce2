"""Matching the ids of a source's classes with a data set's labels, and with another source's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from recordsmith._catalog.classes import class_key, numbers_of
from recordsmith._sample.origin import OTHER_IDS, SAME_IDS, Origin


def in_full(origin: Origin, names: Sequence[str]) -> Origin:
    """List the id of every class of the data set, whose label is its place in `names`."""
    return replace(origin, class_ids={**numbers_of(names), **origin.class_ids})


def for_classes(origin: Origin, names: Sequence[str]) -> Origin:
    """Spell the source's classes as the data set does, and keep the ids that are no labels."""
    if not names:  # Classes without names are listed under their labels.
        return origin
    by_key = {class_key(name): id for name, id in reversed(list(origin.class_ids.items()))}
    taken, differing = set(origin.class_ids.values()), {}
    for name, label in numbers_of(names).items():
        # A class that this source lacks must not pass for the one that has its number there.
        absent = None if label in taken else label
        if (id := origin.class_ids.get(name, by_key.get(class_key(name), absent))) != label:
            differing[name] = id
    return replace(origin, class_ids=differing)


def united(origins: Iterable[Origin]) -> Origin:
    """Join the origins of a split's parts, each of which lists all the classes that it has."""
    first, *others = list(origins) or [Origin()]
    class_ids, lost = dict(first.class_ids), first.lost
    for other in (each for each in others if each != first):
        known = {class_key(name): id for name, id in class_ids.items() if id is not None}
        taken = set(known.values())
        for name, id in other.class_ids.items():
            if id is not None and known.get(class_key(name), None if id in taken else id) != id:
                lost = lost or OTHER_IDS
            if class_ids.get(name) is None:
                class_ids[name] = id
        lost = other.lost or lost or (OTHER_IDS if other.text_ids != first.text_ids else "")
    scope, *further = {each.id_scope for each in (first, *others)} - {""} or {""}
    if lost or further:
        return Origin(lost=lost or SAME_IDS)
    return replace(first, class_ids=class_ids, id_scope=scope)

"""Doubts about annotations that are not read, although they add to those that are."""

from collections import Counter
from collections.abc import Iterator, Sequence

from recordsmith._catalog.annotated.project import ONLY_CLASS, Entry, Project, Unread, real_objects
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.names import common_folder, parent, shown, suffix, text
from recordsmith._catalog.trees.selection import literal
from recordsmith._text import caseless, counted

_DROPPING = {"drop_unannotated": True, "keep_unannotated": False}
"""Pictures whose annotations are passed over must not be stored as having no objects."""


def doubt_unread(unread: Sequence[Unread], best: Project, tree: Tree) -> None:
    """Raise if a file that cannot be used has more objects than those that are read."""
    if not unread:
        return
    own = {entry.picture: entry for entry in best.entries if not entry.fault}

    def count(picture: bytes) -> int:
        # A picture without objects takes a row too.
        return max(len(real_objects(own[picture].annotation)), 1) if picture in own else 0

    missed = [
        each
        for each in unread
        if each.objects is None
        or any(n > count(picture) for picture, n in each.objects.items() if tree.admits(picture))
    ]
    if missed:
        changes = tree.excluding(name for each in missed for name in each.files)
        dropping = {**changes, **_DROPPING} if missed[0].objects else changes
        raise Doubt(missed[0].problem, "To build without it", dropping)


def doubt_other_format(best: Project, other: Project, tree: Tree) -> None:
    """Raise if the other format has pictures or objects that the best one lacks."""
    own = {entry.picture: entry for entry in best.entries}
    theirs = [entry for entry in other.entries if not entry.fault and tree.admits(entry.picture)]
    added = [entry for entry in theirs if _adds(entry, own.get(entry.picture))]
    if not added:
        return
    differ = own.keys() != {entry.picture for entry in other.entries}
    more = _DROPPING if differ else {}
    first, second = (
        [{**changes, **more} for changes in _reading_only(one, rest, tree)]
        for one, rest in ((best, other), (other, best))
    )
    raise Doubt(
        f"the source has two formats, and {other.format} adds to {best.format} for "
        f"{counted(len(added), 'picture')}, such as {shown(added[0].picture)} in "
        f"{shown(added[0].origin)}. If both count, convert them into one",
        f"To read only {best.format}",
        *first,
    ).otherwise(f"To read only {other.format}", *second)


def _adds(entry: Entry, own: Entry | None) -> bool:
    if own is None or own.fault:
        return own is None
    # A format that has only numbers or no classes at all can be compared only by its count.
    has_names = not any(n.isdecimal() or n == ONLY_CLASS for n in entry.classes | own.classes)
    theirs, ours = (
        Counter(has_names and caseless(found.name) for found in real_objects(each.annotation))
        for each in (entry, own)
    )
    return bool(theirs - ours)


def _reading_only(project: Project, other: Project, tree: Tree) -> Iterator[Changes]:
    own, theirs = (sorted({entry.origin for entry in p.entries}) for p in (project, other))
    place = own[0] if len(own) == 1 and not project.per_picture else common_folder(own)
    if not any(name.startswith(place) for name in theirs):
        yield tree.naming(place)
    if other.per_picture:
        globs = {f"{literal(parent(name))}*{text(suffix(name))}" for name in theirs}
        yield tree.context.excluding(*sorted(globs))
    else:
        yield tree.excluding(theirs)

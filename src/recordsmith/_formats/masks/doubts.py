"""Reasons to stop for masks: soft edges, a white class, ids of instances."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from recordsmith._catalog.context import SourceOptions
from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._formats.masks.kinds import AS_CLASSES, OF_INSTANCES, MaskKind
from recordsmith._formats.masks.values import WHITES, Census, ValueChanges, is_mapped, mapped_value
from recordsmith._sample.keys import IGNORE
from recordsmith._text import some

_NEAR = 10
"""A value within a tenth of black or white may be noise on it."""
_LARGE, _WIDE_GAP = 64, 8
"""Levels that are chosen to be seen are so large and so far apart. Class numbers are not."""
_MANY_LEVELS = 8
_MANY_INSTANCES = 20
_IDS_A_CLASS = 1000
"""Cityscapes and KITTI number an instance from its class times this."""


def doubt_values(
    census: Census, kinds: Sequence[set[MaskKind]], options: SourceOptions, *, named: bool
) -> None:
    """Raise if the masks' values may not be their classes. Each split has masks of some `kinds`.

    If the values are `named`, the source or the user has a name for each of them.
    """
    changes, mixed = options.map, max(kinds, key=len)
    if len(mixed) > 1 and not options.label_from and _have_one_class(census):
        titles = some(sorted(map(str, mixed)))
        raise Doubt(
            f"the masks show one class each, and are of several kinds: {titles}", *AS_CLASSES
        ).otherwise("To take all as one class", {"label_from": "values"})
    of_instances = sorted(kind for own in kinds for kind in own if kind.is_of_instances)
    is_wanted = options.masks and (of_instances or OF_INSTANCES.search(str(options.masks).encode()))
    if not (changes or is_wanted) and (of_instances or not named):
        _doubt_instances(census, str(of_instances[0]) if of_instances else None)
    if not named:
        _doubt_blurred_or_white(census, changes)


def _have_one_class(census: Census) -> bool:
    """Tell whether all masks have the same one object's value, apart from its soft edges."""
    values = [value for value in census.pixels if value]
    return len(values) < 2 or sum(map(census.is_solid, values)) < 2


def _doubt_instances(census: Census, where: str | None) -> None:
    """Stop if the values number each picture's objects. `where` has a name that says so."""
    sets = {each: each - {0, *WHITES} for each in census.masks}
    several = [each for each, own in sets.items() if max(own, default=0) > 1]
    counting = [each for each in several if len(sets[each]) == max(sets[each])]
    counts = {len(own) for own in sets.values() if own and len(own) == max(own)}
    mostly = 10 * _count(census, counting) >= 9 * _count(census, several)
    varies = len(counts) > 2 or (len(counts) > 1 and max(counts) >= _MANY_INSTANCES)
    if not several or not (where or (mostly and varies)):
        return
    values = sorted({value for own in sets.values() for value in own})
    sign = f"are {where}" if where else f"each count up from 1, some to {max(counts)}"
    problem = f"the masks {sign}, so their values seem to be single objects and not classes"
    last = IGNORE - 1 if values[-1] < IGNORE else max(values[-1], WHITES[1] - 1)
    merged = "To store all objects as one class", _map([(f"1-{last}", 1)])
    if values[-1] < _IDS_A_CLASS or (counting and mostly):
        raise Doubt(problem, *merged).otherwise("To keep them as classes", _map([("1", 1)]))
    classes = sorted({value // _IDS_A_CLASS for value in values} & set(range(1, IGNORE)))
    ranges = [(f"{n * _IDS_A_CLASS}-{(n + 1) * _IDS_A_CLASS - 1}", n) for n in classes]
    raise Doubt(problem, "To take the thousands as the class", _map(ranges)).otherwise(*merged)


def _doubt_blurred_or_white(census: Census, changes: ValueChanges) -> None:
    """Stop if 255 may be a class, or edges have values of their own. `--map` can settle either."""
    values = sorted(census.pixels)
    if not (inner := [value for value in values[:-1] if value > 0]):
        return
    top = values[-1]
    if is_mapped(top, changes) or all(is_mapped(value, changes) for value in inner):
        return
    is_white, reach = top in WHITES, top // _NEAR
    thin = [value for value in inner if not census.is_solid(value)]
    strays = [value for value in inner if is_white and value >= top - reach]
    blurred = bool(strays) or len(thin) >= max(_MANY_LEVELS, len(inner) - len(thin))

    def is_level(value: int) -> bool:
        rarest = 10 if min(value, top - value) <= reach else 100
        is_rare = blurred and rarest * census.inside[value] < census.pixels[top]
        return census.is_solid(value) and not is_rare

    levels = list(filter(is_level, inner))
    gaps = [high - low for low, high in pairwise([0, *levels])]
    spread = not levels or levels[0] >= _LARGE or (levels[-1] >= _LARGE and min(gaps) >= _WIDE_GAP)
    if not spread:
        if strays := [value for value in strays if value not in levels]:
            classes = [value for value in inner if value < _LARGE and census.is_solid(value)]
            first = strays[0] if len(thin) < _MANY_LEVELS else max(classes + levels) + 1
            problem = f"a few pixels of the masks are {_listed(strays)}, which would be classes"
            raise Doubt(problem, "To ignore them", _map([(f"{first}-{top}", IGNORE)]))
    elif inner[-1] < _LARGE:
        if is_white and census.is_solid(top):
            problem = f"the masks are black and white but for thin traces of {_listed(inner)}"
            raise _white_doubt(problem, top, _nearest([0, top]), ())
    elif blurred or (is_white and thin):
        if census.is_solid(top) or (is_white and census.is_solid(values[0])):
            problem = (
                f"the masks have the levels {_listed([0, *levels, top])}, but also soft edges or "
                f"stray pixels, such as {inner[-1]}, and each value would be a class"
            )
            purpose = "To give each pixel the nearest level, numbered from 0"
            raise Doubt(problem, purpose, _map(_nearest([0, *levels, top])))
    elif is_white:
        numbers = [(str(value), n) for n, value in enumerate(values) if value != n]
        raise _white_doubt(f"the masks hold {_listed(values)}", top, numbers, numbers[:-1])


def doubt_lost_objects(census: Census, changes: ValueChanges) -> None:
    """Stop if masks of only black and white would show no object, since 255 is ignored."""
    white = max(census.pixels, default=0)
    if white not in WHITES or is_mapped(white, changes):
        return
    numbers = {value: min(mapped_value(value, changes), IGNORE) for value in census.pixels}
    stored = {each: {numbers[value] for value in each} for each in census.masks if white in each}
    bare = _count(census, (each for each, own in stored.items() if own == {0, IGNORE}))
    with_classes = _count(census, (each for each, own in stored.items() if own - {0, IGNORE}))
    classes = set(numbers.values()) - {0, IGNORE}
    if bare and (not with_classes or (len(classes) == 1 and bare > with_classes)):
        problem = f"{bare:,} of the masks would hold only 0 and {white}"
        number = min(classes) if len(classes) == 1 else max(classes, default=0) + 1
        raise _white_doubt(problem, white, [*changes, (str(white), number)], changes)


def _white_doubt(problem: str, white: int, as_class: ValueChanges, ignored: ValueChanges) -> Doubt:
    return Doubt(
        f"{problem}, and training would ignore {white}", f"To make {white} a class", _map(as_class)
    ).otherwise("To have it ignored", _map([*ignored, (str(white), IGNORE)]))


def _nearest(levels: Sequence[int]) -> ValueChanges:
    starts = [0, *((low + high) // 2 + 1 for low, high in pairwise(levels)), levels[-1] + 1]
    return [(f"{start}-{stop - 1}", n) for n, (start, stop) in enumerate(pairwise(starts))]


def _map(changes: ValueChanges) -> Changes:
    return {"map": tuple(changes)}


def _count(census: Census, masks: Iterable[frozenset[int]]) -> int:
    return sum(census.masks[each] for each in masks)


def _listed(values: Sequence[int]) -> str:
    return some(list(map(str, values)), 8)

"""Telling whether a source's names count its classes as its masks do.

Many sets list their classes by raw ids, while their masks hold other numbers, meant for training.
"""

import re
from collections.abc import Collection, Mapping
from itertools import count

from recordsmith._catalog.classes import class_key
from recordsmith._catalog.context import SourceOptions
from recordsmith._catalog.doubts import Doubt
from recordsmith._formats.masks.class_files import mask_class_key
from recordsmith._formats.masks.kinds import TRAINING_IDS, MaskKind
from recordsmith._formats.masks.values import is_mapped, map_option
from recordsmith._sample.keys import IGNORE
from recordsmith._text import some

Names = dict[int, str]
_LANDMARKS = {7: "road", 8: "sidewalk", 26: "car"}
"""Names that have these numbers are those of Cityscapes' labelIds."""
_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
"""The labelId of each trainId. Some masks use the next trainId for all other classes."""
_UNLABELLED = re.compile(r"_*(unlabell?ed|void|ignored?)_*", re.IGNORECASE)
_MANY_CLASSES = 8
"""Fewer classes may be the first of a long table by chance."""


def names_for_masks(
    names: Names,
    columns: Mapping[str, Names],
    values: set[int],
    kinds: Collection[MaskKind],
    options: SourceOptions,
    *,
    may_be_raw: bool,
) -> Names:
    """Give the names that fit the masks' `values`, or raise if those may be numbered otherwise.

    `columns` has the names by each column of ids in the source's tables. Names that `may_be_raw`
    are from a table or list, and not from settings for training.
    """
    classes = values - {IGNORE}
    known = _cityscapes_numberings(names, classes) | dict(columns)
    fitting = {title: own for title, own in known.items() if own.keys() >= classes}
    titles = [b" ".join(kind) for kind in kinds]
    training = {title: own for title, own in fitting.items() if TRAINING_IDS.search(title.encode())}
    if all(map(TRAINING_IDS.search, titles)):
        fitting = training or fitting
    elif all(b"labelids" in title.lower() for title in titles):
        fitting = {title: own for title, own in fitting.items() if title not in training}
    readings = {tuple(mask_class_key(own[n]) for n in classes) for own in fitting.values()}
    first = next(iter(fitting.values()), names)
    # The names may unite the tables of several sources, and have numbers after those that repeat.
    if any(names.get(n) not in (name, f"{name} ({n})") for n, name in first.items()):
        names = first
    if len(readings) > 1:
        problem = f"the source numbers its classes in several ways that fit: {some(list(fitting))}"
    else:
        is_only_one = len(set(map(frozenset, known.values()))) < 2
        problem = _sign_of_renumbering(names, values) if may_be_raw and is_only_one else ""
    if not problem or any(old == str(new) != str(IGNORE) for old, new in options.map):
        return names
    if options.class_names:
        return {}
    kept = next(value for value in count() if not is_mapped(value, options.map))
    raise Doubt(
        f"{problem}. To say what the masks' values are, name them from 0 with --class-names FILE",
        f"If {some([f'{value} is {names[value]}' for value in sorted(classes)])}",
        map_option([*options.map, (str(kept), kept)]),
        guess=True,
    )


def _cityscapes_numberings(names: Names, classes: set[int]) -> dict[str, Names]:
    """Give both of Cityscapes' numberings, if the names are those of its labelIds."""
    if any(class_key(names.get(n, "")) != name for n, name in _LANDMARKS.items()):
        return {}
    training = {train_id: names.get(n, "") for train_id, n in enumerate(_LABEL_IDS)}
    others = dict.fromkeys(classes & {len(_LABEL_IDS)}, "")
    return {"Cityscapes' labelIds": names, "its trainIds": training | others}


def _sign_of_renumbering(names: Names, values: set[int]) -> str:
    """Say why the masks seem to count otherwise than the names do, if they seem to."""
    # A name such as `Label 7` says nothing that could be wrong.
    named = [n for n, name in names.items() if name and n < IGNORE and not name.endswith(str(n))]
    if not named or not (classes := values - {IGNORE}):
        return ""
    span = max(classes) + 1
    # SegNet's masks for CamVid hold 0 to 11, and CamVid's table has 32 classes.
    if _MANY_CLASSES <= len(classes) >= 0.75 * span and 2 * span <= len(named):
        return (
            f"the source names {len(named)} classes, but its masks hold only 0 to {span - 1}, so "
            "they may have numbers of their own for training"
        )
    # COCO-Stuff's masks have 255 for its class 0, and every other class one lower.
    is_doubled = {0, IGNORE} <= values and _UNLABELLED.fullmatch(names[0])
    if is_doubled and IGNORE not in names and max(named) >= span:
        return (
            f"the source calls 0 {names[0]}, but its masks hold {IGNORE} too, and never its last "
            "class, so each of their numbers may be one lower than the source says"
        )
    return ""

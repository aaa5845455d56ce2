"""Opening a source of class maps, which are its mask files or else painted from its polygons."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

from recordsmith._errors import Error
from recordsmith._sources.annotated.choice import NothingFound, Wanted
from recordsmith._sources.annotated.class_maps import MaskOptions, NoMasks, renamed, with_masks
from recordsmith._sources.annotated.mask_values import IGNORE, changed
from recordsmith._sources.annotated.objects import BACKGROUND, IGNORED
from recordsmith._sources.annotated.source import with_objects
from recordsmith._sources.annotated.table import with_classes
from recordsmith._sources.pictures.collection import Collection
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.names import shown


@dataclass(frozen=True)
class PaintedCollection(Collection):
    values: Mapping[str, int] = field(default_factory=dict)
    """Objects are painted with the value of their name, on that of `BACKGROUND`."""


def with_class_maps(
    masks: MaskOptions,
    annotations: str | None,
    renumber: bool,
    keep_unannotated: bool,
    context: Context,
) -> Collection:
    problem = None
    if not annotations:
        try:
            source = with_masks(masks, context)
        except NoMasks as error:
            problem = str(error)
        else:
            if renumber or keep_unannotated:
                flag = "--renumber" if renumber else "--keep-unannotated"
                raise Error(f"{flag} is for polygons, and the source was read as {source.layout}")
            return source
    wanted = Wanted(annotations, outlines=True)
    try:
        source = with_objects(wanted, renumber, keep_unannotated, b"Segmentation/", context)
    except NothingFound:
        if not problem:
            raise
        raise Error(
            f"{problem}, and no polygons. Name the masks' folder with --masks DIR."
        ) from None
    names = dict(enumerate(source.class_names))
    values = {
        name: changed(number, masks.changes) for number, name in names.items() if number and name
    }
    if large := [name for name, n in values.items() if n >= IGNORE and names.get(n) == name]:
        raise Error(
            f"the class {shown(large[0])} has the id {values[large[0]]}, and a class map holds up "
            f"to {IGNORE - 1}. Add --renumber, or merge classes with --map."
        )
    values |= {BACKGROUND: changed(0, masks.changes), IGNORED: changed(IGNORE, masks.changes)}
    names = renamed(names, masks.changes)
    shown_as = {number: names.get(number) or str(number) for number in range(IGNORE)}
    splits = {}
    for split, part in source.splits.items():
        numbers = [(0, *each) for each in part.label_lists()]
        sets = [frozenset(changed(n, masks.changes) for n in each) - {IGNORE} for each in numbers]
        rules = ascii([values[name.decode()] for name in part.present()])
        splits[split] = replace(with_classes(part, sets, shown_as), kept={}, rules=rules)
    class_names = [names.get(number, "") for number in range(max(names, default=-1) + 1)]
    source = replace(source, splits=splits, class_names=class_names)
    own = {each.name: getattr(source, each.name) for each in fields(Collection)}
    return PaintedCollection(**own, values=values)

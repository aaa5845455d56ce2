"""Opening a source of class maps, which are its mask files or else painted from its polygons."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.classes import BACKGROUND, IGNORED, Numbers
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._formats.masks.class_maps import renamed, with_map_classes, with_masks
from recordsmith._formats.masks.source import NoMasks
from recordsmith._formats.masks.values import IGNORE, ValueChanges, changed
from recordsmith._formats.objects import NothingFound, ObjectOptions, with_objects


@dataclass(frozen=True)
class PaintedCatalog(Catalog):
    values: Mapping[str, int] = field(default_factory=dict)
    """Objects are painted with the value of their name, on that of `BACKGROUND`."""


def with_class_maps(max_pixels: int, polygons: ObjectOptions, context: Context) -> Catalog:
    """Read the masks, unless there are none or the user has named the polygons."""
    problem = None
    if not context.options.annotations:
        try:
            source = with_masks(max_pixels, context)
        except NoMasks as error:
            problem = str(error)
        else:
            if polygons.renumber:
                raise Error(
                    f"--renumber is for polygons, and the source was read as {source.layout}"
                )
            return source
    try:
        source = with_objects(polygons, context)
    except NothingFound:
        if not problem:
            raise
        raise Error(
            f"{problem}, and no polygons. Name the masks' folder with --masks DIR."
        ) from None
    return _painted(source, context.options.map)


def _painted(source: Catalog, changes: ValueChanges) -> PaintedCatalog:
    names = dict(enumerate(source.class_names))
    values = {name: changed(number, changes) for number, name in names.items() if number and name}
    if large := [name for name, n in values.items() if n >= IGNORE and names.get(n) == name]:
        raise Error(
            f"the class {shown(large[0])} has the id {values[large[0]]}, and a class map holds up "
            f"to {IGNORE - 1}. Add --renumber, or merge classes with --map."
        )
    values |= {BACKGROUND: changed(0, changes), IGNORED: changed(IGNORE, changes)}
    splits, classes = {}, {}
    for split, part in source.splits.items():
        numbers = ({changed(n, changes) for n in (0, *each)} for each in part.label_lists())
        classes[split] = [frozenset(each - {IGNORE}) for each in numbers]
        rules = ascii([values[name.decode()] for name in part.present()])
        splits[split] = replace(part, kept={}, rules=rules)
    faults = source.faults
    if changes:  # The labels of the bad inputs may be those of no class any more.
        faults = {name: [one._replace(label=None) for one in own] for name, own in faults.items()}
    source = replace(source, splits=splits, faults=faults)
    source = with_map_classes(source, classes, renamed(names, changes))
    own = {each.name: getattr(source, each.name) for each in fields(Catalog)}
    return PaintedCatalog(**own, values=Numbers(values))

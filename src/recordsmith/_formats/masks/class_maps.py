"""Opening a source of pictures with a mask file for each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from recordsmith._catalog.annotated.table import read_each_source, with_class_sets
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.catalog import Catalog, Fault
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import shown, suffix, text
from recordsmith._errors import Error
from recordsmith._formats.masks import colours
from recordsmith._formats.masks import doubts as mask_doubts
from recordsmith._formats.masks.files import AS_CLASSES, OF_INSTANCES, MaskKind
from recordsmith._formats.masks.layers import with_numbered_layers
from recordsmith._formats.masks.scan import Scan, census_of, scanned
from recordsmith._formats.masks.settings import MaskSettings
from recordsmith._formats.masks.source import MaskSource, paired
from recordsmith._formats.masks.values import (
    IGNORE,
    STRAY,
    MaskContents,
    ValueChanges,
    ValueRule,
    changed,
)
from recordsmith._imaging import BadPicture
from recordsmith._storage.remote import SourcePath
from recordsmith._text import some

_POLYGONS_INSTEAD = "\nIf these are no masks, name the polygons with --annotations PATH."


def with_masks(max_pixels: int, context: Context) -> Catalog:
    """Give each picture its mask as the partner, and its class numbers by value as JSON."""
    options = context.options
    parts: list[MaskSource] = []
    given = colours.given_table(options.colors, options.encoding) if options.colors else None

    def read_one(path: SourcePath, context: Context) -> Catalog:
        source, part = paired(Tree.open(path, None, context), max_pixels)
        parts.append(part)
        return source

    source = read_each_source(read_one, context)
    trees, settings = [part.tree for part in parts], _one_of([part.settings for part in parts])
    problems: list[str] = []
    read: set[bytes] = set()
    table, own = None, dict[int, str]()
    if options.label_from == "folder":
        source, own = with_numbered_layers(source, _kinds_of(parts))
    else:
        table = given or colours.found_table(trees, read, problems)
    scans = {
        name: scanned(part.all_files()[1], set(table.colours if table else ()), max_pixels, context)
        for name, part in source.splits.items()
    }
    mapping = [(str(old), new) for old, new in settings.mapping.items()]
    changes = [*((old, changed(new, options.map)) for old, new in mapping), *options.map]
    masks = {each for scan in scans.values() for each in scan.areas}
    rule = ValueRule(masks, table, changes, problems, insist=bool(given))
    stated = {settings.mapping.get(value, value) for value in {*rule.values, IGNORE}} - {IGNORE}
    own = own or _of_settings(settings, stated) or rule.names
    own = own or colours.found_names(trees, stated, read)
    is_ordered = bool(rule.names) or options.label_from == "folder"
    if not (rule.goes_by_table or settings.mapping or options.label_from == "folder"):
        _refuse_doubts(parts, list(scans.values()), rule, named=_are_named(stated, own, context))
    _remark_on(rule, settings, context)
    source, classes = _numbered(source, scans, cache(rule.numbers), changed(0, options.map))
    values = {value for each in classes.values() for mask in each for value in mask}
    names = _names(own, values, settings, trees, read, is_ordered=is_ordered)
    ignored = Counter(source.ignored) - Counter(text(suffix(name)) for name in read)
    return with_map_classes(replace(source, ignored=ignored), classes, names)


def with_map_classes(
    source: Catalog, classes: Mapping[str, Sequence[frozenset[int]]], names: Mapping[int, str]
) -> Catalog:
    """Label each split's pictures with the `classes` in their maps. Some may have no name."""
    texts = {number: names.get(number) or str(number) for number in range(IGNORE)}
    return replace(
        source,
        splits={n: with_class_sets(part, classes[n], texts) for n, part in source.splits.items()},
        class_names=[names.get(number, "") for number in range(max(names, default=-1) + 1)],
    )


def renamed(names: dict[int, str], changes: ValueChanges) -> dict[int, str]:
    """Move the names as `--map` moves the values. Classes that become one share their names."""
    moved: dict[int, list[str]] = {}
    for value, name in sorted(names.items()):
        moved.setdefault(changed(value, changes), []).append(name)
    return {n: " + ".join(filter(None, each)) for n, each in moved.items() if n < IGNORE}


def _kinds_of(parts: Sequence[MaskSource]) -> set[MaskKind]:
    return {kind for part in parts for own in part.kinds for kind in own}


def _one_of(settings: Sequence[MaskSettings]) -> MaskSettings:
    first, *others = [each for each in settings if each.name] or settings
    if any((each.mapping, each.names) != (first.mapping, first.names) for each in others):
        raise Error(f"the sources' files such as {shown(first.name)} disagree on the classes")
    return first


def _of_settings(settings: MaskSettings, values: set[int]) -> dict[int, str]:
    """Return the YAML file's names. A single one is that of the object before a background."""
    names = dict(settings.names)
    if names.keys() == {0} and 1 in values:
        names = {0: "background", 1: names[0]}
    if settings.mapping and names and (missing := values - names.keys()):
        raise Error(
            f"the masks hold {min(missing)}, for which {shown(settings.name)} has neither a name "
            "nor a line in label_mapping"
        )
    return names if names.keys() >= values else {}


def _are_named(values: set[int], own: Mapping[int, str], context: Context) -> bool:
    """Tell whether the source or the user has a name for each value, and none for 255."""
    options = context.options
    if options.class_names and not options.map:
        with suppress(Error):
            given = read_names(options.class_names, list(map(str, values)), options.encoding)
            own = colours.by_value(given)
    return bool(own) and own.keys() >= values and IGNORE not in own


def _refuse_doubts(
    parts: Sequence[MaskSource], scans: Sequence[Scan], rule: ValueRule, *, named: bool
) -> None:
    options, census = parts[0].tree.context.options, census_of(scans, rule)
    changes, mixed = options.map, max((own for part in parts for own in part.kinds), key=len)
    if len(mixed) > 1 and not options.label_from and mask_doubts.have_one_class(census):
        kinds = some(sorted(map(str, mixed)))
        raise Doubt(
            f"the masks show one class each, and are of several kinds: {kinds}", *AS_CLASSES
        ).otherwise("To take all as one class", {"label_from": "values"})
    titles = [each for each in sorted(_kinds_of(parts)) if each.is_of_instances]
    is_wanted = options.masks and (titles or OF_INSTANCES.search(str(options.masks).encode()))
    if not (changes or is_wanted) and (titles or not named):
        mask_doubts.refuse_instances(census, str(titles[0]) if titles else None)
    if not named:
        mask_doubts.refuse_blurred_or_white(census, changes)
    if not rule.binary:
        mask_doubts.refuse_lost_objects(census, changes)


def _remark_on(rule: ValueRule, settings: MaskSettings, context: Context) -> None:
    if rule.binary:
        context.remark("The masks hold only black and white, which are stored as 0 and 1")
    if settings.mapping:
        context.remark(f"The values follow the label_mapping of {shown(settings.name)}")
    elif rule.unused_changes:
        context.remark(f"No mask has {some(rule.unused_changes)}, which --map names")


def _numbered(
    source: Catalog,
    scans: Mapping[str, Scan],
    numbers_of: Callable[[MaskContents], dict[int, int]],
    background: int,
) -> tuple[Catalog, dict[str, list[frozenset[int]]]]:
    """Turn the bad masks into faults. Return the others' classes too."""
    splits, classes = {}, {}
    faults = {name: list(each) for name, each in source.faults.items()}
    for split, pictures in source.splits.items():
        names, masks = (files.names.tolist() for files in pictures.all_files())
        good = {}
        for row, mask in enumerate(scans[split].rows):
            try:
                if isinstance(mask, str):
                    raise BadPicture(mask)
                good[row] = numbers_of(mask) if mask else {0: background}
            except BadPicture as error:
                faults[split].append(Fault(names[row], f"{shown(masks[row])}: {error}"))
        if good:
            annotations = np.array(list(map(msgspec.json.encode, good.values())), object)
            splits[split] = replace(pictures[np.array(list(good))], annotations=annotations)
            classes[split] = [frozenset(each.values()) - {IGNORE, STRAY} for each in good.values()]
    stray = [fault for split in source.splits if split not in splits for fault in faults.pop(split)]
    if not splits:
        lines = [f"\n  {shown(name)}  {reason}" for name, reason, _ in stray[:5]]
        raise Error(f"no mask can be used:{''.join(lines)}{_POLYGONS_INSTEAD}")
    faults[next(iter(splits))] += stray
    return replace(source, splits=splits, faults=faults), classes


def _names(
    own: dict[int, str],
    values: set[int],
    settings: MaskSettings,
    trees: Sequence[Tree],
    read: set[bytes],
    *,
    is_ordered: bool,
) -> dict[int, str]:
    """Name the stored `values`. The source's `own` names are for those before `--map`.

    If the source `is_ordered` by a table or by folders, the user's names must agree with it.
    """
    options = trees[0].context.options
    if not options.class_names:
        names = renamed(own, options.map)
        if not own and options.map:  # The source's names may fit the values once they are mapped.
            names = _of_settings(settings, values) or colours.found_names(trees, values, read)
        return names if names.keys() >= values else {}
    given = read_names(options.class_names, list(map(str, values)), options.encoding)
    names = renamed(colours.by_value(given), ())
    numbers = {name: number for number, name in names.items()}
    moves = [(str(n), numbers[name]) for n, name in own.items() if numbers.get(name, n) != n]
    if moves and is_ordered and not options.map:
        problem = f"{given.title} has the classes in another order than the source"
        raise Doubt(problem, "To store them in its order", {"map": tuple(moves)})
    if missing := values - names.keys():
        raise Error(f"{given.title} has no name for the value {min(missing)}; lines count from 0")
    return names

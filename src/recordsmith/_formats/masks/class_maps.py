"""Reading a source of class maps for a recipe: its mask files, or else polygons to be painted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from recordsmith._catalog.annotated.table import read_each_source, with_class_sets
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.classes import BACKGROUND, IGNORED, Numbers
from recordsmith._catalog.context import Context, SourceOptions
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import shown, suffix, text
from recordsmith._errors import Error
from recordsmith._formats.format import mask_formats
from recordsmith._formats.masks import MaskSource, NoMasks, no_masks
from recordsmith._formats.masks.class_files import ClassFiles, mask_class_key
from recordsmith._formats.masks.colour_tables import Disagreement
from recordsmith._formats.masks.layers import number_layers
from recordsmith._formats.masks.numberings import names_for_masks
from recordsmith._formats.masks.scan import MaskContents, MaskScan, drop_bad_masks, scan_masks
from recordsmith._formats.masks.value_doubts import doubt_values
from recordsmith._formats.masks.values import STRAY, WHITES, ValueChanges, ValueRule, mapped_value
from recordsmith._formats.objects import NothingFound, ObjectOptions, read_objects
from recordsmith._imaging import BadPicture
from recordsmith._sample.keys import IGNORE
from recordsmith._sample.origin import Origin
from recordsmith._storage.remote import SourcePath
from recordsmith._text import some

_POLYGONS_INSTEAD = "\nIf these are no masks, name the polygons with --annotations PATH."
_ValueNumbers = Mapping[str, Sequence[Mapping[int, int]]]
"""For each picture of each split, the class number of each value in its mask."""


@dataclass(frozen=True)
class PaintedCatalog(Catalog):
    """A catalog of objects whose outlines are painted into class maps."""

    values: Mapping[str, int] = field(default_factory=dict)
    """The value that the objects of each name are painted with, on that of `BACKGROUND`."""


class Classified(NamedTuple):
    """The pictures with good masks, the class of each value, and the classes' names."""

    catalog: Catalog
    numbers: _ValueNumbers
    names: Mapping[int, str]
    is_binary: bool = False
    """Whether the masks are only black and white, and white has become 1."""

    @property
    def values(self) -> list[int]:
        """The classes that the masks hold, but for 0."""
        return sorted(_classes_in(self.numbers) - {0})


def _classes_in(numbers: _ValueNumbers) -> set[int]:
    masks = chain.from_iterable(numbers.values())
    return {number for mask in masks for number in mask.values()} - {IGNORE, STRAY}


def read_class_maps(max_pixels: int, polygons: ObjectOptions, context: Context) -> Catalog:
    """Read the masks, unless there are none or the user has named the polygons."""
    problem = None
    if not context.options.annotations:
        try:
            source = _mask_catalog(max_pixels, context)
        except NoMasks as error:
            problem = str(error)
        else:
            if polygons.renumber:
                raise Error(
                    f"--renumber is for polygons, and the source was read as {source.layout}"
                )
            return source
    try:
        source = read_objects(polygons, context)
    except NothingFound:
        if not problem:
            raise
        raise Error(
            f"{problem}, and no polygons. Name the masks' folder with --masks DIR."
        ) from None
    return _plan_painting(source, context.options.map)


def find_mask_files(max_pixels: int, context: Context) -> tuple[Catalog, dict[str, MaskSource]]:
    """Give each picture its mask as the partner. Each split's own source goes by its name."""
    parts: dict[str, MaskSource] = {}

    def read(path: SourcePath, context: Context) -> Catalog:
        tree = Tree.open(path, None, context)
        for each in mask_formats():
            if part := each.read_if_detected(tree, max_pixels):
                parts[context.split or ""] = part
                return part.catalog
        raise NoMasks(no_masks(tree))

    return read_each_source(read, context), parts


def classify(
    source: Catalog, parts: Mapping[str, MaskSource], max_pixels: int, context: Context
) -> Classified:
    """Find the class of each value, by one rule for all sources or else by the classes' names."""
    try:
        return _classify(source, parts, max_pixels, context)
    except Disagreement:
        if not (joined := _join_by_name(source, parts, max_pixels, context)):
            raise
        return joined


def _mask_catalog(max_pixels: int, context: Context) -> Catalog:
    """Give each picture its mask as the partner, and its class numbers by value as JSON."""
    source, numbers, names, _ = classify(*find_mask_files(max_pixels, context), max_pixels, context)
    splits, classes = {}, {}
    for split, masks in numbers.items():
        annotations = np.array(list(map(msgspec.json.encode, masks)), object)
        splits[split] = replace(source.splits[split], annotations=annotations)
        classes[split] = [frozenset(mask.values()) - {IGNORE, STRAY} for mask in masks]
    return _with_classes(replace(source, splits=splits), classes, names)


def _classify(
    source: Catalog, parts: Mapping[str, MaskSource], max_pixels: int, context: Context
) -> Classified:
    """Read all masks, and decide on one rule for the classes of their values."""
    options, by_folder = context.options, context.options.label_from == "folder"
    kinds = [of_split for part in parts.values() for of_split in part.kinds]
    files = ClassFiles({name: (part.tree, part.settings) for name, part in parts.items()}, context)
    table = None if by_folder else files.colour_table()
    names: dict[int, str] = {}
    if by_folder:
        source, names = number_layers(source, set().union(*kinds))
    scans = {
        split: scan_masks(part.all_files()[1], table.numbers if table else (), max_pixels, context)
        for split, part in source.splits.items()
    }
    masks = {mask for scan in scans.values() for mask in scan.areas}
    mapping = files.settings.mapping
    moves = [(str(old), new) for old, new in mapping.items()]
    changes = [(old, mapped_value(new, options.map)) for old, new in moves] + list(options.map)
    rule = ValueRule(masks, table, changes, files.problems, insist=bool(options.colors))
    rule.doubt_shared_colours(masks, options.map)
    stated = {mapping.get(value, value) for value in {*rule.values, IGNORE}} - {IGNORE}
    names = names or files.yaml_names(stated)
    may_be_raw = not (names or mapping)
    names = names or rule.names or files.listed_names(stated)
    if len(parts) > 1 and not (by_folder or options.colors):
        _check_each_source(names, stated, rule, mapping, scans, parts, context)
    if mapping and names is rule.names:  # A table names the values that the files hold.
        names = _mapped_names(names, moves)
    if not (rule.colours_tell or by_folder):
        names = names_for_masks(
            names,
            files.columns if may_be_raw else {},
            stated | {IGNORE} if rule.ignores else stated,
            set().union(*kinds),
            options,
            may_be_raw=may_be_raw,
        )
    if not (rule.goes_by_table or mapping or by_folder):
        doubt_values(scans.values(), rule, kinds, options, named=_are_named(stated, names, options))
    if rule.binary:
        context.remark("The masks hold only black and white, which are stored as 0 and 1")
    if mapping:
        context.remark(f"The values follow the label_mapping of {files.settings.title}")
    elif rule.unused_changes:
        context.remark(f"No mask has {some(rule.unused_changes)}, which --map names")
    source, numbers = _number_values(source, scans, rule, options.map)
    is_ordered = bool(rule.names) or by_folder
    names = _name_values(_classes_in(numbers), names, files, options, is_ordered=is_ordered)
    ignored = Counter(source.ignored) - Counter(text(suffix(name)) for name in files.read)
    return Classified(replace(source, ignored=ignored), numbers, names, rule.binary)


def _check_each_source(
    names: Mapping[int, str],
    stated: set[int],
    rule: ValueRule,
    mapping: Mapping[int, int],
    scans: Mapping[str, MaskScan],
    parts: Mapping[str, MaskSource],
    context: Context,
) -> None:
    """Raise if a source's own files give a value in its masks another class than `names` do.

    `rule` and `mapping` read the masks of all sources together, and give the `stated` values.
    """
    quiet = replace(context, remark=lambda _: None)
    known = {value: name for value, name in names.items() if _is_name(name)}
    for split, part in parts.items():
        files = ClassFiles({split: (part.tree, part.settings)}, quiet)
        table, masks = files.colour_table(), set(scans[split].areas)
        alone = ValueRule(masks, table, (), (), insist=False) if table else rule
        pairs = {
            (files.settings.mapping.get(own, own), mapping.get(shared, shared))
            for mask in masks
            for own, shared in zip(alone.stated(mask), rule.stated(mask), strict=True)
        }
        values = {own for own, _ in pairs} - {STRAY, *WHITES}
        theirs = files.yaml_names(stated) or files.yaml_names(values)
        theirs = theirs or (table and alone.names) or files.listed_names(values)
        for own, shared in sorted(pairs):
            if shared not in stated or not _is_name(name := theirs.get(own, "")):
                continue
            if mask_class_key(known.setdefault(shared, name)) != mask_class_key(name):
                raise Disagreement(f"the source of {split}", "another", f"the class {shown(name)}")


def _is_name(name: str) -> bool:
    """Tell a class's name from a gap in a list, and from the number of a table's unnamed line."""
    return bool(name) and not name.isdecimal()


def _join_by_name(
    source: Catalog, parts: Mapping[str, MaskSource], max_pixels: int, context: Context
) -> Classified | None:
    """Read each split's source by its own files, and give the classes of one name one number.

    The numbers are those of `--class-names`, or else the first source's, which new classes follow.
    Return None if names cannot tell: a source has none, or `--map` is about the values themselves.
    """
    options = context.options
    if len(parts) < 2 or options.map:
        return None
    unnamed = replace(context, options=replace(options, class_names=None))
    alone: dict[str, Classified] = {}
    for split, part in parts.items():
        only = replace(
            source, splits={split: source.splits[split]}, faults={split: source.faults[split]}
        )
        alone[split] = read = _classify(only, {split: part}, max_pixels, unnamed)
        source = replace(source, ignored=read.catalog.ignored)
        # Beside several classes, masks of only 0 and 255 may as well show ignored pixels.
        is_unclear = read.is_binary and len(read.names) > 2
        if is_unclear or not all(
            _is_name(read.names.get(n, "")) for n in _classes_in(read.numbers)
        ):
            return None
    given = read_names(options.class_names, [], options.encoding) if options.class_names else None
    first = next(iter(alone.values()))
    names = _mapped_names(given.by_number() if given else first.names, ())
    known = {mask_class_key(name): number for number, name in reversed(names.items())}
    numbers = {}
    for split, read in alone.items():
        moves = {}
        for old, name in filter(lambda pair: _is_name(pair[1]), read.names.items()):
            if (key := mask_class_key(name)) not in known:
                if given:
                    raise Error(f"{given.title} lacks the class {shown(name)} of {split}")
                known[key] = max(names, default=-1) + 1
                names[known[key]] = name
            moves[old] = old if names.get(old) == name else known[key]
        numbers[split] = [
            {value: moves.get(n, n) for value, n in mask.items()} for mask in read.numbers[split]
        ]
    if max(names, default=0) >= IGNORE:
        raise Error(
            f"the sources' classes need ids up to {max(names)}, and {IGNORE - 1} is the most"
        )
    context.remark("The sources number their classes differently, so classes are matched by name")
    splits = {split: read.catalog.splits[split] for split, read in alone.items()}
    faults = {split: read.catalog.faults[split] for split, read in alone.items()}
    return Classified(replace(source, splits=splits, faults=faults), numbers, names)


def _number_values(
    source: Catalog, scans: Mapping[str, MaskScan], rule: ValueRule, changes: ValueChanges
) -> tuple[Catalog, _ValueNumbers]:
    """Turn the bad masks into faults, and return the class numbers of the others' values too."""

    @cache
    def numbers(mask: MaskContents | str | None) -> dict[int, int] | str:
        if not isinstance(mask, MaskContents):
            return {0: mapped_value(0, changes)} if mask is None else mask
        try:
            return rule.numbers(mask)
        except BadPicture as error:
            return str(error)

    results = {split: list(map(numbers, scan.rows)) for split, scan in scans.items()}
    return drop_bad_masks(source, results, _POLYGONS_INSTEAD)


def _are_named(values: set[int], names: Mapping[int, str], options: SourceOptions) -> bool:
    """Tell whether the source or the user has a name for each value, and none for 255."""
    if options.class_names and not options.map:
        with suppress(Error):
            given = read_names(options.class_names, list(map(str, values)), options.encoding)
            names = given.by_number()
    return bool(names) and names.keys() >= values and IGNORE not in names


def _name_values(
    values: set[int],
    own: Mapping[int, str],
    files: ClassFiles,
    options: SourceOptions,
    *,
    is_ordered: bool,
) -> dict[int, str]:
    """Name the stored `values`. The source's `own` names are for those before `--map`.

    If the source `is_ordered` by a table or by folders, the user's names must agree with it.
    """
    if not options.class_names:
        names = _mapped_names(own, options.map)
        if not own and options.map:  # The source's names may fit the values once they are mapped.
            names = files.yaml_names(values) or files.listed_names(values)
        return names if names.keys() >= values else {}
    given = read_names(options.class_names, list(map(str, values)), options.encoding)
    names = _mapped_names(given.by_number(), ())
    numbers = {name: number for number, name in names.items()}
    moves = [(str(n), numbers[name]) for n, name in own.items() if numbers.get(name, n) != n]
    if moves and is_ordered and not options.map:
        problem = f"{given.title} has the classes in another order than the source"
        raise Doubt(problem, "To store them in its order", {"map": tuple(moves)})
    if missing := values - names.keys():
        raise Error(f"{given.title} has no name for the value {min(missing)}; lines count from 0")
    return names


def _mapped_names(names: Mapping[int, str], changes: ValueChanges) -> dict[int, str]:
    """Move the names as `--map` moves the values. Classes that become one share their names."""
    moved: dict[int, list[str]] = {}
    for value, name in sorted(names.items()):
        moved.setdefault(mapped_value(value, changes), []).append(name)
    return {n: " + ".join(filter(None, each)) for n, each in moved.items() if n < IGNORE}


def _with_classes(
    source: Catalog, classes: Mapping[str, Sequence[frozenset[int]]], names: Mapping[int, str]
) -> Catalog:
    """Label each split's pictures with the `classes` in their maps. Some may have no name."""
    texts = {number: names.get(number) or str(number) for number in range(IGNORE)}
    return replace(
        source,
        splits={n: with_class_sets(part, classes[n], texts) for n, part in source.splits.items()},
        class_names=[names.get(number, "") for number in range(max(names, default=-1) + 1)],
    )


def _plan_painting(source: Catalog, changes: ValueChanges) -> PaintedCatalog:
    """Give each class of objects the value that it is painted with."""
    names = dict(enumerate(source.class_names))
    values = {
        name: mapped_value(number, changes) for number, name in names.items() if number and name
    }
    if large := [name for name, n in values.items() if n >= IGNORE and names.get(n) == name]:
        raise Error(
            f"the class {shown(large[0])} has the id {values[large[0]]}, and a class map holds up "
            f"to {IGNORE - 1}. Add --renumber, or merge classes with --map."
        )
    values |= {BACKGROUND: mapped_value(0, changes), IGNORED: mapped_value(IGNORE, changes)}
    splits, classes = {}, {}
    for split, part in source.splits.items():
        numbers = ({mapped_value(n, changes) for n in (0, *each)} for each in part.label_lists())
        classes[split] = [frozenset(each - {IGNORE}) for each in numbers]
        rules = ascii([values[name.decode()] for name in part.present()])
        splits[split] = replace(part, kept={}, rules=rules, origin=Origin())
    faults = source.faults
    if changes:  # The labels of the bad inputs may be those of no class any more.
        faults = {name: [one._replace(label=None) for one in own] for name, own in faults.items()}
    source = replace(source, splits=splits, faults=faults)
    source = _with_classes(source, classes, _mapped_names(names, changes))
    inherited = {each.name: getattr(source, each.name) for each in fields(Catalog)}
    return PaintedCatalog(**inherited, values=Numbers(values))

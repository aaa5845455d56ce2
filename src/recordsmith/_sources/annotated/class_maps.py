"""Opening a source of pictures with a mask file for each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import msgspec
import numpy as np

from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.names import shown, suffix, text
from recordsmith._errors import Error
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._sources.annotated import colours
from recordsmith._sources.annotated.choice import origins
from recordsmith._sources.annotated.documents import LARGEST_AHEAD
from recordsmith._sources.annotated.mask_files import find_masks, pair_masks
from recordsmith._sources.annotated.mask_values import (
    IGNORE,
    MaskContents,
    ValueChanges,
    ValueRule,
    changed,
)
from recordsmith._sources.annotated.objects import Entry, Project
from recordsmith._sources.annotated.splits import from_lists, into_splits, with_splits_of
from recordsmith._sources.annotated.table import collect, each_source, with_class_sets
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.annotated.unannotated import ask_about, unannotated
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.namesfile import read_names
from recordsmith._storage.files import Files
from recordsmith._storage.remote import SourcePath, source_path
from recordsmith._text import counted, some
from recordsmith._threads import ordered_map

_MASKS_A_TASK = 32
_POLYGONS_INSTEAD = "\nIf these are no masks, name the polygons with --annotations PATH."


class NoMasks(Error):
    """The source has no mask files, though it may have polygons."""


@dataclass(frozen=True)
class MaskOptions:
    folder: str | None
    colours: str | None
    changes: ValueChanges
    max_pixels: int


def with_masks(options: MaskOptions, context: Context) -> Catalog:
    """Give each picture its mask as the partner, and its class numbers by value as JSON."""
    trees: list[Tree] = []
    given = options.colours and colours.given_table(options.colours, context.options.encoding)

    def read_one(path: SourcePath, context: Context) -> Catalog:
        trees.append(tree := Tree.open(path, None, context))
        return _paired(tree, options.folder)

    source = each_source(read_one, context)
    if context.trial:
        return source
    contents = {
        name: _scan(part, options.max_pixels, context) for name, part in source.splits.items()
    }
    masks = {each for own in contents.values() for each in own if isinstance(each, MaskContents)}
    problems: list[str] = []
    read_later: set[bytes] = set()
    table = given or colours.found_table(trees, read_later, problems)
    rule = ValueRule(masks, table or None, options.changes, problems, insist=bool(given))
    _mention_doubts(source, contents, rule, context)
    source, classes = _numbered(source, contents, cache(rule.numbers))
    values = {value for own in classes.values() for each in own for value in each}
    names = _names(rule, values, trees, options.changes, read_later)
    ignored = Counter(source.ignored) - Counter(text(suffix(name)) for name in read_later)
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


def _mention_doubts(
    source: Catalog,
    contents: dict[str, list[MaskContents | str]],
    rule: ValueRule,
    context: Context,
) -> None:
    if rule.binary:
        context.notice(
            "the masks hold only black and white, which are stored as 0 and 1, since training "
            "ignores 255. To keep it, add --map 255=255"
        )
    if rule.unused_changes:
        context.notice(f"--map changes nothing for {some(rule.unused_changes)}, which no mask has")
    doubtful = {
        each for own in contents.values() for each in set(own) if rule.may_hide_object(each)
    }
    if names := [
        name
        for split, part in source.splits.items()
        for name, mask in zip(part.all_files()[1].names.tolist(), contents[split], strict=True)
        if mask in doubtful
    ]:
        context.notice(
            f"there is only 0 and 255 in {counted(len(names), 'mask')}, such as {shown(names[0])}, "
            "but other masks have more, so 255 is to be ignored. If it is a class, add --map 255=1"
        )


def renamed(names: dict[int, str], changes: ValueChanges) -> dict[int, str]:
    """Move the names as `--map` moves the values. Classes that become one share their names."""
    moved: dict[int, list[str]] = {}
    for value, name in sorted(names.items()):
        moved.setdefault(changed(value, changes), []).append(name)
    return {n: " + ".join(filter(None, each)) for n, each in moved.items() if n < IGNORE}


def _paired(tree: Tree, folder: str | None) -> Catalog:
    files, names = tree.whole.pictures, tree.whole.pictures.names.tolist()
    if folder:
        files = tree.files_at(source_path(folder))[0]
    masks = files.names.tolist() if folder else find_masks(tree)
    inside = (
        files.root == tree.whole.pictures.root and files.archives == tree.whole.pictures.archives
    )
    pictures = sorted(set(names) - set(masks)) if inside else names
    chosen = [name for name in masks if not tree.excludes(name)]
    if not (entries := pair_masks(chosen, pictures, tree) if pictures else []):
        problem = f"found no masks for the pictures in {shown(tree.listing.path)}"
        if masks and pictures:
            problem += (
                f": no mask is named like one, as {shown(masks[0])} and {shown(pictures[0])} show"
            )
        raise (Error if folder else NoMasks)(problem)
    if not folder and all(entry.fault for entry in entries):
        raise NoMasks(f"{shown(entries[0].origin)} is {entries[0].fault}")
    project = Project("masks", entries)
    layout = f"masks in {shown(folder) if folder else origins(entries, folders=True)}"
    if lists := from_lists(tree, project, b"Segmentation/"):
        entries = with_splits_of(entries, lists)
        layout += f", with the splits of {origins(lists)}"
        project.also_read |= {entry.origin for entry in lists}
    ask_about(
        tree,
        sorted(set(unannotated(tree, entries)) & set(pictures)),
        lists,
        lacking="mask",
        may_keep=False,
    )
    rows = {name: row for row, name in enumerate(files.names.tolist())}

    def complete(table: Pictures, own: Sequence[Entry]) -> Pictures:
        partners = files[np.array([rows[entry.origin] for entry in own], np.int64)]
        return replace(table.with_labels([()] * len(own)), partners=partners)

    splits = into_splits(entries, tree)
    return collect(splits, tree, project, layout, complete)


def _scan(pictures: Pictures, max_pixels: int, context: Context) -> list[MaskContents | str]:
    """Read every mask, and return what each holds or why it is bad."""
    masks = pictures.partners
    assert masks is not None
    known: dict[MaskContents, MaskContents] = {}

    def look(file: Files) -> MaskContents | str:
        try:
            with room_for_file(int(file.sizes[0])):
                contents = MaskContents.read(next(file.read()), max_pixels)
        except BadPicture as error:
            return str(error)
        return known.setdefault(contents, contents)

    def look_from(start: int) -> list[MaskContents | str]:
        own = masks[start : start + _MASKS_A_TASK].fetching(largest=LARGEST_AHEAD)
        return [look(own[row : row + 1]) for row in range(len(own))]

    parts = ordered_map(look_from, range(0, len(masks), _MASKS_A_TASK), context.workers)
    return [each for part in parts for each in part]


def _numbered(
    source: Catalog,
    contents: dict[str, list[MaskContents | str]],
    numbers_of: Callable[[MaskContents], dict[int, int]],
) -> tuple[Catalog, dict[str, list[frozenset[int]]]]:
    """Turn the bad masks into faults. Return the others' classes too."""
    splits, classes = {}, {}
    faults = {name: list(each) for name, each in source.faults.items()}
    for split, pictures in source.splits.items():
        names, masks = (files.names.tolist() for files in pictures.all_files())
        good = {}
        for row, mask in enumerate(contents[split]):
            try:
                if isinstance(mask, str):
                    raise BadPicture(mask)
                good[row] = numbers_of(mask)
            except BadPicture as error:
                faults[split].append(Fault(names[row], f"{shown(masks[row])}: {error}"))
        if good:
            annotations = np.array(list(map(msgspec.json.encode, good.values())), object)
            splits[split] = replace(pictures[np.array(list(good))], annotations=annotations)
            classes[split] = [frozenset(each.values()) - {IGNORE} for each in good.values()]
    stray = [fault for split in source.splits if split not in splits for fault in faults.pop(split)]
    if not splits:
        lines = [f"\n  {shown(name)}  {reason}" for name, reason, _ in stray[:5]]
        raise Error(f"no mask can be used:{''.join(lines)}{_POLYGONS_INSTEAD}")
    faults[next(iter(splits))] += stray
    return replace(source, splits=splits, faults=faults), classes


def _names(
    rule: ValueRule,
    values: set[int],
    trees: Sequence[Tree],
    changes: ValueChanges,
    read: set[bytes],
) -> dict[int, str]:
    """The user's names are for the values after `--map`, and the source's for those before."""
    options, own = trees[0].context.options, rule.names
    if not options.class_names:
        names = renamed(own or colours.found_names(trees, rule.values, read), changes)
        return names if names.keys() >= values else {}
    given = read_names(options.class_names, list(map(str, values)), options.encoding)
    names = renamed(colours.by_value(given), ())
    if missing := values - names.keys():
        raise Error(f"{given.title} has no name for the value {min(missing)}; lines count from 0")
    numbers = {name: number for number, name in names.items()}
    if moves := [
        f"--map {value}={numbers[name]}"
        for value, name in own.items()
        if name in numbers and numbers[name] != changed(value, changes) and not changes
    ]:
        raise Error(
            f"{given.title} has the classes in another order than the table of colours. To store "
            f"them in its order, add {' '.join(moves)}"
        )
    return names

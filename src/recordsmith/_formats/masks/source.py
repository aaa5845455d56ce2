"""Reading one source of pictures and masks by its paths."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from recordsmith._catalog.annotated.finder import is_drawing, mask_folder
from recordsmith._catalog.annotated.project import Entry, Project, name_origins
from recordsmith._catalog.annotated.splits import read_split_lists, sort_into_splits, with_splits_of
from recordsmith._catalog.annotated.table import make_catalog
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.annotated.unannotated import find_unannotated, keep_or_drop
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.names import parent, shown, stem
from recordsmith._catalog.splits import split_in
from recordsmith._errors import Error
from recordsmith._formats.masks.files import MaskKind, pair_masks
from recordsmith._formats.masks.folders import find_masks
from recordsmith._formats.masks.layers import Layer, partners
from recordsmith._formats.masks.settings import MaskSettings, read_settings
from recordsmith._storage.files import Files
from recordsmith._storage.remote import source_path
from recordsmith._text import counted

_VOC_FOLDERS = (b"SegmentationClass", b"SegmentationObject")


class NoMasks(Error):
    """The source has no mask files, though it may have polygons."""


class MaskSource(NamedTuple):
    """What the paths of one source say about its masks."""

    tree: Tree
    settings: MaskSettings
    kinds: Sequence[set[MaskKind]]
    """Each split has masks of these kinds."""


def paired(tree: Tree, max_pixels: int) -> tuple[Catalog, MaskSource]:
    options, settings = tree.context.options, read_settings(tree)
    files, masks, pictures = _masks_and_pictures(tree, settings, max_pixels)
    chosen = [name for name in masks if not tree.excludes(name)]
    kinds = pair_masks(chosen, pictures, tree) if pictures else {}
    is_named = options.masks or settings.folder
    if not (entries := [entry for own in kinds.values() for entry in own]):
        problem = f"found no masks for the pictures in {shown(tree.listing.path)}"
        if masks and pictures:
            problem += (
                f": no mask is named like one, as {shown(masks[0])} and {shown(pictures[0])} show"
            )
        elif settings.folder and not options.masks:
            problem += f": {shown(settings.name)} names the folder {shown(settings.folder)}"
        raise (Error if is_named else NoMasks)(problem)
    if not is_named and all(entry.fault for entry in entries):
        raise NoMasks(f"{shown(entries[0].origin)} is {entries[0].fault}")
    project = Project("masks", entries)
    layout = (
        f"masks in {shown(options.masks) if options.masks else name_origins(entries, folders=True)}"
    )
    lists = settings.listed(tree, project) or read_split_lists(tree, project, b"Segmentation/")
    if lists:
        layout += f", with the splits of {name_origins(lists)}"
        project.also_read |= {entry.origin for entry in lists}

    rows = {name: row for row, name in enumerate(files.names.tolist())}
    layers: dict[bytes, list[Layer]] = defaultdict(list)
    for kind, own in kinds.items():
        for entry in own:
            layers[entry.picture].append((rows[entry.origin], kind))
    bare = _without_masks(tree, [name for name in pictures if name not in layers], kinds, lists)
    kept = keep_or_drop(bare, lists, tree, "mask")
    entries = [
        *{entry.picture: entry for entry in entries}.values(),
        *(Entry(n, b"") for n in kept),
    ]
    if options.label_from == "folder" and any(split_in(kind.folder) for kind in kinds):
        entries = [entry._replace(origin=b"") for entry in entries]  # `train` is a class here.
    splits = sort_into_splits(with_splits_of(entries, lists), tree)

    def complete(table: Pictures, own: Sequence[Entry]) -> Pictures:
        as_classes = options.label_from == "folder"
        masks = partners(files, [layers[e.picture] for e in own], max_pixels, as_classes=as_classes)
        return replace(table.with_labels([()] * len(own)), partners=masks)

    used = [
        {kind for entry in own if not entry.fault for _, kind in layers[entry.picture]}
        for own in splits.values()
    ]
    return make_catalog(splits, tree, project, layout, complete), MaskSource(tree, settings, used)


def _masks_and_pictures(
    tree: Tree, settings: MaskSettings, max_pixels: int
) -> tuple[Files, list[bytes], list[bytes]]:
    """Return a table that holds the masks, their names, and the names of the pictures."""
    files, found = tree.whole.pictures, find_masks(tree, max_pixels)
    names, masks, others = files.names.tolist(), found, set(found)
    if folder := tree.context.options.masks:
        files = tree.files_at(source_path(str(folder)))[0]
        masks = files.names.tolist()
        whole = tree.whole.pictures
        others.update(masks if (files.root, files.archives) == (whole.root, whole.archives) else ())
    elif settings.folder:
        masks = list(filter(settings.holds_mask, names))
        others.update(masks)
    pictures = [name for name in names if name not in others]
    plain = [n for n in pictures if mask_folder(parent(n)) or not is_drawing(parent(n))]
    return files, masks, plain or pictures


def _without_masks(
    tree: Tree,
    pictures: Sequence[bytes],
    kinds: Mapping[MaskKind, Sequence[Entry]],
    lists: Sequence[Entry],
) -> list[bytes]:
    """Return those of the `pictures`, which have no mask, that may be expected to have one."""
    entries = [entry for own in kinds.values() for entry in own]
    expected = {*find_unannotated(tree, entries), *(entry.picture for entry in lists)}
    bare = [name for name in pictures if name in expected and tree.admits(name)]
    # Pascal VOC has boxes for all of its pictures, and masks for only some.
    if not lists and all(kind.folder.endswith(_VOC_FOLDERS) for kind in kinds):
        boxed = set(map(stem, tree.side_files(b".xml")))
        if count := sum(stem(name) in boxed for name in bare):
            tree.context.remark(
                f"Left out {counted(count, 'picture')} for which VOC has only boxes"
            )
        bare = [name for name in bare if stem(name) not in boxed]
    return bare

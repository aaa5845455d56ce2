"""Reading splits and classes from the way that folders are laid out."""

from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.names import shown, subfolders
from recordsmith._catalog.splits import is_split_word
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.layouts import doubts, nearby
from recordsmith._sources.pictures.layouts.splits import (
    split_folders,
    splits_in_classes,
    unwrapped,
    without_images_folder,
)
from recordsmith._sources.pictures.layouts.tiny_imagenet import tiny_imagenet_val
from recordsmith._sources.pictures.path_labels import BY_FOLDER, labelled_by_path
from recordsmith._sources.pictures.trees.folder import Folder, faults_by_split
from recordsmith._sources.pictures.trees.listing import Listing, count_suffixes


def read_folders(listing: Listing, context: Context) -> Catalog:
    rule, whole = context.options.label_from, Folder(b"", listing.pictures)
    top = whole if rule == "top" else unwrapped(whole, context.classes)
    doubts.mention_encoding(listing, context)
    lists = [] if rule else nearby.find_lists(listing)
    if not rule:
        doubts.refuse_masks(listing, context)
        nearby.refuse_false_classes(listing, lists, whole, top, context)
    if rule in (None, *BY_FOLDER):
        top.refuse_mixture()
    if top is not whole:
        context.notice(f"only {shown(top.path)} holds pictures, so it is taken as the source")

    named = _splits(listing, top, context)
    folders = named or {context.default_split.decode(): top}
    folders = {split: without_images_folder(folder) for split, folder in folders.items()}
    classes = frozenset(
        name
        for folder in folders.values()
        if folder.folders
        for name in (*folder.folders, *subfolders(listing.folders, folder.path))
    )
    by_path = rule not in (None, "top")
    layout = "class folders" if classes and not by_path else "pictures"
    faults = faults_by_split(listing.faults, folders)
    if inside := None if named or context.split else splits_in_classes(listing, top, context):
        splits, folders = inside, dict.fromkeys(inside, top)
        layout, faults = "folders of splits in each class", faults_by_split(listing.faults, folders)
    elif by_path:
        splits = {split: Pictures(folder.files) for split, folder in folders.items()}
    else:
        splits = {s: tiny_imagenet_val(listing, f) or f.by_class() for s, f in folders.items()}
    layout += " in a folder for each split" if named else ""
    ignored = count_suffixes(listing.others)
    source = Catalog(splits, faults, layout, ignored, classes)

    first = next(iter(folders.values()))
    nearby.mention_lists(listing, lists, top, first, context)
    if not rule and not inside:
        doubts.mention_other_labels(listing, first, context)
    nearby.mention_unread(listing, lists, context)
    if rule and by_path:
        return labelled_by_path(source, rule, {s: len(f.path) for s, f in folders.items()})
    return source


def _splits(listing: Listing, top: Folder, context: Context) -> dict[str, Folder] | None:
    """Return each split's folder of classes or pictures, if the source has folders of splits."""
    if top.loose or (context.split and not all(is_split_word(name) for name in top.folders)):
        return None
    if not (folders := split_folders(top, context)):
        return None
    for name in subfolders(listing.folders, top.path):
        if is_split_word(name) and name not in top.folders:
            context.notice(f"{shown(name)}/ holds no pictures, so it is no split")
    if context.options.label_from == "top":
        return folders
    classes = {name for each in folders.values() if len(each.folders) > 1 for name in each.folders}
    classes = classes or set(unwrapped(next(iter(folders.values()))).folders)
    inner = {split: unwrapped(folder, classes) for split, folder in folders.items()}
    for split in (split for split in folders if inner[split] is not folders[split]):
        context.notice(f"the classes of {split} are the folders in {shown(inner[split].path)}")
    return inner

"""Reading splits and classes from the way that folders are laid out."""

import re
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Collection
from recordsmith._sources.pictures.listing import Listing, count_suffixes
from recordsmith._sources.pictures.names import SPLITS, base, shown, subfolders, text
from recordsmith._sources.pictures.sidecar import likeliest_list, list_command, tiny_imagenet_val
from recordsmith._sources.pictures.survey import Notice
from recordsmith._sources.pictures.tree import Folder, faults_by_split
from recordsmith._text import some

_LIKE_A_SPLIT = re.compile(
    rb"(?:\w+[-_ ])?(?:(?P<train>train(?:ing)?)|test(?:ing)?|val(?:id(?:ation)?)?)"
    rb"(?P<of>[-_ ]?(?:images?|imgs?|set|data|\d+))?",
    re.IGNORECASE,
)
_JUST_PICTURES = re.compile(rb"(?:jpe?g)?images?|imgs?", re.IGNORECASE)
# Such as images_001/ and HAM10000_images_part_2/, or 0/a/ where files are spread by their ids.
_STORAGE_FOLDER = re.compile(
    rb"(?:images?|imgs?)[-_ ]?\d*/|[^/]*(?<![a-z])(?:part|batch)[-_ ]?\d+/|[0-9a-f]/[0-9a-f]/",
    re.IGNORECASE,
)
_CLASS_AND_NUMBER = re.compile(rb"([a-z]+)\.\d+\.\w+", re.IGNORECASE)


def read_layout(listing: Listing, notice: Notice) -> Collection:
    listing.require_pictures()
    top = Folder(b"", listing.pictures)
    top.refuse_mixture()
    table = likeliest_list(listing, top)

    if top.folders and all(name.lower() in SPLITS for name in top.folders):
        folders = _split_folders(top)
        for name in subfolders(listing.folders, b""):
            if name.lower() in SPLITS and name not in top.folders:
                notice(f"{shown(name)}/ holds no pictures, so it is no split")
    else:
        _refuse_false_classes(listing.path, top, table)
        folders = {"train": top}

    folders = {split: _without_wrapper(folder) for split, folder in folders.items()}
    splits = {
        split: tiny_imagenet_val(listing, folder) or folder.by_class()
        for split, folder in folders.items()
    }
    first = next(iter(folders.values()))
    if table:
        if any(
            _STORAGE_FOLDER.match(each.first(), len(first.path)) for each in first.folders.values()
        ):
            raise _labels_in_list(listing.path, table, top)
        result = "their folders' names as" if first.folders else "no"
        notice(
            f"the pictures get {result} labels. If {shown(table)} holds the right ones, run: "
            + list_command(listing.path, table, top)
        )
    elif not first.folders:
        _mention_classes_in_names(first, notice)
    for folder in folders.values():
        if len(folder.folders) == 1 and (only := next(iter(folder.folders.values()))).folders:
            notice(
                f"{shown(only.path)} is one class, with the folders in it "
                f"({some(list(map(text, only.folders)), 3)}). If those are the classes, give it "
                "as the source"
            )
    classes = frozenset(
        name
        for folder in folders.values()
        if folder.folders
        for name in (*folder.folders, *subfolders(listing.folders, folder.path))
    )
    faults = faults_by_split(listing.faults, folders)
    return Collection(splits, faults, count_suffixes(listing.others), classes)


def _split_folders(top: Folder) -> dict[str, Folder]:
    folders: dict[str, Folder] = {}
    for name in sorted(top.folders, key=lambda name: SPLITS.index(name.lower())):
        split, folder = name.lower().decode(), top.folders[name]
        if split in folders:
            raise Error(
                f"{shown(folders[split].path)} and {shown(folder.path)} would both be the split "
                f"{split}. Merge them, or move one away."
            )
        # Unpacking `train.zip` into a folder of its own gives `train/train/`.
        if not folder.loose and list(folder.folders) == [name]:
            folder = folder.folders[name]
        folders[split] = folder
    return folders


def _without_wrapper(folder: Folder) -> Folder:
    """Step into a lone `images/`, which is not a class."""
    if len(folder.folders) == 1 and not folder.loose:
        ((name, only),) = folder.folders.items()
        if _JUST_PICTURES.fullmatch(name) and not only.folders:
            return only
    return folder


def _mention_classes_in_names(folder: Folder, notice: Notice) -> None:
    names = folder.files.names[:1].tolist() + folder.files.names[len(folder.files) - 1 :].tolist()
    first, last = (_CLASS_AND_NUMBER.fullmatch(base(name)) for name in names)
    if first and last and first[1] != last[1]:
        notice(
            f"the pictures get no labels from names like {shown(first[0])} and {shown(last[0])}. "
            "Move them into a folder for each class, or give a CSV list of paths and labels"
        )


def _refuse_false_classes(source: Path, top: Folder, table: bytes | None) -> None:
    """Raise if the folders look like splits. `train` alone may be a class of vehicle."""
    alike = {name: match for name in top.folders if (match := _LIKE_A_SPLIT.fullmatch(name))}
    training = [name for name, match in alike.items() if match["train"]]
    both_kinds = 0 < len(training) < len(alike)
    if table and (both_kinds or len(top.folders) == 1 or any(alike[t]["of"] for t in training)):
        raise _labels_in_list(source, table, top)
    nested = any(name.lower() in SPLITS and not top.folders[name].loose for name in top.folders)
    if both_kinds or nested:
        listed = some([text(name) + "/" for name in top.folders])
        odd = some([text(name) + "/" for name in top.folders if name.lower() not in SPLITS])
        raise Error(
            f"the source holds {listed}, which look like splits, but a split is named train, val, "
            f"valid, validation or test. Rename {odd} or move that away. If they are classes, "
            "give a CSV list of paths and labels."
        )


def _labels_in_list(source: Path, table: bytes, top: Folder) -> Error:
    listed = some([text(name) + "/" for name in top.folders])
    return Error(
        f"{shown(table)} lies beside {listed}, so the labels seem to be in that list, not in "
        f"the folders' names. Run:\n  {list_command(source, table, top)}\n"
        "For pictures without labels, give their own folder as the source. If the folders are "
        "the classes, move the list away."
    )

"""Reading splits and classes from the way that folders are laid out."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Collection
from recordsmith._sources.pictures.listing import Listing, by_suffix, inside
from recordsmith._sources.pictures.names import SPLITS, is_table, shown, text
from recordsmith._sources.pictures.tree import Folder, faults_by_split
from recordsmith._text import some

_LIKE_A_SPLIT = re.compile(
    rb"(?:\w+[-_ ])?(?:(?P<train>train(?:ing)?)|test(?:ing)?|val(?:id(?:ation)?)?)"
    rb"(?P<of>[-_ ]?(?:images?|imgs?|set|data|\d+))?",
    re.IGNORECASE,
)


def read_layout(listing: Listing, notice: Callable[[str], None]) -> Collection:
    listing.require_pictures()
    top = Folder(b"", listing.pictures)
    top.refuse_mixture()
    tables = [name for name in listing.others.names.tolist() if b"/" not in name and is_table(name)]
    table = min(tables, key=lambda name: (b"train" not in name.lower(), len(name)), default=None)

    if top.folders and all(name.lower() in SPLITS for name in top.folders):
        folders = _split_folders(top)
        for name in inside(listing.folders, b""):
            if name.lower() in SPLITS and name not in top.folders:
                notice(f"{shown(name)}/ holds no pictures, so it is no split")
    else:
        _refuse_false_classes(listing.path, top, table)
        folders = {"train": top}

    splits = {split: folder.by_class() for split, folder in folders.items()}
    first = next(iter(folders.values()))
    if table and not first.folders:
        notice(
            f"the pictures get no labels. If {shown(table)} holds them, run: "
            + _list_command(listing.path, table, first.path)
        )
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
        for name in (*folder.folders, *inside(listing.folders, folder.path))
    )
    faults = faults_by_split(listing.faults, folders)
    return Collection(splits, faults, by_suffix(listing.others), classes)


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


def _refuse_false_classes(source: Path, top: Folder, table: bytes | None) -> None:
    """`train` can be a vehicle, but not beside `test`, nor if it holds only folders."""
    alike = {name: match for name in top.folders if (match := _LIKE_A_SPLIT.fullmatch(name))}
    training = [name for name, match in alike.items() if match["train"]]
    both_kinds = 0 < len(training) < len(alike)
    listed = some([text(name) + "/" for name in top.folders])
    if table and (both_kinds or len(top.folders) == 1 or any(alike[t]["of"] for t in training)):
        folder = min(training or top.folders, key=lambda name: (b"im" not in name, len(name)))
        raise Error(
            f"{shown(table)} lies beside {listed}, so the labels seem to be in that list, not in "
            f"the folders' names. Run:\n  {_list_command(source, table, folder)}\n"
            "For pictures without labels, give their own folder as the source."
        )
    nested = any(name.lower() in SPLITS and not top.folders[name].loose for name in top.folders)
    if both_kinds or nested:
        odd = some([text(name) + "/" for name in top.folders if name.lower() not in SPLITS])
        raise Error(
            f"the source holds {listed}, which look like splits, but a split is named train, val, "
            f"valid, validation or test. Rename {odd} or move that away. If they are classes, "
            "give a CSV list of paths and labels."
        )


def _list_command(source: Path, table: bytes, folder: bytes) -> str:
    home = source if source.is_dir() else Path("UNPACKED")
    table_path, root = (str(home / os.fsdecode(name)) for name in (table, folder))
    command = shlex.join(
        ["recordsmith", "build", "images", table_path, "--root", root, "-o", "OUT"]
    )
    return shown(command) + ("" if home is source else "  # after unpacking the archive")

"""Finding ImageNet's two splits in the forms in which it is downloaded."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import SYNSET, base, shown
from recordsmith._catalog.trees.folder import Folder, faults_by_split
from recordsmith._catalog.trees.listing import Listing, count_suffixes, list_files
from recordsmith._errors import Error
from recordsmith._formats.imagenet.validation import WHERE_LABELS_ARE, find_labels, load_labels
from recordsmith._storage.remote import SourcePath
from recordsmith._storage.system import path_text
from recordsmith._text import counted

_FOLDERS = {
    "train": re.compile(rb"(ILSVRC2012_img_)?train", re.IGNORECASE),
    "validation": re.compile(rb"(ILSVRC2012_img_)?val(id(ation)?)?", re.IGNORECASE),
}
_TARS = {"train": b"ILSVRC2012_img_train.tar", "validation": b"ILSVRC2012_img_val.tar"}
_KAGGLE = (b"ILSVRC", b"Data", b"CLS-LOC")


def read_imagenet(
    listing: Listing, labels_path: SourcePath | None, wanted: Sequence[str] | None, context: Context
) -> Catalog:
    """Read both splits even if only one is `wanted`, since classes are numbered over both."""
    top = Folder(b"", listing.pictures)
    folders = _split_folders(top)
    tars = _split_tars(listing)
    alone = not folders and not tars
    if alone:
        listing.require_pictures()
        folders = {_split_of(top): top}
    ignored = count_suffixes(listing.others) + _outside(top, list(folders.values()), context)

    inner_faults: dict[str, Sequence[Fault]] = {}
    for split, tar in tars.items():
        if split in folders:
            context.remark(f"Read {shown(folders[split].path)}, and not {shown(tar.name)}")
            continue
        inner = list_files(tar, context)
        inner.require_pictures()
        within = Folder(b"", inner.pictures)
        folders[split] = _split_folders(within).get(split, within)
        inner_faults[split] = inner.faults
        ignored = ignored + count_suffixes(inner.others) - Counter({".tar": 1})

    splits = {split: folders[split].by_class() for split in _FOLDERS if split in folders}
    if "train" in splits and splits["train"].labels is None:
        raise Error(
            f"training pictures such as {shown(folders['train'].first())} lie in no synset's "
            "folder. Lay them out as train/SYNSET/NAME.JPEG."
        )
    if "validation" in splits and splits["validation"].labels is None:
        flat = splits.pop("validation")
        given = labels_path and load_labels(labels_path, context)
        if labels := given or find_labels(listing, alone, context):
            names = list(map(base, flat.files.names.tolist()))
            splits["validation"] = _as_if_in_folders(flat, names, labels.synsets(names, context))
        elif not splits or wanted is None or "validation" in wanted:
            raise Error(
                "the validation pictures lie in no synset folders, and there are no labels for "
                f"them. Put {WHERE_LABELS_ARE} beside them, or name it with --validation-labels."
            )
    elif labels_path:
        context.remark("No validation picture lacks a synset, so --validation-labels is not used")

    faults = faults_by_split(listing.faults, {split: folders[split] for split in splits})
    for split in faults:
        faults[split] += inner_faults.get(split, ())
    return Catalog(splits, faults, "ImageNet's folders of synsets", ignored)


def as_imagenet(source: Catalog, table: str) -> Catalog:
    names: dict[str, str] = {}
    for split, pictures in source.splits.items():
        known = [name for name, pattern in _FOLDERS.items() if pattern.fullmatch(split.encode())]
        if not known or known[0] in names or pictures.labels is None or pictures.label_sets:
            raise Error(
                f"the split {split} of {table} does not fit ImageNet's layout, which has "
                "one labelled train and one labelled validation split. Use the recipe images."
            )
        names[known[0]] = split
    return replace(
        source,
        splits={name: source.splits[split] for name, split in names.items()},
        faults={name: source.faults[split] for name, split in names.items()},
    )


def _split_folders(top: Folder) -> dict[str, Folder]:
    for name in _KAGGLE:
        top = top.folders.get(name, top)
    folders = {}
    for split, pattern in _FOLDERS.items():
        found = [folder for name, folder in top.folders.items() if pattern.fullmatch(name)]
        if len(found) > 1:
            raise Error(
                f"{shown(found[0].path)} and {shown(found[1].path)} could both be the split "
                f"{split}. Move one away."
            )
        if found:
            folders[split] = _innermost(found[0], pattern)
    return folders


def _split_of(top: Folder) -> str:
    """Tell which split it is, when the source holds only one."""
    for name, folder in top.folders.items():
        if folder.folders and not SYNSET.fullmatch(name):
            raise Error(
                f"expected train/SYNSET/NAME.JPEG and validation/SYNSET/NAME.JPEG, found "
                f"{shown(folder.first())}. Give the folder that holds train and validation."
            )
    is_validation = not top.folders or base(top.first()).startswith(b"ILSVRC2012_val_")
    return "validation" if is_validation else "train"


def _innermost(folder: Folder, pattern: re.Pattern[bytes]) -> Folder:
    """Step into the `train/train/` or `val/ILSVRC2012_img_val/` that unpacking leaves."""
    names = list(folder.folders)
    if not folder.loose and len(names) == 1 and pattern.fullmatch(names[0]):
        return folder.folders[names[0]]
    return folder


def _split_tars(listing: Listing) -> dict[str, SourcePath]:
    names = listing.others.names.tolist() if listing.path.is_dir() else []
    return {
        split: listing.path / path_text(name)
        for split, tar in _TARS.items()
        for name in names
        if base(name) == tar
    }


def _outside(top: Folder, splits: Sequence[Folder], context: Context) -> Counter[str]:
    """Report the pictures that lie in neither split, and count them by suffix."""
    paths = tuple(folder.path for folder in splits)
    if sum(len(folder.files) for folder in splits) == len(top.files):
        return Counter()
    names = top.files.names.tolist()
    rows = [row for row, name in enumerate(names) if not name.startswith(paths)]
    context.remark(
        f"Left out {counted(len(rows), 'picture')} outside the train and validation folders, such "
        f"as {shown(names[rows[0]])}"
    )
    return count_suffixes(top.files[np.array(rows, np.int64)])


def _as_if_in_folders(flat: Pictures, names: Sequence[bytes], synsets: Sequence[bytes]) -> Pictures:
    order = sorted(range(len(names)), key=lambda row: synsets[row] + b"/" + names[row])
    return flat.with_labels(synsets)[np.array(order, np.int64)]

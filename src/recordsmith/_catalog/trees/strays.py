"""Pictures that a listing would pass over: under odd names, or in an archive among the others."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import base, is_picture, shown, suffix, text, top_folder
from recordsmith._catalog.trees.builder import TARS
from recordsmith._catalog.trees.listing import Listing, list_whole, start_of
from recordsmith._catalog.trees.selection import Selection, literal
from recordsmith._errors import Error
from recordsmith._imaging.picture import format_of
from recordsmith._storage.files import Files
from recordsmith._storage.pace import pace_of
from recordsmith._storage.system import path_text
from recordsmith._text import counted, some

_READABLE_ARCHIVES = (*TARS, b".zip")
_ARCHIVES = (*_READABLE_ARCHIVES, b".7z", b".rar", b".tar.bz2", b".tar.xz", b".tar.zst")
_NO_PICTURES = frozenset(
    b".txt .json .jsonl .xml .csv .tsv .cls .yaml .md .parquet .npy .npz .mat .h5 .pt .pth .pkl "
    b".gz .dcm .mp4 .mov .avi .mkv .webm .wav .mp3 .flac .thm".split()
)
"""Files with these endings are not looked into. A `.thm` is a camera's thumbnail of a video."""
_HEAD = 64


def with_oddly_named(listing: Listing, context: Context) -> Listing:
    """Take for pictures the files that start as pictures do, such as `1` and `1.jpg_large`."""
    names, unknown = listing.others.names.tolist(), []
    selection = Selection(context.options.include, ())
    for row, name in enumerate(names):
        if (ending := suffix(name)) not in _NO_PICTURES and not name.endswith(_ARCHIVES):
            # An editor's `1.jpg.bak` or `1.jpg~` is an earlier state of `1.jpg`.
            earlier = name.rstrip(b"~") if name.endswith(b"~") else name[: -len(ending) or None]
            is_backup = earlier != name and is_picture(earlier) and listing.find(earlier)
            if base(name)[:1] != b"." and selection.includes(name) and not is_backup:
                unknown.append(row)
    found = list(compress(unknown, _are_pictures(listing.others[np.array(unknown, np.int64)])))
    if not found:
        return listing
    odd = listing.others[np.array(found)]
    example = shown(names[found[0]])
    context.remark(f"Found {counted(len(odd), 'picture')} by content alone, such as {example}")
    both = listing.pictures.names.tolist() + odd.names.tolist()
    locations = np.concatenate([listing.pictures.locations, odd.locations])
    pictures = replace(odd, names=Spans.of_strings(both), locations=locations)
    order = np.array(sorted(range(len(both)), key=both.__getitem__))
    return replace(listing.without(odd.names.tolist()), pictures=pictures[order])


def _are_pictures(files: Files) -> Iterator[bool]:
    def is_one(row: int) -> bool:
        return bool(format_of(start_of(files[row : row + 1], _HEAD)))

    return pace_of(files.root).map(is_one, range(len(files)))


def refuse_packed_pictures(listing: Listing, context: Context) -> None:
    """Raise if an archive among the pictures holds others. One that was unpacked here is fine."""
    archives = [name for name in listing.others.names.tolist() if name.endswith(_ARCHIVES)]
    if not archives:
        return
    selection = Selection(context.options.include, ())
    loose = _identities(list_whole(listing.path, context).pictures) | _identities(listing.pictures)

    def holds_more(name: bytes) -> bool:
        if listing.path.is_dir() and name.endswith((b".zip", b".tar")):
            return is_new(name)
        folder = next(name.removesuffix(end) for end in _ARCHIVES if name.endswith(end))
        if folder + b"/" in listing.folders or text(base(folder)) == listing.path.name:
            return False
        return is_new(name) if listing.path.is_dir() and name.endswith(TARS) else True

    def is_new(name: bytes) -> bool:
        try:
            packed = _identities(list_whole(listing.path / path_text(name), context).pictures)
        except Error:
            return True
        return 2 * len(packed - loose) > len(packed)

    if unread := [name for name in archives if selection.includes(name) and holds_more(name)]:
        globs = ["/" + literal(name) for name in unread]
        if len(unread) > 3:
            globs = sorted({"*" + literal(suffix(name)) for name in unread})
        doubt = Doubt(
            f"any pictures in {some(list(map(text, unread)), 3)} would be left out, since others "
            "lie loose. To read all, unpack them",
            "To read only the loose ones",
            context.excluding(*globs),
        )
        if endings := sorted({f"*{text(e)}" for e in TARS for n in unread if n.endswith(e)}):
            only = {**context.excluding(*_globs_of_loose(listing)), "include": endings}
            doubt.otherwise("To read only the tars", only)
        raise doubt


def _identities(pictures: Files) -> set[tuple[bytes, int]]:
    return set(zip(map(base, pictures.names.tolist()), pictures.sizes.tolist(), strict=True))


def _globs_of_loose(listing: Listing) -> list[str]:
    """Match the top folders that hold pictures and no archive."""
    packed = {top_folder(name) for name in listing.others.names.tolist() if name.endswith(TARS)}
    tops = set(map(top_folder, listing.pictures.names.tolist())) - packed - {b""}
    return [f"/{literal(name)}*" for name in sorted(tops)]

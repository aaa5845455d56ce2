"""Telling masks from pictures by their paths, and pairing them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import common_folder, parent, shared_start, shown, stem
from recordsmith._sources.annotated.documents import Broken
from recordsmith._sources.annotated.finder import PictureFinder, is_drawing, mask_folder
from recordsmith._sources.annotated.objects import Entry
from recordsmith._sources.annotated.tree import Tree
from recordsmith._text import counted, some

_MARKED = re.compile(rb"(?<![a-z])(masks?|seg|segmentation|gt|labels?)(?![a-z])", re.IGNORECASE)
_TOKEN = re.compile(rb"[A-Za-z]+|\d+|.", re.DOTALL)
_SPLIT_WORD = re.compile(rb"[-_ ]?(train(ing)?|test(ing)?|val(id(ation)?)?)[-_ ]?", re.IGNORECASE)
_OF_CLASSES = re.compile(rb"class|label_?ids|semantic", re.IGNORECASE)
_OF_OTHER_THINGS = re.compile(rb"object|inst|panoptic|colou?r|vi[sz]|edge|overlay", re.IGNORECASE)
_MOST_BEFORE, _MOST_AFTER = 4, 6
"""So many words, numbers and signs may stand around the picture's name in a mask's."""


class MaskKind(NamedTuple):
    """Masks of one kind lie in folders of one name, and add the same to their pictures' stems."""

    folder: bytes
    before: bytes
    after: bytes

    def __str__(self) -> str:
        return shown(b"%s%s*%s.*" % (self.folder and self.folder + b"/", self.before, self.after))

    @property
    def worth(self) -> int:
        words = b" ".join(self)
        return bool(_OF_CLASSES.search(words)) - 2 * bool(_OF_OTHER_THINGS.search(words))


def find_masks(tree: Tree) -> list[bytes]:
    """Return the pictures that lie in folders named for masks, or else are named so themselves."""
    names = tree.whole.pictures.names.tolist()
    top = len(common_folder(names))
    for masks in (
        [name for name in names if mask_folder(parent(name)[top:])],
        [name for name in names if _MARKED.search(stem(name))],
    ):
        if 0 < len(masks) < len(names):
            return masks
    return []


def pair_masks(masks: Sequence[bytes], pictures: Sequence[bytes], tree: Tree) -> list[Entry]:
    """Return an entry for each mask of the best kind, which is its `origin`."""
    plain = [name for name in pictures if not is_drawing(parent(name))] or pictures
    stems = _by_core(plain)
    kinds: dict[MaskKind, dict[bytes, bytes]] = defaultdict(dict)
    for mask in masks:
        for before, core, after in _cuts(stem(mask)):
            if own := stems.get(core.lower()):
                kinds[MaskKind(_folder_kind(mask), before, after)][mask] = own
                break
    if not kinds:
        return []
    common = _common_kinds(kinds, tree)
    best = common[0]
    # A name like the others', whose picture is missing, is a fault and not another kind.
    alike = {
        mask: kinds[best].get(mask, b"")
        for mask in masks
        if _folder_kind(mask) == best.folder and not any(mask in kinds[k] for k in common[1:])
    }
    pairs = PictureFinder(pictures, tree.admits).pair(alike)
    return [
        Entry(mask, mask).bad(f"a mask with {found}")
        if isinstance(found, Broken)
        else Entry(found, mask)
        for mask, found in pairs.items()
    ]


def _common_kinds(kinds: dict[MaskKind, dict[bytes, bytes]], tree: Tree) -> list[MaskKind]:
    """Return the kinds that are no accidents, with the one to be read first."""
    most = max(map(len, kinds.values()))
    common = [kind for kind, own in kinds.items() if 2 * len(own) > most or kind.worth > 0]
    best, *others = sorted(common, key=lambda kind: (-kind.worth, kind))
    taken = set(kinds[best].values())
    rivals = [kind for kind in others if not taken.isdisjoint(kinds[kind].values())]
    if equal := [kind for kind in rivals if kind.worth == best.worth]:
        raise Doubt(
            f"pictures have several masks each: {some([str(k) for k in (best, *equal)])}. Choose "
            "one kind, with --masks DIR or --exclude",
            f"To take {best}",
            tree.context.excluding(*(f"*{kind}" for kind in equal)),
        )
    if others:
        count = counted(sum(len(kinds[kind]) for kind in others), "other file")
        tree.context.notice(
            f"the masks are {best}, and not {count} named after the same pictures: "
            + some([str(kind) for kind in others])
        )
    return [best, *others]


def _by_core(pictures: Sequence[bytes]) -> dict[bytes, bytes]:
    """Map each stem to itself, also without a split's name or what all start or end with."""
    stems = list(map(stem, pictures))
    tokens = [_TOKEN.findall(each) for each in stems]
    start, end = shared_start(tokens), shared_start([each[::-1] for each in tokens])
    cores = {_SPLIT_WORD.sub(b"", own).lower(): own for own in stems}
    for first, last in (start, end), (start, 0), (0, end), (0, 0):
        for own, parts in zip(stems, tokens, strict=True):
            cores[b"".join(parts[first : len(parts) - last]).lower()] = own
    return cores


def _cuts(name: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each way to cut a stem in three, from the longest middle on."""
    yield b"", name, b""
    parts = _TOKEN.findall(name)
    ends = [(a, len(parts) - b) for a in range(_MOST_BEFORE + 1) for b in range(_MOST_AFTER + 1)]
    for start, stop in sorted(ends, key=lambda pair: pair[0] - pair[1]):
        if start < stop:
            yield b"".join(parts[:start]), b"".join(parts[start:stop]), b"".join(parts[stop:])


def _folder_kind(mask: bytes) -> bytes:
    return _SPLIT_WORD.sub(b"", mask_folder(parent(mask)) or b"")

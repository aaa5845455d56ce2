"""Class maps that are put together from a mask file for each class, or from none."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._formats.masks.kinds import MaskKind, name_kinds
from recordsmith._imaging import BadPicture
from recordsmith._imaging.masks import Mask, encode_mask, read_mask
from recordsmith._sample.keys import IGNORE
from recordsmith._storage.files import FileLocation, Files

Layer = tuple[int, MaskKind]
"""A mask's row in a table of files, and the kind that stands for its class."""
_BACKGROUND = "background"


@dataclass(frozen=True)
class Layers:
    """A `Column` whose members are grey PNGs of class numbers. A row with no layer is empty."""

    files: Files
    layers: Mapping[int, Sequence[Layer]]
    max_pixels: int
    numbers: Mapping[MaskKind, int] = field(default_factory=dict)

    def paths(self) -> list[bytes]:
        return list(map(os.fsencode, self.files.inputs()))

    def member(self, row: int) -> bytes:
        regions = [(self._region(at), self.numbers[kind]) for at, kind in self.layers[row]]
        if not regions:
            return b""
        if len({region.shape for region, _ in regions}) > 1:
            raise BadPicture("the masks of its other classes have another size")
        painted = np.zeros(regions[0][0].shape, np.uint8)
        # A table must not hide the cup that stands on it.
        for region, number in sorted(regions, key=lambda pair: -np.count_nonzero(pair[0])):
            if number:
                painted[region] = number
        return encode_mask(painted)

    def place(self, row: int) -> str:
        return "its masks"

    def only(self, rows: Ints) -> Self:
        used = sorted({at for row in rows.tolist() for at, _ in self.layers[row]})
        new = {at: number for number, at in enumerate(used)}
        layers = {row: [(new[at], kind) for at, kind in self.layers[row]] for row in rows.tolist()}
        return replace(self, files=self.files[np.array(used, np.int64)].compact(), layers=layers)

    def _region(self, at: int) -> NDArray[np.bool_]:
        file = self.files[at : at + 1]
        try:
            return _object_in(read_mask(next(file.read()), self.max_pixels))
        except BadPicture as error:
            raise BadPicture(f"in {shown(file.names.tolist()[0])}, {error}") from None


def mask_partners(
    files: Files, layers: Sequence[Sequence[Layer]], max_pixels: int, *, as_classes: bool
) -> Files:
    """Give each picture one mask, given its layers. That of a picture with none has no name."""
    made = {row: own for row, own in enumerate(layers) if as_classes or not own}
    first = np.array([own[0][0] if own else 0 for own in layers], np.int64)
    if not made:
        return files[first]
    names, locations, stamps = files.names[first].tolist(), files.locations[first], files.stamps()
    for row, own in made.items():
        rows = [at for at, _ in own]
        names[row] = names[row] if own else b""
        size, stamp = int(files.sizes[rows].sum()), int(np.bitwise_xor.reduce(stamps[rows]))
        locations[row] = FileLocation(size, stamp, len(files.archives), row)
    archives = [*files.archives, Layers(files, made, max_pixels)]
    return replace(files, archives=archives, names=Spans.of_strings(names), locations=locations)


def number_layers(source: Catalog, kinds: set[MaskKind]) -> tuple[Catalog, dict[int, str]]:
    """Number the kinds' classes from 1 in sorted order, and return the numbers' names too."""
    named = name_kinds(kinds)
    own = {name for name in named.values() if name.lower() != _BACKGROUND}
    order = sorted(own, key=lambda name: (Decimal(name) if name.isdecimal() else -1, name))
    if len(order) >= IGNORE:
        raise Error(f"the masks are of {len(order):,} classes, and a class map holds {IGNORE - 1}")
    numbers = {kind: order.index(name) + 1 if name in own else 0 for kind, name in named.items()}
    splits = {}
    for split, pictures in source.splits.items():
        assert pictures.partners is not None
        archives = [
            replace(each, numbers=numbers) if isinstance(each, Layers) else each
            for each in pictures.partners.archives
        ]
        masks = replace(pictures.partners, archives=archives)
        splits[split] = replace(pictures, partners=masks, rules=ascii(order))
    return replace(source, splits=splits), dict(enumerate([_BACKGROUND, *order]))


def _object_in(mask: Mask) -> NDArray[np.bool_]:
    """Return the region of all but 0. Soft edges of a light object are cut halfway."""
    values = mask.values
    if mask.kind == "colour":
        values = np.maximum(np.maximum(values >> 16, values >> 8 & 255), values & 255)
    top = int(values.max())
    return values > (top // 2 if top >= 128 and mask.kind != "palette" else 0)

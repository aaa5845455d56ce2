"""Deciding the one kind of picture that all splits hold, or explaining why there is none.

A few headers decide, and every picture is held against that as it is stored. All headers are read
only once two kinds have been seen.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.doubts import Changes
from recordsmith._catalog.names import shown
from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.plan import Request
from recordsmith._errors import Error
from recordsmith._imaging import BadPicture, StoreOptions, room_for_file
from recordsmith._imaging.depth import (
    MixedKindsError,
    is_rare,
    parse_range,
    passes_for_photograph,
    range_of,
    without_no_data,
)
from recordsmith._imaging.kind import PHOTO, Kind
from recordsmith._imaging.limits import room_for
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.pixels import Values, strips
from recordsmith._random import key, permute
from recordsmith._sample import keys
from recordsmith._storage.files import Files
from recordsmith._text import counted
from recordsmith._threads import ordered_map
from recordsmith.recipes._records import RecordMaker
from recordsmith.recipes._remedies import speller

if TYPE_CHECKING:
    from recordsmith.recipes._steps import DatasetRecipe

_SAMPLE, _SAMPLE_BYTES = 12, 32 << 20
"""The sample of a split ends after so many files, or so many bytes."""
_FILES_A_TASK = 64
_JPEG = re.compile(rb"\.jpe?g\Z", re.IGNORECASE)


class _File(NamedTuple):
    """One file of a table."""

    files: Files
    row: int

    @property
    def name(self) -> bytes:
        return self.files.name(self.row)

    def read(self) -> bytes:
        return self.files.content(self.row)


_Kinds = Mapping[Kind, Sequence[_File]]
"""The files of each kind, before `--bands` and `--range`."""


def with_kinds(
    catalog: Catalog, records: RecordMaker, recipe: "DatasetRecipe", request: Request
) -> tuple[Catalog, RecordMaker, Callable[[Error], None]]:
    """Give the records the kinds of their pictures, and note those in the splits' rules.

    Also return what explains a picture of another kind, if the build then meets one.
    """
    survey = partial(_Survey, spell=speller(recipe, request), workers=request.workers)
    tables = catalog.splits.values()
    partners = [each.partners for each in tables if each.partners and records.second_key]
    first = survey([each.files for each in tables], records.storing)
    second = survey(partners, records.second_storing, exact=bool(records.exact), second=True)
    if partners and records.storing.bands and not records.exact and first.bands() & second.bands():
        records = replace(records, second_bands=True)
        second = replace(second, options=records.second_storing)
    kinds = first.decide(), second.decide() if partners else PHOTO
    storing = replace(records.storing, kind=kinds[0])
    records = replace(records, storing=storing, second_kind=kinds[1])

    def explain(error: Error) -> None:
        if isinstance(error, MixedKindsError):
            for each, planned in zip((first, second), kinds, strict=True):
                if (kind := each.decide_from_all()) != planned:
                    raise Error(f"the pictures are {kind}, but named as JPEGs. Rename them.")

    if request.rerun and (earlier := other_kind_in(request.rerun, records)):
        raise Error(
            f"{request.root} holds pictures that are {earlier[0]}, and this build stores them as "
            f"{earlier[1]}. Add --update to store them anew, each in its split. Or choose another "
            "folder, or add --overwrite."
        )
    if kinds == (PHOTO, PHOTO):
        return catalog, records, explain
    for which, kind in zip(("pictures", "second pictures"), kinds, strict=True):
        if kind != PHOTO:
            request.remark(f"The {which} are {kind}, and are stored so")
    return catalog.with_rule(" ".join(map(str, kinds))), records, explain


def other_kind_in(manifest: Manifest, records: RecordMaker) -> tuple[Kind, Kind] | None:
    """Find a kind of picture that is published, and the other one that the records would have."""
    planned = {keys.PICTURE: records.storing.kind, records.second_key: records.second_kind}
    for split in manifest.splits.values():
        for name, kind in planned.items():
            feature = (split.schema or {}).get(records.key(name or ""))
            if feature and feature.encoding and feature.picture_kind != kind:
                return feature.picture_kind, kind
    return None


@dataclass(frozen=True)
class _Survey:
    """Decides the kind of the first pictures of all splits, or that of their second ones."""

    tables: Sequence[Files]
    options: StoreOptions
    _: KW_ONLY
    spell: Callable[[Changes], str]
    workers: int
    exact: bool = False
    """The pictures are masks or depth maps, whose values must stay."""
    second: bool = False

    def decide(self) -> Kind:
        """Decide from a sample, or from all files if the sample leaves a doubt."""
        kinds = self._of_sample()
        stored = self._stored_kinds(kinds)
        if len(stored) != 1 or self._range_is_useless(kinds):
            return self.decide_from_all()
        if stored == {PHOTO}:
            return PHOTO
        return self.decide_from_all() if self._are_padded(kinds) else self._one_kind(kinds)

    def decide_from_all(self) -> Kind:
        return self._one_kind(self._of_all_files())

    def _one_kind(self, kinds: _Kinds) -> Kind:
        """Give the kind that all these files can be stored as, or raise."""
        options = self.options
        if self._range_is_useless(kinds):
            raise Error("--range is for pictures of over 8 bits, and all of these have 8 already")
        stored = self._stored_kinds(kinds) or {PHOTO}
        if lacking := [kind for kind in kinds if not kind.narrowed(options.bands, None).bands]:
            raise Error(
                f"--bands asks for band {max(options.bands or ())}, but "
                f"{shown(kinds[lacking[0]][0].name)} is {lacking[0]}"
            )
        if (len(stored) > 1 and self._are_photographs(kinds)) or self._are_padded(kinds):
            return PHOTO
        if len(stored) > 1:
            raise self._mixture_error(kinds)
        (kind,) = stored
        fits = kind == PHOTO or (options.image_format == "png" and kind.fits_png)
        if options.image_format and not (fits or self.exact):
            raise Error(
                f"the pictures are {kind}, which --image-format {options.image_format} cannot "
                f"hold. To keep their values, {self.spell({'image_format': None})}\n"
                + "\n".join(self._remedies(kinds, only_photos=True))
            )
        return kind

    def bands(self) -> set[int]:
        """Give the numbers of bands that some of the files have."""
        return {kind.bands for kind in self._of_sample()}

    def _range_is_useless(self, kinds: _Kinds) -> bool:
        return bool(self.options.range) and not self.second and kinds.keys() == {PHOTO}

    def _stored_kinds(self, kinds: _Kinds) -> set[Kind]:
        return {kind.narrowed(self.options.bands, self.options.range) for kind in kinds}

    def _of_sample(self) -> _Kinds:
        """Look at a few files of each split. What is named as a JPEG is taken for one, unread."""
        kinds = defaultdict(list)
        for files in self.tables:
            rows = np.arange(min(len(files), _SAMPLE))
            bytes_left = _SAMPLE_BYTES
            if files.place(0) is None:  # A table's values are slow to read at random.
                rows = permute(key(0, "sample"), rows, len(files))
            for file in (_File(files, row) for row in rows.tolist()):
                if _JPEG.search(file.name):
                    kinds[PHOTO].append(file)
                elif bytes_left > 0 and (kind := self._kind(file)):
                    kinds[kind].append(file)
                    bytes_left -= int(files.sizes[file.row])
        return kinds

    def _of_all_files(self) -> _Kinds:
        def look(task: tuple[Files, int]) -> list[tuple[Kind | None, _File]]:
            files, start = task
            rows = range(start, min(start + _FILES_A_TASK, len(files)))
            return [(self._kind(_File(files, row)), _File(files, row)) for row in rows]

        tasks = [(one, at) for one in self.tables for at in range(0, len(one), _FILES_A_TASK)]
        kinds = defaultdict(list)
        for part in ordered_map(look, tasks, self.workers):
            for kind, file in part:
                if kind:
                    kinds[kind].append(file)
        # A damaged header must not pass for another kind of picture.
        usual = max(kinds, key=lambda kind: len(kinds[kind]), default=PHOTO)
        return {
            kind: files
            for kind, files in kinds.items()
            if kind == usual or next(self._values(files), None) is not None
        }

    def _kind(self, file: _File) -> Kind | None:
        with suppress(BadPicture), room_for_file(int(file.files.sizes[file.row])):
            picture = open_picture(file.read(), self.options.max_pixels)
            return Kind.of(picture.dtype, picture.bands)
        return None

    def _values(self, files: Sequence[_File]) -> Iterator[Values]:
        """Decode the files one by one, and pass over the bad ones."""
        for file in files:
            with suppress(BadPicture):
                picture = open_picture(file.read(), self.options.max_pixels)
                with room_for(picture, 0):
                    values = picture.values()
                yield values

    def _all_pass(self, files: Sequence[_File], test: Callable[[Picture], bool]) -> bool:
        """Tell whether all sound pictures pass the test, and there is one."""
        passed = False
        for file in files:
            with suppress(BadPicture):
                picture = open_picture(file.read(), self.options.max_pixels)
                with room_for(picture, 0):
                    if not (passed := test(picture)):
                        break
        return passed

    def _are_padded(self, kinds: _Kinds) -> bool:
        """Tell whether all pictures have 8 bits and a sample that holds nothing, as RGBX has."""
        if len(kinds) != 1 or self.options.bands or self.options.range or self.exact:
            return False
        ((kind, files),) = kinds.items()
        may_be = kind.dtype == "uint8" and kind != PHOTO
        return may_be and self._all_pass(files, lambda picture: picture.spare_sample == "padding")

    def _are_photographs(self, kinds: _Kinds) -> bool:
        """Tell whether the deep pictures lose nothing that counts if they become photographs."""
        others = {kind: members for kind, members in kinds.items() if kind != PHOTO}
        if PHOTO not in self._stored_kinds(kinds):
            return False
        files = [file for members in others.values() for file in members]
        if self.exact:
            is_grey = others.keys() == {Kind("uint16", 1)}
            return is_grey and all(values.max() < 256 for values in self._values(files))
        wide = sum(len(members) for kind, members in others.items() if kind.dtype != "uint8")
        rare = is_rare(wide, len(kinds.get(PHOTO, ())) + len(files) - wide)
        return rare and self._all_pass(files, passes_for_photograph)

    def _mixture_error(self, kinds: _Kinds) -> Error:
        parts = [
            f"{counted(len(members), 'is', 'are')} {kind}, such as {shown(members[0].name)}"
            for kind, members in sorted(kinds.items(), key=lambda item: -len(item[1]))
        ]
        which = "second pictures" if self.second else "pictures"
        problem = (
            f"the {which} need one type and one number of bands, but "
            f"{'; '.join(parts[:5])}. Convert some, or build each kind on its own, with --include "
            "or --exclude."
        )
        return Error("\n".join([problem, *self._remedies(kinds)]))

    def _remedies(self, kinds: _Kinds, *, only_photos: bool = False) -> Iterator[str]:
        """Give the command that loses least, and one for 8 bits, if they leave a single kind."""
        options = self.options
        fewest = min(kind.bands for kind in kinds)
        only_photos |= bool(options.image_format) and not self.exact
        choices = [options.bands]
        if not (options.bands or self.second):
            choices += [tuple(range(1, count + 1)) for count in (fewest, 3, 1)]

        def works(bands: tuple[int, ...] | None, mapped: bool) -> bool:
            stored = {kind.narrowed(bands, (0, 1) if mapped else None) for kind in kinds}
            whole = len(stored) == 1 and all(kind.bands for kind in stored)
            return whole and (stored == {PHOTO} or not only_photos)

        for mapped in (True,) if options.range else (False, True):
            for bands in islice((each for each in choices if works(each, mapped)), 1):
                changes: dict[str, object] = {}
                steps = []
                if bands and bands != options.bands:
                    changes["bands"] = bands
                    steps.append(f"keep only the first {counted(len(bands), 'band')}")
                if mapped and not options.range:
                    changes["range"] = self._covering_range(kinds)
                    low, high = range_of(str(changes["range"]))
                    steps.append(f"map the values from {low:g} to {high:g} to 8 bits")
                    changes |= {"picture_kind": "photo"} if self.exact else {}
                yield f"To {' and '.join(steps)}, {self.spell(changes)}"

    def _covering_range(self, kinds: _Kinds) -> str:
        """Find a range that holds the values of some deep pictures."""
        files = [
            file for kind, members in kinds.items() if kind != PHOTO for file in members[:_SAMPLE]
        ]
        parts = (without_no_data(part) for values in self._values(files) for part in strips(values))
        ends = [float(str(end)) for part in parts if part.size for end in (part.min(), part.max())]
        low, high = min([0, *ends]), max(ends, default=0)
        return parse_range((low, high if high > low else low + abs(low) + 1))

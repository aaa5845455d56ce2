"""Deep values as 8 bits to look at, by one scale for all pictures of a data set."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith._errors import Error
from recordsmith._imaging.pixels import Pixels, by_strips
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.pictures import Raster, is_photo
from recordsmith._text import printable
from recordsmith._tools.spread import RecordSpread

_PERCENTILES = 1, 99
_RECORDS, _PIXELS = 64, 4096
"""The scale comes from so many records of each split, and about so many pixels of each."""


class _Scale(NamedTuple):
    """For each band that is shown, the values that become black and white."""

    black: NDArray[np.float64]
    white: NDArray[np.float64]


class Stretch:
    """The scale of each key that has deep pictures, from records all over all splits."""

    def __init__(self, splits: Iterable[RecordSpread]) -> None:
        seen: dict[tuple[str, int], list[NDArray[Any]]] = defaultdict(list)
        declared: set[str] = set()
        for raster in (each for split in splits for each in _deep_rasters(split)):
            with suppress(BadValueError, Error):
                frames = [frame for frame in raster.frames() if not is_photo(frame)]
                for frame in frames:
                    pixels = frame.shape[0] * frame.shape[1]
                    rng = np.random.default_rng(len(seen[raster.key, frame.shape[2]]))
                    places = rng.choice(pixels, min(pixels, _PIXELS // len(frames) + 1), False)
                    chosen = _shown_bands(frame)[np.divmod(places, frame.shape[1])]
                    seen[raster.key, frame.shape[2]].append(chosen)
                if raster.feature.encoding or raster.stored_files:
                    declared.add(raster.key)
        self._scales = {
            (key, bands): _scale(np.concatenate(parts), bands, guessed=key not in declared)
            for (key, bands), parts in sorted(seen.items())
        }

    def pixels(self, key: str, frame: NDArray[Any]) -> Pixels:
        """Stretch a frame. Of a form that is too rare to have been seen, show the top 8 bits."""
        if is_photo(frame):
            return frame
        if not (scale := self._scales.get((key, frame.shape[2]))):
            top = np.iinfo(frame.dtype).max if frame.dtype.kind in "iu" else 1
            bands = _shown_bands(frame).shape[2]
            scale = _Scale(np.zeros(bands), np.full(bands, top, np.float64))
        black, span = scale.black / 2, scale.white / 2 - scale.black / 2  # Halves cannot overflow.

        def levels(strip: NDArray[Any]) -> NDArray[Any]:
            with np.errstate(invalid="ignore", over="ignore"):
                shares = (strip.astype(np.float64) / 2 - black) / np.where(span, span, 1)
            return np.asarray(np.rint(255 * np.nan_to_num(shares).clip(0, 1)))

        return by_strips(_shown_bands(frame), len(black), levels)

    def described(self) -> tuple[str, ...]:
        """Say for each key which bands are shown, and which values are black and white."""
        said = []
        for (key, bands), scale in self._scales.items():
            shown = "bands 1, 2, 3" if bands >= 3 else "band 1"
            colours = "red, green, blue" if bands >= 3 else "grey"
            spans = [f"{low:.5g} to {high:.5g}" for low, high in zip(*scale, strict=True)]
            ranges = ", ".join(spans if len(set(spans)) > 1 else spans[:1])
            said.append(f"{printable(key)}: {shown} of {bands} as {colours}, from {ranges}")
        return tuple(said)


def _deep_rasters(split: RecordSpread) -> Iterator[Raster]:
    """Yield what may be deep in some records. Photographs are told by their schema."""
    layout = split.layout

    def may_be_deep(key: str) -> bool:
        feature = layout.schema[key]
        is_8_bits = feature.encoding in ("image", "mask") and not feature.is_deep_png
        is_number = feature.kind != "bytes" and not feature.shape
        return not (is_8_bits or is_number or key in layout.labels or layout.is_annotation(key))

    if keys := list(filter(may_be_deep, layout.schema)):
        for _, payloads in split.take(_RECORDS):
            for sample in split.samples(payloads):
                yield from (layout.raster(k, sample.record) for k in keys if k in sample.record)


def _shown_bands(frame: NDArray[Any]) -> NDArray[Any]:
    return frame[..., : 3 if frame.shape[2] >= 3 else 1]


def _scale(pixels: NDArray[Any], bands: int, *, guessed: bool) -> _Scale:
    """Stretch each band alone, unless there are three, whose colours must stay."""
    shown = pixels.shape[1]
    groups = [pixels.ravel()] * shown if bands == 3 else list(pixels.T)
    with np.errstate(invalid="ignore"):  # Raw bytes may hold signalling NaNs.
        ends = [_ends(each[np.isfinite(each)].astype(np.float64), guessed) for each in groups]
    return _Scale(*np.array(ends, np.float64).T)


def _ends(values: NDArray[np.float64], guessed: bool) -> tuple[float, float]:
    """Other writers' bare numbers that fill 0 to 1, or 0 to 255, are taken for photographs'."""
    if not len(values):
        return 0, 1
    least, most = values.min(), values.max()
    for white in (1, 255) if guessed and least >= 0 else ():
        if white / 2 < most <= 1.001 * white:
            return 0, white
    low, high = np.percentile(values, _PERCENTILES, method="nearest")
    return (low, high) if low < high else (least if least < most else min(least, 0), most)

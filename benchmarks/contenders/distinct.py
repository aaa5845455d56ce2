"""Making sources in which no two files are equal. None of this is timed."""

import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image, ImageChops, JpegImagePlugin

from benchmarks import inputs
from benchmarks.contenders import CORES

_BLOCK, _SIDE, _AT_ONCE = 8, 64, 1000
_EVEN_STEPS = 0.7548777, 0.5698403
"""Multiples of these spread evenly over a square: Roberts's R2 sequence."""


def photographs(folder: str, start: str, stop: str) -> None:
    uses: dict[Path, list[tuple[int, int]]] = {}
    for number, (original, label) in enumerate(inputs.labelled_originals(int(stop))):
        uses.setdefault(original, []).append((number, label))
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(partial(_rolled, Path(folder), int(start)), uses, uses.values()))


def _rolled(folder: Path, start: int, original: Path, uses: list[tuple[int, int]]) -> None:
    """Whole blocks move, and keep their tables, so that each file costs what its original does."""
    photo = Image.open(original)
    coding = {"qtables": photo.quantization, "subsampling": JpegImagePlugin.get_sampling(photo)}
    blocks = photo.crop((0, 0, *(side - side % _BLOCK for side in photo.size)))
    for turn, (number, label) in enumerate(uses):
        if number >= start:
            (path := folder / f"train/n{label}/{number:06}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            across, down = (
                int(turn * step % 1 * side) // _BLOCK * _BLOCK
                for step, side in zip(_EVEN_STEPS, blocks.size, strict=True)
            )
            ImageChops.offset(blocks, across, down).save(path, optimize=True, **coding)


def small_pictures(path: str, kind: str, count: str) -> None:
    starts = range(0, int(count), _AT_ONCE)
    with ProcessPoolExecutor(CORES) as pool, zipfile.ZipFile(path, "w") as archive:
        for start, files in zip(starts, pool.map(partial(_encoded, kind), starts), strict=True):
            for number, file in enumerate(files, start):
                archive.writestr(f"train/n{number % inputs.CLASSES}/{number:07}.jpg", file)


def _encoded(kind: str, start: int) -> list[bytes]:
    """Alike pictures have four small objects each. In half of them these are too faint to count."""
    generator = np.random.default_rng(start)
    patches = generator.integers(0, 160, (_AT_ONCE, 8, 8), np.uint8)
    if kind == "alike":
        patches[:] = np.random.default_rng(1).integers(0, 160, (8, 8), np.uint8)
    files = []
    for number, pixels in enumerate(patches.repeat(_SIDE // 8, 1).repeat(_SIDE // 8, 2)):
        for top, left in generator.integers(0, _SIDE - 3, (4, 2)).tolist():
            pixels[top : top + 3, left : left + 3] += 5 if number // inputs.CLASSES % 2 else 90
        files.append(simplejpeg.encode_jpeg(pixels[..., None], 90, "GRAY"))
    return files

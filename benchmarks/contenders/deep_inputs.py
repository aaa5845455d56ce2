"""Making pictures of 12 bits from the photographs, with a sensor's noise. None of this is timed."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import recordsmith as rs
from benchmarks.inputs import CLASSES, FLOWERS, LARGE

_NOISE = 16
"""The lowest four bits are random."""


def _measured(path: Path, side: int, bands: int, seed: int) -> np.ndarray:
    colours = np.asarray(Image.open(path).convert("RGB").resize((side, side)), np.uint16)
    noise = np.random.default_rng(seed).integers(0, _NOISE, (side, side, bands), np.uint16)
    return colours[..., np.arange(bands) % 3] * _NOISE + noise


def _place(folder: str, number: int, suffix: str) -> Path:
    (own := Path(folder, f"train/n{number % CLASSES}")).mkdir(parents=True, exist_ok=True)
    return own / f"{number:06}.{suffix}"


def patches(folder: str, count: str) -> None:
    """Uncompressed TIFFs of 64×64 pixels and 13 bands, as EuroSAT has."""
    wholes = [_measured(path, 128, 13, 0) for path in sorted(FLOWERS.rglob("*.jpg"))]
    for number in range(int(count)):
        top, left = np.random.default_rng(number).integers(0, 64, 2)
        values = wholes[number % len(wholes)][top : top + 64, left : left + 64]
        tifffile.imwrite(
            _place(folder, number, "tif"), values, photometric="minisblack", planarconfig="contig"
        )


def scans(folder: str, count: str) -> None:
    """Copies of a few grey PNGs of 1024×1024 pixels."""
    originals = sorted(LARGE.rglob("*.jpg"))
    for number in range(int(count)):
        if number < len(originals):
            values = _measured(originals[number], 1024, 1, number)[..., 0]
            Image.fromarray(values).save(_place(folder, number, "png"))
        else:
            first = _place(folder, number % len(originals), "png")
            shutil.copyfile(first, _place(folder, number, "png"))


def scene(folder: str, side: str, bands: str) -> None:
    """One uncompressed TIFF, of a picture that is repeated."""
    part = _measured(min(LARGE.rglob("*.jpg")), int(side) // 8, int(bands), 0)
    values = np.tile(part, (8, 8, 1))
    tifffile.imwrite(
        _place(folder, 0, "tif"), values, photometric="minisblack", planarconfig="contig"
    )


def sum_of_values(out: str) -> int:
    """Add up all patches of an output, each of which ends in its numbers."""
    records = rs.open(sorted(Path(out).glob("*.tfr*")) or out, decode=False)
    patches = (record["image/encoded"][-64 * 64 * 13 * 2 :] for record in records)
    return sum(int(np.frombuffer(each, np.uint16).sum()) for each in patches)

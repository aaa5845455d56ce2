"""Making a data set of CIFAR's size from the photographs. None of this is timed."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import recordsmith as rs
from benchmarks.contenders import CORES
from benchmarks.inputs import CLASSES, FLOWERS


def pictures(folder: str, array: str, count: str) -> None:
    """Windows of 32×32 on the photographs at 64×64, as PNG files and as one array."""
    shrunk = [_shrunk(path) for path in sorted(FLOWERS.rglob("*.jpg"))]
    places = np.random.default_rng(0).choice(len(shrunk) * 32 * 32, int(count), replace=False)
    corners = zip(*np.unravel_index(places, (len(shrunk), 32, 32)), strict=True)
    windows = np.stack([shrunk[n][top : top + 32, left : left + 32] for n, top, left in corners])
    np.save(array, windows)
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(partial(_save_class, Path(folder), array), range(CLASSES)))


def _shrunk(path: Path) -> np.ndarray:
    return np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (64, 64)))


def _save_class(folder: Path, array: str, label: int) -> None:
    (own := folder / f"train/n{label}").mkdir(parents=True)
    for number, pixels in enumerate(np.load(array, "r")[label::CLASSES]):
        Image.fromarray(pixels).save(own / f"{number:06}.png")


def raw_records(array: str, out: str) -> None:
    windows = np.load(array)
    recipe = rs.recipes.Custom(
        range(len(windows)), lambda n: {"image": windows[n], "label": n % CLASSES}
    )
    rs.build(recipe, out, quiet=True)

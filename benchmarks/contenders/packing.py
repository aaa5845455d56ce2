"""The same photographs in three forms, each written by the library that people use for it.

None of this is timed. It runs in a process of its own so that the harness stays small.
"""

import io
import json
import shutil
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.contenders import CORES

Rows = list[tuple[int, tuple[Path, int]]]
"""Each photograph's number, its original and its label."""


def _in_parts(
    write: Callable[[Path, int, int, Rows], None], folder: str, count: str, per_file: str
) -> None:
    rows, step = list(enumerate(inputs.labelled_originals(int(count)))), int(per_file)
    parts = [rows[first : first + step] for first in range(0, len(rows), step)]
    Path(folder).mkdir()
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(partial(write, Path(folder), len(parts)), range(len(parts)), parts))


def _files(folder: Path, parts: int, part: int, rows: Rows) -> None:
    for number, (original, label) in rows:
        path = folder / f"train/n{label}/{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, path)


def _parquet_file(folder: Path, parts: int, part: int, rows: Rows) -> None:
    import datasets

    classes = datasets.ClassLabel(names=[f"n{label}" for label in range(inputs.CLASSES)])
    features = datasets.Features({"image": datasets.Image(), "label": classes})
    columns = {
        "image": [{"bytes": file.read_bytes(), "path": f"{n:06}.jpg"} for n, (file, _) in rows],
        "label": [label for _, (_, label) in rows],
    }
    (folder / "data").mkdir(exist_ok=True)
    path = folder / f"data/train-{part:05}-of-{parts:05}.parquet"
    datasets.Dataset.from_dict(columns, features).to_parquet(path, batch_size=100)


def _tar(folder: Path, parts: int, part: int, rows: Rows) -> None:
    """With img2dataset's names and members."""
    from webdataset import TarWriter

    with open(folder / f"{part:05}.tar", "wb") as file, TarWriter(file) as writer:
        for row, (number, (original, label)) in enumerate(rows):
            key, caption = f"{part:05}{row:04}", f"Photograph {number}, of a flower"
            details = {"caption": caption, "key": key, "status": "success", "error_message": None}
            members = {"jpg": original.read_bytes(), "cls": label, "txt": caption}
            writer.write({"__key__": key, **members, "json": json.dumps(details, indent=4)})


class_folders = partial(_in_parts, _files)
parquet = partial(_in_parts, _parquet_file)
webdataset = partial(_in_parts, _tar)


def many_members(path: str, count: str) -> int:
    """A zip with ImageNet's names, 1,300 a class. Each member is the same tiny picture."""
    from PIL import Image

    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "JPEG")
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(int(count)):
            synset = f"n{number // 1300:08}"
            archive.writestr(f"{synset}/{synset}_{number % 1300}.JPEG", picture.getvalue())
    return int(count)

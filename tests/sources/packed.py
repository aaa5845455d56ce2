"""One small data set in the forms in which people download it, written by their own libraries."""

import io
import json
import os
import tempfile
from pathlib import Path

import pytest
from sources.folders import folder, picture
from support import run, words_of

import recordsmith as rs

os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_HUB_OFFLINE"] = "1"

LABEL, TEXT, CAPTION = "image/class/label", "image/class/text", "image/caption"
CLASSES = ["cat", "dog", "owl"]
ROWS = {
    split: [(f"{split}{n:02}.jpg", CLASSES[n % 3]) for n in range(count)]
    for split, count in {"train": 12, "test": 6}.items()
}
EXPECTED = {
    split: sorted((picture(name), CLASSES.index(kind)) for name, kind in rows)
    for split, rows in ROWS.items()
}


def library(name):
    return pytest.importorskip(name, reason=f"needs {name}")


def class_folders(root):
    files = {f"{s}/{kind}/{name}": picture(name) for s in ROWS for name, kind in ROWS[s]}
    return folder(root, files)


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


def imagefolder(root, form="csv"):
    for split, rows in ROWS.items():
        lists = {
            "csv": "".join(f"{a},{b}\n" for a, b in [("file_name", "label"), *rows]).encode(),
            "jsonl": json_lines({"file_name": name, "label": kind} for name, kind in rows),
        }
        folder(root / split, [name for name, _ in rows])
        (root / split / f"metadata.{form}").write_bytes(lists[form])
    return root


def hub_file(path, names, features=None, **columns):
    """A name stands for its picture. Anything else goes into the column of pictures as it is."""
    datasets = library("datasets")
    cells = [{"bytes": picture(n), "path": n} if isinstance(n, str) else n for n in names]
    data = datasets.Dataset.from_dict({"image": cells, **columns})
    known = {**data.features, "image": datasets.Image(), **(features or {})}
    data = datasets.Dataset.from_dict({"image": cells, **columns}, datasets.Features(known))
    path.parent.mkdir(parents=True, exist_ok=True)
    data.to_parquet(path, batch_size=4)
    return path


def class_label(names=CLASSES):
    return library("datasets").ClassLabel(names=names)


def hub(root):
    folder(root, {"README.md": b"# Pets", ".gitattributes": b"*.parquet filter=lfs"})
    for split, rows in ROWS.items():
        parts = [rows[at : at + 6] for at in range(0, len(rows), 6)]
        for number, part in enumerate(parts):
            hub_file(
                root / f"data/{split}-{number:05}-of-{len(parts):05}.parquet",
                [name for name, _ in part],
                {"label": class_label()},
                label=[CLASSES.index(kind) for _, kind in part],
            )
    return root


def shard(path, samples):
    """Samples are given by their keys. Each gets its picture, unless its `jpg` is None."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, library("webdataset").TarWriter(file) as writer:
        for key, fields in samples.items():
            sample = {"__key__": key, "jpg": picture(f"{key}.jpg"), **fields}
            writer.write({name: value for name, value in sample.items() if value is not None})
    return path


def shards(root):
    for split, rows in ROWS.items():
        for number, at in enumerate(range(0, len(rows), 6)):
            samples = {name[:-4]: {"cls": CLASSES.index(kind)} for name, kind in rows[at : at + 6]}
            shard(root / f"pets-{split}-{number:06}.tar", samples)
    return root


def workbook(path, **sheets):
    book = library("openpyxl").Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    path.write_bytes(file.getvalue())
    return path


class Result:
    """A build of any source, in a new folder under `home`."""

    def __init__(self, home, source, on_error="fail", **options):
        self.out = Path(tempfile.mkdtemp(dir=home)) / "out"
        recipe = rs.recipes.Images(source, **options)
        self.report = rs.build(recipe, self.out, on_error=on_error, quiet=True)
        self.notices = "\n".join(self.report.notices)
        self.skipped = {each.path: each.reason for each in self.report.skipped}

    @property
    def class_names(self):
        return list(rs.open(self.out, split=next(iter(self.report.records))).class_names)

    def column(self, key, split="train"):
        return column(self.out, key, split)

    def pairs(self):
        return {
            split: sorted((picture(name), n) for name, n in self.column(LABEL, split).items())
            for split in self.report.records
        }


def column(out, key, split="train"):
    """The values of a key, by the name whose picture the record holds byte for byte."""
    found = {}
    for record in rs.open(out, split=split, decode=False):
        jpeg, value = record["image/encoded"], record.get(key)
        name = jpeg[24 : 22 + int.from_bytes(jpeg[22:24])].decode()
        assert jpeg == picture(name) and name not in found
        found[name] = value.tolist() if hasattr(value, "tolist") else value
    return found


def follow(message, out):
    """Run the command that a message prints."""
    words = words_of(message[message.index("recordsmith build") :].splitlines()[0])
    run(*(out if word in ("OUT", "OUT2") else word for word in words[1:]))
    return out

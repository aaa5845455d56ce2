"""Fetches the public data that is absent, and keeps exactly the files that the jobs read."""

import argparse
import hashlib
import json
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pooch

from benchmarks.inputs import COCO, DATA, FLOWERS, MNIST
from recordsmith import Error
from recordsmith._formats.digits import download as digits

Files = dict[str, bytes]
"""Contents by relative path."""

_FLOWERS_A_CLASS = 50
_FREE_LICENCES = {4, 5, 6, 7}
"""COCO's numbers for CC BY, BY-SA, BY-ND and "no known copyright restrictions"."""
_CREDITS = {"LICENSE", "LICENSE.txt"}


@dataclass(frozen=True)
class Sample:
    """Some of the files of a gzipped tar that has one folder at its top."""

    url: str
    archive_sha256: str | None
    choose: Callable[[Files], Files]
    sha256: str
    """Of what `sha256sum` prints for the chosen files, in order of name, without the credits."""

    def __call__(self, folder: Path) -> None:
        files = self.choose(self._download())
        names = sorted(files.keys() - _CREDITS)
        sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in names)
        # This covers the names too, so none of them can lead out of the folder.
        if hashlib.sha256(sums.encode()).hexdigest() != self.sha256:
            raise ValueError(f"{self.url} does not hold the files that the benchmarks are made of")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def _download(self) -> Files:
        with tempfile.TemporaryDirectory() as scratch:
            path = pooch.retrieve(self.url, self.archive_sha256, "archive.tgz", scratch)
            with tarfile.open(path) as archive:
                return {
                    member.name.partition("/")[2]: archive.extractfile(member).read()
                    for member in archive
                    if member.isfile()
                }


def _first_flowers(files: Files) -> Files:
    classes: dict[str, list[str]] = {}
    for name in sorted(files):
        classes.setdefault(name.rpartition("/")[0], []).append(name)
    return {name: files[name] for names in classes.values() for name in names[:_FLOWERS_A_CLASS]}


def _freely_licensed_coco(files: Files) -> Files:
    chosen = {name: files[name] for name in files.keys() & _CREDITS}
    for split in "train2017", "val2017":
        for kind in "instances", "captions", "person_keypoints":
            name = f"annotations/{kind}_{split}.json"
            whole = json.loads(files[f"tiny_coco/{name}"])
            pictures = [each for each in whole["images"] if each["license"] in _FREE_LICENCES]
            ids = {each["id"] for each in pictures}
            objects = [each for each in whole["annotations"] if each["image_id"] in ids]
            chosen[name] = json.dumps(whole | {"images": pictures, "annotations": objects}).encode()
            for path in (f"{split}/{each['file_name']}" for each in pictures):
                chosen[path] = files[f"tiny_coco/{path}"]
    return chosen


def _mnist(folder: Path) -> None:
    shutil.copytree(digits.fetch("mnist", _say), folder)


DOWNLOADS: dict[Path, Callable[[Path], None]] = {
    MNIST: _mnist,
    FLOWERS: Sample(
        "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz",
        "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
        _first_flowers,
        "389e538095e1fbfd7d7400012747bd713a9c470b595663211a4cbc3df69b420f",
    ),
    COCO: Sample(
        "https://github.com/lizhogn/tiny_coco_dataset/archive/"
        "68523ddd6c27f9ba5d2f0caf7f6fe95cc2c99311.tar.gz",
        None,  # GitHub makes the archive on request, and its bytes may change.
        _freely_licensed_coco,
        "96830c74adc9ed59694a8f0527ce6c12bb53fab86fc60384d5c83c2bbb4f8e47",
    ),
}


def fetch(folder: Path, download: Callable[[Path], None]) -> bool:
    """Make the folder whole or not at all, unless it exists. Says why if it cannot."""
    if folder.is_dir():
        return True
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            download(staged := Path(scratch, folder.name))
            staged.rename(folder)
    except (Error, KeyError, OSError, ValueError, tarfile.TarError) as error:
        _say(f"cannot fetch {folder}: {type(error).__name__}: {error}")
        return False
    return True


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.downloads", description=__doc__)
    parser.add_argument("folders", nargs="*", help=f"under {DATA}, such as mnist (default: all)")
    wanted = [DATA / name for name in parser.parse_args().folders] or DOWNLOADS
    for folder in wanted:
        if folder not in DOWNLOADS:
            _say(f'{folder} has no download; see "The data" in docs/benchmarks.md')
    fetched = [folder in DOWNLOADS and fetch(folder, DOWNLOADS[folder]) for folder in wanted]
    return int(not all(fetched))


if __name__ == "__main__":
    sys.exit(main())

"""What Windows under Wine and ARM under QEMU write is what this machine writes.

Plain `pytest` passes this file over, since it installs the emulators. Name it to run it.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from dataset import painted
from defaults.cases import photo, save
from defaults.test_colours import ADOBE, rgb_profile
from PIL import Image
from scenes import make_masks_folder
from sources.folders import pack
from support import contents, make_photos

import recordsmith as rs

WORKLOAD = Path(__file__).with_name("workload.py")
ROOT = Path(__file__).parents[2]
EMULATED = ROOT / ".ci/emulated"


def test_only_one_header_has_words_that_the_windows_compiler_lacks():
    """MinGW takes all of GCC's extensions, so compiling with it cannot show this."""
    files = [path for path in ROOT.glob("native/*.?pp") if path.name != "compiler.hpp"]
    words = {word for path in files for word in re.findall(r"\b__\w+", path.read_text())}
    assert words == {"__restrict", "__m128i", "__m256", "__m256i"}


def save_copies(root):
    """Copies at every distance from their originals, some of them held out, and a clip."""
    for number in range(60):
        own, picture = root / "train" / "ab"[number % 2], photo(number, (240, 160))
        save(own / f"{number}.jpg", picture, quality=90)
        other = root / "test" / own.name if number < 8 else own
        small = picture.resize((240 - 3 * number, 160 - 2 * number))
        save(other / f"{number}c.{'png' if number % 5 == 0 else 'jpg'}", small, quality=95 - number)
    for frame in range(8):
        save(
            root / f"train/a/clip_{frame}.jpg",
            photo(99, (260, 160)).crop((frame, 0, 240 + frame, 160)),
        )


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    photos = make_photos(root / "photos", classes=("cat", "Éland", "鳥"), side=150)
    with Image.open(photos / "cat/000.jpg") as picture:
        for name in "a.png", "b.bmp", "c.gif", "d.webp", "e.tif":
            picture.save(photos / "cat" / name)
        picture.save(photos / "cat/f.jpg", progressive=True)
        picture.convert("L").save(photos / "cat/g.jpg")
        picture.convert("CMYK").save(photos / "cat/h.jpg")
        picture.save(photos / "cat/i.jpg", icc_profile=rgb_profile(ADOBE))
        Image.merge("RGBA", [*picture.split(), picture.convert("L")]).save(photos / "cat/j.png")
    for ending in "zip", "tar.gz":
        pack(photos, root / f"photos.{ending}")
    rows = ["path,label", r"cat\000.jpg,a", "cat/003.JPG,a", "Éland/001,b", "./鳥/002.jpg,b"]
    (root / "list.csv").write_text("\r\n".join(rows))
    save_copies(root / "copies")
    painted.save_as_coco(root / "coco")
    make_masks_folder(root / "masks")
    for split in "train", "validation":
        make_photos(root / "imagenet" / split, 4, ("n01440764", "n01443537"))
    return root


@pytest.fixture(scope="module")
def here(sources, tmp_path_factory):
    out = tmp_path_factory.mktemp("here")
    subprocess.run([sys.executable, WORKLOAD, sources, out], check=True)
    return out


@pytest.mark.parametrize("system", ["windows", "arm"])
def test_every_file_has_the_same_bytes_and_verifies_here(sources, here, tmp_path, system):
    subprocess.run([EMULATED, system, WORKLOAD, sources, tmp_path], check=True)
    ours, theirs = (json.loads((out / "loaded.json").read_text()) for out in (here, tmp_path))
    assert ours == theirs and "detection steps 0 image/to_source 2" in ours
    built = [folder for folder in here.iterdir() if folder.is_dir()]
    assert len(built) == 19
    for folder in built:
        ours, theirs = contents(folder), contents(tmp_path / folder.name)
        assert ours.keys() == theirs.keys()
        assert [name for name in ours if ours[name] != theirs[name]] == [], folder.name
        assert rs.verify(tmp_path / folder.name, deep=True).ok

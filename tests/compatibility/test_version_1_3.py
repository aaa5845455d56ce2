"""Data sets that version 1.3.0 built still open, and a rerun or an update keeps their splits.

Their pictures are `scene(n)`, as `cat/NN.png` for even and `dog/NN.png` for odd `n`. The commands:

    renamed    images SIX --rename image/encoded=picture, and so label and name
    gzip       images SIX --compression gzip --shards 2, with .recordsmith deleted
    holdouts   images FORTY --holdout validation=0.2 --holdout test=0.2
    pairs      images pairs.csv --picture-column clean, where clean is `scene(100 + n)`
    class_map  segmentation FOUR, with masks as `mask(n)` gives them
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import contents, example_type, payloads

import recordsmith as rs

STORED = Path(__file__).parent / "version-1.3"
RENAMES = {"image/encoded": "picture", "image/class/label": "label", "image/filename": "name"}
HOLDOUTS = {"validation": 0.2, "test": 0.2}


def scene(number):
    colours = np.random.RandomState(number).randint(0, 256, (4, 6, 3), np.uint8)
    return colours.repeat(4, axis=0).repeat(4, axis=1)


def mask(number):
    values = np.zeros((16, 24, 1), np.uint8)
    values[4:12, : 6 * (number + 1)] = 1 + number % 2
    return values


def restored(name, folder, picture="image/encoded", path="image/filename"):
    """Copy a stored data set, and write its source again as it was, times included."""
    out = shutil.copytree(STORED / name, folder / "out")
    for payload in payloads(*out.glob("*.tfrecord")):
        features = example_type().FromString(payload).features.feature
        file = folder / "source" / features[path].bytes_list.value[0].decode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(features[picture].bytes_list.value[0])
        os.utime(file, (1_700_000_000,) * 2)
    return folder / "source", out


def splits_of(out):
    return {
        record["image/filename"]: split
        for split in ("train", *HOLDOUTS)
        for record in rs.open(out, split, decode=False)
    }


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir()))
def test_it_verifies(name):
    assert json.loads((STORED / name / "recordsmith.json").read_text())["format"] < 3
    assert rs.verify(STORED / name, deep=True).ok


def test_renamed_keys_open_whole_and_have_their_roles():
    data = rs.open(STORED / "renamed")
    assert {data.schema[key].role: key for key in RENAMES.values()} == RENAMES
    assert (len(data), data.class_names) == (6, ["cat", "dog"])
    for record in data:
        number = int(record["name"][4:6])
        assert np.array_equal(record["picture"], scene(number))
        assert record["label"] == number % 2


def test_pairs_open_whole():
    records = {int(record["image/filename"][6:8]): record for record in rs.open(STORED / "pairs")}
    assert sorted(records) == [0, 1, 2, 3]
    for number, record in records.items():
        assert np.array_equal(record["image/encoded"], scene(number))
        assert np.array_equal(record["clean"], scene(100 + number))


def test_a_class_map_opens_whole():
    records = {int(each["image/filename"][7:9]): each for each in rs.open(STORED / "class_map")}
    assert sorted(records) == [0, 1, 2, 3]
    for number, record in records.items():
        assert np.array_equal(record["image/encoded"], scene(number))
        assert np.array_equal(record["image/segmentation/class/encoded"], mask(number))


def test_gzip_without_offsets_is_read_in_any_order():
    data = rs.open(STORED / "gzip")
    records = {int(data[at]["image/filename"][4:6]): data[at] for at in (5, 0, 3, 1, 4, 2)}
    assert sorted(records) == list(range(6))
    assert all(np.array_equal(each["image/encoded"], scene(n)) for n, each in records.items())


def test_a_rerun_leaves_a_finished_data_set_as_it_is(tmp_path):
    source, out = restored("renamed", tmp_path, "picture", "name")
    before = contents(out)
    assert rs.build(rs.recipes.Images(source, rename=RENAMES), out).reused == 6
    assert contents(out) == before


def test_a_rerun_does_not_deal_holdouts_anew(tmp_path):
    source, out = restored("holdouts", tmp_path)
    before = contents(out)
    with pytest.raises(rs.Error, match=r"1\.3\.0.*--update"):
        rs.build(rs.recipes.Images(source, holdout=HOLDOUTS), out)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("edit", "fingerprint"),
    [
        ({"shuffle": True}, "f51685a6ee67afaf59c30f4918234ed7"),
        ({"classes": "dog"}, "16e7e9ca75e431773c5964b2dfd0c1ac"),
    ],
)
def test_an_edited_repack_has_the_fingerprint_that_it_had(tmp_path, edit, fingerprint):
    rs.build(rs.recipes.Repack(STORED / "holdouts", **edit), tmp_path)
    manifest = json.loads((tmp_path / "recordsmith.json").read_text())
    assert manifest["splits"]["train"]["fingerprint"] == fingerprint


@pytest.mark.parametrize("with_notes", [True, False])
def test_an_update_keeps_the_holdouts_apart(tmp_path, with_notes):
    source, out = restored("holdouts", tmp_path)
    if not with_notes:
        shutil.rmtree(out / ".recordsmith")
    before = splits_of(out)
    for name in before:
        shutil.copy(source / name.decode(), source / name.decode().replace(".png", "_copy.png"))
    for number in range(40, 60):
        Image.fromarray(scene(number)).save(source / "cat" / f"{number}.png")
    rs.build(rs.recipes.Images(source, holdout=HOLDOUTS, update=True), out)
    after = splits_of(out)
    assert len(after) == 100
    for name, split in before.items():
        assert after[name] == after[name.replace(b".png", b"_copy.png")] == split


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("renamed", "Images"), ("class_map", "Segmentation"), ("../format2", "Detection")],
)
def test_an_upgraded_manifest_has_every_option(name, recipe):
    every = getattr(rs.recipes, recipe)("source")._recorded().keys() | {"shards"}
    assert rs.inspect(STORED / name).options.keys() == every

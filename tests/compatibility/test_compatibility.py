"""What released versions stored and drew. These pins may grow, but none may change."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dataset import painted
from support import examples

import recordsmith as rs

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format1"
"""From `recordsmith build multimnist sample --split test --per-digit 1 --shards 2`."""
FORMAT_2 = HERE / "format2"
"""From `recordsmith build detection SOURCE --masks --keypoints --rename image/encoded=picture`,
where SOURCE is from `painted.save_as_coco(folder, 4)`."""


def test_a_data_set_of_format_1_opens_and_verifies():
    assert rs.verify(FORMAT_1, deep=True).ok
    data = rs.open(FORMAT_1)
    assert (len(data), data.class_names) == (200, list("0123456789"))
    assert [record["label"][0] for record in data] == sorted(list(range(10)) * 20)
    assert data[150]["image"].shape == (36, 36, 1)


def test_a_data_set_of_format_1_gives_what_tensorflow_reads_in_it(tf):
    stored = examples(tf, *sorted(FORMAT_1.glob("MultiMNIST*")))
    for ours, theirs in zip(rs.open(FORMAT_1), stored, strict=True):
        assert np.array_equal(ours["image"], tf.io.decode_png(theirs["image"][0]))
        assert ours["label"].tolist() == theirs["label"]


def test_a_data_set_of_format_2_opens_whole_and_verifies():
    assert json.loads((FORMAT_2 / "recordsmith.json").read_text())["format"] == 2
    assert rs.verify(FORMAT_2, deep=True).ok
    data = rs.open(FORMAT_2)
    assert (len(data), data.class_names) == (4, ["background", "red", "green", "blue"])
    assert data.schema["picture"].role == "image/encoded"
    for record in data:
        count = int(record["image/source_id"])
        paint = record["picture"].transpose(2, 0, 1)[:count] == 255
        assert np.array_equal(record[painted.MASK], paint)
        assert record[painted.LABEL].tolist() == [1, 2, 3][:count]
        assert record[painted.TEXT] == [b"red", b"green", b"blue"][:count]
        boxes = np.stack([record[key] for key in painted.BOX], axis=-1)
        corners = np.rint(boxes * (paint.shape[:0:-1] * 2)).astype(int)
        for (left, top, right, bottom), inside in zip(corners, paint, strict=True):
            assert inside[top:bottom, left:right].sum() == inside.sum()
            assert inside.sum() == (right - left) * (bottom - top)
        assert np.array_equal(record[painted.X], boxes[:, ::2].ravel())


def test_a_later_format_gets_a_clear_error(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    (out / "recordsmith.json").write_text(json.dumps({"format": 4, "unknown": []}))
    for use in rs.open, lambda out: rs.build(rs.recipes.Nosaic("sample"), out, overwrite=True):
        with pytest.raises(rs.Error, match=r"format version 4.*Upgrade recordsmith"):
            use(out)


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def test_a_seed_keeps_its_records(tmp_path):
    def overlays(**options):
        (batch,) = rs.recipes.MultiMNIST("sample", seed=5, **options).open("test").batches(9999)
        return digest(batch["image"].tobytes(), batch["label"].tobytes())

    rs.build(rs.recipes.MultiMNISTIndex("sample", per_digit=20, seed=5), tmp_path / "index")
    numbers = rs.recipes.Custom({"train": range(999)}, lambda n: {"n": n}).open()
    assert {
        "multimnist": overlays(per_digit=20),
        "shuffled": overlays(per_digit=20, shuffle=True),
        "index": digest((tmp_path / "index/MultiMNIST_index_test.npf").read_bytes()),
        "batches": digest(next(numbers.batches(999, shuffle=True, seed=5))["n"].tobytes()),
    } == {
        "multimnist": "5ffba679ededdb44",
        "shuffled": "062c9ae4ed51bdc1",
        "index": "e9f787e4af01b733",
        "batches": "66c2b8cd7daadcb2",
    }


def test_a_repacked_source_keeps_its_fingerprint(tmp_path):
    """Otherwise the same command would take a folder that it built for another data set."""
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        for number in range(8000):
            writer.write({"n": number, "pad": bytes(number * 37 % 3000)})
    rs.build(rs.recipes.Repack(tmp_path / "a.tfrecord"), tmp_path / "out")
    (split,) = json.loads((tmp_path / "out/recordsmith.json").read_text())["splits"].values()
    assert split["fingerprint"] == "edb8998f1d24cd1daab25a2284b76c55"

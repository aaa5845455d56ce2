"""ImageNet's layout: files, order, labels and conversions."""

import io
import random

import pytest
from PIL import Image
from sources.folders import Built, folder, name_in, picture, records
from support import assert_expected_digests, payloads, run

import recordsmith as rs


def names(split, classes, each):
    return [f"{split}/n{c:08}/{n:02}.JPEG" for c in range(classes) for n in range(each)]


def lengths(built, split):
    return [len(payloads(path)) for path in sorted(built.out.glob(f"{split}/*"))]


def test_the_flowers_give_the_scripts_records(shared, data, tmp_path):
    for kind in (path for path in (data / "photos/flowers").iterdir() if path.is_dir()):
        for at, file in enumerate(sorted(kind.iterdir())):
            name = f"{'train' if at < 40 else 'validation'}/{kind.name}/{file.stem}.JPEG"
            folder(tmp_path / "source", {name: file.read_bytes()})
    result = run("build", "imagenet", tmp_path / "source", "-o", tmp_path / "out")
    assert_expected_digests(shared, "imagenet FLOWERS", tmp_path / "out")
    assert "too few for 1,024 shards" in result.stdout
    assert (tmp_path / "out/train/train-00199-of-00200").exists()


def test_a_subset_of_100_classes_fills_every_shard(tmp_path):
    train, validation = names("train", 100, 13), names("validation", 100, 2)
    built = Built(rs.recipes.ImageNet(folder(tmp_path / "source", train + validation)))
    assert sorted(built.report.files) == [
        *(f"train/train-{n:05}-of-01024" for n in range(1024)),
        *(f"validation/validation-{n:05}-of-00128" for n in range(128)),
    ]
    assert set(lengths(built, "train")) == set(lengths(built, "validation")) == {1, 2}
    random.Random(0).shuffle(train)
    for split, expected in (("train", train), ("validation", validation)):
        assert built.records(split) == [
            {"image/encoded": picture(name), "image/class/label": int(name[-16:-8]) + 1}
            for name in expected
        ]


def test_shards_are_full_and_the_last_is_short(tmp_path):
    source = folder(tmp_path / "source", names("train", 1, 10))
    assert lengths(Built(rs.recipes.ImageNet(source), shards=4), "train") == [3, 3, 3, 1]


def test_labels_are_the_same_when_one_split_is_built(tmp_path):
    source = folder(
        tmp_path / "source", ["train/a/", "train/b/1.JPEG", "train/d/1.JPEG", "val/c/1.JPEG"]
    )
    for split, expected in (("train", {1, 3}), ("validation", {2})):
        built = Built(rs.recipes.ImageNet(source), splits=[split])
        assert {record["image/class/label"] for record in built.records(split)} == expected
        assert built.class_names() == ["background", "b", "c", "d"]


def test_flat_extra_keys_and_seed(tmp_path):
    train = names("train", 2, 5)
    recipe = rs.recipes.ImageNet(
        folder(tmp_path / "source", train), flat=True, extra_keys=True, seed=5
    )
    found = records(Built(recipe, shards=1).out / "train-00000-of-00001")
    random.Random(5).shuffle(train)
    assert [name_in(record["image/encoded"]) for record in found] == train
    _, synset, name = train[0].encode().split(b"/")
    assert found[0] == {
        "image/encoded": picture(train[0]),
        "image/class/label": int(synset[1:]) + 1,
        "image/class/synset": synset,
        "image/filename": name,
        "image/height": 8,
        "image/width": 12,
        "image/channels": 3,
        "image/colorspace": b"RGB",
        "image/format": b"JPEG",
    }


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("CMYK", "JPEG")])
def test_tensorflow_parses_a_converted_picture_as_an_rgb_jpeg(tf, tmp_path, mode, kind):
    file = io.BytesIO()
    Image.new("RGB", (20, 10), (200, 100, 30)).convert(mode).save(file, kind)
    built = Built(
        rs.recipes.ImageNet(folder(tmp_path / "source", {"train/a/1.JPEG": file.getvalue()}))
    )
    (payload,) = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{built.out}/train/train-*"))
    features = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }
    record = tf.io.parse_single_example(payload, features)
    stored = Image.open(io.BytesIO(record["image/encoded"].numpy()))
    assert (stored.format, stored.mode, record["image/class/label"].numpy()) == ("JPEG", "RGB", 1)
    pixels = tf.io.decode_jpeg(record["image/encoded"]).numpy()
    assert pixels[5, 10].tolist() == pytest.approx([200, 100, 30], abs=4)

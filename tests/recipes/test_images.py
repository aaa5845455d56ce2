"""The everyday recipe: its records, its options, and what a second run keeps."""

import io
import os
import shutil
from collections import Counter

import pytest
from PIL import Image
from sources.folders import CLASSES, Built, folder, images, picture, records, refusal
from support import contents, examples, make_photos, run

import recordsmith as rs

SIZES = {"a": 50, "b": 30, "c": 20}
MANY = [f"{name}/{n:02}.jpg" for name, size in SIZES.items() for n in range(size)]


@pytest.fixture
def source(tmp_path):
    return folder(tmp_path / "source", CLASSES)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return folder(tmp_path_factory.mktemp("many") / "source", MANY)


def class_counts(built, split):
    return Counter(name[0] for name in built.labels(split))


def test_tensorflow_decodes_the_flowers_and_each_is_unchanged(tf, data, tmp_path):
    flowers = data / "photos/flowers"
    run("build", "images", flowers, "-o", tmp_path / "out", "--keep-profile")
    found = examples(tf, tmp_path / "out/train-00000-of-00001.tfrecord")
    classes = [b"daisy", b"dandelion", b"roses", b"sunflowers", b"tulips"]
    assert len({record["image/filename"][0] for record in found}) == len(found) == 250
    for record in found:
        name = record["image/filename"][0]
        content = (flowers / name.decode()).read_bytes()
        height, width, _ = tf.io.decode_jpeg(content).shape
        assert record == {
            "image/encoded": [content],
            "image/format": [b"jpeg"],
            "image/height": [height],
            "image/width": [width],
            "image/filename": [name],
            "image/class/label": [classes.index(name.split(b"/")[0])],
            "image/class/text": [name.split(b"/")[0]],
        }


def test_train_is_shuffled_by_the_seed_alone(many):
    order = list(images(many).labels())
    assert sorted(order) == MANY
    assert len({name[0] for name in order[:15]}) == 3
    assert list(images(many, seed=1).labels()) != order
    builds = [Built(rs.recipes.Images(many), shards=3, workers=workers) for workers in (1, 7)]
    assert list(builds[0].labels()) == order
    assert contents(builds[0].out) == contents(builds[1].out)
    assert rs.recipes.Images(many).open()[37]["image/filename"] == order[37].encode()


def test_bad_pictures_are_all_named_then_skipped_without_shifting_labels(source):
    folder(source, {"cat/0.jpg": b"", "dog/0.jpg": b"<html></html>"})
    message = refusal(source)
    assert "cat/0.jpg" in message and "dog/0.jpg" in message
    built = images(source, on_error="skip")
    assert set(built.skipped) == {"cat/0.jpg", "dog/0.jpg"}
    assert built.labels() == {name: int(name.startswith("dog")) for name in CLASSES}
    assert all(r["image/encoded"] == picture(r["image/filename"]) for r in built.records())


def test_mending_one_file_keeps_the_other_shards(tmp_path):
    source = folder(folder(tmp_path / "source", MANY), {"b/07.jpg": b"broken"})
    with pytest.raises(rs.Error, match=r"b/07\.jpg"):
        Built(rs.recipes.Images(source), tmp_path / "out", shards=10)
    built = Built(rs.recipes.Images(folder(source, ["b/07.jpg"])), tmp_path / "out", shards=10)
    assert (built.report.reused, built.report.records) == (90, {"train": 100})


def test_a_file_of_the_same_size_but_a_new_time_is_read_again(source, tmp_path):
    Built(rs.recipes.Images(source), tmp_path / "out")
    folder(source, {"cat/1.jpg": picture("CAT/1.JPG")})
    os.utime(source / "cat/1.jpg", (1, 1))
    again = Built(rs.recipes.Images(source), tmp_path / "out")
    assert picture("CAT/1.JPG") in [record["image/encoded"] for record in again.records()]


def test_the_identity_is_what_the_source_holds_not_where(source, tmp_path):
    first = contents(Built(rs.recipes.Images(source), tmp_path / "out").out)
    moved = shutil.move(source, tmp_path / "moved")
    assert Built(rs.recipes.Images(moved), tmp_path / "out").report.reused == 5
    assert contents(tmp_path / "out") == first


@pytest.mark.parametrize(
    "rows", ["a.jpg,y,1\nb.jpg,x,2", "a.jpg,x,1\nb.jpg,y,3", "a.jpg,x,1\nc.jpg,y,2"]
)
def test_another_label_cell_or_name_is_another_data_set(tmp_path, rows):
    table = folder(tmp_path / "source", ["a.jpg", "b.jpg", "c.jpg"]) / "list.csv"
    recipe = rs.recipes.Images(table, keep_columns="age")
    table.write_text("path,label,age\na.jpg,x,1\nb.jpg,y,2")
    Built(recipe, tmp_path / "out")
    table.write_text("path,label,age\n" + rows)
    with pytest.raises(rs.Error, match="another data set"):
        Built(recipe, tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "size", "kind"),
    [
        ({"resize": 4}, (6, 4), "JPEG"),
        ({"resize": "100"}, (12, 8), "JPEG"),
        ({"resize": "10x20", "fit": "pad"}, (10, 20), "JPEG"),
        ({"resize": (5, 3), "image_format": "png"}, (5, 3), "PNG"),
    ],
)
def test_the_size_and_format_are_those_of_the_stored_picture(source, options, size, kind):
    built = images(source, **options)
    record = built.records()[0]
    stored = Image.open(io.BytesIO(record["image/encoded"]))
    assert (stored.size, stored.format) == (size, kind)
    assert (record["image/width"], record["image/height"]) == size
    assert record["image/format"] == kind.lower().encode()
    assert rs.open(built.out)[0]["image/encoded"].shape == (size[1], size[0], 3)


def test_orientation_quality_check_and_pixel_limit_reach_the_pictures(tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = 6
    Image.effect_noise((64, 32), 60).save(file, "JPEG", exif=exif)
    source = folder(tmp_path / "source", {"1.jpg": file.getvalue()})
    fine, coarse = (images(source, quality=quality).records()[0] for quality in (95, 20))
    assert (fine["image/width"], fine["image/height"]) == (32, 64)
    assert len(coarse["image/encoded"]) < len(fine["image/encoded"]) / 2
    assert images(source, keep_orientation=True).records()[0]["image/encoded"] == file.getvalue()
    assert "1.jpg" in refusal(source, max_pixels=2047)
    folder(source, {"1.jpg": file.getvalue()[:-300] + b"\xff\xd9"})
    assert "1.jpg" in refusal(source, keep_orientation=True)
    assert images(source, keep_orientation=True, check="header").report.records == {"train": 1}


def test_class_names_fix_the_numbering(source, tmp_path):
    names = tmp_path / "names.txt"
    names.write_bytes("\ufeffdog\r\nbee\r\ncat\r\n\r\n".encode())
    built = images(source, class_names=names)
    assert built.labels() == {name: 2 * name.startswith("cat") for name in CLASSES}
    assert built.class_names() == ["dog", "bee", "cat"]
    (source / "list.csv").write_text("cat/1.jpg,2\n")
    (record,) = images(source / "list.csv", class_names=names).records()
    assert (record["image/class/label"], record["image/class/text"]) == (2, b"cat")
    for text, said in (
        ("dog\n", "no line for the class cat"),
        ("dog\ncat\ndog\n", "dog more than"),
    ):
        names.write_text(text)
        assert said in refusal(source, class_names=names)
    names.write_text("dog\ncat\n")
    assert "no line for the class 2" in refusal(source / "list.csv", class_names=names)


def test_class_names_match_folders_named_on_macos(tmp_path):
    names = folder(tmp_path, {"names.txt": "thé\ncafé\n".encode()}) / "names.txt"
    built = images(folder(tmp_path / "source", ["cafe\u0301/1.jpg"]), class_names=names)
    assert list(built.labels().values()) == [1]


def test_holdouts_take_their_share_of_each_class(many):
    built = images(many, holdout=["validation=0.1", "test=.2"])
    assert class_counts(built, "validation") == {"a": 5, "b": 3, "c": 2}
    assert class_counts(built, "test") == {"a": 10, "b": 6, "c": 4}
    parts = [list(built.labels(split)) for split in ("train", "validation", "test")]
    assert sorted(name for part in parts for name in part) == MANY
    assert parts[1] != sorted(parts[1])
    alone = images(many, splits=["test"], holdout={"test": 0.2, "validation": 0.1})
    assert alone.records("test") == built.records("test")
    assert list(images(many, holdout={"test": 0.2}, seed=1).labels("test")) != parts[2]


def test_a_holdout_of_small_classes_keeps_its_share(tmp_path):
    source = folder(tmp_path / "source", [f"{c}/{n}.jpg" for c in range(20) for n in range(3)])
    assert images(source, holdout="val=0.1").report.records == {"train": 54, "val": 6}


def test_folds_are_balanced_and_shuffled(many):
    built = images(many, folds=4, holdout="test=0.2")
    folds = [list(built.labels(f"fold{n}")) for n in range(4)]
    assert sorted([*built.labels("test"), *(name for fold in folds for name in fold)]) == MANY
    for n, fold in enumerate(folds):
        assert class_counts(built, f"fold{n}") == {"a": 10, "b": 6, "c": 4}
        assert fold != sorted(fold)


def test_a_kaggle_list_becomes_grouped_folds_in_one_command(tmp_path):
    # 60 patients with 1 to 5 pictures each, of whom every fifth is ill.
    rows = [(f"p{p}_{n}", p, int(p % 5 == 0)) for p in range(60) for n in range(1 + p // 5 % 5)]
    source = folder(tmp_path / "source", [f"train_images/{row[0]}.jpg" for row in rows])
    lines = [f"{name},IP_{patient},x,{target}\n" for name, patient, target in rows]
    (source / "train.csv").write_text("image_name,patient_id,site,target\n" + "".join(lines))
    command = "build images train.csv --root train_images -o ../out --resize 512x512 --folds 5"
    command += " --group-column patient_id --keep-columns patient_id --holdout test=0.2"
    run(*command.split(), "--names", "{split}_{shard:02}-{count}.tfrec", cwd=source)

    files = sorted((tmp_path / "out").glob("*.tfrec"))
    parts = [records(file) for file in files]
    splits = ["fold0", "fold1", "fold2", "fold3", "fold4", "test"]
    counted = zip(splits, parts, strict=True)
    assert [file.name for file in files] == [f"{s}_00-{len(part)}.tfrec" for s, part in counted]
    assert sum(map(len, parts)) == len(rows) == 165
    assert sum(len({record["patient_id"] for record in part}) for part in parts) == 60
    for part, share in zip(parts, [0.16] * 5 + [0.2], strict=True):
        assert abs(len(part) - share * 165) <= 2
        assert abs(sum(record["image/class/label"] for record in part) - share * 33) <= 1.5
        assert Image.open(io.BytesIO(part[0]["image/encoded"])).size == (512, 512)


def test_kept_columns_have_one_type_in_all_splits(tmp_path):
    table = folder(tmp_path / "source", ["a.jpg", "b.jpg"]) / "list.csv"
    head = "path,split,age,dose,site,code,serial\n"
    table.write_text(f"{head}a.jpg,train,-3,2,7,1_0,{2**64}\nb.jpg,test,,0.5,é,,1\n")
    built = images(table, keep_columns="age, dose,site,code,serial")
    train, test = (
        {key: value for key, value in built.records(split)[0].items() if "/" not in key}
        for split in ("train", "test")
    )
    assert train == {"age": -3, "dose": 2, "site": b"7", "code": b"1_0", "serial": b"%d" % 2**64}
    assert (type(train["age"]), type(train["dose"])) == (int, float)
    assert test == {"dose": 0.5, "site": "é".encode(), "serial": b"1"}
    assert "site is stored as text" in str(built.report)


def test_what_cannot_be_dealt_out_is_refused(source, tmp_path):
    assert "empty. Ask for fewer folds" in refusal(source, folds=6)
    assert "leaves val empty" in refusal(source, holdout="val=0.01")
    both = folder(tmp_path / "both", ["train/1.jpg", "test/1.jpg"])
    assert "already has a split test" in refusal(both, holdout="test=0.5")
    assert "has only test" in refusal(folder(tmp_path / "test", ["test/1.jpg"]), folds=2)
    assert "{split}" in refusal(both, names="{shard}-{count}.tfrec")


@pytest.mark.parametrize(
    "options",
    [
        {"resize": "0"},
        {"resize": "3x4x5"},
        {"fit": "pad"},
        {"holdout": "validation=10"},
        {"holdout": "../x=0.1"},
        {"holdout": ["a=0.5", "b=0.5"]},
        {"holdout": "train=0.1"},
        {"folds": 1},
        {"group_from": "no group"},
        {"keep_columns": "image/format"},
        {"names": "../{split}"},
        {"names": "{split.upper}"},
        {"names": "{split:d}"},
        {"names": "{split"},
    ],
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(rs.Error, match="--" + next(iter(options)).replace("_", "-")):
        rs.recipes.Images("anywhere", **options)


def test_a_run_that_keeps_some_unfinished_work_says_that_only_a_part_is_dropped(tmp_path):
    for seed, split in enumerate(["train", "test"]):
        make_photos(tmp_path / "in" / split, 6, side=16, seed=seed)
    (bad := tmp_path / "in/train/cat/bad.jpg").write_bytes(b"no picture")
    recipe = rs.recipes.Images(tmp_path / "in")
    with pytest.raises(rs.Error, match="1 of 13 inputs"):
        rs.build(recipe, tmp_path / "out", quiet=True)
    bad.unlink()
    report = rs.build(recipe, tmp_path / "out", quiet=True)
    assert "Kept 6 records from an earlier run" in str(report)
    (notice,) = report.notices
    assert notice.startswith("part of an earlier run's") and "that part is dropped" in notice

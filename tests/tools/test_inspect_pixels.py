"""`inspect --stats` and `inspect --duplicates`."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import make_photos, read_digits, run

import recordsmith as rs


def saved(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def write(path, pictures):
    with rs.Writer(path) as writer:
        for name, data in pictures.items():
            writer.write({"jpeg": data, "file_name": name})
    return path


def groups(summary):
    return [sorted(copy.name for copy in group.copies) for group in summary.duplicates.groups]


@pytest.fixture(scope="module")
def flowers(data):
    return sorted((data / "photos/flowers").rglob("*.jpg"))


def test_stats_are_numpys_over_all_pixels(flowers, tmp_path, tf):
    chosen = flowers[::10]
    path = write(tmp_path / "a.tfrecord", {each.name: each.read_bytes() for each in chosen})
    printed = json.loads(run("inspect", path, "--stats", "--json").stdout)
    ((stats,),) = [[split["stats"] for split in printed["splits"].values()]]
    arrays = [tf.io.decode_jpeg(each.read_bytes(), 3).numpy() for each in chosen]
    pixels = np.concatenate([each.reshape(-1, 3) for each in arrays]) / 255
    assert stats["mean"] == pytest.approx(pixels.mean(axis=0))
    assert stats["std"] == pytest.approx(pixels.std(axis=0))
    widths = [each.shape[1] for each in arrays]
    assert (stats["pictures"], stats["width"]) == (
        len(chosen),
        [min(widths), np.median(widths), max(widths)],
    )


def test_stats_of_raw_grey_pixels_have_one_channel(data, tmp_path):
    rs.build(rs.recipes.Classwise(data / "mnist"), tmp_path, splits=["val"], quiet=True)
    summary, pixels = rs.inspect(tmp_path, stats=True), read_digits(data / "mnist", "test")[0] / 255
    stats = summary.splits["val"].stats
    assert (*stats.mean, *stats.std) == pytest.approx((pixels.mean(), pixels.std()))
    assert "mean (0.1325), standard deviation (0.3105)" in str(summary)
    assert "mean (0.1325)" in summary._repr_html_() and "28×28" in summary._repr_html_()


def test_planted_copies_are_found_and_no_two_photographs_are_paired(flowers, tmp_path):
    pictures, planted = {each.stem: each.read_bytes() for each in flowers}, flowers[::2]
    originals = groups(rs.inspect(write(tmp_path / "a.tfrecord", pictures), duplicates=True))
    for (
        names
    ) in originals:  # The flowers have duplicates of their own, at four times the detail too.
        one, *others = (
            Image.open(io.BytesIO(pictures[n])).convert("L").resize((64, 64)) for n in names
        )
        assert all(np.corrcoef(np.ravel(one), np.ravel(other))[0, 1] > 0.99 for other in others)
    for each in planted:
        image = Image.open(each)
        pictures[f"{each.stem} half"] = saved(image.resize((image.width // 2, image.height // 2)))
        pictures[f"{each.stem} 60"] = saved(image, quality=60)
    found = groups(rs.inspect(write(tmp_path / "b.tfrecord", pictures), duplicates=True))
    for names in found:
        stems = sorted({name.split()[0] for name in names})
        assert len(stems) == 1 or stems in originals
    for kind in "half", "60":
        hits = sum(
            any({f.stem, f"{f.stem} {kind}"} <= set(names) for names in found) for f in planted
        )
        assert hits >= 0.95 * len(planted)


def test_those_across_splits_and_labels_come_first_by_file_name(tmp_path):
    train, test = make_photos(tmp_path / "in/train", 9), tmp_path / "in/test"
    shutil.copy(train / "cat/000.jpg", train / "cat/again.jpg")
    shutil.copy(train / "cat/003.jpg", train / "dog/&lt.jpg")
    (test / "owl").mkdir(parents=True)
    Image.open(train / "owl/002.jpg").save(test / "owl/copy.png")
    rs.build(rs.recipes.Images(tmp_path / "in", group_copies=False), tmp_path / "out", quiet=True)
    summary = rs.inspect(tmp_path / "out", duplicates=True)
    assert groups(summary) == [
        ["test/owl/copy.png", "train/owl/002.jpg"],
        ["train/cat/003.jpg", "train/dog/&lt.jpg"],
        ["train/cat/000.jpg", "train/cat/again.jpg"],
    ]
    facts = [(g.equal, g.across_splits, g.different_labels) for g in summary.duplicates.groups]
    assert facts == [(False, True, False), (True, False, True), (True, False, False)]
    for copy in (copy for group in summary.duplicates.groups for copy in group.copies):
        assert (
            rs.open(tmp_path / "out", copy.split)[copy.record]["image/filename"]
            == copy.name.encode()
        )
    printed = run("inspect", tmp_path / "out", "--duplicates").stdout
    assert "3 groups of duplicates among 12 pictures: 1 across splits, and 1 under" in printed
    assert "dog/&amp;lt.jpg" in summary._repr_html_() and "train/dog/&lt.jpg  dog" in printed


def test_different_digits_and_plain_colours_are_no_duplicates(data, tmp_path):
    assert not rs.inspect(
        rs.recipes.Classwise(data / "mnist").open("val"), duplicates=True
    ).duplicates.groups
    plain = {str(n): saved(Image.new("L", (40, 40), n), "PNG") for n in range(20)}
    assert not groups(rs.inspect(write(tmp_path / "a.tfrecord", plain), duplicates=True))


def test_many_copies_are_one_group_and_broken_pictures_are_counted(flowers, tmp_path):
    image = Image.open(flowers[0])
    pictures = {f"{n}": saved(image, quality=60 + n) for n in range(40)}
    pictures |= {"cut": flowers[1].read_bytes()[:3000], "empty": b"", "also empty": b""}
    summary = rs.inspect(write(tmp_path / "a.tfrecord", pictures), duplicates=True, stats=True)
    assert list(map(len, groups(summary))) == [40]
    assert (
        summary.duplicates.unreadable == next(iter(summary.splits.values())).stats.unreadable == 3
    )


def test_records_with_no_pictures_say_so(tmp_path):
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        writer.write({"n": 1})
    assert (
        "found no pictures"
        in run("inspect", tmp_path / "a.tfrecord", "--stats", "--duplicates").stdout
    )

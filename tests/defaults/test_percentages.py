"""A percentage of a split is a fair share of it, or an error."""

import json
from pathlib import Path

import numpy as np
import pytest
from defaults.cases import NAME, builds, command, photo, save, save_photos, save_table

import recordsmith as rs
from recordsmith._dataset import selection
from recordsmith._dataset.stored import StoredRecords


def foreign(**columns):
    with rs.Writer("test.tfrecord") as writer:
        writer.write_batch(columns)
    return "."


def assert_refused(open, split, cause):
    with pytest.raises(rs.Error, match=f"{cause}.*--holdout"):
        open(split)


def test_a_split_that_is_sorted_by_class_is_refused_by_every_reader():
    save_photos("src/train", range(20))
    save_photos("src/test", range(20, 40))
    builds("images src -o out")
    for open in lambda split: rs.open("out", split), rs.recipes.Images("src").open:
        for split in "test[:50%]", "train+test[-20%:]", "test[3:90%]":
            assert_refused(open, split, "sorted by class")
        sizes = {"test[:100%]": 20, "test[:0%]": 0, "test[:10]": 10, "train[:50%]": 10}
        assert {split: len(open(split)) for split in sizes} == sizes
    assert "--holdout" in command('export out --split "test[:50%]" -o half')[2]


def test_our_holdouts_can_be_halved():
    save_photos("src", range(60))
    builds("images src -o out --holdout test=0.5")
    halves = [rs.open("out", split, decode=False) for split in ("test[:50%]", "test[50%:]")]
    assert [{each["image/class/label"] for each in half} for half in halves] == [{0, 1}] * 2


def test_one_hot_labels_count():
    assert_refused(rs.recipes.Classwise("sample").open, "train[:10%]", "sorted by class")


@pytest.mark.parametrize(
    "labels",
    [
        [0] * 4 + [1] * 4,
        [1] * 95 + [0] * 5,
        np.repeat([3, 0, 2, 1], 5000),
        np.repeat(np.arange(1000), 20),
        np.tile(np.repeat([0, 1, 2], 40), 2),
        ["dog"] * 10 + ["cat"] * 10,
    ],
)
def test_sorted_foreign_records_are_refused(labels):
    path = foreign(label=labels)
    assert_refused(lambda split: rs.open(path, split), "test[:25%]", "sorted by class")


@pytest.mark.parametrize(
    ("count", "classes"), [(4, 2), (30, 2), (30, 30), (513, 2), (3000, 10), (3000, 1000), (50, 1)]
)
def test_mixed_foreign_records_are_not(count, classes):
    labels = np.arange(count) % classes
    orders = [np.random.default_rng(seed).permutation(labels) for seed in range(10)]
    for order in orders + [labels] * (count > 2 * classes and classes < 100):
        assert len(rs.open(foreign(label=order), "test[:50%]")) == round(count / 2)


def test_few_records_of_a_large_split_are_read(monkeypatch):
    path, taken, take = foreign(label=np.arange(200_000) % 7), [], StoredRecords.take
    monkeypatch.setattr(StoredRecords, "take", lambda f, rows: taken.extend(rows) or take(f, rows))
    rs.open(path, "test[:10%]")
    assert 0 < len(taken) < 1000


@pytest.fixture
def patients():
    save_photos("src", range(36), classes=())
    rows = [(f"{n:03}.jpg", n % 2, f"p{n // 4}") for n in range(36)]
    save_table("src/list.csv", "image,label,who", rows)
    builds("images src/list.csv -o out --label-column label --group-column who")


def test_a_percentage_that_cuts_groups_is_refused(patients):
    recipe = rs.recipes.Images("src/list.csv", label_column="label", group_column="who")
    for open in recipe.open, *(lambda s, p=p: rs.open(p, s) for p in ("out", "out/train*")):
        assert_refused(open, "train[:50%]", r"would cut \d groups")
        assert len(open("train[:100%]")) == 36


def test_groups_that_an_older_manifest_lacks_are_not_cut_either(patients):
    manifest = json.loads(Path("out/recordsmith.json").read_text())
    Path("out/recordsmith.json").write_text(json.dumps({**manifest, "format": 2}))
    assert_refused(lambda split: rs.open("out", split), "train[:50%]", "groups")


def test_a_key_for_the_patient_groups_foreign_records():
    path = foreign(patient_id=np.arange(4000) // 4)
    assert len(rs.open(path, "test[:50%]")) == 2000
    assert_refused(lambda split: rs.open(path, split), "test[:50.05%]", "same patient_id")
    foreign(patient_id=np.arange(90) % 9)
    assert_refused(lambda split: rs.open(path, split), "test[:50%]", "same patient_id")
    assert len(rs.open(foreign(patient_id=np.arange(90), study=["a"] * 90), "test[:50%]")) == 45


def openers(**options):
    rs.build(recipe := rs.recipes.Images("src", **options), "out", overwrite=True)
    return recipe.open, lambda split: rs.open("out", split)


def save_copies(count):
    """Write photographs, and each again at twice its size."""
    save_photos("src", range(count))
    for n in range(count):
        save(f"src/{('cat', 'dog')[n % 2]}/large {n:03}.jpg", photo(n, (192, 128)), quality=60)


def test_the_later_slice_of_an_undivided_build_does_not_separate_copies():
    save_copies(20)
    for open in openers():
        names = [record[NAME][-7:] for record in open("train")]
        cut = len(set(names[:32]) & set(names[32:]))
        assert_refused(open, "train[80%:]", f"would cut {cut} groups of copies.*such as.*jpg")
        assert_refused(open, "train[-20%:]", "copies")
        assert [len(open(split)) for split in ("train[:80%]", "train[32:]")] == [32, 8]
    builds("repack out -o repacked")
    assert_refused(lambda split: rs.open("repacked", split), "train[80%:]", "copies")
    assert [len(open("train[80%:]")) for open in openers(group_copies=False)] == [8, 8]


def test_nor_does_it_separate_the_frames_of_a_clip():
    for clip in range(8):
        scene = photo(clip, (900, 240))
        for n in range(8):
            frame = scene.crop((20 * n, 0, 20 * n + 320, 240))
            save(f"src/{'ab'[clip % 2]}/clip{clip}_{n:04}.jpg", frame)
    for open in openers():
        assert_refused(open, "train[50%:]", "like frames")
    assert [len(open("train[50%:]")) for open in openers(group_from="none")] == [32, 32]


def test_different_pictures_can_be_divided():
    save_photos("src", range(40))
    assert [len(open("train[80%:]")) for open in openers()] == [8, 8]


@pytest.mark.parametrize("limit", ["_MOST_SEARCHED", "_MOST_SEARCHED_BYTES"])
def test_a_split_that_is_too_large_to_search_needs_a_holdout(monkeypatch, limit):
    monkeypatch.setattr(selection, limit, 30)
    save_photos("src", range(80))
    for open in openers():
        assert_refused(open, "train[80%:]", "too large")
    assert [len(open("train[50%:]")) for open in openers(holdout={"test": 0.5})] == [20, 20]


def test_a_sources_own_split_is_searched_beside_a_holdout():
    save_photos("src/train", range(100, 108), classes=())
    scenes = [photo(clip, (900, 240)) for clip in range(5)]
    for clip, n in np.ndindex(5, 8):
        save(f"src/test/clip{clip}_{n}.jpg", scenes[clip].crop((20 * n, 0, 20 * n + 320, 240)))
    for open in openers(holdout={"val": 0.5}):
        assert_refused(open, "test[50%:]", "like frames")
        assert len(open("test[40%:]")) == 24


@pytest.mark.parametrize("is_mask", [False, True])
def test_pairs_that_share_a_second_photograph_are_not_separated(is_mask):
    for n in range(20):
        second = np.asarray(photo(100 + n // 4))
        save(f"src/first/{n}.png", photo(n))
        save(f"src/second/{n}.png", second[..., 0] // 128 if is_mask else second)
    save_table(
        "pairs.csv",
        "image,clean",
        [(f"src/first/{n}.png", f"src/second/{n}.png") for n in range(20)],
    )
    builds("images pairs.csv -o out --picture-column clean")
    if is_mask:
        assert len(rs.open("out", "train[50%:]")) == 10
    else:
        assert_refused(lambda split: rs.open("out", split), "train[50%:]", "copies")


def test_a_search_that_fails_passes_no_slice():
    save_copies(20)
    builds("images src -o out")
    data = bytearray((shard := next(Path("out").glob("*.tfrecord"))).read_bytes())
    data[len(data) // 4] ^= 255
    shard.write_bytes(data)
    assert_refused(lambda split: rs.open("out", split), "train[80%:]", "cannot be checked.*CRC")
    assert len(rs.open("out", "train[:10%]")) == 4

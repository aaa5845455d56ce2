"""Record files keep their splits, and are read whole or not at all."""

import re
import shutil
from pathlib import Path

import pytest
from defaults.cases import builds, column, command, save_photos, stops
from tools.framed import example, write

import recordsmith as rs


def put(*names):
    """Write files of one record each, which holds the file's name."""
    for name in names:
        write(Path(name), [example(name=[name.encode()])])


def names(data):
    return [record["name"].decode() for record in data]


LAYOUTS = [
    *(
        {"train": ["train.tfrecord"], word: [f"{word}.tfrecord"]}
        for word in ["test", "dev", "eval", "evaluation", "holdout", "train_extra", "extra"]
    ),
    {"train": ["Training.tfr"], "test": ["testing.tfr"], "ood_sketch": ["ood.sketch.tfr"]},
    {"train": ["train-0.tfrec"], "test_a": ["test_a-0.tfrec"], "test_b": ["test_b-0.tfrec"]},
    {"train": ["train/0.tfrec"], "test_a": ["test_a/0.tfrec"], "test_b": ["test_b/0.tfrec"]},
    {"train": ["train00-1338.tfrec", "train01-1327.tfrec"], "test": ["test00-462.tfrec"]},
    {
        "train": ["train_1_500.tfrec", "train_2_499.tfrec"],
        "val": ["val_1_5.tfrec", "val_2_4.tfrec"],
    },
    {
        "train": ["cats-train.tfrecord-00000-of-00002", "cats-train.tfrecord-00001-of-00002"],
        "validation": ["cats-validation.tfrecord-00000-of-00001"],
    },
    {"train": ["train.record"], "val2014": ["val2014.record"], "val2017": ["val2017.record"]},
    {"train": ["train.record"], "public": ["public.record"], "private": ["private.record"]},
    {"train": ["train.record"], "trainval": ["trainval.record"], "val": ["val.record"]},
    {"train": ["train_cat.record", "train_dog.record"], "test": ["test.record"]},
    {"train": ["data.record"], "test": ["test.record"]},
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "+".join(layout))
def test_foreign_files_keep_the_splits_of_their_names(layout):
    wanted = {split: [f"theirs/{name}" for name in own] for split, own in layout.items()}
    put(*(files := [name for own in wanted.values() for name in own]))
    for number, source in enumerate(["theirs", '"theirs/**"', " ".join(files)]):
        builds(f"repack {source} -o out{number}")
        assert column("name", f"out{number}") == wanted
    for path in "theirs", "theirs/**":
        assert {split: names(rs.open(path, split)) for split in layout} == wanted
        with pytest.raises(rs.Error, match="choose one with split="):
            rs.open(path)
    assert names(rs.open(files)) == files


@pytest.mark.parametrize(
    "files",
    [
        ["data-0.tfrecord", "data-1.tfrecord"],
        ["cats.tfrecord", "dogs.tfrecord", "latest.tfrecord"],
        ["my_test_run/a.tfrecord", "other_run/b.tfrecord"],
        ["test-0.tfrecord", "test-1.tfrecord"],
    ],
)
def test_files_that_no_name_sets_apart_are_one_split(files):
    put(*files)
    assert names(rs.open("**/*.tfrecord")) == files
    builds('repack "**/*.tfrecord" -o out')
    assert column("name") == {"train": files}


def test_folders_for_each_split_are_the_parts_of_one_data_set():
    put("train/0.tfrec", "val2014/0.tfrec", "val2017/0.tfrec")
    builds("repack train val2014 val2017 -o out")
    assert column("name") == {each: [f"{each}/0.tfrec"] for each in ("train", "val2014", "val2017")}


def test_the_only_split_with_a_word_answers_to_it():
    put("train.tfrecord", "test_final.tfrecord")
    assert names(rs.open(".", "test")) == ["test_final.tfrecord"]


def test_a_glob_over_our_splits_raises():
    save_photos("src", range(16))
    builds("images src -o out --holdout validation=0.25")
    with pytest.raises(rs.Error, match="choose one with split="):
        rs.open("out/*.tfrecord")
    assert len(rs.open("out/train*")) == 12
    assert rs.diff("out/*.tfrecord", "out").same


TOOLS = [
    "inspect {}",
    "preview {} -o a.png",
    "export {} -o a",
    "dali-index {} -o a",
    "diff {0} {0}",
]


def assert_refused(path, subject):
    with pytest.raises(rs.Error, match=subject):
        rs.open(path)
    for tool in TOOLS:
        status, _, message = command(tool.format(f'"{path}"'))
        assert status == 1 and subject in message, tool
    stops(f'repack "{path}" -o refused', subject)
    assert any(subject in str(problem) for problem in rs.verify(path).problems)


@pytest.mark.parametrize("path", ["theirs", "theirs/*"])
@pytest.mark.parametrize("present", [[0, 1, 3], [1, 2, 4], [0], [0, 1, 2, 4]])
def test_a_gap_is_an_error_that_verify_helps_with(path, present):
    put(*(files := [f"theirs/train-0000{n}-of-00004.tfrecord" for n in present]))
    assert_refused(path, "the shard is missing")
    (rescue,) = rs.verify(path).rescue
    assert command(rescue.removeprefix("recordsmith"))[0] == 0
    assert names(rs.open(re.search(r"-o (\S+)", rescue)[1])) == files
    assert names(rs.open(files)) == files
    builds(f"repack {' '.join(files)} -o out")


def test_a_glob_may_leave_out_shards_that_are_there():
    put(*(f"train-0000{n}-of-00003" for n in range(3)))
    assert len(rs.open("train-0000[02]*")) == 2


@pytest.mark.parametrize(
    "files",
    [
        ["a-00000-of-00002-9f8ae1c4.tfrecord", "a-00001-of-00002-07bb21d0.tfrecord"],
        ["a-1-of-2-1338.tfrec", "a-2-of-2-1327.tfrec"],
        ["a_000_of_002.tfrecord", "a_001_of_002.tfrecord"],
        ["host0/a-00000-of-00002", "host1/a-00001-of-00002"],
    ],
)
def test_a_whole_series_has_no_gap_however_it_is_named(files):
    put(*files)
    assert names(rs.open(".")) == files
    Path(files[1]).unlink()
    with pytest.raises(rs.Error, match="the shard is missing"):
        rs.open(".")


def test_a_rescue_lists_a_gap_once_and_keeps_the_splits():
    put("theirs/train-00000-of-00002", "theirs/test-00000-of-00001")
    report = rs.build(rs.recipes.Repack("theirs"), "out", on_error="skip", quiet=True)
    assert [each.path for each in report.skipped] == ["train-00001-of-00002"]
    assert report.records == {"train": 1, "test": 1}


@pytest.mark.parametrize("path", ["theirs", "theirs/a*"])
@pytest.mark.parametrize(
    "other", ["a-00000-of-00001.tfrecord", "a.tfrecord", "a-0-of-1-9f8ae1c4.tfrecord", "a-0-of-1"]
)
def test_two_series_are_an_error(path, other):
    put("theirs/a-00000-of-00002.tfrecord", "theirs/a-00001-of-00002.tfrecord", f"theirs/{other}")
    assert_refused(path, "another series")
    assert len(rs.open("theirs/a-*-of-00002.tfrecord")) == 2


def test_a_shard_that_the_manifest_does_not_list_is_an_error_in_a_glob():
    rs.build(rs.recipes.Custom(range(10), lambda n: {"n": n}), "out", quiet=True)
    shutil.copy("out/train-00000-of-00001.tfrecord", "out/train-00000-of-00002.tfrecord")
    assert_refused("out/train*", "does not list")
    assert len(rs.open("out")) == 10

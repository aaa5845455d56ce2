"""The one vocabulary of splits."""

import pytest

from recordsmith._catalog import splits


def encoded(words):
    return [word.encode() for word in words.split()]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train dev eval evaluation holdout", "train dev eval evaluation holdout"),
        ("Training_set testing", "train test"),
        ("train test_a test_b ood.sketch", "train test_a test_b ood_sketch"),
        ("train_extra test", "train_extra test"),
        ("extra_train not_train ood_test", "extra_train not_train ood_test"),
        ("train training test testing", "train training test testing"),
        ("train2017 val2014 val2017", "train val2014 val2017"),
        ("train_faces val_faces", "train val"),
        ("train_val held-out", "train held-out"),
        ("train trainval val", "train trainval val"),
        ("test TEST Test", "test test_2 test_3"),
    ],
)
def test_only_plain_training_is_train_and_no_two_names_merge(names, expected):
    assert splits.name_splits(encoded(names)) == dict(
        zip(encoded(names), expected.split(), strict=True)
    )


@pytest.mark.parametrize(
    "names",
    ["train dev", "train test_a", "train train_extra", "seg_train seg_test", "trainA testA"],
)
def test_names_of_train_and_another_split(names):
    assert splits.train_and_others(encoded(names))


@pytest.mark.parametrize(
    "names",
    ["train bus", "train train_station bullet_train test_tube", "bullet_train blood_test", "val"],
)
def test_names_of_things(names):
    assert not splits.train_and_others(encoded(names))


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("cats-train-000.tar cats-train-001.tar cats-dev-000.tar", "train train dev"),
        ("train-0.tar train_extra-0.tar test_a-0.tar", "train train_extra test_a"),
        ("train/0.tar ood.sketch/0.tar query/0.tar", "train ood_sketch query"),
        ("test_a/test-00.tar test_b/test-00.tar", "test_a test_b"),
        ("test1-000.tar test2-000.tar val2014.tar val2017.tar", "test1 test2 val2014 val2017"),
        ("train00-230.tfrec train11-229.tfrec val00-32.tfrec val01-9.tfrec", "train train val val"),
        ("a-train.tfrecord-00000-of-00001 a-test.tfrecord-00000-of-00001", "train test"),
        ("data/train-00000-of-00002-9f.parquet data/train-00001-of-00002-e1.parquet", "train " * 2),
        ("data-000.tar data-001.tar test-000.tar", "train train test"),
        ("train_faces_1.tar.gz train_faces_2.tar.gz", "train train"),
        ("train_extra-000.tar val-000.tar", "train_extra val"),
        ("fold0-0-of-1 fold1-0-of-1 test0-0-of-1 test1-0-of-1", "fold0 fold1 test0 test1"),
        ("train-0-of-1.parquet held_out-0-of-1.parquet", "train held_out"),
        ("00000.tar 00001.tar", ""),
    ],
)
def test_shards_go_by_their_series(paths, expected):
    assert list(splits.splits_of_shards(encoded(paths)).values()) == expected.split()


def test_a_split_is_held_out_unless_its_name_says_otherwise():
    names = ["train", "train_extra", "traina", "fold0", "unlabeled", "dev", "test_a", "query"]
    assert list(filter(splits.is_held_out, names)) == ["dev", "test_a", "query"]

"""No command deletes a split, or loses a class, in passing."""

import os
import shutil

import pytest
from defaults.cases import NAME, TEXT, builds, column, save, save_photos, save_table, stops


@pytest.fixture
def built():
    save_photos("src/train", range(30))
    save_photos("src/test", range(30, 34))
    builds("images src -o out")


def test_one_split_is_not_built_again_after_pictures_moved_into_it(built):
    for n in range(0, 12, 2):
        os.rename(f"src/train/cat/{n:03}.jpg", f"src/test/cat/moved{n}.jpg")
    stops("images src -o out --split test --overwrite", "train cannot stay")
    builds("images src -o out --update")
    assert {split: len(own) for split, own in column(NAME).items()} == {"train": 24, "test": 10}


def test_one_split_is_built_again_if_the_others_have_only_grown(built):
    save_photos("src/train", range(40, 44))
    save_photos("src/test", range(44, 48))
    builds("images src -o out --split test --overwrite")
    assert {split: len(own) for split, own in column(NAME).items()} == {"train": 30, "test": 8}


def test_overwriting_one_split_with_other_options_does_not_delete_the_rest(built):
    stops("images src -o out --split test --resize 32 --overwrite", "train cannot stay")


def test_an_update_does_not_delete_a_split(built):
    shutil.rmtree("src/test")
    stops("images src -o out --update", "delete the split test")
    assert "deletes the old data set's test" in builds("images src -o out --overwrite")


@pytest.mark.parametrize("more", ["", "--holdout validation=0.2"])
def test_skipping_does_not_empty_a_class(more):
    save_photos("src", range(10), classes=["cat"])
    for n in range(9):
        save(f"src/dog/{n}.jpg", "<html></html>")
    stops(f"images src -o out --on-error skip {more}", "class dog")
    save_photos("src", range(10, 15), classes=["dog"])
    builds(f"images src -o again --on-error skip {more}")
    assert set(column(TEXT, "again")["train"]) == {"cat", "dog"}


def test_skipping_does_not_empty_a_class_whose_listed_files_are_missing():
    save_photos("src", range(10), classes=())
    rows = [(f"{n:03}.jpg", "cat" if n < 5 else "dog" if n < 10 else "owl") for n in range(12)]
    save_table("src/list.csv", "image,label", rows)
    stops("images src/list.csv -o out --on-error skip", "class owl")


def test_skipping_does_not_empty_a_split():
    save_photos("src/train", range(10))
    save("src/test/cat/1.jpg", b"")
    stops("images src -o out --on-error skip", "every picture of test")

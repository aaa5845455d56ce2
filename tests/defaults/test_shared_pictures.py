"""A picture that a source has in train and in a held-out split stays only in the held-out one."""

import csv
import shutil
from pathlib import Path

import pytest
from defaults.cases import (
    NAME,
    PICTURE,
    builds,
    column,
    photo,
    save,
    save_photos,
    save_table,
    splits,
    stops,
)
from sources.folders import pack
from sources.packed import hub_file

import recordsmith as rs


def numbers(out="out"):
    return {
        split: sorted(int(Path(name).name[:3]) for name in names)
        for split, names in column(NAME, out).items()
    }


def skipped(out="out"):
    with open(f"{out}/skipped.csv", newline="") as file:
        return {row["path"]: row["reason"] for row in csv.DictReader(file)}


@pytest.fixture
def overlapping():
    save_photos("src/train", range(40))
    save_photos("src/test", range(30, 50))


@pytest.mark.parametrize("source", ["src", "src.zip", "train=src/train test=src/test"])
def test_train_loses_what_test_has(overlapping, source):
    pack(Path("src"), Path("src.zip"))
    summary = builds(f"images {source} -o out")
    assert "Left 10 pictures out of train" in summary and "bad input" not in summary
    assert numbers() == {"train": list(range(30)), "test": list(range(30, 50))}
    assert sorted(int(Path(path).stem) for path in skipped()) == list(range(30, 40))
    assert all(Path(path).name in reason for path, reason in skipped().items())
    assert "is complete" in builds(f"images {source} -o out")


def test_no_fold_or_holdout_gets_them_and_a_split_built_alone_is_the_same(overlapping):
    builds("images src -o out --folds 2 --holdout validation=0.2")
    found = numbers()
    assert sorted(found["fold0"] + found["fold1"] + found["validation"]) == list(range(30))
    builds("images src -o alone --split train")
    assert numbers("alone") == {"train": list(range(30))}
    assert len(rs.recipes.Images("src").open("train")) == 30


def test_a_copy_that_was_resized_is_lost_too():
    save_photos("src/train", range(10))
    save("src/val/cat/100.png", photo(4, (192, 128)))
    builds("images src -o out")
    assert list(skipped()) == ["train/cat/004.jpg"]


def test_the_option_keeps_every_copy_where_it_falls(overlapping):
    builds("images src -o out --no-group-copies")
    assert numbers() == {"train": list(range(40)), "test": list(range(30, 50))}


def test_losing_over_half_of_train_stops():
    save_photos("src/train", range(20))
    save_photos("src/test", range(9, 25))
    (out,) = stops("images src -o out", "11 of the 20 pictures", commands=1)
    assert len(numbers(out)["train"]) == 20


def test_losing_a_class_of_train_stops():
    save_photos("src/train", range(20))
    save_photos("src/test", range(20, 30))
    for split in "train", "test":
        save_photos(f"src/{split}", range(30, 32), classes=["owl"])
    stops("images src -o out", "class owl", commands=1)


@pytest.mark.parametrize("division", ["--holdout validation=0.2", "--folds 2"])
def test_a_second_training_split_loses_what_is_dealt_out_of_train(division):
    save_photos("src/train", range(40))
    save_photos("src/train_extra", range(20, 80))
    builds(f"images src -o out {division}")
    found = numbers()
    held = {n for split, own in found.items() if not split.startswith("train") for n in own}
    assert set(found["train_extra"]) == set(range(20, 80)) - held
    assert len(skipped()) == 60 - len(found["train_extra"]) > 0


def test_two_held_out_splits_keep_what_they_share():
    for split, own in {"train": range(10), "val": range(8, 16), "test": range(12, 20)}.items():
        save_photos(f"src/{split}", own)
    builds("images src -o out")
    assert numbers() == {"train": [*range(8)], "val": [*range(8, 16)], "test": [*range(12, 20)]}


@pytest.mark.parametrize(("first", "second"), [("0", "1"), ("fold0", "fold1")])
def test_splits_that_are_only_numbered_share_no_picture(first, second):
    save_photos("a", range(20))
    save_photos("b", range(15, 25))
    builds(f"images {first}=a {second}=b -o out")
    assert numbers() == {first: list(range(15)), second: list(range(15, 25))}


def test_a_list_may_name_one_file_in_two_splits():
    save_photos("src", range(30), classes=())
    own = {"train": range(25), "test": range(20, 30)}
    rows = [(f"{n:03}.jpg", n % 2, split) for split in own for n in own[split]]
    save_table("src/list.csv", "path,label,split", rows)
    builds("images src/list.csv -o out")
    assert numbers() == {"train": list(range(20)), "test": list(range(20, 30))}


def test_parquet_files_lose_shared_pictures(overlapping):
    for split in "train", "test":
        files = sorted(Path("src", split).rglob("*.jpg"))
        cells = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
        hub_file(Path(f"hub/{split}.parquet"), cells, label=[0] * len(cells))
    builds("images hub -o out")
    assert numbers() == {"train": list(range(30)), "test": list(range(30, 50))}


def test_pairs_lose_a_row_whose_second_picture_is_held_out():
    save_photos("src", range(40), classes=())
    rows = [(f"{n:03}.jpg", f"{20 + n // 2:03}.jpg", ("train", "test")[n > 14]) for n in range(20)]
    save_table("src/pairs.csv", "noisy,clean,split", rows)
    builds("images src/pairs.csv -o out --picture-column clean")
    assert numbers() == {"train": list(range(14)), "test": list(range(15, 20))}


def test_equal_masks_do_not_make_pairs_copies():
    save_photos("src", range(20), classes=())
    for n in range(20):
        save(f"src/m{n}.png", photo(0).convert("L").point(lambda value: 255 * (value > 128)))
    rows = [(f"{n:03}.jpg", f"m{n}.png", ("train", "test")[n > 14]) for n in range(20)]
    save_table("src/pairs.csv", "image,mask,split", rows)
    builds("images src/pairs.csv -o out --picture-column mask --holdout validation=0.2")
    assert {split: len(own) for split, own in numbers().items()} == {
        "train": 12,
        "validation": 3,
        "test": 5,
    }


def test_joined_sets_lose_from_train_what_either_holds_out():
    save_photos("src", range(60))
    builds("images src -o a --holdout validation=0.2")
    save_photos("src", range(60, 80))
    builds("images src -o b --holdout validation=0.2")
    builds("repack a b -o out")
    found, held = numbers(), numbers("a")["validation"] + numbers("b")["validation"]
    assert found["validation"] == sorted(held)
    assert set(found["train"]) == set(range(80)) - set(held)


def test_foreign_files_lose_shared_pictures_under_any_key(overlapping):
    Path("theirs").mkdir()
    for split in "train", "test":
        with rs.Writer(f"theirs/{split}.tfrecord") as writer:
            for file in sorted(Path("src", split).rglob("*.jpg")):
                writer.write({"jpeg": file.read_bytes()})
    builds("repack theirs -o out")
    found = {split: {each["jpeg"] for each in own} for split, own in splits().items()}
    assert (len(found["train"]), len(found["test"])) == (30, 20)
    assert not found["train"] & found["test"] and len(skipped()) == 10


def test_an_update_takes_a_picture_out_of_train_once_test_has_it():
    save_photos("src/train", range(20))
    save_photos("src/test", range(20, 30))
    builds("images src -o out")
    shutil.copy("src/train/cat/000.jpg", "src/test/cat/000.jpg")
    assert "Removed 1 picture: train/cat/000.jpg" in builds("images src -o out --update")
    assert numbers()["train"] == list(range(1, 20))
    assert len({record[PICTURE] for own in splits().values() for record in own}) == 30

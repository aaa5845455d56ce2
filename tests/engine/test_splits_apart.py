"""No picture gets into two splits, however the builds of one data set are spread over time."""

import json

import pytest
from defaults.cases import photo
from support import contents, make_photos, run

import recordsmith as rs


@pytest.fixture
def photos(tmp_path):
    return make_photos(tmp_path / "photos", 100, side=8)


def names(out):
    splits = json.loads((out / "recordsmith.json").read_text())["splits"]
    return {split: {r["image/filename"] for r in rs.open(out, split)} for split in splits}


def add_picture(photos):
    photo(0).save(photos / "cat/new.jpg")


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({"holdout": "validation=0.2"}, "train", "validation"),
        ({"holdout": "validation=0.2"}, "validation", "train"),
        ({"folds": 3}, "fold2", "fold0"),
    ],
)
def test_a_part_cannot_join_one_that_was_dealt_from_other_pictures(
    photos, tmp_path, options, first, second
):
    recipe, out = rs.recipes.Images(photos, **options), tmp_path / "out"
    rs.build(recipe, out, splits=first)
    before = contents(out)
    add_picture(photos)
    for overwrite in False, True:
        with pytest.raises(rs.Error, match=f"could share records.*Its {first} cannot stay"):
            rs.build(recipe, out, splits=second, overwrite=overwrite)
        assert contents(out) == before
    rs.build(recipe, out, overwrite=True)
    assert not names(out)[first] & names(out)[second]


def test_one_part_can_be_overwritten_while_the_source_is_the_same(photos, tmp_path):
    recipe, out = rs.recipes.Images(photos, holdout="validation=0.2"), tmp_path / "out"
    rs.build(recipe, out)
    before = names(out)
    rs.build(recipe, out, splits="train", overwrite=True)
    assert names(out) == before


def test_a_row_that_changes_its_split_in_a_list_cannot_be_in_both(photos, tmp_path):
    def write_list(*splits):
        rows = [f"cat/{3 * n:03}.jpg,cat,{split}" for n, split in enumerate(splits)]
        (photos / "list.csv").write_text("\n".join(["path,label,split", *rows]))

    recipe, out = rs.recipes.Images(photos / "list.csv"), tmp_path / "out"
    write_list("train", "train", "test")
    rs.build(recipe, out, splits="train")
    write_list("train", "test", "test")
    with pytest.raises(rs.Error, match="could share records"):
        rs.build(recipe, out, splits="test")
    write_list("train", "train", "test", "train")
    rs.build(recipe, out, splits="test")
    assert names(out) == {"train": {b"cat/000.jpg", b"cat/003.jpg"}, "test": {b"cat/006.jpg"}}


@pytest.mark.parametrize("change", ["picture", "seed"])
def test_overwrite_counts_the_pictures_that_change_their_split(photos, tmp_path, change):
    build = ["build", "images", photos, "-o", tmp_path / "out", "--holdout", "validation=0.2"]
    run(*build)
    assert "moves" not in run(*build, "--overwrite").stdout
    before = names(tmp_path / "out")
    if change == "picture":
        add_picture(photos)
    said = run(*build, "--overwrite", "--seed", int(change == "seed")).stdout
    after = names(tmp_path / "out")
    for origin, target in ("train", "validation"), ("validation", "train"):
        moved = len(before[origin] & after[target])
        assert moved and f"{moved} from {origin} to {target}" in said


def test_overwrite_says_when_it_renumbers_classes(photos, tmp_path):
    recipe, out = rs.recipes.Images(photos), tmp_path / "out"
    rs.build(recipe, out)
    make_photos(photos, 1, ["zebra"])
    assert not rs.build(recipe, out, overwrite=True).remarks
    make_photos(photos, 1, ["cow"])
    (remark,) = rs.build(recipe, out, overwrite=True).remarks
    assert "renumbers the classes: 1 was dog and is now cow, 2 was owl and is now dog" in remark


def test_repack_keeps_parts_of_different_deals_apart(photos, tmp_path):
    recipe, repack = rs.recipes.Images(photos, holdout="val=0.2"), rs.recipes.Repack(tmp_path / "a")
    rs.build(recipe, tmp_path / "a")
    for name in "both", "one":
        rs.build(repack, tmp_path / name, splits="train")
    rs.build(repack, tmp_path / "both", splits="val")
    add_picture(photos)
    rs.build(recipe, tmp_path / "a", overwrite=True)
    with pytest.raises(rs.Error, match="could share records"):
        rs.build(repack, tmp_path / "one", splits="val")
    assert "may have moved" in rs.build(repack, tmp_path / "both", overwrite=True).remarks[0]


def test_imagenet_keeps_splits_of_different_lists_apart(photos, tmp_path):
    def build(split, *splits):
        rows = [f"cat/{3 * n:03}.jpg,cat,{each}" for n, each in enumerate(splits)]
        (photos / "list.csv").write_text("\n".join(["path,label,split", *rows]))
        rs.build(rs.recipes.ImageNet(photos / "list.csv"), tmp_path / "out", splits=split)

    build("train", "train", "val")
    with pytest.raises(rs.Error, match="could share records"):
        build("validation", "val", "train")

"""Manifests that are older than an option, damaged or lost."""

import copy
import json
import shutil
from functools import partial

import pytest
from support import contents, make_photos, run

import recordsmith as rs
from recordsmith._imaging import store_any

DIGITS = rs.recipes.MultiMNIST("sample", per_digit=2)


@pytest.fixture
def built(tmp_path):
    """Gives a recipe, and its data set of three shards a split."""
    recipe = rs.recipes.Images(make_photos(tmp_path / "photos"), holdout="validation=0.25")
    rs.build(recipe, tmp_path / "out", shards=3)
    return recipe, tmp_path / "out"


def edit(out, change):
    manifest = json.loads((out / "recordsmith.json").read_text())
    change(manifest)
    (out / "recordsmith.json").write_text(json.dumps(manifest))


def test_a_manifest_has_the_options_that_were_left_at_their_defaults(tmp_path):
    rs.build(DIGITS, tmp_path)
    options = json.loads((tmp_path / "recordsmith.json").read_text())["options"]
    assert options.items() >= {"layout": "png", "merge": "max", "shuffle": False}.items()


def test_an_option_of_a_later_release_is_a_difference(tmp_path):
    rs.build(DIGITS, tmp_path)
    edit(tmp_path, lambda manifest: manifest["options"].update(blur=3))
    with pytest.raises(rs.Error, match="--blur is 3 there and not set here"):
        rs.build(DIGITS, tmp_path)


@pytest.mark.parametrize("gone", ["", ".recordsmith"])
def test_overwriting_a_cut_manifest_leaves_one_series(built, tmp_path, gone):
    recipe, out = built
    (out / "recordsmith.json").write_bytes((out / "recordsmith.json").read_bytes()[:200])
    if gone:
        shutil.rmtree(out / gone)
    for folder in out, tmp_path / "fresh":
        rs.build(recipe, folder, shards=2, overwrite=True)
    assert contents(out) == contents(tmp_path / "fresh")


def test_the_advice_for_a_lost_manifest_works(built, tmp_path):
    recipe, out = built
    before = contents(out)
    (out / "recordsmith.json").unlink()
    with pytest.raises(rs.Error, match="Run the same build command again"):
        rs.open(out, "train")
    with pytest.raises(rs.Error, match=r"lost its manifest.*validation-0.*--overwrite"):
        rs.build(recipe, out, shards=3, splits="train")
    assert rs.build(recipe, out, shards=3).reused == 24
    assert contents(out) == before
    (out / "recordsmith.json").unlink()
    for folder in out, tmp_path / "fresh":
        rs.build(recipe, folder, shards=2, overwrite=True)
    assert contents(out) == contents(tmp_path / "fresh")


def test_record_files_that_the_manifest_does_not_list_are_named(built):
    recipe, out = built
    shutil.copy(out / "train-00000-of-00003.tfrecord", out / "mine.tfrecord")
    result = rs.verify(out)
    assert result.ok and "mine.tfrecord" in result.notices[0]
    left = "train-00000-of-00001.tfrecord"
    shutil.copy(out / "mine.tfrecord", out / left)
    for path in out, out / "train-*":
        assert f"{left}: the manifest does not list it" in run("verify", path, status=1).stdout
    assert left in rs.build(recipe, out, shards=3).notices[0]
    with pytest.raises(rs.Error, match=left):
        rs.open(out / "train-*")


def test_a_deleted_side_file_is_made_again(built):
    recipe, out = built
    before = contents(out)
    (out / "features.json").unlink()
    assert "lacks features.json" in rs.verify(out).notices[0]
    assert rs.build(recipe, out, shards=3).reused == 24
    assert contents(out) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda split: split["files"].pop(),
        lambda split: split.update(records=99),
        lambda split: split.update(files=[split["files"][0]] * 3),
    ],
)
def test_counts_in_a_manifest_must_agree(built, change):
    _, out = built
    edit(out, lambda manifest: change(manifest["splits"]["train"]))
    with pytest.raises(rs.Error, match="is damaged"):
        rs.open(out, "train")


def places(value, trail=()):
    """The keys that lead to each value in some JSON, taking only a list's first item."""
    yield trail
    items = value.items() if isinstance(value, dict) else []
    for key, inner in enumerate(value[:1]) if isinstance(value, list) else items:
        yield from places(inner, (*trail, key))


def test_a_wrong_type_anywhere_in_a_manifest_is_no_crash(tmp_path):
    recipe = rs.recipes.Classwise("sample", classes=[1])
    rs.build(recipe, tmp_path, splits="val")
    good, refused = json.loads((tmp_path / "recordsmith.json").read_text()), 0
    for *trail, last in list(places(good))[1:]:
        for wrong in None, True, -1, 1.5, "x", [], [[]], {}, {"x": 1}:
            inner = manifest = copy.deepcopy(good)
            for key in trail:
                inner = inner[key]
            inner[last] = wrong
            (tmp_path / "recordsmith.json").write_text(json.dumps(manifest))
            try:
                data = rs.open(tmp_path)
                list(data.batches(8, shuffle=True)), data[0], str(rs.inspect(tmp_path))
                str(rs.verify(tmp_path, deep=True))
                rs.build(recipe, tmp_path, splits="val", dry_run=True)
            except rs.Error:
                refused += 1
    assert refused > 200


@pytest.mark.parametrize("wrong", [-1, "x", [[]], {"x": 1}])
def test_a_wrong_or_absent_option_in_a_manifest_is_no_crash(built, wrong):
    recipe, out = built
    edit(out, lambda manifest: manifest["options"].update(group_column=wrong))
    edit(out, lambda manifest: manifest.update(implied=["group_copies"]))
    edit(out, lambda manifest: manifest["options"].pop("group_copies"))
    with pytest.raises(rs.Error, match="groups that it was built with"):
        rs.open(out, "train[:50%]")
    with pytest.raises(rs.Error, match="--group-column is"):
        rs.build(recipe, out, shards=3)


@pytest.mark.parametrize("fate", ["damaged", "lost"])
def test_a_glob_says_that_the_manifest_is_of_no_use_and_keeps_splits_apart(built, tmp_path, fate):
    recipe, out = built
    (out / "recordsmith.json").unlink()
    if fate == "damaged":
        (out / "recordsmith.json").write_text("{")
    with pytest.warns(UserWarning, match=f"is {fate}"):
        assert len(rs.open(out / "*.tfrecord", "train")) == 18
    repacked = rs.build(rs.recipes.Repack(out / "*.tfrecord"), tmp_path / "repacked")
    assert repacked.records == {"train": 18, "validation": 6}
    (notice,) = rs.build(recipe, out, shards=3, splits="train", overwrite=True).notices
    assert "deletes the old data set's validation-00000" in notice


def test_a_lost_manifest_costs_no_file_of_the_user(built):
    recipe, out = built
    (out / "recordsmith.json").unlink()
    (out / "skipped.csv").write_text("mine")
    rs.build(recipe, out, shards=3)
    assert (out / "skipped.csv").read_text() == "mine"


def test_a_split_that_nothing_remembers_is_named(built):
    recipe, out = built
    (out / "recordsmith.json").unlink()
    shutil.rmtree(out / ".recordsmith")
    (notice,) = rs.build(recipe, out, shards=3, splits="train", overwrite=True).notices
    assert "does not list validation-00000" in notice
    with pytest.raises(rs.Error, match="does not list"):
        rs.open(out / "*.tfrecord", "validation")


def test_mending_a_split_that_another_version_made_gets_a_notice(tmp_path, monkeypatch):
    source, out = make_photos(tmp_path / "photos"), tmp_path / "out"
    files = rs.build(rs.recipes.Images(source), out, shards=3).files
    manifest = json.loads((out / "recordsmith.json").read_text())
    manifest["splits"]["train"]["versions"]["recordsmith"] = "0.1"
    (out / "recordsmith.json").write_text(json.dumps(manifest))
    (out / files[0]).unlink()
    assert not rs.build(rs.recipes.Images(source), out, shards=3).notices  # the same bytes again

    (out / files[0]).unlink()
    monkeypatch.setattr("recordsmith.recipes._records.store_any", partial(_padded, store_any))
    (notice,) = rs.build(rs.recipes.Images(source), out, shards=3).notices
    assert "keeps files that other versions" in notice


def _padded(store, data, *arguments, **options):
    """Stands in for a codec that gives other bytes than it did."""
    return store(data + b"\0", *arguments, **options)

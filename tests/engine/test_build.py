"""What a build leaves in its folder, and what it does with what it finds there."""

import gzip
import json
import os
import shutil
import threading
import zlib

import numpy as np
import pytest
import xxhash
from support import (
    WINDOWS,
    contents,
    examples,
    limited,
    make_photos,
    needs_posix,
    run,
    save_digits,
    symlink,
)

import recordsmith as rs

DIGITS = rs.recipes.MultiMNIST("sample", per_digit=18)


@pytest.fixture
def photos(tmp_path):
    return make_photos(tmp_path / "photos")


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"shards": 5}])
def test_every_file_is_the_same_for_any_number_of_workers(tmp_path, options):
    for recipe in DIGITS, rs.recipes.Images(make_photos(tmp_path / "photos", 200)):
        outs = [tmp_path / f"{type(recipe).__name__}{workers}" for workers in (1, 2, 7)]
        for out, workers in zip(outs, (1, 2, 7), strict=True):
            rs.build(recipe, out, workers=workers, **options)
        first, *others = (contents(out, hidden=True) for out in outs)
        assert others == [first, first]
        assert os.fsencode(tmp_path) not in first["recordsmith.json"]


def test_all_workers_serve_one_file(tmp_path):
    together = threading.Barrier(3, timeout=20)

    def to_record(number):
        if threading.current_thread() is not threading.main_thread() and number in (0, 32, 64):
            together.wait()
        return {"n": number}

    recipe = rs.recipes.Custom({"train": range(200)}, to_record)
    assert len(rs.build(recipe, tmp_path, workers=3).files) == 1
    assert [record["n"] for record in rs.open(tmp_path)] == list(range(200))


@pytest.mark.parametrize(
    ("name", "inflate"), [("gzip", gzip.decompress), ("zlib", zlib.decompress)]
)
def test_a_compressed_file_is_one_stream_of_the_plain_bytes(tf, tmp_path, name, inflate):
    rs.build(DIGITS, tmp_path / "plain", splits=["test"])
    rs.build(DIGITS, tmp_path / name, splits=["test"], compression=name)
    plain, packed = (tmp_path / each / "MultiMNIST_test.tfr" for each in ("plain", name))
    assert inflate(packed.read_bytes()) == plain.read_bytes()
    assert len(examples(tf, packed, compression=name.upper())) == 3600


def test_the_manifest_has_the_documented_hash(tmp_path):
    rs.build(rs.recipes.MultiMNIST("sample", per_digit=100), tmp_path, splits=["train"])
    (entry,) = json.loads((tmp_path / "recordsmith.json").read_text())["splits"]["train"]["files"]
    content, digest = (tmp_path / entry["name"]).read_bytes(), b""
    assert entry["size"] == len(content) > 32 << 20
    for start in range(0, len(content), 16 << 20):
        digest = xxhash.xxh3_128_digest(digest + content[start : start + (16 << 20)])
    assert (entry["hash"], entry["records"]) == (digest.hex(), 100_000)


def test_a_finished_data_set_is_left_as_it_is(photos, tmp_path):
    rs.build(rs.recipes.Images(photos), tmp_path / "out")
    before = times(tmp_path / "out")
    moved = photos.rename(tmp_path / "moved")
    assert rs.build(rs.recipes.Images(moved), tmp_path / "out", workers=1).reused == 24
    assert times(tmp_path / "out") == before


def test_a_split_can_be_added(tmp_path):
    rs.build(DIGITS, tmp_path / "at once")
    rs.build(DIGITS, tmp_path / "out", splits=["test"])
    assert rs.build(DIGITS, tmp_path / "out", splits=["train"]).records == {"train": 18_000}
    assert contents(tmp_path / "out", hidden=True) == contents(tmp_path / "at once", hidden=True)


def test_a_split_that_would_renumber_classes_is_refused(tmp_path):
    make_photos(tmp_path / "in/train", classes=["cat", "dog"])
    rs.build(rs.recipes.Images(tmp_path / "in"), tmp_path / "out")
    make_photos(tmp_path / "in/test", classes=["ant", "cat"], seed=1)
    with pytest.raises(rs.Error, match=r"holds another data set: .*(renumbered|not the same)"):
        rs.build(rs.recipes.Images(tmp_path / "in"), tmp_path / "out", splits=["test"])


@pytest.mark.parametrize(
    ("recipe", "options", "difference"),
    [
        (rs.recipes.MultiMNIST("sample", per_digit=18, seed=1), {}, "--seed is 0 there and 1 here"),
        (DIGITS, {"shards": 2}, "--shards is not set there and 2 here"),
        (DIGITS, {"compression": "zlib"}, "--compression"),
        (rs.recipes.Nosaic("sample"), {}, "its recipe is multimnist, not nosaic"),
    ],
)
def test_another_data_set_is_refused_or_overwritten(tmp_path, recipe, options, difference):
    rs.build(DIGITS, tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    before = contents(tmp_path / "out", hidden=True)
    with pytest.raises(rs.Error, match=f"{difference}.*--overwrite"):
        rs.build(recipe, tmp_path / "out", **options)
    assert contents(tmp_path / "out", hidden=True) == before
    rs.build(recipe, tmp_path / "out", overwrite=True, **options)
    rs.build(recipe, tmp_path / "fresh", **options)
    fresh = contents(tmp_path / "fresh", hidden=True)
    assert contents(tmp_path / "out", hidden=True) == {**fresh, "notes.txt": b"mine"}


def test_a_changed_source_is_refused(photos, tmp_path):
    rs.build(rs.recipes.Images(photos), tmp_path / "out")
    (photos / "cat/000.jpg").unlink()
    with pytest.raises(rs.Error, match="the source of its split train is not the same"):
        rs.build(rs.recipes.Images(photos), tmp_path / "out")


def test_a_strangers_file_with_our_name_needs_overwrite(tmp_path):
    (tmp_path / "MultiMNIST_test.tfr").write_text("the script's")
    with pytest.raises(rs.Error, match=r"would replace .*MultiMNIST_test\.tfr"):
        rs.build(DIGITS, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["MultiMNIST_test.tfr"]
    rs.build(DIGITS, tmp_path, overwrite=True)
    assert len(rs.open(tmp_path, "test")) == 3600


def test_a_manifest_cannot_make_a_build_delete_outside_its_folder(tmp_path):
    rs.build(DIGITS, tmp_path / "out")
    manifest = tmp_path / "out/recordsmith.json"
    manifest.write_text(manifest.read_text().replace("MultiMNIST_test.tfr", "../precious"))
    (tmp_path / "precious").touch()
    with pytest.raises(rs.Error, match="outside the data set"):
        rs.build(rs.recipes.Nosaic("sample"), tmp_path / "out")
    rs.build(rs.recipes.Nosaic("sample"), tmp_path / "out", overwrite=True)
    assert (tmp_path / "precious").exists()


def test_only_the_shard_of_a_touched_file_is_made_again(photos, tmp_path):
    recipe, picture = rs.recipes.Images(photos), photos / "cat/000.jpg"
    picture.write_bytes(picture.read_bytes() + b"old")
    rs.build(recipe, tmp_path / "out", shards=4)
    picture.write_bytes(picture.read_bytes()[:-3] + b"new")
    os.utime(picture, (1, 1))
    assert rs.build(recipe, tmp_path / "out", shards=4).reused == 18
    rs.build(recipe, tmp_path / "fresh", shards=4)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_what_is_deleted_from_a_finished_data_set_comes_back(tmp_path):
    rs.build(DIGITS, tmp_path, shards=2)
    before = contents(tmp_path)
    (tmp_path / "MultiMNIST_test.tfr-00001-of-00002").unlink()
    assert rs.build(DIGITS, tmp_path, shards=2).reused == 21_600 - 1800
    shutil.rmtree(tmp_path / ".recordsmith")
    assert rs.build(DIGITS, tmp_path, shards=2).reused == 21_600
    assert contents(tmp_path) == before


def test_overwrite_mends_a_damaged_file(tmp_path):
    rs.build(DIGITS, tmp_path)
    before = contents(tmp_path)
    (tmp_path / "MultiMNIST_test.tfr").write_bytes(bytes(len(before["MultiMNIST_test.tfr"])))
    rs.build(DIGITS, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_bad_inputs_are_all_named_then_skipped_then_mended(photos, tmp_path):
    recipe, out = rs.recipes.Images(photos), tmp_path / "out"
    bad = {path: path.read_bytes() for path in (photos / "cat/000.jpg", photos / "owl/023.jpg")}
    for path, content in bad.items():
        path.write_bytes(bytes(len(content)))
    with pytest.raises(
        rs.Error, match=r"(?s)2 of 24 .*cat/000\.jpg.*owl/023\.jpg.*--on-error skip"
    ):
        rs.build(recipe, out, shards=24)
    assert not contents(out)
    report = rs.build(recipe, out, shards=24, on_error="skip")
    assert report.reused == 24
    assert report.files == tuple(f"train-{n:05}-of-00022.tfrecord" for n in range(22))
    assert len((out / "skipped.csv").read_text().splitlines()) == 3
    assert rs.build(recipe, out, shards=24).reused == 24
    for path, content in bad.items():
        path.write_bytes(content)
        os.utime(path, (1, 1))
    assert rs.build(recipe, out, shards=24).reused == 22
    rs.build(recipe, tmp_path / "fresh", shards=24)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_higher_pixel_limit_brings_back_what_was_skipped(photos, tmp_path):
    make_photos(photos, 1, ["cat/large"], side=200)
    low = rs.build(rs.recipes.Images(photos, max_pixels=9999), tmp_path / "out", on_error="skip")
    high = rs.build(rs.recipes.Images(photos), tmp_path / "out", on_error="skip")
    assert (low.records, high.records) == ({"train": 24}, {"train": 25})


def test_names_in_skipped_csv_stay_text(tmp_path):
    make_photos(tmp_path / "in", classes=["=SUM(1)"])
    control = 0x7F if WINDOWS else 0x1B  # Windows allows no lower one in a name.
    (tmp_path / f"in/=SUM(1)/{control:c}[2J.jpg").touch()
    rs.build(rs.recipes.Images(tmp_path / "in"), tmp_path / "out", on_error="skip")
    assert f'"\'=SUM(1)/\\x{control:x}[2J.jpg",' in (tmp_path / "out/skipped.csv").read_text()


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_dry_run_foresees_the_build_and_writes_nothing(tmp_path, compression):
    foreseen = rs.build(DIGITS, tmp_path / "out", dry_run=True, compression=compression)
    assert not list(tmp_path.iterdir())
    built = rs.build(DIGITS, tmp_path / "out", compression=compression)
    assert (foreseen.records, foreseen.files) == (built.records, built.files)
    assert foreseen.bytes == pytest.approx(built.bytes, rel=0.2)


@needs_posix("limit on a file's size")
def test_a_failed_runs_part_never_takes_the_storage_path_a_renamed_file(tmp_path):
    source = save_digits(tmp_path / "a.npz", np.ones((90, 28, 28), np.uint8), np.arange(90) % 3)
    run("build", "classwise", source, "-o", tmp_path / "out")
    run(
        "build",
        "classwise",
        source,
        "-o",
        tmp_path / "out",
        "--overwrite",
        **limited("RLIMIT_FSIZE", 50_000),
        status=1,
    )
    renamed = rs.recipes.Classwise(source.rename(tmp_path / "b.npz"))
    rs.build(renamed, tmp_path / "out")
    rs.build(renamed, tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_overwriting_one_split_keeps_the_others_or_says_that_it_cannot(tmp_path):
    for seed, split in enumerate(["train", "test"]):
        make_photos(tmp_path / "in" / split, 6, seed=seed)
    recipe, out = rs.recipes.Images(tmp_path / "in"), tmp_path / "out"
    rs.build(recipe, out)
    make_photos(tmp_path / "in/test", 7, seed=1)
    rs.build(recipe, out, splits=["test"], overwrite=True)
    assert (len(rs.open(out, "train")), len(rs.open(out, "test"))) == (6, 7)
    with pytest.raises(rs.Error, match="Its train cannot stay"):
        rs.build(recipe, out, splits=["test"], shards=2)


def test_a_new_bad_input_fails_a_rerun(photos, tmp_path):
    rs.build(rs.recipes.Images(photos), tmp_path / "out")
    symlink(photos / "cat/link.jpg", "nowhere")
    with pytest.raises(rs.Error, match=r"cat/link\.jpg"):
        rs.build(rs.recipes.Images(photos), tmp_path / "out")


def test_the_advice_for_a_damaged_manifest_works(tmp_path):
    rs.build(DIGITS, tmp_path)
    before = contents(tmp_path)
    (tmp_path / "recordsmith.json").write_text("{")
    with pytest.raises(rs.Error, match=r"damaged.*--overwrite"):
        rs.open(tmp_path, "test")
    rs.build(DIGITS, tmp_path, overwrite=True)
    assert contents(tmp_path) == before

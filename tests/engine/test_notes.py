"""The notes in `.recordsmith` may be damaged. That costs time, and never data."""

import copy
import json
import shutil

import numpy as np
import pytest
from support import contents, make_photos

import recordsmith as rs
from recordsmith._storage import LocalPath

WRONG = None, -1, "../x", [[]], {"x": 1}


def damaged_forms(value):
    """Yield some JSON with each of its values wrong in turn. Of many alike, the first will do."""
    yield from (wrong for wrong in WRONG if wrong != value)
    keys = range(len(value[:1])) if isinstance(value, list) else []
    if isinstance(value, dict):
        alike = all(isinstance(each, str) for each in value.values()) or "recipe" in value
        keys = [key for key in value if key == "recipe"] or list(value)[: 1 if alike else None]
    for key in keys:
        for inner in damaged_forms(value[key]):
            changed = copy.copy(value)
            changed[key] = inner
            yield changed


@pytest.fixture
def build(tmp_path):
    recipe = rs.recipes.Images(make_photos(tmp_path / "photos"))
    return lambda out, **options: rs.build(recipe, out, quiet=True, workers=1, **options)


def stop_at(monkeypatch, method, ending):
    """Make builds fail as they move or save a file whose name has this ending."""
    real = getattr(LocalPath, method)

    def failing(path, *arguments, **options):
        if path.name.endswith(ending):
            raise rs.Error("stopped")
        return real(path, *arguments, **options)

    monkeypatch.setattr(LocalPath, method, failing)


def check_each_damage(build, tmp_path, note, may_refuse=False):
    """Go on from `out` with each damaged form of a note, and expect what a calm build gives."""
    build(tmp_path / "calm")
    (path,), trial = (tmp_path / "out").glob(f".recordsmith/{note}"), tmp_path / "trial"
    (tmp_path / "x").write_text("mine")
    for form in damaged_forms(json.loads(path.read_text())):
        shutil.copytree(tmp_path / "out", trial)
        (trial / path.relative_to(tmp_path / "out")).write_text(json.dumps(form))
        try:
            build(trial)
        except rs.Error as error:
            assert may_refuse and "--overwrite" in str(error), form
            build(trial, overwrite=True)
        assert contents(trial) == contents(tmp_path / "calm"), form
        assert (tmp_path / "x").read_text() == "mine"
        shutil.rmtree(trial)


@pytest.mark.parametrize("manifest_is_lost", [False, True])
def test_damage_in_the_published_checkpoints(build, tmp_path, manifest_is_lost):
    build(tmp_path / "out")
    if manifest_is_lost:
        (tmp_path / "out/recordsmith.json").unlink()
    check_each_damage(build, tmp_path, "published.json", may_refuse=manifest_is_lost)


@pytest.mark.parametrize("note", ["staging/build.json", "staging/*/*.json"])
def test_damage_in_the_notes_of_an_unfinished_build(build, tmp_path, monkeypatch, note):
    stop_at(monkeypatch, "save", "swap.json")
    with pytest.raises(rs.Error, match="stopped"):
        build(tmp_path / "out")
    monkeypatch.undo()
    check_each_damage(build, tmp_path, note, may_refuse=note.endswith("build.json"))


def test_damage_in_the_note_of_an_interrupted_swap(build, tmp_path, monkeypatch):
    stop_at(monkeypatch, "move", "manifest")
    with pytest.raises(rs.Error, match="stopped"):
        build(tmp_path / "out")
    monkeypatch.undo()
    check_each_damage(build, tmp_path, "swap.json")


@pytest.mark.parametrize("holds", ["a skipped input", "a schema"])
def test_a_manifest_made_from_checkpoints_has_the_same_bytes(tmp_path, holds):
    if holds == "a schema":
        recipe = rs.recipes.Custom({"train": [1]}, lambda n: {"x": np.ones((2, 3))}, version="1")
        options = {}
    else:
        (make_photos(tmp_path / "photos") / "cat/logo.jpg").write_text("<html></html>")
        recipe, options = rs.recipes.Images(tmp_path / "photos"), {"on_error": "skip"}
    rs.build(recipe, out := tmp_path / "out", **options)
    before = contents(out)
    (out / "recordsmith.json").unlink()
    assert rs.build(recipe, out, **options).reused
    assert contents(out) == before


def test_a_wrong_count_in_a_published_checkpoint_does_not_reach_the_manifest(build, tmp_path):
    build(out := tmp_path / "out")
    before, path = contents(out), out / ".recordsmith/published.json"
    path.write_text(path.read_text().replace('"records": 24', '"records": 23'))
    assert build(out).reused == 0
    assert contents(out) == before


@pytest.mark.parametrize("step", [{"remove": ["../x"]}, {"clear": [".."]}, {"clear": [""]}])
def test_a_swap_never_reaches_outside_its_files(build, tmp_path, monkeypatch, step):
    (tmp_path / "out").mkdir()
    for mine in "x", "out/x":
        (tmp_path / mine).write_text("mine")
    stop_at(monkeypatch, "move", "manifest")
    with pytest.raises(rs.Error, match="stopped"):
        build(tmp_path / "out")
    monkeypatch.undo()
    path = tmp_path / "out/.recordsmith/swap.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | step))
    assert build(tmp_path / "out").records == {"train": 24}
    assert (tmp_path / "x").exists() and (tmp_path / "out/x").exists()


def test_a_swap_that_lacks_a_step_is_not_carried_out(build, tmp_path, monkeypatch):
    build(out := tmp_path / "out", shards=2)
    monkeypatch.setattr("recordsmith._engine.swap.complete", lambda root: False)
    build(out, shards=3, overwrite=True)
    monkeypatch.undo()
    path = out / ".recordsmith/swap.json"
    path.write_text(path.read_text().replace('"remove"', '"remo"'))
    build(out, shards=3, overwrite=True)
    build(tmp_path / "calm", shards=3)
    assert contents(out) == contents(tmp_path / "calm")

"""Manifests hold for globs and lists of paths as they do for one folder."""

import pytest
from support import examples, framed, make_photos, payloads, run

import recordsmith as rs


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """`a` and `longer` number their classes alike, and `b` in another way."""
    root = tmp_path_factory.mktemp("sets")
    named = {"a": "cat dog", "longer": "cat dog owl", "b": "ant dog cat"}
    for seed, (name, classes) in enumerate(named.items()):
        photos = make_photos(root / "photos" / name, 24, classes.split(), side=8, seed=seed)
        rs.build(rs.recipes.Images(photos, holdout="held=0.25"), root / "sets" / name, shards=2)
    return root / "sets"


def stored(folder, split):
    return payloads(*sorted(folder.glob(f"{split}-*")))


@pytest.mark.parametrize("split", ["train", "held"])
def test_splits_are_matched_by_name(sets, split):
    a, longer = sets / "a", sets / "longer"
    for path in a / "*.tfrecord", a / "*", sorted(a.glob("*.tfrecord")):
        assert list(rs.open(path, split).payloads()) == stored(a, split)
    for path in [a, longer], [a / "*.tfrecord", longer], sets / "[al]*", sets / "[al]*/*d":
        data = rs.open(path, split)
        assert list(data.payloads()) == stored(a, split) + stored(longer, split)
        assert data.class_names == ["cat", "dog", "owl"]
        assert rs.inspect(path).splits[split].records == len(data)


def test_tensorflow_matches_splits_by_name(sets, tf):
    assert len(list(rs.tensorflow.load([sets / "a", sets / "longer"], "train"))) == 36
    with pytest.raises(rs.Error, match="number their classes differently"):
        rs.tensorflow.load([sets / "a", sets / "b"], "train")


def test_named_files_are_read_as_one_if_no_split_is_asked_for(sets):
    data = rs.open(sorted(sets.glob("a/*.tfrecord")))
    assert list(data.payloads()) == stored(sets / "a", "held") + stored(sets / "a", "train")


@pytest.mark.filterwarnings("error")
def test_picked_folds_serve_as_train(tmp_path):
    rs.build(rs.recipes.Images(make_photos(tmp_path / "photos"), folds=3), tmp_path / "out")
    for split in None, "train":
        assert len(rs.open(tmp_path / "out/fold[01]*", split)) == 16


@pytest.mark.parametrize("pattern", ["", "[ab]", "*/train*"])
def test_numberings_that_conflict_are_refused(sets, pattern):
    with pytest.raises(rs.Error, match="label 0 is cat in one and ant in the other"):
        rs.open(sets / pattern, "train")
    assert rs.verify(sets / pattern).ok


def test_files_with_no_manifest_keep_apart_by_their_names(tmp_path):
    for name in "train-0", "train-1", "val-0":
        (tmp_path / f"{name}.tfrecord").write_bytes(framed(b"\xff" + name.encode()))
    assert list(rs.open(tmp_path / "*.tfrecord", "train")) == [b"\xfftrain-0", b"\xfftrain-1"]
    assert len(rs.open(tmp_path / "val-0.tfrecord", "train")) == 1


def test_repack_keeps_splits_apart_and_unites_classes_by_name(sets, tmp_path, tf):
    said = run("build", "repack", sets / "a", sets / "b", "-o", tmp_path, "--shards", 3).stdout
    assert "united by name" in said
    names = rs.open(tmp_path, "train").class_names
    assert names == ["cat", "dog", "ant"]
    for split in "train", "held":
        before = examples(tf, *sorted(sets.glob(f"[ab]/{split}-*")))
        after = examples(tf, *sorted(tmp_path.glob(f"{split}-*")))
        for old, new in zip(before, after, strict=True):
            label = names.index(old["image/class/text"][0].decode())
            assert new == {**old, "image/class/label": [label]}
    assert rs.build(rs.recipes.Repack([sets / "a", sets / "b"]), tmp_path, shards=3).reused == 48


def test_repack_refuses_to_renumber_one_hot_labels(data, tmp_path):
    for name, source in {"a": "sample", "b": data / "fashion-mnist"}.items():
        rs.build(rs.recipes.Classwise(source, classes=[1]), tmp_path / name, splits="val")
    with pytest.raises(rs.Error, match="one-hot"):
        rs.build(rs.recipes.Repack([tmp_path / "a", tmp_path / "b"]), tmp_path / "out")


def test_labels_that_nothing_names_get_no_names(sets, tmp_path):
    with rs.Writer(foreign := tmp_path / "more.tfrecord") as writer:
        writer.write_batch({"image/class/label": [0, 1, 2] * 3})
    assert rs.open([sets / "a", foreign], "train").class_names == []
    report = rs.build(rs.recipes.Repack([sets / "a", foreign]), tmp_path / "out")
    assert any("no names" in remark for remark in report.remarks)
    assert report.records == {"held": 6, "train": 27}
    assert rs.open(tmp_path / "out", "train").class_names == []
    with pytest.raises(rs.Error, match="nothing names"):
        rs.build(rs.recipes.Repack([sets / "a", sets / "b", foreign]), tmp_path / "other")


def test_a_label_key_without_names_leaves_the_classes_unnamed(sets, tmp_path):
    rs.build(rs.recipes.Custom({"train": [0]}, lambda n: {"image/class/label": n}), tmp_path)
    assert rs.open([tmp_path, sets / "a"], "train").class_names == []

import dataclasses
import json
import random

import numpy as np
import pytest
from support import WINDOWS, make_photos, payloads, run
from tools.framed import encoded, example, flip, numbered, offsets, write

import recordsmith as rs
from recordsmith._tools import spread


def test_foreign_files_give_what_tensorflow_finds(data):
    expected = json.loads((data / "tfrecords/expected.json").read_text())
    assert len(expected) == 11
    for name, right in expected.items():
        summary = json.loads(json.dumps(dataclasses.asdict(rs.inspect(data / "tfrecords" / name))))
        (found,) = summary["splits"].values()
        for figure in ("compression", "records", "kind", "records_sha256"):
            assert found[figure] == right[figure], (name, figure)
        groups = {
            "features": right.get("features") or right.get("context", {}),
            "feature_lists": right.get("feature_lists", {}),
        }
        for group, features in groups.items():
            assert found[group].keys() == features.keys(), name
            for key, figures in features.items():
                assert {each: found[group][key][each] for each in figures} == figures, (name, key)
        verified = rs.verify(data / "tfrecords" / name, deep=True)
        assert (verified.ok, verified.records) == (True, right["records"]), name


def test_ragged_and_missing_features_pictures_and_classes(tmp_path):
    records = [
        example(label=[2], box=[0.5, float("nan")], photo=[encoded(np.zeros((5, 9)))]),
        example(label=[2], box=[-1.0, 4.0, 2.0], photo=[encoded(np.zeros((20, 7)), "jpeg")]),
        example(label=[0], photo=[encoded(np.zeros((6, 8)))]),
    ]
    printed = run("inspect", write(tmp_path / "a", records), "--json", "--records", "-1").stdout
    split = json.loads(printed, parse_constant=pytest.fail)["splits"]["train"]
    box = split["features"]["box"]
    assert (box["records"], box["min_values"], box["max_values"]) == (2, 2, 3)
    assert box["value_range"] == [-1, 4]
    assert split["features"]["photo"]["images"] == {
        "formats": {"png": 2, "jpeg": 1},
        "width": [7, 9],
        "height": [5, 20],
    }
    assert (split["label"], split["classes"]) == ("label", {"0": 1, "2": 2})
    assert list(split["shown"]) == ["2"]


def test_one_hot_labels_are_counted_by_class(tmp_path):
    rs.build(rs.recipes.Classwise("sample", classes="7,4"), tmp_path, quiet=True)
    summary = rs.inspect(tmp_path)
    assert {name: dict(split.classes) for name, split in summary.splits.items()} == {
        "train": {4: 100, 7: 100},
        "val": {4: 20, 7: 20},
    }
    assert "from all records" in str(summary)
    assert "float32 28×28×1" in str(summary)
    assert list(rs.inspect(tmp_path, split="val").splits) == ["val"]


def test_a_large_split_is_sampled_throughout_and_says_so(tmp_path):
    with rs.Writer(tmp_path / "a") as writer:
        writer.write_batch({"label": np.arange(200_000) // 50_000, "odd": np.arange(200_000) % 2})
    summary = rs.inspect(tmp_path / "a")
    split = summary.splits["train"]
    assert (split.records, split.estimated, split.records_sha256) == (200_000, False, None)
    assert split.classes == dict.fromkeys(range(4), split.examined // 4)
    assert split.features["odd"].value_range == (0, 1)
    assert f"a sample of {split.examined:,} records" in str(summary)


def test_a_count_from_some_of_the_files_is_called_an_estimate(tmp_path, monkeypatch):
    for shard in range(20):
        file = write(tmp_path / f"{shard:02}.tfrecord", [example(label=[shard])] * 10)
    monkeypatch.setattr(spread, "_SCAN_BYTES", 4 * file.stat().st_size)
    summary = rs.inspect(tmp_path)
    assert "about 200 records" in str(summary)
    assert "a sample of 40 records in 4 of the files" in str(summary)
    assert [label // 5 for label in summary.splits["train"].classes] == [0, 1, 2, 3]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_our_large_compressed_files_are_sampled_without_inflating_all(
    tmp_path, monkeypatch, compression
):
    def record(n):
        # Noise is stored as it is, so the file is full of what looks like the end of a chunk.
        return {"label": n // 1000, "noise": random.Random(n).randbytes(5000) + b"\0\0\xff\xff"}

    recipe = rs.recipes.Custom({"train": range(4000)}, record)
    (name,) = rs.build(recipe, tmp_path, compression=compression, quiet=True).files
    flip(tmp_path / name, 3000)  # whoever reads from the start gets no further
    monkeypatch.setattr(spread, "_SCAN_BYTES", 1 << 20)
    summary = rs.inspect(tmp_path)
    split = summary.splits["train"]
    assert (split.records, split.estimated, list(split.classes)) == (4000, False, [0, 1, 2, 3])
    assert split.features["noise"].value_bytes == (5004, 5004)
    assert f"a sample of {split.examined:,} records" in str(summary)


def test_records_are_shown_across_shards_and_shortened(tmp_path):
    numbered(tmp_path / "out")
    shown = rs.inspect(tmp_path / "out", records=slice(19, 21)).splits["train"].shown
    assert shown == {19: {"id": "'000019'", "label": "1"}, 20: {"id": "'000020'", "label": "2"}}
    assert not rs.inspect(tmp_path / "out", records=slice(60, 99)).splits["train"].shown
    file = write(tmp_path / "a", [example(text=[b"a" * 9000], numbers=[1] * 9000)])
    printed = run("inspect", file, "--records", "0:3").stdout
    assert "(9,000 bytes)" in printed and "(9,000 values)" in printed and len(printed) < 800
    assert "0:3" in run("inspect", file, "--records", "first", status=2).stderr


def test_rows_of_an_index_are_shown(tmp_path):
    rs.build(rs.recipes.MultiMNISTIndex("sample", per_digit=3), tmp_path, quiet=True)
    triples = np.fromfile(tmp_path / "MultiMNIST_index_test.npf", "<i8").reshape(200, 3, 3)
    split = rs.inspect(tmp_path, records=slice(199, 300)).splits["test"]
    columns = zip(("partner", "h", "w"), triples[199].T.tolist(), strict=True)
    assert (split.kind, split.shown) == ("array", {199: {key: str(v) for key, v in columns}})


def test_a_stray_payload_among_examples_is_counted(tmp_path):
    records = [example(text=[bytes(1000)])] * 2000 + [b"\x0a\x7fno Example"]
    split = rs.inspect(write(tmp_path / "a", records)).splits["train"]
    assert (split.records, split.unparsed, split.features["text"].records) == (2001, 1, 2000)


def test_damage_is_an_error_with_its_place(tmp_path):
    file = numbered(tmp_path)[1]
    start = offsets(payloads(file))[4]
    flip(file, start + 13)
    with pytest.raises(rs.Error, match=f"{file.name}: record 4, at byte {start}"):
        rs.inspect(tmp_path)
    file.unlink()
    with pytest.raises(rs.Error, match=f"{file.name}.*missing"):
        rs.inspect(tmp_path)


def test_text_from_a_file_stays_text(tmp_path):
    text = "<script>\x1b[2J\u202e"
    path = tmp_path / ("&\x7f\u202e" if WINDOWS else text)
    file = write(path, [example(**{text: [text.encode()], f"{text}label": [1]})])
    summary = rs.inspect(file, records=slice(1))
    assert all(line.isprintable() for line in str(summary).split("\n"))
    assert "<script" not in summary._repr_html_()
    assert "&lt;script&gt;" in summary._repr_html_()


def test_options_are_shown_as_they_are_typed(tmp_path):
    build = "build", "images", make_photos(tmp_path / "photos"), "-o", tmp_path / "out"
    typed = ["--holdout test=0.25 --holdout validation=0.2", "--resize 8x6"]
    run(*build, *" ".join(typed).split())
    first_line = str(rs.inspect(tmp_path / "out")).splitlines()[0]
    assert all(words in first_line for words in typed)
    with pytest.raises(rs.Error) as refusal:
        rs.build(rs.recipes.Images(tmp_path / "photos"), tmp_path / "out")
    assert "--holdout is test=0.25 validation=0.2 there and not set here" in str(refusal.value)
    assert "--resize is 8x6 there" in str(refusal.value)

"""`--update`: pictures keep their splits, classes their numbers, and unchanged work is copied."""

import io
import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from annotated.projects import OTHER_BOX, Detected, Segmented, coco, labelme, project, voc
from defaults.cases import photo
from PIL import Image
from scenes import make_masks_folder
from sources.folders import pack, records
from support import KILLED, contents, payloads, run

import recordsmith as rs

DYING = [sys.executable, Path(__file__).parents[1] / "engine/dying.py"]
OPTIONS = {"resize": 16, "holdout": {"val": 0.2}}


def add(source, name, number):
    """The colour of the picture's left half is its number, by which it is known under any name."""
    (source / name).parent.mkdir(parents=True, exist_ok=True)
    picture = Image.new("RGB", (32, 24), (number // 256, number % 256, 7))
    picture.paste(photo(number, (16, 24)), (16, 0))
    picture.save(source / name, "PNG")


def fill(source, classes, numbers):
    for number in numbers:
        add(source, f"{classes[number % len(classes)]}/{number}.png", number)
    return source


def state(out):
    """Each picture's split, class and label, by its number."""
    manifest, found = json.loads((out / "recordsmith.json").read_text()), {}
    for split, entry in manifest["splits"].items():
        for record in records(*(out / file["name"] for file in entry["files"])):
            high, low, _ = Image.open(io.BytesIO(record["image/encoded"])).getpixel((0, 0))
            name, label = record["image/class/text"].decode(), record["image/class/label"]
            assert manifest["class_names"][label] == name and 256 * high + low not in found
            found[256 * high + low] = split, name, label
    return found


def build(source, out, update=True, options=OPTIONS, **more):
    return rs.build(rs.recipes.Images(source, update=update, **options), out, quiet=True, **more)


@pytest.fixture
def built(tmp_path):
    source = fill(tmp_path / "in", ["cat", "dog"], range(100))
    build(source, tmp_path / "out", update=False)
    return source, tmp_path / "out", state(tmp_path / "out")


def test_additions_keep_splits_numbers_and_shares_and_only_they_are_converted(built):
    source, out, before = built
    fill(source, ["cat", "ant"], range(100, 140))
    with pytest.raises(rs.Error, match=r"\)\. Add --update to bring it up to date"):
        build(source, out, update=False)
    report = build(source, out)
    after = state(out)
    assert after.items() >= before.items() and len(after) == 140
    held = Counter((name, label) for split, name, label in after.values() if split == "val")
    assert held == {("cat", 0): 14, ("dog", 1): 10, ("ant", 2): 4}
    assert report.converted == len(report.changes["added"]) == 40
    assert "Added 40 pictures: ant/101.png" in str(report) and "New classes: 2: ant" in str(report)
    assert rs.verify(out, deep=True).ok


def test_an_update_of_an_unchanged_source_changes_nothing(built):
    source, out, _ = built
    for more in range(0), range(100, 110):
        fill(source, ["cat"], more)
        (source / "dog/1.png").unlink(missing_ok=True)
        build(source, out)
        times, files = {p: p.stat().st_mtime_ns for p in out.glob("[!.]*")}, contents(out)
        report = build(source, out)
        assert (contents(out), {p: p.stat().st_mtime_ns for p in times}) == (files, times)
        assert not any(report.changes.values()) and "is complete" in str(report)


def test_with_nothing_to_keep_apart_it_gives_the_bytes_of_a_fresh_build(tmp_path):
    source, options = fill(tmp_path / "in", ["cat", "dog"], range(30)), {"resize": (9, 9)}
    build(source, tmp_path / "out", options=options, shards=3)
    fill(source, ["cat", "owl"], range(30, 36))
    (source / "cat/2.png").unlink()
    add(source, "dog/3.png", 900)
    report = build(source, tmp_path / "out", options=options, shards=3)
    build(source, tmp_path / "fresh", False, options, shards=3)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    assert (report.changes["removed"], report.changes["changed"]) == (
        ("cat/2.png",),
        ("dog/3.png",),
    )


def test_moved_and_renumbered_pictures_are_known_by_their_content(built):
    source, out, before = built
    pictures = sorted(source.rglob("*.png"))
    files = [path.read_bytes() for path in pictures]
    for path, data in zip(pictures, files[1:] + files[:1], strict=True):
        path.write_bytes(data)
    report = build(source, out)
    assert {n: each[0] for n, each in state(out).items()} == {n: s[0] for n, s in before.items()}
    assert [len(report.changes[k]) for k in ("relabelled", "renamed", "added")] == [2, 98, 0]


def test_a_class_that_goes_keeps_its_number_and_a_picture_that_returns_its_split(built, tmp_path):
    source, out, before = built
    shutil.move(source / "cat", tmp_path / "aside")
    fill(source, ["eel"], range(100, 120))
    assert len(build(source, out).changes["removed"]) == 50
    assert rs.open(out, "val").class_names == ["cat", "dog", "eel"]
    shutil.move(tmp_path / "aside", source / "cat")
    build(source, out)
    assert state(out).items() >= before.items() and not (out / "removed.json").exists()


def test_a_picture_keeps_its_split_when_another_takes_its_name_or_it_is_copied(built):
    source, out, before = built
    held = [
        (n, source / f"{name}/{n}.png") for n, (split, name, _) in before.items() if split == "val"
    ]
    for number, path in held[:5]:
        add(source, path.relative_to(source), 500 + number)
    for number, path in held[5:10]:
        shutil.copy(path, source / f"dog/copy{number}.png")
    build(source, out)
    for (number, _), (_, original) in zip(held[:5], held[5:10], strict=True):
        add(source, f"cat/back{number}.png", number)
        original.unlink()
    build(source, out)
    assert {state(out)[number][0] for number, _ in held} == {"val"}


def test_new_members_join_their_group_and_a_new_group_stays_together(tmp_path):
    def update(count):
        rows = "".join(
            f"{n}.png,{'ab'[n % 2]},g{n % 10 if n < 60 else n // 5}\n" for n in range(count)
        )
        for number in range(count):
            add(tmp_path / "in", f"{number}.png", number)
        (tmp_path / "in/list.csv").write_text("path,label,site\n" + rows)
        build(
            tmp_path / "in/list.csv", tmp_path / "out", options={"folds": 2, "group_column": "site"}
        )
        return state(tmp_path / "out")

    before, after = update(40), update(80)
    assert after.items() >= before.items()
    assert len({(n % 10 if n < 60 else n // 5, each[0]) for n, each in after.items()}) == 14
    assert Counter(each[0] for each in after.values()) == {"fold0": 40, "fold1": 40}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_renamed_keys_a_zip_and_compression_are_copied_too(tmp_path, compression):
    options = OPTIONS | {"rename": {"image/encoded": "image", "image/filename": "name"}}

    def update(count):
        source = pack(fill(tmp_path / "in", ["cat", "dog"], range(count)), tmp_path / "in.zip")
        report = build(source, tmp_path / "out", options=options, compression=compression)
        splits = {s: rs.open(tmp_path / "out", s) for s in report.records}
        found = {r["name"]: (s, int(r["image"][0, 0, 1])) for s in splits for r in splits[s]}
        assert all(name.endswith(b"/%d.png" % number) for name, (_, number) in found.items())
        return report.converted, found

    (_, before), (converted, after) = update(50), update(55)
    assert converted == 5 and after.items() >= before.items()


def test_a_data_set_with_no_stamps_still_tells_changed_pictures(built):
    source, out, before = built
    shutil.rmtree(out / ".recordsmith")
    add(source, "new.png", 500)
    os.utime(source / "new.png", (0, 0))
    os.replace(source / "new.png", source / "cat/0.png")
    report = build(source, out)
    assert (report.converted, report.changes["changed"]) == (1, ("cat/0.png",))
    assert state(out)[500] == before[0]


def test_a_picture_that_is_bad_for_a_while_keeps_its_split(built):
    source, out, before = built
    held = [f"{name}/{n}.png" for n, (split, name, _) in before.items() if split == "val"][:5]
    sound = {name: (source / name).read_bytes() for name in held}
    for name in held:
        (source / name).write_bytes(b"")
    for _ in range(2):
        assert len(build(source, out, on_error="skip").skipped) == 5
    for name, data in sound.items():
        (source / name).write_bytes(data)
    build(source, out)
    assert state(out) == before


def test_the_sources_own_moves_are_obeyed_and_mentioned(tmp_path):
    fill(tmp_path / "in/train", ["cat"], range(5))
    source = fill(tmp_path / "in/test", ["cat"], range(5, 8)).parent
    build(source, tmp_path / "out", options={})
    (source / "train/cat/0.png").rename(source / "test/cat/0.png")
    report = build(source, tmp_path / "out", options={})
    assert state(tmp_path / "out")[0][0] == "test"
    assert "moved 1 picture from train to test" in str(report)


def test_other_options_other_numbers_or_damage_are_refused_and_nothing_is_lost(built):
    source, out, _ = built
    files = contents(out)
    for options, message in (
        (OPTIONS | {"resize": 8}, "--resize is 16 there and 8 here"),
        (OPTIONS | {"class_names": ["dog", "cat"]}, "list new classes after the old ones"),
    ):
        with pytest.raises(rs.Error, match=message):
            build(source, out, options=options)
    with pytest.raises(rs.Error, match="takes no --overwrite"):
        build(source, out, overwrite=True)
    fill(source, ["cat"], [100])
    assert build(source, out, dry_run=True).changes["added"] == ("cat/100.png",)
    assert contents(out) == files
    next(out.glob("val-*")).unlink()
    with pytest.raises(rs.Error, match="--update needs all of the data set"):
        build(source, out)


def test_boxes_are_made_anew_on_copied_pictures_with_the_old_ids(tmp_path):
    source = project(tmp_path / "in", "a.jpg", "b.jpg", {"a.xml": voc("dog"), "b.xml": voc("dog")})
    options = {"resize": (50, 25), "update": True}
    Detected(source, tmp_path / "out", **options)
    project(source, "c.jpg", {"b.xml": voc(("cat", OTHER_BOX)), "c.xml": voc("ant")})
    built = Detected(source, tmp_path / "out", **options)
    assert (built.label_map, built.report.converted) == ({"dog": 1, "ant": 2, "cat": 3}, 1)
    assert built.classes == {"train": {"a.jpg": ["dog"], "b.jpg": ["cat"], "c.jpg": ["ant"]}}
    assert built.records()["b.jpg"].boxes == [(25, 10, 45, 22.5)]
    assert built.report.changes["relabelled"] == ("b.jpg",)


def test_a_new_coco_class_keeps_its_own_id_if_that_is_free(tmp_path):
    source = project(tmp_path / "in", "a.jpg", {"x.json": coco({"a.jpg": [5]}, {5: "dog"})})
    Detected(source, tmp_path / "out")
    project(source, {"x.json": coco({"a.jpg": [5, 2]}, {2: "cat", 5: "dog"})})
    assert Detected(source, tmp_path / "out", update=True).label_map == {"cat": 2, "dog": 5}


def test_class_maps_follow_their_masks_and_polygons_keep_their_values(tmp_path):
    make_masks_folder(source := tmp_path / "in")
    Segmented(source, tmp_path / "out", resize=32)
    Image.new("L", (480, 320), 2).save(source / "masks/000.png")
    built = Segmented(source, tmp_path / "out", resize=32, update=True)
    assert (built.report.converted, built.values["train"]["images/000.jpg"]) == (0, [2])
    shapes = [(name, "rectangle", [[0, 0], [100, 50]]) for name in ("dog", "cat")]
    drawn = project(tmp_path / "drawn", "a.jpg", {"a.json": labelme(shapes[0])})
    Segmented(drawn, tmp_path / "maps")
    project(drawn, "b.jpg", {"b.json": labelme(shapes[1])})
    built = Segmented(drawn, tmp_path / "maps", update=True)
    assert built.values["train"] == {"a.jpg": [1], "b.jpg": [2]}
    assert built.class_names == ["background", "dog", "cat"]


def test_no_picture_ever_changes_its_split_through_random_changes_and_kills(tmp_path):
    draw, source, out = random.Random(0), tmp_path / "in", tmp_path / "out"
    command = ["build", "images", source, "-o", out, "--resize", 16, "--folds", 2, "--shards", 3]
    command = list(map(str, [*command, "--holdout", "test=0.2", "--update", "--quiet"]))
    classes, splits, labels, places, kills = ["m", "n"], {}, {}, {}, 0
    for turn in range(10):
        classes += [chr(ord("l") - turn)] * (turn % 3 == 2)
        for number in draw.sample(range(150), 25 if turn else 60):
            if number in places:
                (source / places.pop(number)).unlink()
                if draw.random() < 0.5:
                    continue
            places[number] = f"{draw.choice(classes)}/{draw.getrandbits(32)}.png"
            add(source, places[number], number)
        for _ in range(2):
            killed = subprocess.run(
                [*DYING, str(draw.randrange(1, 110)), *command], stdout=subprocess.DEVNULL
            )
            kills += killed.returncode == KILLED
        run(*command)
        found = state(out)
        assert {n: name for n, (_, name, _) in found.items()} == {
            n: p[0] for n, p in places.items()
        }
        for number, (split, name, label) in found.items():
            assert splits.setdefault(number, split) == split
            assert labels.setdefault(name, label) == label
        held = np.mean([split == "test" for split, _, _ in found.values()])
        assert 0.1 < held < 0.3
    assert kills > 8 and len(payloads(*out.glob("*.tfrecord"))) == len(places)


def test_a_renamed_class_is_said_to_be_empty_and_a_plain_build_advises_an_update(built):
    source, out, _ = built
    (source / "dog").rename(source / "ant")
    said = str(build(source, out))
    assert "New classes: 2: ant\nClasses that are now empty, and keep their numbers: 1: dog" in said
    with pytest.raises(rs.Error, match=r"would be renumbered .*\. Add --update"):
        build(source, out, update=False)
    assert "now empty" not in str(build(source, out))


def test_wrong_types_in_the_list_of_removed_pictures_are_named_as_damage(built):
    source, out, _ = built
    next((source / "cat").iterdir()).unlink()
    build(source, out)
    rows = ['["a", Infinity, "val"]', '["a", "1", ["val"]]', '[7, "1", "val"]', '["a", 1.5, "val"]']
    for content in [*(f"[{row}]" for row in rows), "null", '{"abc": 1}', "[" * 100_000]:
        (out / "removed.json").write_text(content)
        with pytest.raises(rs.Error, match=r"removed\.json is missing or damaged"):
            build(source, out)

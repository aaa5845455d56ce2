"""What kept pictures together in a build keeps them together on every way to another holdout."""

import json
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from defaults.cases import PICTURE, builds, photo, save, save_table, stops
from PIL import ExifTags, Image

import recordsmith as rs
from recordsmith._formats.format import EXPORT_FORMATS
from recordsmith.recipes import Images

GROUPS, SIZE = 8, 6
HOLDOUT, FOLDS = "--holdout val=0.25", "--folds 4"
READ_BY = {
    "folder": ["images", "segmentation"],
    "parquet": ["images", "detection", "segmentation"],
    "webdataset": ["images"],
    "coco": ["detection"],
    "yolo": ["detection", "segmentation"],
    "arrayrecord": [],
}
SIGNS = {
    # A picture's path, and the options of the first build.
    "found column": ("{n}.png", ""),
    "named column": ("{n}.png", "--group-column ward"),
    "pattern": ("{member}of{group}x.png", r'--group-from "of(\d+)x"'),
    "subfolder": ("p{group}/{member}.png", ""),
    "clip": ("take{group}_{member}.png", ""),
    "roboflow": ("p{group}_png.rf.{n:032x}.png", ""),
    "tiles": ("{n}.png", "--tile 16"),
    "copies": ("{n}.png", ""),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels_of(sign, group, member):
    """Every pixel's red tells the group, whatever becomes of the picture's name."""
    if sign == "clip":
        pixels = np.array(photo(group, (200, 64)))[:, 5 * member :][:, :96]
    else:
        seed = group if sign == "copies" else group * SIZE + member
        pixels = np.array(photo(seed, (48, 32)))
    pixels[..., 0] = 20 * group
    return pixels


def save_source(recipe, sign, folder="src", groups=range(GROUPS)):
    """Write a source, and return what its build is given."""
    template, options = SIGNS[sign]
    title = {"found column": "patient_id", "named column": "ward"}.get(sign)
    rows = []
    for group in groups:
        for member in range(1 if sign == "tiles" else SIZE):
            name = template.format(group=group, member=member, n=member * 37 + group)
            save(f"{folder}/images/{name}", pixels := pixels_of(sign, group, member))
            if recipe == "segmentation":
                save(f"{folder}/masks/{name}", (pixels[..., 1] > 128).astype(np.uint8))
            box = (2, 2, 30, 30) if recipe == "detection" else ()
            rows.append((f"images/{name}", "ab"[group % 2], *box, *[f"w{group}"] * bool(title)))
    if recipe == "segmentation":
        return f"{folder} {options}"
    header = "filename,class,xmin,ymin,xmax,ymax" if recipe == "detection" else "image,label"
    save_table(f"{folder}/list.csv", f"{header},{title}" if title else header, rows)
    return f"{folder}/list.csv {options}"


def assert_whole(out, count=GROUPS):
    """Check that the data set has all groups, each in just one of several splits."""
    names, found = json.loads(Path(out, "recordsmith.json").read_text())["splits"], defaultdict(set)
    for split in names:
        for record in rs.open(out, split):
            found[int(record[PICTURE][0, 0, 0])].add(split)
    assert len(names) > 1
    assert [len(each) for each in found.values()] == [1] * count, out


def test_every_export_format_is_tried():
    assert READ_BY.keys() == EXPORT_FORMATS.keys()


@pytest.mark.parametrize(
    ("recipe", "sign"),
    [
        (recipe, sign)
        for recipe in ("detection", "images", "segmentation")
        for sign in SIGNS
        if recipe != "segmentation" or "column" not in sign  # Its sources have no table.
    ],
)
def test_groups_are_kept_on_every_route(recipe, sign):
    source = save_source(recipe, sign)
    builds(f"{recipe} {source} -o first")
    if sign not in ("clip", "copies"):  # These are sought only when pictures are dealt.
        with pytest.raises(rs.Error, match="would cut"):
            rs.open("first", "train[:30%]")
    builds("repack first -o mixed --shuffle")
    builds(f"repack mixed -o repacked {HOLDOUT}")
    assert_whole("repacked")
    for format in (format for format, recipes in READ_BY.items() if recipe in recipes):
        rs.export("mixed", format, format=format, quiet=True)
        shutil.rmtree(f"{format}/.recordsmith-export")  # As `cp -r export/*` leaves it behind
        builds(f"{recipe} {format} -o {format}-held {HOLDOUT}")
        assert_whole(f"{format}-held")
        # The groups also pass through a build that deals nothing, and a second export.
        builds(f"{recipe} {format} -o {format}-whole")
        rs.export(f"{format}-whole", f"{format}-again", format=format, quiet=True)
        builds(f"{recipe} {format}-again -o {format}-folds {FOLDS}")
        assert_whole(f"{format}-folds")


def export_patients(sign="found column", format="folder", recipe="images"):
    builds(f"{recipe} {save_source(recipe, sign)} -o first")
    rs.export("first", "all/export", format=format, quiet=True)
    return sorted(Path("all/export").rglob("*.png"))


@pytest.mark.parametrize(
    ("recipe", "format", "source"),
    [
        ("images", "folder", "all/export/train/metadata.csv --path-column file_name"),
        ("images", "parquet", "train=all/export/data"),
        ("images", "parquet", "all"),
        ("images", "webdataset", "all/export/train"),
        ("detection", "coco", "all/export/annotations/instances_train.json"),
        ("detection", "coco", "all"),
        ("detection", "yolo", "all/export/data.yaml"),
    ],
)
def test_a_part_of_an_export_or_a_folder_around_it_has_the_groups(recipe, format, source):
    export_patients(format=format, recipe=recipe)
    builds(f"{recipe} {source} -o out {FOLDS}")
    assert_whole("out")


@pytest.mark.parametrize(
    ("recipe", "format", "left_behind", "source"),
    [
        ("images", "folder", [], "train"),
        ("images", "webdataset", [], "train"),
        ("images", "webdataset", [], "train/train-000000.tar"),
        ("images", "parquet", [], "data"),
        ("detection", "parquet", [], "data"),
        ("detection", "coco", [], ""),
        ("detection", "coco", [], "annotations/instances_train.json"),
        ("detection", "yolo", ["data.yaml"], ""),
    ],
)
def test_a_split_that_is_passed_on_alone_has_its_groups(recipe, format, left_behind, source):
    export_patients(format=format, recipe=recipe)
    ignored = shutil.ignore_patterns(".recordsmith-export", *left_behind)
    shutil.copytree("all/export", "alone", ignore=ignored)
    Path("alone/export.recordsmith").unlink()
    summary = builds(f"{recipe} alone/{source} -o out {FOLDS}")
    assert "gnored" not in summary.replace("Ignored files that are not pictures: 48 .json\n", "")
    assert_whole("out")


@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_each_shard_has_the_groups_of_its_own_pictures(format, monkeypatch):
    monkeypatch.setattr("recordsmith._tools.export.SHARD_BYTES", 40_000)
    export_patients(format=format)
    shutil.copytree(next(Path("all/export").glob("[dt]*")), "alone")
    assert len(list(Path("alone").iterdir())) > 2
    builds(f"images alone -o out {FOLDS}")
    assert_whole("out")


def test_unpacked_tars_have_their_groups(monkeypatch):
    monkeypatch.setattr("recordsmith._tools.export.SHARD_BYTES", 40_000)
    export_patients(format="webdataset")
    for path in Path("all/export/train").iterdir():
        with tarfile.open(path) as tar:
            for member in tar:
                save(f"unpacked/{member.name}", tar.extractfile(member).read())
    builds(f"images unpacked -o out {FOLDS}")
    assert_whole("out")


def test_a_list_of_exported_pictures_has_their_groups():
    names = [path.relative_to("all/export") for path in export_patients()]
    save_table("mine.csv", "image,label", [(name.as_posix(), name.parent.name) for name in names])
    builds(f"images mine.csv --root all/export -o out {FOLDS}")
    assert_whole("out")


@pytest.mark.parametrize("change", ["renamed", "saved anew"])
def test_pictures_keep_their_groups_when_an_export_is_changed_by_hand(change):
    for number, path in enumerate(export_patients()):
        if change == "renamed":
            path.rename(path.with_name(f"new{number * 7 % 48}x.png"))
        else:
            Image.open(path).resize((40, 30)).save(path)
    save("all/export/train/a/added.png", pixels_of("", GROUPS, 0))
    builds(f'images all/export -o out --exclude "*.csv" {FOLDS}')
    assert_whole("out", GROUPS + 1)


@pytest.mark.parametrize(("recipe", "format"), [("images", "folder"), ("detection", "yolo")])
def test_a_picture_that_is_both_edited_and_renamed_stops_the_build(recipe, format):
    old = export_patients(format=format, recipe=recipe)[0]
    Image.open(old).resize((40, 30)).save(new := old.with_name("better.png"))
    old.unlink()
    for label in Path("all/export/labels/train").glob(f"{old.stem}.txt"):
        label.rename(label.with_stem("better"))
    line = f'{recipe} all/export --exclude "*.csv"'
    # With no holdout now, `repack` could make one later from the stored groups.
    stops(f"{line} -o whole", "better.png", "--new-pictures", commands=1)
    shutil.rmtree("OUT")
    stops(f"{line} -o out {HOLDOUT}", "better.png", "--new-pictures", commands=1)
    new.rename(old)
    for label in Path("all/export/labels/train").glob("better.txt"):
        label.rename(label.with_stem(old.stem))
    builds(f"{line} -o out {HOLDOUT}")
    assert_whole("out")


@pytest.mark.parametrize("source", ["ex/train", "ex"])
def test_pictures_may_be_added_to_an_export_of_which_a_split_is_left_out(source):
    source_list = save_source("images", "found column")
    builds(f"images {source_list} -o first --holdout test=0.25")
    rs.export("first", "ex", quiet=True)
    save("ex/train/a/added.png", pixels_of("", GROUPS, 0))
    if source != "ex/train":
        shutil.rmtree("ex/test")
    builds(f'images {source} -o out --exclude "*.csv" --folds 2')
    assert_whole("out", GROUPS - 1)


def test_a_changed_picture_whose_name_many_groups_had_stops_the_build():
    for path in export_patients("subfolder"):
        Image.open(path).resize((40, 30)).save(path)
    builds(f"images all/export -o named {FOLDS}")
    assert_whole("named")
    stops(f'images all/export -o out --exclude "*.csv" {FOLDS}', "--group-from none")
    builds(f'images all/export -o out --exclude "*.csv" {FOLDS} --group-from none')


def test_pictures_that_yolo_converts_and_renames_keep_their_groups():
    rows = []
    for n in range(GROUPS * SIZE):
        turned = Image.Exif()
        turned[ExifTags.Base.Orientation] = 3
        save(f"src/@{n}x.png", pixels_of("", *divmod(n, SIZE)), exif=turned)
        rows.append((f"@{n}x.png", "a", 2, 2, 30, 30, f"w{n // SIZE}"))
    save_table("src/list.csv", "filename,class,xmin,ymin,xmax,ymax,patient_id", rows)
    builds("detection src/list.csv -o first --keep-orientation --drawn-on stored")
    rs.export("first", "export", format="yolo", quiet=True)
    builds(f"detection export -o out {FOLDS}")
    assert_whole("out")


def test_equal_files_in_many_groups_do_not_join_them():
    source = save_source("images", "found column")
    for group in range(GROUPS):
        save(f"src/images/{group}.png", np.zeros((32, 48, 3), np.uint8))
    builds(f"images {source} -o first")
    rs.export("first", "export", quiet=True)
    summary = builds(f"images export -o out {FOLDS} --no-group-copies")
    assert f"in {GROUPS} groups" in summary


def test_subfolders_that_a_column_replaced_do_not_come_back():
    rows = [(f"site{n % 2}/{n}.png", "a", f"w{n // SIZE}") for n in range(GROUPS * SIZE)]
    for n, (name, _, _) in enumerate(rows):
        save(f"src/{name}", pixels_of("", *divmod(n, SIZE)))
    save_table("src/list.csv", "image,label,patient_id", rows)
    builds("images src/list.csv -o first")
    rs.export("first", "export", quiet=True)
    builds(f"images export -o out {FOLDS}")
    assert_whole("out")


@pytest.mark.parametrize("kind", ["chosen rows", "joined splits", "unbuilt", "a key"])
def test_any_records_bring_their_groups_into_an_export(kind):
    source = save_source("images", "found column")
    builds(f"images {source} -o first {HOLDOUT} --keep-columns patient_id")
    if kind == "a key":
        Path("bare").mkdir()
        for number, path in enumerate(Path("first").glob("*.tfrecord*")):
            shutil.copy(path, f"bare/train-{number:05}-of-00002.tfrecord")
        records = rs.open("bare")
    elif kind == "unbuilt":
        records = Images("src/list.csv").open()
    else:
        records = rs.open("first", "val+train")
    rs.export(records[::-1] if kind == "chosen rows" else records, "export", quiet=True)
    next(Path("export").glob("*/metadata.csv")).parent.rename("export/train")
    builds(f'images export -o out --exclude "*.csv" {FOLDS}')
    assert_whole("out")


def test_joined_data_sets_keep_groups_whose_names_collide():
    for name, groups in ("one", range(4)), ("two", range(2, GROUPS)):
        builds(f"images {save_source('images', 'found column', name, groups)} -o {name}-set")
    builds(f"repack one-set two-set -o repacked {HOLDOUT} --no-group-copies")
    assert_whole("repacked")
    rs.export(["one-set", "two-set"], "export", quiet=True)
    builds(f"images export -o out {HOLDOUT} --no-group-copies")
    assert_whole("out")


def test_a_patient_has_one_number_whatever_else_joins_the_pictures():
    for part in range(2):
        rows = []
        for group in range(GROUPS):
            for member in range(3 * part, 3 * part + 3):
                rows.append((f"{group}-{member}_png.rf.{part:032x}.png", "a", f"w{group}"))
                save(f"src{part}/{rows[-1][0]}", pixels_of("", group, member))
        save_table(f"src{part}/list.csv", "image,label,patient_id", rows)
        builds(f"images src{part}/list.csv -o set{part}")
    builds(f"repack set0 set1 -o out {HOLDOUT}")
    assert_whole("out")


def test_a_stored_group_that_train_extra_has_too_stays_in_train():
    source = save_source("images", "found column")
    rows = [(f"{group}.png", "ab"[group % 2], f"w{group}") for group in [*range(6), *range(6)]]
    rows = [(f"{n}-{name}", *rest) for n, (name, *rest) in enumerate(rows)]
    for n, row in enumerate(rows):
        save(f"more/{row[0]}", photo(900 + n))
    save_table("more/list.csv", "image,label,patient_id", rows)
    builds(f"images train={source} train_extra=more/list.csv -o first")
    rs.export("first", "export", quiet=True)
    for out, line in ("repacked", "repack first"), ("again", "images export"):
        builds(f"{line} -o {out} {HOLDOUT}")
        assert {int(each[PICTURE][0, 0, 0]) for each in rs.open(out, "val")} == {120, 140}


def test_an_update_from_an_export_puts_new_pictures_with_their_groups():
    later = export_patients()[::2]
    hidden = [path.rename(path.with_suffix(".later")) for path in later]
    line = f'images all/export -o out --exclude "*.csv" --exclude "*.later" {HOLDOUT}'
    builds(line)
    for path in hidden:
        path.rename(path.with_suffix(".png"))
    builds(f"{line} --update")
    assert_whole("out")


def test_another_run_of_an_export_mends_or_removes_its_groups():
    export_patients()
    Path("all/export/export.recordsmith").write_text('{}\n{"pictures": [')
    stops(f"images all/export -o out {FOLDS}", "export.recordsmith is damaged")
    rs.export("first", "all/export", quiet=True)
    builds(f"images all/export -o out {FOLDS}")
    assert_whole("out")
    builds("images src/list.csv -o first --group-column none --overwrite")
    with pytest.raises(rs.Error, match="other records"):  # Shards would keep the old groups.
        rs.export("first", "all/export", quiet=True)
    rs.export("first", "all/export", overwrite=True, quiet=True)
    assert "groups" not in builds(f"images all/export -o ungrouped {FOLDS} --no-group-copies")


@pytest.mark.parametrize("packing", ["zip", "gztar"])
@pytest.mark.parametrize(("recipe", "format"), [("detection", "coco"), ("images", "folder")])
@pytest.mark.parametrize("top", ["all", "all/export"])
def test_a_packed_export_has_its_groups(recipe, format, packing, top):
    export_patients(format=format, recipe=recipe)
    shutil.rmtree("all/export/.recordsmith-export")
    builds(f"{recipe} {Path(shutil.make_archive('packed', packing, top)).name} -o out {FOLDS}")
    assert_whole("out")

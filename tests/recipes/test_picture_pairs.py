"""`images --picture-column`: a second picture, with the first one's geometry."""

import io
import json
import os
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps
from servers import dask_scheduler, dask_worker
from sources.folders import folder, name_in, pack, picture
from sources.packed import LABEL, TEXT, Result, follow, json_lines, library, shard, workbook
from support import contents

import recordsmith as rs

KEYS = [f"{n:02}" for n in range(6)]
ROWS = [(f"noisy/{key}.jpg", f"clean/{key}.jpg") for key in KEYS]
HEADER = ("noisy", "clean")


@pytest.fixture
def build(tmp_path):
    return partial(Result, tmp_path)


def csv(rows):
    return "".join(",".join(row) + "\n" for row in rows).encode()


def listed(root, rows=ROWS, header=HEADER, name="pairs.csv"):
    folder(root, [cell for row in rows for cell in row if cell.endswith(".jpg")])
    return folder(root, {name: csv([header, *rows])}) / name


def stored(out, key="clean", split="train"):
    """The names of the two pictures that each record holds byte for byte."""
    found = []
    for record in rs.open(out, split=split, decode=False):
        both = record["image/encoded"], record[key]
        found.append(tuple(map(name_in, both)))
        assert tuple(map(picture, found[-1])) == both
    return sorted(found)


def embedded(rows=ROWS):
    return {
        title: [row[at] and picture(row[at]) for row in rows] for at, title in enumerate(HEADER)
    }


def parquet(root, rows=ROWS):
    library("polars").DataFrame(embedded(rows)).write_parquet(folder(root) / "a.parquet")
    return root / "a.parquet"


def hub(root):
    datasets = library("datasets")
    for number, rows in enumerate((ROWS[:4], ROWS[4:])):
        cells = {
            title: [{"bytes": picture(row[at]), "path": row[at]} for row in rows]
            for at, title in enumerate(HEADER)
        }
        features = datasets.Features({title: datasets.Image() for title in HEADER})
        path = folder(root) / f"train-{number:05}-of-00002.parquet"
        datasets.Dataset.from_dict(cells, features).to_parquet(path, batch_size=3)
    return root


def shards(root):
    for number, rows in enumerate((ROWS[:4], ROWS[4:])):
        samples = {a[6:8]: {"jpg": picture(a), "clean.jpg": picture(b)} for a, b in rows}
        shard(root / f"{number:03}.tar", {k: {**v, "cls": 1} for k, v in samples.items()})
    return root


def metadata(root, rows=ROWS):
    return listed(root, rows, ("file_name", "clean"), "metadata.csv").parent


def jsonl(root):
    listed(root).with_suffix(".jsonl").write_bytes(
        json_lines(dict(zip(HEADER, row, strict=True)) for row in ROWS)
    )
    return root / "pairs.jsonl"


def frame_of_paths(root):
    listed(root)
    rows = [[str(root / name) for name in row] for row in ROWS]
    return library("pandas").DataFrame(rows, columns=list(HEADER))


FORMS = {
    "csv": listed,
    "second first": lambda root: listed(root, [row[::-1] for row in ROWS], HEADER[::-1]),
    "jsonl": jsonl,
    "xlsx": lambda root: workbook(listed(root).with_suffix(".xlsx"), pairs=[HEADER, *ROWS]),
    "list in a zip": lambda root: pack(listed(root).parent, root.with_suffix(".zip")) / "pairs.csv",
    "named split": lambda root: {"train": listed(root)},
    "metadata": metadata,
    "metadata in a tar": lambda root: pack(metadata(root), root.with_suffix(".tar"), "top"),
    "frame of paths": frame_of_paths,
    "frame of bytes": lambda _: library("pandas").DataFrame(embedded()),
    "parquet": parquet,
    "hub": hub,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_pairs_and_no_labels(form, build, tmp_path):
    built = build(FORMS[form](tmp_path / "in"), picture_column="clean")
    assert stored(built.out) == ROWS
    data = rs.open(built.out)
    assert LABEL not in data[0] and data[0]["clean"].shape == (8, 12, 3)
    assert "picture" not in built.notices.replace("the pictures start", "")


@pytest.mark.parametrize("name", ["clean", "clean.jpg"])
def test_a_member_of_a_webdataset_sample(name, build, tmp_path):
    built = build(shards(tmp_path / "in"), picture_column=name)
    assert stored(built.out, name) == ROWS and LABEL in rs.open(built.out)[0]
    assert stored(build(tmp_path / "in/001.tar", picture_column=name).out, name) == ROWS[4:]


def test_a_sample_with_half_a_pair_is_bad(build, tmp_path):
    second = {"clean.jpg": picture("second")}
    shard(tmp_path / "in/00.tar", {"a": second, "b": {}, "c": {**second, "jpg": None}})
    built = build(tmp_path / "in", picture_column="clean", on_error="skip")
    assert stored(built.out) == [("a.jpg", "second")]
    assert built.skipped == {
        "00/b.jpg": "the second picture, 00/b.clean: no such file",
        "00/c": "no picture",
    }


def test_a_list_with_spaces_and_no_header(build, tmp_path):
    path = listed(tmp_path / "in").with_suffix(".txt")
    path.write_text("".join(f"{a} {b} cat\n" for a, b in ROWS))
    built = build(path, picture_column=2, rename={"2": "target"})
    assert stored(built.out, "target") == ROWS and built.class_names == ["cat"]


def test_a_column_with_a_labels_title_is_not_the_label(build, tmp_path):
    rows = [(*row, "cat") for row in ROWS]
    built = build(listed(tmp_path / "in", rows, ("a", "target", "kind")), picture_column="target")
    assert stored(built.out, "target") == ROWS and built.class_names == ["cat"]


def test_class_folders_still_label_the_pairs_of_a_metadata_file(build, tmp_path):
    rows = [(f"{kind}/1.jpg", f"{kind}/1_clean.jpg") for kind in ("cat", "dog")]
    built = build(metadata(tmp_path / "in", rows), picture_column="clean")
    assert stored(built.out) == rows and built.class_names == ["cat", "dog"]


def test_globs_choose_rows_by_their_first_pictures(build, tmp_path):
    root = metadata(tmp_path / "in")
    assert stored(build(root, picture_column="clean", include="noisy/0[01]*").out) == ROWS[:2]
    assert stored(build(root, picture_column="clean", exclude="noisy/00*").out) == ROWS[1:]


def test_a_picture_that_no_pair_lists_is_bad(build, tmp_path):
    root = folder(metadata(tmp_path / "in"), ["noisy/stray.jpg"])
    built = build(root, picture_column="clean", on_error="skip")
    assert built.skipped == {"noisy/stray.jpg": "no row lists it"}


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "hub", "shards"])
def test_two_unnamed_columns_get_a_command_that_works(form, build, tmp_path):
    with pytest.raises(rs.Error, match="To store pairs") as caught:
        build({**FORMS, "shards": shards}[form](tmp_path / "in"))
    out = follow(str(caught.value).partition("To store pairs")[2], tmp_path / "out")
    assert stored(out, "clean.jpg" if form == "shards" else "clean") == ROWS


def test_a_second_column_beside_a_clear_first_stops_unless_it_is_kept(build, tmp_path):
    path = listed(tmp_path / "in", [(*row, "cat") for row in ROWS], ("image", "clean", "label"))
    with pytest.raises(rs.Error, match="To store pairs") as caught:
        build(path)
    assert (
        stored(follow(str(caught.value).partition("\nTo store only")[0], tmp_path / "out")) == ROWS
    )
    assert build(path, keep_columns="clean").notices == ""


def test_two_spellings_of_one_path_are_no_pair(build, tmp_path):
    rows = [(first, f"./{first}", "cat") for first, _ in ROWS]
    assert build(listed(tmp_path / "in", rows, ("image", "again", "label"))).notices == ""


@pytest.mark.parametrize(
    ("form", "options", "said"),
    [
        ("csv", {"picture_column": "claen"}, "has no column claen"),
        ("parquet", {"picture_column": "claen"}, "has no column claen"),
        ("csv", {"path_column": "clean"}, "already the column of first pictures"),
        ("parquet", {"path_column": "clean"}, "already the column of first pictures"),
        ("csv", {"label_column": "clean"}, "already the column of labels"),
        ("csv", {"keep_columns": "clean"}, "the key clean is taken"),
        ("csv", {"picture_column": "image/encoded"}, "is taken"),
        ("csv", {"picture_column": ""}, "one column"),
    ],
)
def test_a_wrong_column_is_refused(form, options, said, build, tmp_path):
    with pytest.raises(rs.Error, match=said):
        build(FORMS[form](tmp_path / "in"), **{"picture_column": "clean", **options})


def test_folders_have_no_columns(build, tmp_path):
    with pytest.raises(rs.Error, match="--picture-column is for a list or table"):
        build(folder(tmp_path / "in", ["a/1.jpg", "b/1.jpg"]), picture_column="clean")


@pytest.mark.parametrize("title", HEADER)
def test_paths_beside_bytes_are_refused(title, build, tmp_path):
    frame = frame_of_paths(tmp_path / "in").assign(**{title: embedded()[title]})
    with pytest.raises(rs.Error, match="Both columns must hold paths"):
        build(frame, picture_column="clean")


def test_a_missing_or_bad_second_picture_is_named(build, tmp_path):
    path = listed(tmp_path / "in", [*ROWS[:5], (ROWS[5][0], "")])
    (path.parent / "clean/00.jpg").unlink()
    folder(path.parent, {"clean/01.jpg": picture("cut")[:-12], "clean/02.jpg": b"<html>"})
    built = build(path, picture_column="clean", on_error="skip")
    assert stored(built.out) == ROWS[3:5]
    assert built.skipped["noisy/00.jpg"] == "line 2: the second picture, clean/00.jpg: no such file"
    assert "clean/01.jpg: JPEG ends early" in built.skipped["noisy/01.jpg"]
    assert "clean/02.jpg: an HTML page" in built.skipped["noisy/02.jpg"]
    assert built.skipped["noisy/05.jpg"] == "line 7: the second picture: no path"


def test_an_empty_cell_in_parquet_is_bad(build, tmp_path):
    file = parquet(tmp_path / "in", [ROWS[0], (ROWS[1][0], None)])
    built = build(file, picture_column="clean", on_error="skip")
    assert stored(built.out) == ROWS[:1]
    assert built.skipped["a.parquet/1"].endswith("a.parquet/1/clean: no picture")


def test_a_split_may_lack_the_column(build, tmp_path):
    test = listed(tmp_path / "in", [("noisy/new.jpg",)], ("image",), "test.csv")
    built = build({"train": listed(tmp_path / "in"), "test": test}, picture_column="clean")
    assert stored(built.out) == ROWS and "clean" not in rs.open(built.out, "test")[0]
    assert "test has no column of second pictures" in str(built.report)


def test_one_picture_may_begin_pairs_with_different_labels(build, tmp_path):
    rows = [("a.jpg", "b.jpg", "same"), ("a.jpg", "c.jpg", "other")]
    built = build(listed(tmp_path / "in", rows, ("image", "with", "label")), picture_column="with")
    found = {name_in(each["with"]): each[TEXT] for each in rs.open(built.out, decode=False)}
    assert found == {"b.jpg": b"same", "c.jpg": b"other"} and built.notices == ""


@pytest.mark.parametrize("form", ["list", "frame"])
def test_rows_that_share_a_picture_stay_in_one_fold(form, build, tmp_path):
    rows = [(f"{n}-{scene}.jpg", f"{scene}.jpg") for n in range(3) for scene in "abcdef"]
    rows += [(f"{scene}.jpg", f"{scene}-later.jpg") for scene in "abcdef"]
    frame = partial(library("pandas").DataFrame, embedded(rows))
    source = listed(tmp_path / "in", rows) if form == "list" else frame()
    built = build(source, picture_column="clean", folds=3)
    folds = [stored(built.out, split=f"fold{n}") for n in range(3)]
    assert sorted(pair for fold in folds for pair in fold) == sorted(rows)
    assert sum(len({name for pair in fold for name in pair}) for fold in folds) == 6 * 5


def test_train_loses_a_pair_whose_second_picture_is_held_out(build, tmp_path):
    rows = [*((*row, "train") for row in ROWS), ("new.jpg", ROWS[0][1], "test")]
    built = build(listed(tmp_path / "in", rows, (*HEADER, "split")), picture_column="clean")
    assert stored(built.out) == ROWS[1:]


def test_a_changed_second_file_is_noticed(tmp_path):
    path, out = listed(tmp_path / "in"), tmp_path / "out"
    recipe = rs.recipes.Images(path, picture_column="clean")
    rs.build(recipe, out, quiet=True)
    file = folder(path.parent, {"clean/00.jpg": picture("CLEAN/00.jpg")}) / "clean/00.jpg"
    os.utime(file, (1e9, 1e9))
    rs.build(recipe, out, quiet=True)
    assert stored(out) == [("noisy/00.jpg", "CLEAN/00.jpg"), *ROWS[1:]]
    file.write_bytes(picture("a longer name.jpg"))
    with pytest.raises(rs.Error, match="overwrite"):
        rs.build(recipe, out, quiet=True)


def test_dask_gives_the_same_bytes(tmp_path):
    distributed = library("distributed")
    with (
        dask_scheduler() as address,
        dask_worker(address),
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(1)
        for form in "csv", "parquet", "frame of bytes":
            home = tmp_path / form
            recipe = rs.recipes.Images(FORMS[form](home / "in"), picture_column="clean")
            rs.build(recipe, home / "local", shards=2)
            rs.build(recipe, home / "dask", shards=2, scheduler=client)
            assert contents(home / "dask") == contents(home / "local"), form


def scene(width=60, height=36):
    """Smooth, nowhere black, and like none of its own turns."""
    blocks = np.random.default_rng(0).integers(60, 256, (3, 5, 3), np.uint8)
    return Image.fromarray(blocks).resize((width, height), Image.Resampling.BILINEAR)


def exif_of(tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    return exif


def saved(upright, tag=1, tagged=True, format="PNG"):
    """A file whose pixels need the turn that `tag` stands for."""
    lying = upright.copy()
    lying.info["exif"] = exif_of({6: 8, 8: 6}.get(tag, tag)).tobytes()
    options = {"exif": exif_of(tag)} if tagged and tag > 1 else {}
    pixels = Image.fromarray(np.asarray(ImageOps.exif_transpose(lying)))
    pixels.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def through(pairs, **options):
    """The decoded records of some pairs of files, in their order."""
    frame = library("pandas").DataFrame(pairs, columns=["image", "second"])
    data = rs.recipes.Images({"test": frame}, picture_column="second", **options).open("test")
    return [(each["image/encoded"].astype(int), each["second"].astype(int)) for each in data]


SIZES = [
    {},
    {"resize": 20},
    {"resize": "21x20"},
    {"resize": "20x20", "fit": "squash"},
    {"resize": "25x20", "fit": "pad"},
    {"resize": "41x12", "fit": "pad"},
]


@pytest.mark.parametrize("options", SIZES, ids=json.dumps)
def test_the_two_stay_aligned_whatever_their_tags(options):
    tags = [(a, b) for a in range(1, 9) for b in range(2, 9)]
    pairs = [(saved(scene(), a), saved(scene(), b)) for a, b in tags]
    pairs += [(saved(scene(), a), saved(scene(), a, tagged=False)) for a in range(1, 9)]
    pairs += [(saved(scene(), a), saved(scene())) for a in range(5, 9)]
    records = through(pairs, **options)
    assert len(records) == len(pairs)
    for first, second in records:
        assert first.shape == second.shape and abs(first - second).max() <= 1
        assert options or (second == np.asarray(scene())).all()


@pytest.mark.parametrize("options", [{}, SIZES[4], {"tile": 36}], ids=json.dumps)
@pytest.mark.parametrize("upright", [True, False])
def test_the_other_pairs_decide_where_a_shape_does_not_tell(upright, options):
    scenes = [(scene(), 6), (scene(), 3), (scene(), 2), (scene(36, 36), 8), (scene(), 1)]
    pairs = [(saved(one, tag), saved(one, 1 if upright else tag, False)) for one, tag in scenes]
    records = through(pairs, **options)
    assert len(records) >= len(pairs)
    assert all(abs(first - second).max() <= 1 for first, second in records)


def test_keep_orientation_turns_neither():
    ((first, second),) = through([(saved(scene(), 6), saved(scene(), 6))], keep_orientation=True)
    assert first.shape == (60, 36, 3) and (first == second).all()


@pytest.mark.parametrize("first_size", [(60, 36), (20, 20)])
def test_a_larger_second_picture_shows_the_same_part(first_size):
    large = scene(*(4 * side for side in first_size))
    pair = saved(scene(*first_size), 6), saved(large, 6, tagged=False)
    assert (through([pair])[0][1] == np.asarray(large)).all()
    ((_, second),) = through([pair], resize="20x20")
    assert abs(second - np.asarray(ImageOps.fit(large, (20, 20)))).max() <= 2


def test_a_shorter_side_is_a_limit_for_each():
    sizes = [((60, 36), (243, 145)), ((15, 9), (60, 36)), ((60, 36), (15, 9))]
    records = through([(saved(scene(*a)), saved(scene(*b))) for a, b in sizes], resize=33)
    shapes = [(first.shape[:2], second.shape[:2]) for first, second in records]
    assert shapes == [((33, 55), (33, 55)), ((9, 15), (33, 55)), ((33, 55), (9, 15))]


@pytest.mark.parametrize(("tag", "options"), [(1, {"resize": 20}), (1, SIZES[2]), (6, {})])
def test_another_aspect_is_bad_only_if_a_geometry_is_shared(tag, options, build, tmp_path):
    other = saved(scene(50, 50))
    assert through([(saved(scene()), other)])[0][1].shape == (50, 50, 3)
    path = listed(tmp_path / "in")
    folder(path.parent, {"noisy/00.jpg": saved(scene(), tag), "clean/00.jpg": other})
    built = build(path, picture_column="clean", on_error="skip", **options)
    assert list(built.skipped) == ["noisy/00.jpg"]
    assert "clean/00.jpg: it is 50x50 and the first is 60x36" in built.skipped["noisy/00.jpg"]


@pytest.mark.parametrize(("asked", "formats"), [(None, ["JPEG", "PNG"]), ("jpeg", ["JPEG"] * 2)])
def test_lossless_stays_lossless_unless_jpeg_is_asked_for(asked, formats, build):
    pair = saved(scene(), format="JPEG"), saved(scene(), format="BMP")
    frame = library("pandas").DataFrame([pair], columns=list(HEADER))
    built = build(frame, picture_column="clean", resize="16x12", image_format=asked)
    data = rs.open(built.out, decode=False)
    files = [Image.open(io.BytesIO(data[0][key])) for key in ("image/encoded", "clean")]
    assert [file.format for file in files] == formats
    assert rs.open(built.out).schema["clean"].shape == (12, 16, 3)


@pytest.mark.parametrize("second", ["target", "image/encoded"])
def test_renamed_pairs_keep_their_roles_into_the_loader_and_repack(tmp_path, second):
    names = {"image/encoded": "input", "clean": second}
    recipe = rs.recipes.Images(listed(tmp_path / "in"), picture_column="clean", rename=names)
    rs.build(recipe, tmp_path / "out")
    rs.build(rs.recipes.Repack(tmp_path / "out", rename={second: "y"}), tmp_path / "again")
    for out, key in (tmp_path / "out", second), (tmp_path / "again", "y"):
        data = rs.open(out)
        assert (data.schema["input"].role, data.schema[key].role) == ("image/encoded", "clean")
        batch = next(iter(rs.Loader(data, 2, size=4, picture=["input", key])))
        assert batch["input"].shape == batch[key].shape == (2, 4, 4, 3)
        assert next(iter(rs.Loader(data, 2, size=4)))["input"].shape == (2, 4, 4, 3)

"""Pictures that a build could pass over, and globs that miss what they were meant for."""

import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from defaults.cases import NAME, TEXT, builds, column, command, photo, save, save_photos, stops
from sources.packed import library


def names(out="out"):
    return sorted(column(NAME, out)["train"])


def classes(out="out"):
    return sorted(set(column(TEXT, out)["train"]))


def pack(folder, form):
    shutil.make_archive(folder, form, folder)
    shutil.rmtree(folder)


def save_shards(*series):
    for at, name in enumerate(series):
        save_photos(f"src/{name}", range(4 * at, 4 * at + 4), ())
        pack(f"src/{name}", "tar")


@pytest.mark.parametrize("source", ["src", "src.zip", "src.tar"])
def test_pictures_with_no_or_an_odd_ending_are_read(source):
    odd = ["cat/1", "cat/2.jpg", "dog/3.jpg_large", "dog/4.php", "fox/photo 1.2.2020"]
    for number, name in enumerate([*odd, "cat/2.jpg.bak", "cat/.hidden"]):
        save(f"src/{name}", photo(number), format="PNG" if number % 2 else "JPEG")
    save("src/cat/README", "BMW pictures")
    for form in "zip", "tar":
        shutil.make_archive("src", form, "src")
    assert "4 pictures by content" in builds(f"images {source} -o out")
    assert (names(), classes()) == (odd, ["cat", "dog", "fox"])


def test_one_picture_among_many_other_files_of_its_ending_is_read():
    save_photos("src", range(2))
    for number in range(100):
        save(f"src/cat/{number:02}.bin", "data")
    save("src/cat/37.bin", photo(2), format="PNG")
    builds("images src -o out")
    assert names() == ["cat/000.jpg", "cat/37.bin", "dog/001.jpg"]


def test_a_source_may_have_only_pictures_with_no_ending():
    for number in range(4):
        save(f"src/{('cat', 'dog')[number % 2]}/{number}", photo(number), format="JPEG")
    builds("images src -o out --exclude 3")
    assert names() == ["cat/0", "cat/2", "dog/1"]


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_a_class_in_an_archive_stops(form):
    save_photos("src", range(18), ("cat", "dog", "fox"))
    pack("src/fox", form)
    loose, *packed = stops("images src -o out", "fox.", commands=1 if form == "zip" else 2)
    assert classes(loose) == ["cat", "dog"]
    assert all(len(names(out)) == 6 for out in packed)


def test_an_archive_that_cannot_be_looked_into_stops():
    save_photos("src", range(4))
    for name in "fox.7z", "owl.zip":
        save(f"src/{name}", "packed")
    (loose,) = stops("images src -o out", "fox.7z, owl.zip", commands=1)
    assert classes(loose) == ["cat", "dog"]


def test_an_archive_that_was_unpacked_here_or_has_no_pictures_is_passed_over():
    save_photos("src", range(6))
    shutil.move(shutil.make_archive("download", "zip", "src"), "src")
    save("src/code/run.py", "pass")
    pack("src/code", "zip")
    builds("images src -o out")
    assert classes() == ["cat", "dog"]


@pytest.mark.parametrize("second", [0, 1])
def test_a_key_twice_in_a_tar_stops_unless_the_files_are_the_same(second):
    save_photos("files", range(3), ())
    with tarfile.open("shard-000.tar", "w") as tar:
        for number, key in (0, "a"), (2, "b"), (second, "a"):
            tar.add(f"files/{number:03}.jpg", f"{key}.jpg")
    if second:
        stops("images shard-000.tar -o out", "a.jpg", "another file of this name")
    assert command(f"build images shard-000.tar -o out {'--on-error skip' * second}")[0] == 0
    assert names() == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize("count", [1, 12])
def test_loose_pictures_beside_shards_stop(count):
    save_shards("00000", "00001")
    save_photos("src/more", range(20, 20 + count), ())
    with open("src/00000.tar", "ab") as shard:  # A real shard is far larger than one picture.
        shard.write(bytes(60_000))
    outs = stops("images src -o out", commands=2)
    assert sorted(len(names(out)) for out in outs) == sorted([8, count])


def test_a_tiny_picture_beside_shards_stops():
    save_shards("00000", "00001")
    save("src/8.png", photo(8, (2, 2)))
    packed, loose = stops("images src -o out", "1 picture beside the shards", commands=2)
    assert (numbers_in(packed), numbers_in(loose)) == (list(range(8)), [8])


def test_a_readmes_picture_beside_shards_is_left_out():
    save_shards("00000", "00001")
    save("src/logo.png", photo(30, (2, 2)))
    save("src/README.md", "![](logo.png)")
    assert "logo.png" in builds("images src -o out")
    assert len(names()) == 8


@pytest.mark.parametrize(
    ("series", "meant"), [("cat-00 dog-00", ["cat", "dog"]), ("class_1 class_2", None)]
)
def test_unlabelled_tars_that_are_named_like_classes_stop(series, meant):
    save_shards(*series.split())
    named, without = stops("images src -o out", commands=2)
    assert (classes(named), classes(without)) == (meant or series.split(), [None])


def test_folders_in_unlabelled_tars_may_be_classes():
    for at in range(2):
        save_photos(f"src/{at:05}", range(4 * at, 4 * at + 4))
        pack(f"src/{at:05}", "tar")
    named, without = stops("images src -o out", "If their folders are the classes", commands=2)
    assert (classes(named), classes(without)) == (["cat", "dog"], [None])


@pytest.mark.parametrize(
    "glob", ["Rejected", "REJECTED/*", "rejcted", "src/rejected", "*/Rejected/*", "rejected,junk"]
)
def test_a_glob_that_nearly_matches_stops(glob):
    save_photos("src", range(6), ("cat", "dog", "rejected"))
    meant, without = stops(f'images src -o out --exclude "{glob}"', glob, commands=2)
    assert (classes(meant), classes(without)) == (["cat", "dog"], ["cat", "dog", "rejected"])


@pytest.mark.parametrize("glob", ["*.PNG", ".png"])
def test_an_ending_that_nearly_matches_stops(glob):
    save_photos("src", range(2))
    save("src/cat/chart.png", photo(2))
    meant, _ = stops(f'images src -o out --exclude "{glob}"', commands=2)
    assert names(meant) == ["cat/000.jpg", "dog/001.jpg"]


@pytest.mark.parametrize("glob", ["*.tmp", "rejected", "005.jpg", "batch3"])
def test_a_glob_with_nothing_to_leave_out_builds(glob):
    save_photos("src", range(4), ("cat/batch1", "dog/batch2"))
    assert glob in builds(f'images src -o out --exclude "{glob}"')
    assert len(names()) == 4


@pytest.mark.parametrize(
    ("page", "name"), [("cp850", "Möwe"), ("cp932", "ソファ"), ("gbk", "鸭子")]
)
def test_a_zip_whose_classes_are_in_an_unknown_code_page_stops(page, name):
    stand_in = "X" * len(name.encode(page))
    save_photos("src", range(2), (stand_in, "owl"))
    with zipfile.ZipFile("src.zip", "w") as archive:
        for path in Path("src").rglob("*.jpg"):
            archive.write(path, path.relative_to("src"))
    packed = Path("src.zip").read_bytes()
    save("src.zip", packed.replace(f"{stand_in}/".encode(), f"{name}/".encode(page)))
    outs = stops("images src.zip -o out", "not UTF-8", name)
    assert sorted([name, "owl"]) in map(classes, outs)


def save_packed(form, *series):
    """Write four pictures into each tar or Parquet file."""
    for at, name in enumerate(series):
        numbers = range(4 * at, 4 * at + 4)
        save_photos(f"src/{name}", numbers, ())
        if form == "tar":
            for number in numbers:
                save(f"src/{name}/{number:03}.cls", str(number % 2))
            pack(f"src/{name}", "tar")
            continue
        files = sorted(Path("src", name).iterdir())
        cells = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
        table = library("pyarrow").table({"image": cells, "label": [0, 1, 0, 1]})
        library("pyarrow.parquet").write_table(table, f"src/{name}.parquet")
        shutil.rmtree(f"src/{name}")


def numbers_in(out):
    return sorted(int(Path(name).stem) for name in names(out))


@pytest.mark.parametrize("shard", ["data", "train-00000-of-00001"])
@pytest.mark.parametrize("count", [1, 4, 12])
def test_loose_pictures_beside_parquet_files_stop(shard, count):
    save_packed("parquet", shard)
    save_photos("src", range(4, 4 + count), ())
    packed, loose = stops("images src -o out", "beside the shards", commands=2)
    assert (numbers_in(packed), numbers_in(loose)) == ([0, 1, 2, 3], list(range(4, 4 + count)))


def test_pictures_that_were_unpacked_from_a_parquet_file_are_read():
    save_packed("parquet", "data")
    save_photos("src", range(4))
    builds("images src -o out")
    assert numbers_in("out") == [0, 1, 2, 3]


@pytest.mark.parametrize("form", ["tar", "parquet"])
@pytest.mark.parametrize(
    ("pattern", "first", "end"), [("a-*", 0, 12), ("a-{000..019}", 0, 8), ("a-{010..020}", 4, 12)]
)
def test_a_pattern_as_the_source_gets_a_command_for_just_its_files(form, pattern, first, end):
    save_packed(form, "a-009", "a-019", "a-020", "b-009", "old/a-019")
    (out,) = stops(f"images src/{pattern}.{form} -o out", "is a pattern", commands=1)
    assert numbers_in(out) == list(range(first, end))


def test_a_stray_parquet_file_among_pictures_needs_no_pyarrow(monkeypatch):
    save_photos("src", range(4))
    save("src/sizes.parquet", b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    builds("images src -o out")
    assert numbers_in("out") == [0, 1, 2, 3]


def test_an_oddly_named_picture_beside_parquet_files_is_not_said_to_be_read():
    save_packed("parquet", "data")
    save("src/thumbnail", photo(9), format="JPEG")
    assert "thumbnail" not in builds("images src -o out")
    assert numbers_in("out") == [0, 1, 2, 3]

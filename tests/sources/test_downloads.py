"""Sources in the shapes of public downloads. Every command that is printed is run."""

import shutil
import struct
import subprocess
import sys
from shlex import split

import numpy as np
import pytest
from PIL import Image
from sources.folders import follow, understood
from support import run

import recordsmith as rs


@pytest.fixture(scope="module")
def downloads(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    subprocess.run([sys.executable, shared / "tools/make_downloads.py", folder], check=True)
    return folder


class Case:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "built"

    def build(self, arguments, status=0):
        """Return the notices or the error."""
        shutil.rmtree(self.out, ignore_errors=True)
        words = ["build", "images", *split(arguments), "-o", "built"]
        return run(*words, status=status, cwd=self.folder).stderr

    def result(self, arguments):
        """Build a source that needs no hint."""
        assert "recordsmith build" not in self.build(arguments)
        return understood(self.out)

    def hinted(self, arguments):
        """Build a source that stops, and run the first command that is printed."""
        shutil.rmtree(self.folder / "OUT", ignore_errors=True)
        return understood(follow(self.build(arguments, 1), self.folder))

    def column(self, key, split="train"):
        """The values in the order of the files' names."""
        records = sorted(rs.open(self.out, split), key=lambda each: each["image/filename"])
        return [np.asarray(record[key]).tolist() for record in records]


@pytest.fixture
def case(downloads, request):
    return Case(downloads / request.node.originalname.removeprefix("test_"))


def labels(names):
    return [names[file] for file in sorted(names)]


def test_header_one_cell_short(case):
    case.result("attributes.txt --root faces --label-column Male --keep-columns Bald,Smiling")
    assert case.column("image/class/label") == [1, 1, 0, 0, 0, 0]
    assert case.column("Bald") == [1, -1, 1, -1, 1, -1]
    assert case.column("Smiling") == [-1, -1, 1, -1, -1, 1]


@pytest.mark.parametrize(
    "table",
    [
        None,
        "0,Stop\n1,Yield\n2,No entry",
        "name;id\r\nYield;1\r\nStop;0\r\nNo entry;2\r\n",
        "Signs,\n,\nid,name\n0.0,Stop\n,\n1.0,Yield\n2.0,No entry\n",
        "Stop\t0\nYield\t1\nNo entry\t2",
        "0 Stop\n1 Yield\n2 No entry",
        "Stop 0\nYield 1\nNo entry 2",
        'id|shape|name\n0|octagon|Stop\n1|triangle|Yield\n2|disc|"No entry"',
        '{"Stop": 0, "No entry": 2, "Yield": 1}',
    ],
)
def test_class_names_as_table(case, table, tmp_path):
    (tmp_path / "names.txt").write_text(table or "")
    names = (tmp_path / "names.txt").as_posix() if table else "signnames.csv"
    case.result(f"list.csv --class-names {names}")
    assert case.column("image/class/label") == [0, 0, 1, 1, 2, 2]
    assert list(rs.open(case.out).class_names) == ["Stop", "Yield", "No entry"]


def test_names_from_one(case):
    found = case.result("flowers --class-names names.json")
    assert labels(found["train"]) == ["aster", "bluebell", "crocus"]


def test_letter_folders(case):
    found = case.hinted("data_256")["train"]
    assert labels(case.result("data_256 --label-from top")["train"]) == ["a"] * 6 + ["b"] * 4
    assert found == {file: file.rpartition("/")[0] for file in found}
    assert (len(found), len(set(found.values()))) == (10, 5)


def test_splits_inside_classes(case):
    found = case.result("objects")
    assert {name: len(files) for name, files in found.items()} == {"train": 9, "test": 3}
    for name, files in found.items():
        assert all(file.startswith(f"{label}/{name}/") for file, label in files.items())
    assert case.result("objects --label-from folder") == found


def test_classes_one_level_down(case):
    notices = case.build("birds")
    assert "image_class_labels.txt" in notices
    names = ["001.Grey_Gull", "002.Red_Finch", "003.Blue_Tit"]
    for name in "train", "test":
        assert labels(understood(case.out)[name]) == sorted(names * 2)


def test_training_and_test(case):
    assert case.result("fruits") == {
        name: {f"{top}/{fruit}/0_100.jpg": fruit for fruit in ("Apple 1", "Pear 2")}
        for name, top in (("train", "Training"), ("test", "Test"))
    }


def test_masks_beside_pictures(case):
    assert "segmentation" in case.build("radiography", 1)
    expected = {f"{c}/images/{c}-{i}.png": c for c in ("Ill", "Normal") for i in range(3)}
    assert case.hinted("radiography") == {"train": expected}
    assert case.result("radiography --exclude '*/masks/*'") == {"train": expected}


@pytest.mark.parametrize("source", ["hf_csv", "hf_jsonl"])
def test_list_inside_each_split(case, source):
    case.result(source)
    assert list(rs.open(case.out, "test").class_names) == ["cat", "dog"]
    assert case.column("image/class/label") == [0, 1, 0, 1]
    assert case.column("image/class/label", "test") == [1, 1]


def test_one_list_for_each_split(case):
    found = case.result("train=train.csv valid=valid.csv --label-column Edema")
    assert labels(found["train"]) == ["1.0", "0.0", "-1.0"] * 2
    assert labels(found["valid"]) == ["1.0", "0.0"]
    assert case.column("image/class/label", "valid") == case.column("image/class/label")[:2]
    assert case.hinted(".") == found


def test_paths_only_list(case):
    lists = "train=food/meta/train.txt test=food/meta/test.txt --root food/images"
    names = ("apple_tart", "bean_soup", "corn_bread")
    expected = {
        "train": {f"{name}/{1000 + i}.jpg": name for name in names for i in range(3)},
        "test": {f"{name}/1003.jpg": name for name in names},
    }
    assert case.result(f"{lists} --label-from folder") == expected
    assert case.hinted(lists) == expected
    assert case.hinted("food") == expected


def test_several_labels_in_a_cell(case):
    found = case.result("Data_Entry.csv --root images --label-column 'Finding Labels'")
    cells = ["Effusion", "Effusion|Mass", "No Finding", "Mass", "Effusion|Mass|Nodule", "Nodule"]
    assert labels(found["train"]) == [cell.split("|") for cell in cells]
    assert len(rs.open(case.out).class_names) == 4


def test_one_hot_columns(case):
    assert labels(case.result("_classes.csv")["train"]) == ["early", "late", "middle"] * 2
    table = (case.folder / "_classes.csv").read_text()
    (case.folder / "several.csv").write_text(table.replace("0.jpg, 1, 0", "0.jpg, 1, 1"))
    assert labels(case.result("several.csv")["train"])[:2] == [["early", "late"], ["late"]]


def test_a_stray_cell_among_columns_of_classes_is_one_bad_row(downloads):
    case = Case(downloads / "one_hot_columns")
    rows = (case.folder / "_classes.csv").read_text().splitlines()
    (case.folder / "stray.csv").write_text("\n".join([*rows[:-1], "5.jpg,0,n/a,1"]))
    assert "line 7: expected 0 or 1" in case.build("stray.csv", 1)
    (case.folder / "more.csv").write_text("\n".join(f"{row},x{n}" for n, row in enumerate(rows)))
    assert labels(case.hinted("more.csv")["train"])[:2] == [["early"], ["late"]]


def test_excel_error_cell(case):
    assert "2.jpg  line 4: the label is #N/A" in case.build("labels.csv", 1)
    case.result("labels.csv --on-error skip")
    assert case.column("image/class/label") == [0, 1, 1, 0, 1]


def test_pictures_in_several_folders(case):
    found = case.result("skin/HAM10000_metadata.csv --label-column dx")
    assert labels(found["train"]) == ["bkl", "bkl", "nv", "nv"] * 2
    assert case.hinted("skin") == found


def test_ids_and_spaces(case):
    assert labels(case.result("plain.txt --root images")["train"]) == list("001122")
    found = case.result("numbered.txt --root images --label-column none")
    assert labels(found["train"]) == [None] * 6
    (case.folder / "named.txt").write_text("0056978 Boeing 737 800\n0056979 A380\n")
    assert labels(case.result("named.txt --root images")["train"]) == ["Boeing 737 800", "A380"]


def test_leading_slash(case):
    assert labels(case.result("train.txt --root data_256")["train"]) == list("0011223344")


def test_excel_saved_lists(case):
    for table in "ansi.csv", "unicode.txt":
        assert labels(case.hinted(f"{table} --root train")["train"]) == ["Möwe", "Fink"] * 2
    message = case.build("no_zeros.csv --root train", 1)
    assert "lost its leading zeros" in message
    assert "recordsmith build" not in message


def test_zip_from_windows(case):
    expected = {"train": {"ソファ/0.jpg": "ソファ", "ソーダ/1.jpg": "ソーダ", "猫/2.jpg": "猫"}}
    assert case.result("field.zip") == case.result("bare.zip --encoding cp932") == expected
    assert case.hinted("bare.zip") == expected


def test_printed_command_fails(case):
    assert labels(case.hinted("signs")["train"]) == list("001122")


def test_pixels_in_a_csv(case):
    message = case.build("train.csv", 1)
    assert "hold pixels" in message
    assert len(rs.open(follow(message, case.folder))) == 20


def test_raw_pixels_called_jpg(case):
    result = run("verify", "raw_as_jpg.tfrecord", "--deep", status=1, cwd=case.folder)
    assert all(f"record {n}" in result.stdout + result.stderr for n in range(3))


@pytest.mark.parametrize("file", ["int32.tfrecord", "tensor.tfrecord"])
def test_foreign_pixels_in_preview(case, file):
    run("preview", file, "-o", f"{file}.png", cwd=case.folder)
    pixels = np.asarray(Image.open(case.folder / f"{file}.png").convert("RGB")).reshape(-1, 3)
    colours = set(struct.iter_unpack("BBB", pixels.tobytes()))
    assert colours >= {(15 * x, 15 * y, 80 * n) for x in (0, 15) for y in (0, 11) for n in range(3)}

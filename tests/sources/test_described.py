"""Folders whose pictures are described by a list among them, or by a file beside each."""

import json
from functools import partial

import pytest
from sources.folders import folder, images, pack, picture, understood
from sources.packed import CAPTION, LABEL, TEXT, Result, json_lines, library

import recordsmith as rs


@pytest.fixture
def build(tmp_path):
    return partial(Result, tmp_path)


@pytest.fixture(params=["", ".zip", ".tar"])
def source(request, tmp_path):
    """Gives a folder or an archive of those pictures and other files."""

    def write(names, others):
        texts = {n: t.encode() if isinstance(t, str) else t for n, t in others.items()}
        root = folder(tmp_path / "in", {name: picture(name) for name in names} | texts)
        return pack(root, root.with_suffix(request.param), "top") if request.param else root

    return write


def test_captions_beside_loose_pictures(source, build):
    texts = {"a.txt": "\ufeffa café\r\n", "v1.2.txt": "two\nlines", "README.txt": "hello"}
    built = build(source(["a.jpg", "v1.2.jpg", "v1.3.jpg"], texts))
    captions = {"a.jpg": "a café".encode(), "v1.2.jpg": b"two\nlines", "v1.3.jpg": b""}
    assert built.column(CAPTION) == captions
    assert set(built.column(LABEL).values()) == {None}
    assert built.report.ignored == {".txt": 1}


def test_captions_leave_the_folders_their_labels_and_splits(source, build):
    names = ["train/cat/1.jpg", "train/dog/1.jpg", "test/dog/1.jpg"]
    built = build(source(names, {name[:-3] + "txt": name for name in names}))
    assert built.column(LABEL) == {names[0]: 0, names[1]: 1}
    assert built.column(LABEL, "test") == {names[2]: 1}
    assert built.column(CAPTION, "test") == {names[2]: names[2].encode()}


def test_boxes_are_no_captions(source, build):
    boxes = {"a.txt": "0 0.5 0.5 0.2 1e-2\n1 .1 .1 .1 .1\n", "b.txt": ""}
    built = build(source(["a.jpg", "b.jpg"], boxes))
    assert built.column(CAPTION) == {"a.jpg": None, "b.jpg": None}


def test_a_caption_in_another_encoding(source, build):
    path = source(["a.jpg"], {"a.txt": "café".encode("cp1252")})
    with pytest.raises(rs.Error, match=r"(?s)a\.jpg.*--encoding"):
        build(path)
    assert build(path, encoding="cp1252").column(CAPTION) == {"a.jpg": "café".encode()}


def test_labels_in_files_beside_the_pictures(source, build):
    built = build(source(["a.jpg", "b.jpg"], {"a.cls": "3\n", "b.cls": "0"}))
    assert built.column(LABEL) == {"a.jpg": 3, "b.jpg": 0}


def test_json_fields_are_read_when_they_are_asked_for(source, build):
    fields = {"a.json": json.dumps({"kind": "y", "age": 3}), "b.json": json.dumps({"kind": "x"})}
    path = source(["a.jpg", "b.jpg", "c.jpg"], fields | {"c.json": "{"})
    assert build(path).column(LABEL) == dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"])
    built = build(path, on_error="skip", label_column="kind", keep_columns="age:int")
    assert built.column(LABEL) == {"a.jpg": 1, "b.jpg": 0}
    assert built.column("age") == {"a.jpg": 3, "b.jpg": -1}
    assert "not JSON" in built.skipped["c.jpg"]


def test_labels_in_json_that_differ_from_class_folders_need_a_choice(source, build):
    labels = {"cat/1.jpg": "z", "dog/1.jpg": "y", "dog/2.jpg": "z"}
    path = source(labels, {n[:-3] + "json": json.dumps({"label": v}) for n, v in labels.items()})
    with pytest.raises(rs.Error, match="--label-column label"):
        build(path)
    assert build(path, label_from="top").column(TEXT) == {n: n[:3].encode() for n in labels}
    described = build(path, label_column="label").column(TEXT)
    assert described == {name: label.encode() for name, label in labels.items()}


def test_roboflows_export(source, build):
    lists = {
        "train/_classes.csv": "filename, dog, cat\na.jpg, 1, 1\nb.jpg, 0, 0\n",
        "valid/_classes.csv": "filename, dog, cat\nc.jpg, 1, 0\n",
        "test/_classes.csv": "filename, cat\nd.jpg, 1\n",
        "README.roboflow.txt": "exported",
    }
    built = build(source(["train/a.jpg", "train/b.jpg", "valid/c.jpg", "test/d.jpg"], lists))
    assert built.column(TEXT) == {"train/a.jpg": [b"cat", b"dog"], "train/b.jpg": []}
    assert built.column(TEXT, "valid") == {"valid/c.jpg": [b"dog"]}
    assert built.column(TEXT, "test") == {"test/d.jpg": [b"cat"]}


def test_roboflows_export_with_one_class_for_each_picture(source, build):
    lists = {"train/_classes.csv": "filename, class, text\na.jpg, 0, 1\nb.jpg, 1, 0\n"}
    built = build(source(["train/a.jpg", "train/b.jpg"], lists))
    assert built.column(LABEL) == {"train/a.jpg": 1, "train/b.jpg": 0}


def test_an_imagefolder_of_captions(source, build):
    rows = [{"file_name": f"images/{n}.jpg", "text": f"a {n}", "size": 3} for n in "ab"]
    built = build(source(["images/a.jpg", "images/b.jpg"], {"metadata.jsonl": json_lines(rows)}))
    assert built.column(CAPTION) == {"images/a.jpg": b"a a", "images/b.jpg": b"a b"}
    assert set(built.column(LABEL).values()) == {None}


def test_one_list_for_all_split_folders(source, build):
    rows = "file_name,label\ntrain/a.jpg,y\ntest/b.jpg,x\n"
    built = build(source(["train/a.jpg", "test/b.jpg"], {"metadata.csv": rows}), own_classes=True)
    assert built.column(LABEL) == {"train/a.jpg": 1}
    assert built.column(LABEL, "test") == {"test/b.jpg": 0}


def test_a_missing_picture_and_a_missing_row_are_bad_inputs(source, build):
    rows = "file_name,label\na.jpg,x\ngone.jpg,x\n"
    path = source(["train/a.jpg", "train/b.jpg"], {"train/metadata.csv": rows})
    skipped = build(path, on_error="skip").skipped
    assert sorted(skipped) == ["train/b.jpg", "train/gone.jpg"]
    assert skipped["train/gone.jpg"].startswith("line 3 of train/metadata.csv")


def test_an_imagefolder_with_a_parquet_list(source, build):
    table = library("pandas").DataFrame({"file_name": ["a.jpg", "b.jpg"], "label": [1, 0]})
    built = build(source(["a.jpg", "b.jpg"], {"metadata.parquet": table.to_parquet()}))
    assert built.column(LABEL) == {"a.jpg": 1, "b.jpg": 0}


@pytest.mark.parametrize(
    ("name", "content"),
    [("metadata.csv", "a,b\n1,2\n"), ("metadata.csv", b"caf\xe9,b\n"), ("metadata.jsonl", "[1]\n")],
)
def test_another_file_of_that_name_leaves_class_folders_alone(name, content, source, build):
    built = build(source(["cat/1.jpg", "dog/1.jpg"], {name: content}))
    assert built.column(LABEL) == {"cat/1.jpg": 0, "dog/1.jpg": 1}


def test_a_cut_list_of_an_imagefolder_is_an_error(source, build):
    rows = json_lines([{"file_name": "a.jpg", "label": 1}]) + b'{"file_na'
    with pytest.raises(rs.Error, match=r"metadata\.jsonl, line 2 is not JSON"):
        build(source(["a.jpg", "b.jpg"], {"metadata.jsonl": rows}))


def test_the_true_flags_of_labelme_are_the_labels(source, build):
    def flags(*true):
        return json.dumps({"flags": {key: key in true for key in ("__ignore__", "cat", "dog")}})

    names = ["a.jpg", "b.jpg", "c.jpg"]
    root = source(
        names, {"a.json": flags("dog"), "b.json": flags("cat"), "c.json": flags("__ignore__")}
    )
    built = images(root, "skip", label_column="flags")
    assert (built.labels(), built.class_names()) == ({"a.jpg": 1, "b.jpg": 0}, ["cat", "dog"])
    assert built.skipped == {"c.jpg": "it is flagged __ignore__"}


def test_no_class_is_named_after_an_object(source):
    rows = [
        "file_name,label",
        "a.jpg,\"{'cat': True, 'dog': True, 'owl': False}\"",
        'b.jpg,"{""dog"": true}"',
        'c.jpg,"{""id"": 1}"',
    ]
    built = images(source(["a.jpg", "b.jpg", "c.jpg"], {"metadata.csv": "\n".join(rows)}), "skip")
    assert understood(built.out) == {"train": {"a.jpg": ["cat", "dog"], "b.jpg": ["dog"]}}
    assert 'true or false for each class, found {"id": 1}' in built.skipped["c.jpg"]


def test_one_description_among_many_is_not_taken_for_a_list(source):
    names = [f"{kind}/{number}.jpg" for kind in ("cars", "rail") for number in range(15)]
    texts = {f"cars/drawn/{number}.txt": "A car." for number in range(12)}
    texts |= {"rail/drawn/white_train.txt": "A train.", "cars/boxes/annotations.json": "{}"}
    notices = images(source(names, texts)).notices
    assert "not read: cars/boxes/annotations.json. If" in notices
    assert "white_train" not in notices

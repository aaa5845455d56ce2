"""CSV and TSV lists of pictures."""

import pytest
from sources.folders import CLASSES, Built, folder, follow, images, pack, refusal, understood
from support import contents

import recordsmith as rs

NAMES = ["img/a.jpg", "img/b 1.png", "img/é.jpg"]
LABELS = {"img/a.jpg": 1, "img/b 1.png": 0, "img/é.jpg": 1}
PLAIN = "path,label\nimg/a.jpg,thé\nimg/b 1.png,café\nimg/é.jpg,thé\n"
BODY = PLAIN.partition("\n")[2]
IDS = PLAIN.replace(".jpg", "").replace(".png", "")
SAVED = {
    "BOM": "\ufeff" + PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "quotes": '"' + PLAIN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spaces": PLAIN.replace(",", " , "),
    "blank rows": "\n,\n" + PLAIN.replace("\n", "\n\n,\n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "title": "Drinks, second draft\n\n" + PLAIN,
    "title with semicolons": "Drinks, second draft;\n" + PLAIN.replace(",", ";"),
    "title like a header": "Images,second draft\n" + PLAIN,
    "title and no header": "Images\n" + BODY,
    "no header": BODY,
    "upper-case header": "File Name,CLASS\n" + BODY,
    "foreign header": "Datei,Klasse\n" + BODY,
    "label first": "label,path\nthé,img/a.jpg\ncafé,img/b 1.png\nthé,img/é.jpg\n",
    "row numbers": ",path,label\n0,img/é.jpg,thé\n1,img/b 1.png,café\n2,img/a.jpg,thé\n",
    "joined": PLAIN.replace("café\n", "café\npath,label\n"),
    "backslashes": PLAIN.replace("img/", ".\\img\\"),
    "absolute": PLAIN.replace("img/", "{root}/img/"),
    "decomposed accents": PLAIN.replace("é.jpg", "e\u0301.jpg"),
    "decomposed label": PLAIN.replace("thé", "the\u0301", 1),
    "upper-case extension": PLAIN.replace(".jpg", ".JPG"),
    "ids": IDS,
    "ids and no header": IDS.partition("\n")[2],
}


@pytest.fixture
def listed(tmp_path):
    def write(text, names=NAMES, encoding="utf-8"):
        content = text.format(root=tmp_path).encode(encoding)
        return folder(folder(tmp_path, names), {"list.csv": content}) / "list.csv"

    return write


def test_a_list_gives_the_bytes_of_its_folder(listed, tmp_path):
    source = folder(tmp_path / "source", CLASSES)
    table = listed("".join(f"{name}\t{name[:3]}\n" for name in reversed(CLASSES)))
    assert contents(images(table, root=source).out) == contents(images(source).out)


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_records(listed, way):
    built = images(listed(SAVED[way]))
    assert built.labels() == LABELS
    assert built.class_names() == ["café", "thé"]
    assert built.records() == images(listed(PLAIN)).records()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(listed, encoding):
    assert "not UTF-8" in refusal(listed(PLAIN, encoding=encoding))


def test_commas_in_labels_do_not_hide_the_separator(listed):
    built = images(listed("img/a.jpg;tench, Tinca\nimg/é.jpg;shark, white, great\n"))
    assert built.class_names() == ["shark, white, great", "tench, Tinca"]


def test_a_row_without_a_path_is_skipped_under_the_name_of_its_list(listed):
    built = images(listed(PLAIN + ",thé\n"), on_error="skip")
    assert built.skipped == {"list.csv": "line 5: no path"}


def test_bad_rows_are_reported_with_their_lines(listed):
    rows = ["path,label", "gone.jpg,x", "", "a.jpg,x", "b.jpg,", "c.jpg,x", "c.jpg,y"]
    rows += ["d.jpg,x,y", ",x", "e,x"]
    table = listed("\n".join(rows), ["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg", "e.png"])
    message = " ".join(refusal(table).split())
    for said in (
        "gone.jpg line 2: no such file",
        "b.jpg line 5: the label is empty",
        "c.jpg line 6: labelled x on line 6, y on line 7",
        "c.jpg line 7:",
        "d.jpg line 8: more than 2 cells",
        "line 9: no path",
        "e line 10: several pictures",
    ):
        assert said in message
    assert images(table, on_error="skip").labels() == {"a.jpg": 0}


@pytest.mark.parametrize("head", ["", "id,label\n"])
def test_a_missing_first_file_is_not_taken_for_a_header(listed, head):
    table = listed(head + "gone.jpg,photo\nimg/a.jpg,photo\n")
    assert list(images(table, on_error="skip").skipped) == ["gone.jpg"]


@pytest.mark.parametrize("rest", ["", 'img/a.jpg,y"\n'])
def test_a_stray_quote_cannot_swallow_rows(listed, rest):
    assert "line 2" in refusal(listed('path,label\nimg/é.jpg,"x\nimg/b 1.png,y\n' + rest))


def test_a_repeated_row_is_kept_and_counted(listed):
    built = images(listed(PLAIN + "img/a.jpg,thé\n"))
    assert built.report.records == {"train": 4}
    assert "img/a.jpg on lines 2, 5" in str(built.report.remarks)


@pytest.mark.parametrize("head", ["path,label,split\n", "path,label,set\n", ""])
def test_a_split_column_makes_splits(listed, head):
    built = images(listed(head + "img/a.jpg,y,Train\nimg/b 1.png,y,val\nimg/é.jpg,,test\n"))
    assert built.labels() == {"img/a.jpg": 0}
    assert built.labels("val") == {"img/b 1.png": 0}
    assert built.labels("test") == {"img/é.jpg": None}


def test_a_split_cannot_name_a_path(listed):
    assert "line 3: '../x' cannot" in refusal(
        listed("path,split\nimg/a.jpg,train\nimg/é.jpg,../x\n")
    )


def test_the_root_is_not_blamed_for_another_fault(listed):
    message = refusal(listed("path,split\nimg/a.jpg,train.\n"))
    assert "line 2: 'train.' cannot name a split" in message
    assert "--root" not in message


def test_unclear_columns_must_be_named(listed):
    table = listed("before,after,size,kind\nimg/a.jpg,img/é.jpg,big,x\n")
    assert "before, after. Name one with --path-column" in refusal(table)
    assert "--label-column" in refusal(table, path_column="after")
    assert "no column colour" in refusal(table, path_column="after", label_column="colour")
    assert images(table, path_column="AFTER", label_column="kind").class_names() == ["x"]
    assert images(table, path_column=2, label_column="none").labels() == {"img/é.jpg": None}


def test_a_label_that_is_also_an_id_is_not_taken_for_the_path(listed):
    table = listed("id,label\n1,2\n2,1\n", ["1.jpg", "2.jpg"])
    assert images(table).labels() == {"1.jpg": 2, "2.jpg": 1}


def test_a_picture_named_like_the_header_is_not_listed_by_it(listed):
    built = images(listed("image,breed\n1,pug\n", ["1.jpg", "image.png"]))
    assert built.labels() == {"1.jpg": 0}


def test_the_folder_that_root_should_name_is_suggested(listed, tmp_path):
    message = refusal(listed("id,label\na,1\né,2\n"), root=folder(tmp_path / "other"))
    assert sorted(understood(follow(message, tmp_path))["train"].values()) == ["1", "2"]


@pytest.mark.parametrize("text", ["", "path,label\n"])
def test_an_empty_list_is_refused(listed, text):
    assert "lists no pictures" in refusal(listed(text))


def test_whole_numbers_are_the_labels(listed):
    built = images(listed("path,label\nimg/a.jpg,10\nimg/b 1.png,2.0\nimg/é.jpg,02\n"))
    assert built.labels() == {"img/a.jpg": 10, "img/b 1.png": 2, "img/é.jpg": 2}
    assert built.class_names() == [str(label) for label in range(11)]


def test_huge_labels_need_no_list_of_names(listed):
    built = images(listed(f"img/a.jpg,{2**63 - 1}\n"))
    assert (built.labels(), built.class_names()) == ({"img/a.jpg": 2**63 - 1}, [])
    assert "64 bits" in refusal(listed(f"img/a.jpg,{2**63}\n"))


def test_a_number_that_may_be_a_thousand_is_not_taken_for_one(listed):
    built = images(listed("img/a.jpg,1\nimg/é.jpg,1.000\n"))
    assert built.labels() == {"img/a.jpg": 0, "img/é.jpg": 1}


@pytest.mark.parametrize("twin", ["un\xa0thé", "un  thé", "un the\u0301"])
def test_labels_that_look_alike_are_one_class(listed, twin):
    built = images(listed(f"img/a.jpg,un thé\nimg/é.jpg,{twin}\nimg/a.jpg,{twin}\n"))
    assert built.labels() == {"img/a.jpg": 0, "img/é.jpg": 0}
    assert built.class_names() == ["un thé"]


def test_typed_accents_find_folders_named_on_macos(listed):
    names = ["e\u0301te\u0301/the\u0301/a.jpg", "e\u0301te\u0301/e\u0301.jpg"]
    built = images(listed("été/thé/a.jpg,3\nété/é.jpg,4\n", names))
    assert built.labels() == {names[0]: 3, names[1]: 4}


def test_a_space_separates_where_nothing_else_does(listed):
    assert images(listed("img/a.jpg 7\nimg/é.jpg 2\n")).labels() == {"img/a.jpg": 7, "img/é.jpg": 2}
    assert images(listed("img/b 1.png\n")).labels() == {"img/b 1.png": None}


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (";", ("1,5", "-4"), [1.5, -4.0]),
        (";", ("1,250", "0,125"), [1.25, 0.125]),
        (";", ("1.250,25", "1\xa0000"), [1250.25, 1000.0]),
        (",", ('"1,250.25"', '"1,000"'), [1250.25, 1000.0]),
        (";", ("1,250", "4"), [b"1,250", b"4"]),
        (",", ('"1,5"', "4"), [b"1,5", b"4"]),
    ],
)
def test_decimal_commas_go_with_semicolons(listed, separator, cells, values):
    text = "path|split|dose\nimg/a.jpg|val|{}\nimg/é.jpg|val|{}\n".replace("|", separator)
    built = images(listed(text.format(*cells)), keep_columns="dose")
    assert [record["dose"] for record in built.records("val")] == values
    assert ("stored as text" in str(built.report.remarks)) == isinstance(values[0], bytes)


def test_whole_labels_may_have_a_decimal_comma(listed):
    built = images(listed("img/a.jpg;3,0\nimg/é.jpg;5,0\n"))
    assert built.labels() == {"img/a.jpg": 3, "img/é.jpg": 5}


def test_row_numbers_do_not_win_over_ids_of_which_one_is_missing(listed):
    table = listed(",name,breed\n0,2,x\n1,9,y\n2,0,z\n", ["0.jpg", "1.jpg", "2.jpg"])
    assert "paths: 1, name" in refusal(table, label_column="breed")


def test_an_id_is_found_anywhere_under_the_root(listed):
    built = images(listed("image_name,target\na,1\n", ["jpeg/train/a.jpg", "jpeg/test/b.jpg"]))
    assert built.labels() == {"jpeg/train/a.jpg": 1}
    assert "by name, in jpeg/" in str(built.report.remarks)


def test_an_id_that_two_files_have_is_bad(listed):
    table = listed("id,label\na,0\nb,0\n", ["x/a.jpg", "y/a.jpg", "y/b.jpg"])
    built = images(table, on_error="skip")
    assert built.labels() == {"y/b.jpg": 0}
    assert built.skipped == {"a": "line 2: two files have this id: x/a.jpg and y/a.jpg"}


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_a_list_or_its_root_may_lie_in_an_archive(tmp_path, kind):
    source = folder(folder(tmp_path / "a" / "source", ["img/a.jpg"]), {"list.csv": b"img/a.jpg,1"})
    archive = pack(source, tmp_path / "a" / f"all.{kind}", "wrapper")
    expected = images(source / "list.csv").records()
    assert (
        Built(rs.recipes.Images(archive / "wrapper/list.csv"), tmp_path / "out").records()
        == expected
    )
    assert images(archive / "list.csv").records() == expected
    assert images(source / "list.csv", root=archive).records() == expected
    assert "holds no wrapper/other.csv" in refusal(archive / "other.csv")


@pytest.mark.parametrize("text", ['{\n"1": "dog",\n"0": "cat"\n}', '["cat", "dog"]'])
def test_class_names_may_be_json(listed, tmp_path, text):
    (tmp_path / "names.json").write_text(text)
    built = images(listed("img/a.jpg,1\n"), class_names=tmp_path / "names.json")
    assert (built.labels(), built.class_names()) == ({"img/a.jpg": 1}, ["cat", "dog"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Class name\ncat\ndog\n", "a header"),
        ('{"cat": 0}', "no name for the class 1"),
        ('{"0": ["cat"]}', "not JSON like"),
    ],
)
def test_class_names_cannot_shift(listed, tmp_path, text, said):
    (tmp_path / "names.txt").write_text(text)
    assert said in refusal(listed("img/a.jpg,1\n"), class_names=tmp_path / "names.txt")


@pytest.mark.parametrize(
    "text", ["n02 dog, hound\nn01 cat\n", 'id,name\nn02,"dog, hound"\nn01,cat']
)
def test_class_names_may_stand_beside_ids(listed, tmp_path, text):
    (tmp_path / "names.txt").write_text(text)
    built = images(listed("img/a.jpg,n01\n"), class_names=tmp_path / "names.txt")
    assert (built.labels(), built.class_names()) == ({"img/a.jpg": 1}, ["dog, hound", "cat"])


@pytest.mark.parametrize(
    "names",
    [
        ["Grade 0", "Grade 1", "Grade 2"],
        ["1,000 yen", "2,000 yen", "5,000 yen"],
        ["1 euro", "2 euros", "5 euros"],
        ["tench, Tinca", "a, b", "c, d"],
    ],
)
def test_class_names_that_look_like_a_table_stay_whole(listed, tmp_path, names):
    (tmp_path / "names.txt").write_text("\n".join(names))
    table = listed("img/a.jpg,0\nimg/b.jpg,2\n", ["img/a.jpg", "img/b.jpg"])
    assert images(table, class_names=tmp_path / "names.txt").class_names() == names
    assert images(table, class_names=names).class_names() == names


def test_options_for_lists_are_refused_for_a_folder(tmp_path):
    with pytest.raises(rs.Error, match="--keep-columns is for a list"):
        images(folder(tmp_path / "source", CLASSES), keep_columns="age")

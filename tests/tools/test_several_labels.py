"""Records whose label is a list, which may be empty, through the readers and the tools."""

import re

import numpy as np
import pytest
from tools.framed import encoded

import recordsmith as rs

NAMES = ["cat", "dog", "owl"]
LABELS = [[], [0, 2], [2], [0, 1, 2]]
TEXTS = [[NAMES[label].encode() for label in labels] for labels in LABELS]
LABEL, TEXT = "image/class/label", "image/class/text"
RECORDS = [
    {"image/encoded": encoded(np.zeros((8, 8, 3))), LABEL: labels, TEXT: texts}
    for labels, texts in zip(LABELS, TEXTS, strict=True)
]


@pytest.fixture(params=["ours", "foreign"])
def path(request, tmp_path):
    if request.param == "ours":
        recipe = rs.recipes.Custom(RECORDS, dict, pictures="image/encoded", class_names=NAMES)
        return rs.build(recipe, tmp_path / "out", quiet=True).out
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        for record in RECORDS:
            writer.write(record)
    return tmp_path / "a.tfrecord"


def test_every_record_has_lists_however_it_is_read(path):
    data = rs.open(path)
    singly = [{key: column[0] for key, column in batch.items()} for batch in data.batches(1)]
    for records in list(data), [data[n] for n in range(4)], singly:
        assert [record[LABEL].tolist() for record in records] == LABELS
        assert {record[LABEL].dtype.name for record in records} == {"int64"}
        assert [record[TEXT] for record in records] == TEXTS


def test_tensorflow_gives_lists_that_batch(tf, path):
    (batch,) = rs.tensorflow.load(path, decode=False).ragged_batch(4)
    assert (batch[LABEL].to_list(), batch[TEXT].to_list()) == (LABELS, TEXTS)


def test_a_share_is_of_the_records(path):
    assert re.findall(r"(\d) +([\d.]+)%", str(rs.inspect(path))) == [
        ("2", "50.0"),
        ("1", "25.0"),
        ("3", "75.0"),
    ]


def test_a_record_counts_once_for_a_class_that_it_has_twice():
    data = rs.recipes.Custom([[1, 1, 0], [1]], lambda labels: {"label": labels}).open()
    assert rs.inspect(data).splits["train"].classes == {0: 1, 1: 2}


def test_captions_name_every_label(path, tmp_path):
    rs.preview(path, tmp_path / "page.html")
    assert re.findall("<b>(.*?)</b>", (tmp_path / "page.html").read_text()) == [
        "no label",
        "0: cat + 2: owl",
        "2: owl",
        "0: cat + 1: dog + 2: owl",
    ]

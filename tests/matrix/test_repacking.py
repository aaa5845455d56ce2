"""Every recipe's records through `repack`."""

from dataclasses import replace

import numpy as np
import pytest
from matrix.cases import CLASS_MAP, OBJECT, TEXT

import recordsmith as rs


def test_new_files_hold_the_source(built, tmp_path):
    recipe = rs.recipes.Repack(built.folder, shuffle=True)
    rs.build(recipe, tmp_path, shards=2, compression="gzip", quiet=True)
    built.assert_holds_source(tmp_path)
    assert rs.open(tmp_path, "train").schema == rs.open(built.folder, "train").schema


def test_a_function_that_changes_nothing_changes_nothing(built, tmp_path):
    recipe = rs.recipes.Repack(built.folder, transform=lambda record: record, version=1)
    rs.build(recipe, tmp_path, quiet=True)
    built.with_class_names().assert_holds_source(tmp_path)
    assert rs.open(tmp_path, "train").schema == rs.open(built.folder, "train").schema


def test_a_class_gets_another_name_wherever_it_stands(built, tmp_path):
    old = built.case.class_names[-1] if built.case.class_names else "owl"
    recipe = rs.recipes.Repack(built.folder, relabel={old: "new"})
    if not built.case.class_names or built.name == "classwise" or built.has(CLASS_MAP):
        with pytest.raises(rs.Error, match=r"label|class"):
            rs.build(recipe, tmp_path, quiet=True)
        return
    rs.build(recipe, tmp_path, quiet=True)

    def relabelled(record):
        keys = record.keys() & {TEXT, f"{OBJECT}class/text"}
        texts = {key: np.array(record[key], "S") for key in keys}
        return record | {k: np.where(v == old.encode(), b"new", v) for k, v in texts.items()}

    records = {split: list(map(relabelled, own)) for split, own in built.records.items()}
    names = (*built.case.class_names[:-1], "new")
    replace(built, records=records).with_class_names(names).assert_holds_source(tmp_path)

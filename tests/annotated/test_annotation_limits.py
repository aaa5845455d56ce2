"""Broken and hostile annotation files: named, refused quickly, and never obeyed."""

import base64
import html
import json
import os
import subprocess
import sys

import pytest
from annotated.projects import (
    Detected,
    coco,
    detect,
    encoded,
    labelme,
    photo,
    project,
    refusal,
    table,
    voc,
    yolo,
)
from PIL import Image
from support import SLOWDOWN, run

import recordsmith as rs

CAPPED = """
import sys, time
from pathlib import Path
import yaml
import recordsmith as rs

def build(folder):
    rs.build(rs.recipes.Detection(folder, masks=sys.argv[1] == "True"), f"{folder}.out", workers=1)

build("sound")  # It loads the libraries and starts the threads, whose addresses count too.
if sys.platform == "linux":
    import resource
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (400 << 20),) * 2)
start = time.process_time()
try:
    build("hostile")
except rs.Error as error:
    print(error)
assert time.process_time() - start < int(sys.argv[2])
"""
SOUND = {"segmentation": [[10, 5, 40, 5, 10, 30]]}
LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
ALIASES = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 12))
LABELS = {"a.txt": yolo(0)}


def outlined(outline, **options):
    return {"instances.json": coco({"a.jpg": [{"segmentation": outline}]}, **options)}


def nested(depth):
    text = json.dumps(outlined("HERE")["instances.json"])
    return {"instances.json": text.replace('"HERE"', "[" * depth + "]" * depth)}


def huge_patch():
    patch = base64.b64encode(encoded(Image.new("1", (20_000, 20_000)), "PNG")).decode()
    document = labelme(("cat", "mask", [[0, 0], [9, 9]]))
    document["shapes"][0]["mask"] = patch
    return {"a.json": document}


HOSTILE = {
    "entities": (
        lambda: {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>{voc("&e9;")}'},
        "a.xml: line 1: it declares an entity",
    ),
    "deep XML": (
        lambda: {"a.xml": "<annotation>" * 500_000},
        "a.xml: line 1: elements are nested more than 100 deep",
    ),
    "large XML": (lambda: {"a.xml": voc("cat") + " " * 17_000_000}, "the limit is 16.0 MB"),
    "deep JSON": (lambda: nested(1_000_000), "instances.json: its lists or objects are nested"),
    "deep YAML": (
        lambda: LABELS | {"data.yaml": "names: " + "[" * 400_000},
        "data.yaml: line 1: it is nested more than 100 deep",
    ),
    "YAML aliases": (
        lambda: LABELS | {"data.yaml": f"a0: &a0 [x]\n{ALIASES}names: *a11\ntrain: *a11"},
        "data.yaml: names is neither",
    ),
    "many keypoints": (
        lambda: LABELS | {"data.yaml": "names: [cat]\nkpt_shape: [999999999, 3]"},
        "data.yaml: kpt_shape",
    ),
    "far polygon": (lambda: outlined([[0, 0, 4e9, 0, 0, 4e9]]), "limit of 1,000,000 pixels"),
    "long polygon": (
        lambda: outlined([[0, 0, 900_000, 9] * 100_000]),
        "longer than the limit of 1,000,000 pixels",
    ),
    "many polygons": (
        lambda: outlined([[0, 0, 1, 0, 0, 1]] * 200_000),
        "past the limit of 10,000",
    ),
    "large RLE": (
        lambda: outlined({"size": [10**6, 10**6], "counts": [10**12]}),
        "its RLE is for 1,000,000×1,000,000 pixels",
    ),
    "long run": (lambda: outlined({"size": [50, 100], "counts": [2**62] * 4 + [5000]}), "not fill"),
    "long RLE text": (
        lambda: outlined({"size": [50, 100], "counts": "o" * 30_000_000 + "0"}),
        "its RLE is longer than any for 100×50 pixels",
    ),
    "large stated size": (
        lambda: outlined(SOUND["segmentation"], size=(10**6, 10**6)),
        "annotated as 1000000×1000000",
    ),
    "large circle": (lambda: {"a.json": labelme(("cat", "circle", [[0, 0], [0, 9e8]]))}, "outside"),
    "large patch": (huge_patch, "20,000×20,000"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_an_absurd_file_meets_a_limit_quickly_and_in_little_memory(tmp_path, name):
    make, message = HOSTILE[name]
    files = make()
    project(tmp_path / "sound", "a.jpg", outlined(SOUND["segmentation"]))
    project(tmp_path / "hostile", "a.jpg", files)
    masks = any(each.endswith(".json") for each in files)
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, str(masks), str(3 * SLOWDOWN)],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert message in result.stdout


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"x.json": '{"images": [],\n"annotations": [}'},
            "x.json: not valid JSON at line 2, column 17",
        ),
        (
            {"x.json": '{"images": [\n{"id": 1'},
            "x.json: not valid JSON at line 2, column 9: it ends",
        ),
        (
            {"x.json": '{"images": [{}], "annotations": []}'},
            "x.json: Object missing required field `id` - at `$.images[0]`",
        ),
        (
            {"x.json": coco({"a.jpg": [1, {"bbox": "wide"}]})},
            "image_id 1: Expected `array | null`, got `str` - at `$[1].bbox`",
        ),
        (
            {"a.json": '{"shapes": [\n\n{"label" 1}]}'},
            "a.json: not valid JSON at line 3, column 10",
        ),
        ({"a.xml": voc("R&D")}, "a.xml: not valid XML at line 4"),
        ({"a.xml": "\n\n" + voc("cat")[:-9]}, "a.xml: not valid XML at line 7"),
        ({"a.xml": ""}, "a.xml: not valid XML at line 1"),
        (
            {"a.xml": voc(("cat", (1, "NaN", 5, 5)))},
            "a.xml: ymin of object 1 is 'NaN', not a number",
        ),
        (
            {"a.xml": voc("caf\xe9").encode("cp1252")},
            "a.xml: line 4 is not UTF-8 text; add --encoding",
        ),
        (LABELS | {"data.yaml": "nc: 1\nnames: [cat"}, "data.yaml: not valid YAML at line 2"),
        ({"a.txt": yolo(0) + "0 0.5 0.5 0.1"}, "a.txt: line 2: it has 4 numbers"),
        ({"a.txt": "0 50 25 10 10"}, "a.txt: line 1: 50 is no fraction of the picture"),
        ({"x.csv": table(a="cat").replace("40", "x")}, "x.csv: line 2: xmax is 'x', not a number"),
    ],
)
def test_a_broken_file_is_named_with_the_place(tmp_path, files, message):
    assert message in refusal(tmp_path, "a.jpg", files)


def test_one_broken_file_costs_only_its_own_picture(tmp_path):
    files = "a.jpg", "b.jpg", {"a.xml": voc("cat"), "b.xml": voc("dog")[:50]}
    assert "b.xml: not valid XML" in refusal(tmp_path, *files)
    built = detect(tmp_path, *files, on_error="skip")
    assert (built.classes, list(built.skipped)) == ({"train": {"a.jpg": ["cat"]}}, ["b.jpg"])


def test_nothing_in_a_file_is_run_or_opened(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    outer = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{tmp_path}/secret">]>{voc("&e;")}'
    assert "declares an entity" in refusal(tmp_path, "a.jpg", {"a.xml": outer})
    (tmp_path / "outer.dtd").write_text('<!ENTITY e "hidden">')
    outer = f'<!DOCTYPE annotation SYSTEM "{tmp_path}/outer.dtd">{voc("cat&e;")}'
    assert detect(tmp_path, "a.jpg", {"a.xml": outer}).label_map == {"cat": 1}
    yaml = f"names: [cat]\nrun: !!python/object/apply:os.mkdir [{tmp_path / 'ran'}]"
    assert detect(tmp_path, "a.jpg", LABELS, {"data.yaml": yaml}).label_map == {"cat": 1}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("kind", ["COCO", "CSV", "VOC", "LabelMe", "YOLO"])
def test_no_path_leads_outside_the_source(tmp_path, kind, absolute):
    project(tmp_path / "other", "secret.jpg", {"secret.txt": yolo(0)})
    folder = str(tmp_path / "other") if absolute else "../other"
    path, shape = f"{folder}/secret.jpg", ("cat", "rectangle", [[1, 1], [9, 9]])
    files = {
        "COCO": {"x.json": coco({"a.jpg": [1], path: [1]})},
        "CSV": {"x.csv": table(a="cat") + f"{path},100,50,cat,1,1,9,9"},
        "VOC": {"a.xml": voc("cat"), "x.xml": voc("cat", filename=path)},
        "LabelMe": {"a.json": labelme(shape), "x.json": labelme(shape, imagePath=path)},
        "YOLO": LABELS | {"data.yaml": f"names: [cat]\ntrain: .\nval: {folder}"},
    }[kind]
    built = Detected(project(tmp_path / "in", "a.jpg", files), tmp_path / "out", on_error="skip")
    assert built.classes == {"train": {"a.jpg": ["cat"]}}
    assert "no such picture" in str(built.skipped) or "there is no picture there" in str(
        built.skipped
    )


def test_class_names_stay_text_in_the_label_map_the_gallery_and_the_terminal(tmp_path):
    names = [
        'a" } item { id: 9 name: "b',
        "back\\slash 'é' 猫",
        "<script>x</script>",
        "\x1b[31m[red]",
    ]
    document = coco({"a.jpg": [1, 2, 3, 4]}, dict(enumerate(names, 1)))
    built = detect(tmp_path, {"a.jpg": photo(), "a.json": document})
    assert built.label_map == {name: number for number, name in enumerate(names, 1)}
    assert built.classes == {"train": {"a.jpg": names}}
    assert list(rs.open(built.out).class_names[1:]) == names
    run("preview", built.out, "-o", tmp_path / "gallery.html")
    page = (tmp_path / "gallery.html").read_text()
    assert names[2] not in page and html.escape(names[2]) in page
    assert "\x1b" not in run("inspect", built.out).stdout

import json

import pytest
from annotated.projects import coco, detect, refusal

POINTS = {1: {"name": "cat", "keypoints": ["nose"]}}
TRIANGLE = [10, 5, 40, 5, 40, 30]
GOOD = {"segmentation": [TRIANGLE], "keypoints": [20, 10, 2]}
WRONG = {
    "box of 1e308": {"bbox": [1e308, 5, 1e308, 25]},
    "box of nan": {"bbox": [10, "nan", 30, 25]},
    "box of infinity": {"bbox": [10, 5, float("inf"), 25]},
    "area": {"area": 1e308},
    "point of nan": {"keypoints": ["nan", 10, 2]},
    "point of 1e308": {"keypoints": [20, -1e308, 2]},
    "polygon of nan": {"segmentation": [[*TRIANGLE, "nan", 5]]},
    "polygon of 1e308": {"segmentation": [[*TRIANGLE, 1e308, 5]]},
    "polygon of 10^400": {"segmentation": [[*TRIANGLE, 10**400, 5]]},
    "size of an RLE": {"segmentation": {"size": ["nan", 1e308], "counts": [5000]}},
    "runs of an RLE": {"segmentation": {"size": [50, 100], "counts": [1e308]}},
    "rotation": {"segmentation": None, "attributes": {"rotation": "inf"}},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRONG)
def test_a_number_that_fits_no_picture_is_a_bad_input(tmp_path, name):
    document = coco({"a.jpg": [GOOD], "b.jpg": [GOOD | WRONG[name]], "c.jpg": [GOOD]}, POINTS)
    parts = "a.jpg", "b.jpg", "c.jpg", {"coco.json": json.dumps(document)}
    assert "b.jpg" in refusal(tmp_path, *parts, masks=True, keypoints=True)
    built = detect(tmp_path, *parts, masks=True, keypoints=True, on_error="skip")
    assert (list(built.skipped), sorted(built.records())) == (["b.jpg"], ["a.jpg", "c.jpg"])

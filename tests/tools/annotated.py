"""Records with boxes, points and masks, written by hand."""

import io

import numpy as np
from PIL import Image
from tools.framed import encoded, example, write

import recordsmith as rs

HEIGHT, WIDTH, GREY = 32, 64, (128, 128, 128)
XMIN, YMIN, XMAX, YMAX = (f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
LABEL, TEXT, MASK = (f"image/object/{name}" for name in ("class/label", "class/text", "mask"))
X, Y, SEEN = (f"image/object/keypoint/{name}" for name in ("x", "y", "visibility"))
CLASS_MAP = "image/segmentation/class/encoded"
PICTURE = {
    "image/encoded": [encoded(np.full((HEIGHT, WIDTH, 3), GREY))],
    "image/height": [HEIGHT],
    "image/width": [WIDTH],
}
BOXES = {
    **PICTURE,
    XMIN: [0.125, 0.5],
    YMIN: [0.25, 0.5],
    XMAX: [0.375, 1.0],
    YMAX: [0.75, 1.0],
    LABEL: [1, 2],
    TEXT: [b"cat", b"dog"],
}
REAL = ["raccoon/data/test.record", "roboflow-tfrecord/test/pieces.tfrecord"]


def patch(value=1, rows=slice(8, 24), columns=slice(8, 24), shape=(HEIGHT, WIDTH)):
    values = np.zeros(shape, np.uint8)
    values[rows, columns] = value
    return values


def saved(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def with_palette(values):
    image = Image.fromarray(values)
    image.putpalette([0, 0, 0, 128, 0, 0] + [0, 128, 0] * 254)
    return saved(image)


def foreign(path, *records):
    """A value of None leaves its key out."""
    present = ({key: value for key, value in each.items() if value is not None} for each in records)
    return write(path, [example(**each) for each in present])


def with_class_names(out, names, *records):
    """A data set whose manifest names the classes of its objects or its class maps."""
    single = (*PICTURE, CLASS_MAP)
    rows = [{k: v[0] if k in single else v for k, v in each.items() if v} for each in records]
    return rs.build(rs.recipes.Custom(rows, dict, class_names=names), out, quiet=True).out

"""The standard keys of boxes, points and masks, which TensorFlow's usual readers share."""

from recordsmith._dataset.schema import Schema

PICTURE = "image/encoded"
SOURCE_ID = "image/source_id"
BOX = tuple(f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
"""Each is a list of fractions of the picture's width or height."""
LABEL, TEXT = "image/object/class/label", "image/object/class/text"
AREA = "image/object/area"
"""It is in square pixels."""
IS_CROWD = "image/object/is_crowd"
DIFFICULT, TRUNCATED, VIEW = (f"image/object/{name}" for name in ("difficult", "truncated", "view"))
MASK = "image/object/mask"
POINT_X, POINT_Y, POINT_VISIBILITY, POINT_TEXT = (
    f"image/object/keypoint/{name}" for name in ("x", "y", "visibility", "text")
)
"""These hold the same number of values for each object, one object after the other."""
POINT_COUNT = "image/object/keypoint/num"
CLASS_MAP, CLASS_MAP_FORMAT = (f"image/segmentation/class/{name}" for name in ("encoded", "format"))
IGNORE = 255
"""In a class map, this marks the pixels that training passes over."""


def roles(schema: Schema) -> dict[str, str]:
    """Map the standard name of each feature to the key that it has in the records."""
    renamed = {feature.role: key for key, feature in schema.items() if feature.role}
    return {key: key for key, feature in schema.items() if not feature.role} | renamed

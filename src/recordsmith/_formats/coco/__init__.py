"""COCO's JSON: one file for each split, perhaps with captions and keypoints in two more."""

from recordsmith._formats.coco.read import NAME, read_coco
from recordsmith._formats.coco.write import write_coco
from recordsmith._formats.format import AnnotationFormat, Format

FORMAT: AnnotationFormat = Format(
    name=NAME, detect=lambda tree: tree.has(b".json"), read=read_coco, write=write_coco
)

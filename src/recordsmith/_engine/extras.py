"""The small files beside the records. They follow from the manifest alone."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recordsmith._dataset.manifest import Manifest, SplitEntry
from recordsmith._dataset.schema import Feature, Schema
from recordsmith._text import printable

TFDS_FILES = ("dataset_info.json", "features.json")

_PICTURE, _LABEL = "image/encoded", "image/class/label"
_FEATURES = "tensorflow_datasets.core.features"
_TEMPLATES = {
    "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}": "{0}-{1:05}-of-{2:05}.tfrecord",
    "{SPLIT}/{SPLIT}-{SHARD_X_OF_Y}": "{0}/{0}-{1:05}-of-{2:05}",
    "{SPLIT}-{SHARD_X_OF_Y}": "{0}-{1:05}-of-{2:05}",
}


def extra_files(manifest: Manifest, tfds: bool) -> dict[str, bytes]:
    return {**_skipped_csv(manifest), **(_tfds_files(manifest) if tfds else {})}


def _skipped_csv(manifest: Manifest) -> dict[str, bytes]:
    skipped = [each for _, split in sorted(manifest.splits.items()) for each in split.skipped]
    if not skipped:
        return {}
    text = io.StringIO()
    # Quoted, since a spreadsheet that splits at ";" could otherwise start a cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    text.write("path,reason\r\n")
    writer.writerows((_cell(each.path), _cell(each.reason)) for each in skipped)
    return {"skipped.csv": text.getvalue().encode()}


def _cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """Nothing where TensorFlow Datasets could not read the files."""
    splits = {name: split for name, split in sorted(manifest.splits.items()) if split.files}
    templates = {name: _template(name, split) for name, split in splits.items()}
    if manifest.compression != "none" or not splits or not all(templates.values()):
        return {}
    schema = _common([split.schema or {} for split in splits.values()])
    features = {key: _tfds_feature(one, len(manifest.class_names)) for key, one in schema.items()}
    info: dict[str, Any] = {
        "name": manifest.recipe,
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": name,
                "shardLengths": [file.records for file in split.files],
                "numBytes": sum(file.size for file in split.files),
                "filepathTemplate": templates[name],
            }
            for name, split in splits.items()
        ],
    }
    if _LABEL in schema:
        pair = [{"featureKey": key} for key in (_PICTURE, _LABEL)]
        info["supervisedKeys"] = {"tuple": {"items": pair}}
    described = _connector("features_dict.FeaturesDict", featuresDict={"features": features})
    contents = (json.dumps(each, indent=1).encode() for each in (info, described))
    return dict(zip(TFDS_FILES, contents, strict=True))


def _common(schemas: Sequence[Schema]) -> Schema:
    """It has one set of features for all splits, so a key whose kind differs is left out."""
    common = {}
    for key in sorted({key for schema in schemas for key in schema}):
        found = [schema[key] for schema in schemas if key in schema]
        if len({feature.kind for feature in found}) == 1:
            optional = len(found) < len(schemas) or any(feature.optional for feature in found)
            common[key] = replace(found[0], optional=optional)
    return common


def _template(name: str, split: SplitEntry) -> str | None:
    names = [file.name for file in split.files]
    for template, ours in _TEMPLATES.items():
        fits = names == [ours.format(name, n, len(names)) for n in range(len(names))]
        if fits and re.fullmatch(r"[\w-]+", name, re.ASCII) and name != "all":
            return template
    return None


def _tfds_feature(feature: Feature, classes: int) -> dict[str, Any]:
    if feature.encoding == "image":
        shape = {"dimensions": [size or -1 for size in feature.shape]}
        return _connector("image_feature.Image", image={"shape": shape, "dtype": "uint8"})
    if feature.label and classes and not feature.optional:  # a ClassLabel cannot be absent
        return _connector("class_label_feature.ClassLabel", classLabel={"numClasses": classes})
    dtype = {"bytes": "string", "float": "float32"}.get(feature.kind or "", "int64")
    tensor = {"shape": {}, "dtype": dtype, "encoding": "none", "optional": feature.optional}
    return _connector("tensor_feature.Tensor", tensor=tensor)


def _connector(name: str, **details: Any) -> dict[str, Any]:
    return {"pythonClassName": f"{_FEATURES}.{name}", **details}

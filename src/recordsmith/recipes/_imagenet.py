"""ImageNet in the layout that its training code reads."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.names import base
from recordsmith._engine.plan import Chunk, Membership, Plan, Request, ShardSeries, spread
from recordsmith._engine.recipe import option, seed_option
from recordsmith._formats.lists import is_list
from recordsmith._formats.pictures import with_synsets
from recordsmith._imaging import Stored, store_jpeg
from recordsmith._sample.schema import Feature
from recordsmith._storage import PathLike
from recordsmith._storage.remote import source_path
from recordsmith._text import counted
from recordsmith._tfrecord.encode import Columns
from recordsmith.recipes._convert import chunk_of, convert_each
from recordsmith.recipes._pictures import (
    Check,
    PictureRecipe,
    check_option,
    label_column_option,
    path_column_option,
    path_option,
)
from recordsmith.recipes._splitting import skipped_in
from recordsmith.recipes._tfds import TFDS_FILES

SHARDS = {"train": 1024, "validation": 128}
SCHEMA = {
    "image/encoded": Feature("bytes", (None, None, 3), "image"),
    "image/class/label": Feature("int64", label=True),
}
EXTRA_SCHEMA = {
    "image/height": Feature("int64"),
    "image/width": Feature("int64"),
    "image/channels": Feature("int64"),
    "image/colorspace": Feature("bytes"),
    "image/format": Feature("bytes"),
    "image/filename": Feature("bytes"),
    "image/class/synset": Feature("bytes"),
}


@dataclass(frozen=True)
class ImageNet(PictureRecipe):
    """ImageNet as JPEGs with labels from 1, in 1,024 training and 128 validation shards.

    SOURCE holds train/SYNSET/*.JPEG and validation/SYNSET/*.JPEG, or the official tars, or
    Kaggle's download. Nothing needs unpacking.
    """

    _name = "imagenet"
    _script_flags: ClassVar = {"source": "--raw_data_dir", "out": "--local_scratch_dir"}
    _side_files = TFDS_FILES

    path_column: str | None = path_column_option()
    label_column: str | Sequence[str] | None = label_column_option()
    check: Check = check_option()
    validation_labels: PathLike | None = path_option(
        "synset_labels.txt, LOC_val_solution.csv or the devkit, for validation pictures that lie "
        "in no synset folders. [default: found beside them]",
        "PATH",
    )
    flat: bool = option(False, "Put all shards in OUT itself, not in train/ and validation/.")
    extra_keys: bool = option(False, "Add each picture's size, format, file name and synset.")
    seed: int = seed_option(0, "For the order of the training pictures.")

    def _plan(self, request: Request) -> Plan:
        labels = None if self.validation_labels is None else source_path(self.validation_labels)
        source = self._read(partial(with_synsets, labels, request.splits), request)
        schema, overhead = (SCHEMA | EXTRA_SCHEMA, 290) if self.extra_keys else (SCHEMA, 75)
        splits = {}
        for split in request.choose(source.splits):
            pictures = self._in_order(split, source.splits[split])
            shards = request.shards or SHARDS[split]
            if len(pictures) < shards:
                request.remark(
                    f"The split {split} has {counted(len(pictures), 'picture')}, too few for "
                    f"{shards:,} shards, so each gets a shard of its own"
                )
            files = ShardSeries(_cut(range(len(pictures)), shards), partial(self._file_name, split))
            splits[split] = self._split(
                pictures,
                self._make,
                files,
                schema,
                pictures.files.sizes + overhead,
                skipped_in(source, split),
            )

        def unchanged(name: str, old: str | None) -> bool:
            pictures = source.splits.get(name)
            return pictures is not None and self._in_order(name, pictures).fingerprint() == old

        # A list can give a picture to the other split, and the records do not name their files.
        pool = list(SHARDS) if is_list(source_path(self.source)) else []
        return replace(self._plan_of(source, splits), membership=Membership(unchanged, pool))

    def _in_order(self, split: str, pictures: Pictures) -> Pictures:
        if split != "train":
            return pictures
        order = list(range(len(pictures)))
        random.Random(self.seed).shuffle(order)
        return pictures[np.array(order, np.int64)]

    def _file_name(self, split: str, shard: int, shards: int, _count: int) -> str:
        name = f"{split}-{shard:05}-of-{shards:05}"
        return name if self.flat else f"{split}/{name}"

    def _make(self, pictures: Pictures) -> Chunk:
        store = partial(store_jpeg, full_check=self.check == "full", max_pixels=self.max_pixels)
        good, stored, skipped = convert_each(pictures, lambda data, _: store(data))
        return chunk_of(self._columns(good, stored), stored, skipped)

    def _columns(self, pictures: Pictures, stored: list[Stored]) -> Columns:
        assert pictures.labels is not None
        columns: Columns = {
            "image/encoded": [each.data for each in stored],
            "image/class/label": pictures.labels,
        }
        if not self.extra_keys:
            return columns
        return {
            **columns,
            "image/height": [each.height for each in stored],
            "image/width": [each.width for each in stored],
            "image/channels": [3] * len(stored),
            "image/colorspace": [b"RGB"] * len(stored),
            "image/format": [b"JPEG"] * len(stored),
            "image/filename": list(map(base, pictures.files.names.tolist())),
            "image/class/synset": pictures.class_texts(),
        }


def _cut(slots: range, shards: int) -> list[range]:
    """Cut into full shards and a short last one, unless that would leave one empty."""
    each = -(-len(slots) // shards)
    full = [slots[start : start + each] for start in range(0, len(slots), each)]
    return full if len(full) == shards else spread(slots, shards)

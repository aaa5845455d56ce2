"""The checked arguments of a build."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recordsmith._engine.recipe import Recipe
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.deflate import Compression


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    recipe: Recipe
    root: StoragePath
    splits: Sequence[str] | None
    shards: int | None
    workers: int
    compression: Compression
    skip: bool
    overwrite: bool

    @property
    def recorded(self) -> dict[str, Any]:
        """These options shape the bytes. They are given as the manifest will give them back."""
        shaping = [field.name for field, details in self.recipe._options() if details.shapes_bytes]
        options = {name: getattr(self.recipe, name) for name in shaping} | {"shards": self.shards}
        return dict(json.loads(json.dumps(options, sort_keys=True)))

    @property
    def settings(self) -> dict[str, Any]:
        """All splits of one data set agree in these."""
        return {"recipe": self.recipe._name, **self.recorded, "compression": self.compression}

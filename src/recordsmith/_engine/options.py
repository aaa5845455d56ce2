"""The checked arguments of a build."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
    dry_run: bool

    @property
    def update(self) -> bool | None:
        """It is None if the recipe has no such option."""
        return getattr(self.recipe, "update", None)

    @property
    def recorded(self) -> dict[str, Any]:
        """These options shape the bytes. They are given as the manifest will give them back."""
        options = {
            field.name: getattr(self.recipe, field.name)
            for field, details in self.recipe._options()
            if details.shapes_bytes
            if not (details.omit_default and getattr(self.recipe, field.name) == field.default)
        }
        return _as_stored(options | {"shards": self.shards})

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The options that shape the bytes have these values when none of them is given."""
        unset = {
            field.name: field.default for field, one in self.recipe._options() if one.shapes_bytes
        }
        plain = replace(self.recipe, **unset)
        return _as_stored({name: getattr(plain, name) for name in unset} | {"shards": None})

    @property
    def settings(self) -> dict[str, Any]:
        """All splits of one data set agree in these."""
        return {"recipe": self.recipe._name, **self.recorded, "compression": self.compression}


def _as_stored(options: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(options, sort_keys=True)))

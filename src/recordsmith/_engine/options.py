"""The checked arguments of a build."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from recordsmith._engine.recipe import Recipe
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.compression import Compression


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
    implied: tuple[str, ...] = ()
    """The options that the recipe has from the published data set, as `Manifest.implied` allows."""

    @property
    def update(self) -> bool | None:
        """The recipe's option `update`, or None if it has no such option."""
        return getattr(self.recipe, "update", None)

    @property
    def recorded(self) -> dict[str, Any]:
        """The options that shape the bytes, as the manifest will give them back."""
        options = self.recipe._recorded() | {"shards": self.shards}
        return dict(json.loads(json.dumps(options, sort_keys=True)))

    @property
    def flags(self) -> list[str]:
        """Spell the options that say how records are written, whatever the recipe."""
        flags = ["--shards", str(self.shards)] if self.shards else []
        flags += [] if self.compression == "none" else ["--compression", self.compression]
        return [*flags, "--on-error", "skip"] if self.skip else flags

    def at_default(self, names: Iterable[str]) -> list[str]:
        """Return those of the recipe's options with these names that the user left alone."""
        defaults = {field.name: field.default for field, _ in self.recipe._options()}
        return [
            name
            for name in names
            if name in defaults and getattr(self.recipe, name) == defaults[name]
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """The values in which all splits of one data set agree."""
        return {"recipe": self.recipe._name, **self.recorded, "compression": self.compression}

"""The arguments of a build, as the engine takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

from recordsmith._engine.recipe import Recipe
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.deflate import Compression


@dataclass(frozen=True)
class Order:
    """What the user asked for, checked."""

    recipe: Recipe
    root: StoragePath
    splits: Sequence[str] | None
    shards: int | None
    workers: int
    compression: Compression
    skip: bool
    overwrite: bool

"""Record files that lie among a data set's own, though its manifest does not list them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from recordsmith._storage import StoragePath
from recordsmith._text import some

UNLISTED = (
    "the manifest does not list it, but a pattern for the data set's files matches it too; "
    "if an earlier build left it, delete it"
)


def series_of(name: str) -> str:
    """Return what a file's name shares with the other shards of its split, however many."""
    return re.sub(r"\d+", "0", re.sub(r"-\d+-of-\d+", "", name))


def unlisted(folder: StoragePath, names: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield each other visible file in the folders that hold these, with its size."""
    for parent in sorted({posixpath.dirname(name) for name in names}):
        for child, size in sorted((folder / parent if parent else folder).children().items()):
            name = posixpath.join(parent, child)
            if size is not None and name not in names and not child.startswith("."):
                yield name, size


def leftovers(folder: StoragePath, names: Collection[str], any_shard: bool = False) -> list[str]:
    """List the unlisted files that a pattern for these would match too, or `any_shard`."""
    series = set(map(series_of, names))
    others = (name for name, _ in unlisted(folder, names))
    return [name for name in others if series_of(name) in series or (any_shard and is_shard(name))]


def is_shard(name: str) -> bool:
    return bool(re.search(r"-\d+-of-\d+(\.tfr\w*)?$", name))


def warning(names: Sequence[str]) -> str:
    return (
        f"the manifest does not list {some(names, 3)}, but a pattern for record files "
        "matches them too. If an earlier build left them, delete them"
    )

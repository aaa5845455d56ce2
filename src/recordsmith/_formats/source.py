"""A source of pictures as the formats see it, before any has claimed it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import shown
from recordsmith._catalog.tables.files import is_list
from recordsmith._catalog.trees.builder import TARS
from recordsmith._catalog.trees.listing import CONTAINERS, Listing, list_files
from recordsmith._catalog.trees.selection import RANGE, Selection, without_ranges
from recordsmith._catalog.trees.strays import refuse_packed_pictures, with_oddly_named
from recordsmith._errors import Error
from recordsmith._formats.hub import is_hub_shard
from recordsmith._storage.remote import SourcePath, source_path
from recordsmith._text import counted

_MOST_ILLUSTRATIONS = 10


@dataclass(frozen=True)
class PictureSource:
    """What the user gave for one split, or for all. Each fact is worked out when it is needed."""

    given: Any
    """A path or a data frame."""
    context: Context

    @cached_property
    def path(self) -> SourcePath:
        """Other tools take `train-*.parquet` or `{000..009}.tar`. Here those raise a doubt."""
        path = source_path(self.given)
        is_pattern = "*" in path.name or RANGE.search(path.name)
        if is_pattern and not path.exists() and path.parent.is_dir():
            globs = list(without_ranges("/" + path.name))
            changes = {**self.context.instead(str(path.parent)), "include": globs}
            problem = f"{shown(path)} is a pattern, and not a path"
            raise Doubt(problem, "To read what it matches", changes)
        return path

    @cached_property
    def is_table(self) -> bool:
        """Tell whether the path is that of one table, and not of a folder or an archive."""
        return is_list(self.path)

    @cached_property
    def listing(self) -> Listing:
        return list_files(self.path, self.context)

    @cached_property
    def is_packed(self) -> bool:
        """Tell whether the pictures are inside other files, but for a README's few."""
        pictures, others = self.listing.pictures, self.listing.others
        if len(pictures) > _MOST_ILLUSTRATIONS:
            return False
        names, sizes = others.names.tolist(), others.sizes.tolist()
        packed = sum(size for n, size in zip(names, sizes, strict=True) if n.endswith(CONTAINERS))
        return any(map(is_hub_shard, names)) or packed > 100 * int(pictures.sizes.sum())

    @cached_property
    def tars(self) -> list[bytes]:
        """Name the tars in the listing that are read as if they were folders."""
        names = self.listing.others.names.tolist() if self.is_packed else []
        tars = [name for name in names if name.endswith(TARS)]
        if tars and not len(self.listing.pictures) and not self.path.is_dir():
            raise Error(f"{shown(self.path)} holds tars. Unpack it and give the folder.")
        return list(filter(Selection(self.context.options.include, ()).includes, tars)) or tars

    @property
    def is_packed_in_parquet(self) -> bool:
        return self.is_packed and not self.tars

    @cached_property
    def contents(self) -> Listing:
        """List the members of `tars` too, and pictures that only their content shows as such."""
        listing = list_files(self.path, self.context, self.tars) if self.tars else self.listing
        return listing if self.context.paths_only else with_oddly_named(listing, self.context)

    @cached_property
    def loose_pictures(self) -> Listing:
        """Return `contents`, unless it has no pictures or an unread archive has more."""
        self.contents.require_pictures()
        refuse_packed_pictures(self.contents, self.context)
        return self.contents

    def leave_out_loose(self, globs: list[str]) -> None:
        """Beside shards, which `globs` match, only a README has a use for pictures."""
        if not len(self.listing.pictures):
            return
        if not self.listing.find(b"README.md"):
            raise self.shards_or_loose(self.listing, globs)
        self.context.remark(f"Left out as the README's: {_beside_shards(self.listing)}")

    def shards_or_loose(self, listing: Listing, globs: list[str]) -> Doubt:
        problem = f"the source has {_beside_shards(listing)}"
        doubt = Doubt(problem, "To read only the shards", {"include": globs})
        return doubt.otherwise("To read only the loose pictures", self.context.excluding(*globs))


def _beside_shards(listing: Listing) -> str:
    first = shown(listing.pictures.names[:1].tolist()[0])
    return f"{counted(len(listing.pictures), 'picture')} beside the shards, such as {first}"

"""What a format is: a name, and the ways to recognise, read and write it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeAlias, TypeVar

if TYPE_CHECKING:
    from recordsmith._catalog.annotated import Project
    from recordsmith._catalog.annotated.tree import Tree
    from recordsmith._catalog.catalog import Catalog
    from recordsmith._catalog.context import Context
    from recordsmith._catalog.trees.listing import Listing
    from recordsmith._formats.export import Export
    from recordsmith._formats.masks import MaskSource
    from recordsmith._formats.pictures import PictureSource

Arguments = ParamSpec("Arguments")
Contents = TypeVar("Contents")


@dataclass(frozen=True, kw_only=True)
class Format(Generic[Arguments, Contents]):
    """One way to keep a data set in files. Its module calls it `FORMAT`; the registry lists it."""

    name: str
    """What messages call the format, such as "COCO JSON"."""
    detect: Callable[Arguments, bool] | None = None
    """Tells cheaply whether the files may be in this format. Without it, any files may."""
    read: Callable[Arguments, Contents | None] | None = None
    """Reads the files, or returns None if on a closer look they are in another format."""
    write: "Callable[[Export], None] | None" = None
    """Writes an export. Errors that need no writing come before any use of `Export.output`."""

    def read_if_detected(
        self, *files: Arguments.args, **options: Arguments.kwargs
    ) -> Contents | None:
        if self.read is None or (self.detect and not self.detect(*files, **options)):
            return None
        return self.read(*files, **options)


RowFormat: TypeAlias = "Format[[PictureSource], Catalog]"
"""A format with a row for each picture: a list, a frame, or shards."""
FolderFormat: TypeAlias = "Format[[Listing, Context], Catalog]"
"""A format of pictures that lie in folders. These are tried once no `RowFormat` fits."""
AnnotationFormat: TypeAlias = "Format[[Tree], Project]"
MaskFormat: TypeAlias = "Format[[Tree, int], MaskSource]"
"""A format of mask files, whose reader also gets the most pixels that a mask may have."""

"""A held-out folder that is built alone, although its classes are numbered by train beside it."""

from collections.abc import Iterable

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.classes import class_key
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.doubts.classes import OWN_CLASSES
from recordsmith._catalog.names import is_junk_folder, is_picture, normalize, raw, shown, text
from recordsmith._catalog.splits import name_splits, plain_splits, split_in, split_named
from recordsmith._catalog.trees.lookup import FileTree, open_tree
from recordsmith._storage.remote import SourcePath, without_dots
from recordsmith._storage.system import path_text
from recordsmith._text import some


def refuse_other_numbers(source: Catalog, path: SourcePath, context: Context) -> None:
    """Raise if `src/test` would number its class folders otherwise than `src/train` does."""
    path = without_dots(path.absolute()) if path.name in ("", "..") else path
    own = raw(path.name)
    if not source.declared_classes or len(source.splits) > 1 or split_in(own) in (None, "train"):
        return
    if not (plain_splits([own]) or split_named(own)) or not (
        tree := open_tree(path.parent, context)
    ):
        return
    for name in (name for name in _folders_in(tree, b"") if split_named(name) == "train"):
        folders = _folders_in(tree, name + b"/")
        if folders == [name]:
            folders = _folders_in(tree, b"%s/%s/" % (name, name))
        ours, theirs = _in_order(source.declared_classes), _in_order(folders)
        if ours != theirs and not set(ours).isdisjoint(theirs):
            train = path.parent / path_text(name)
            both = {"train": str(train), name_splits([name, own])[own]: str(path)}
            differing = sorted(set(ours) ^ set(theirs)) or ours
            raise Doubt(
                f"{shown(path)} and {shown(train)} differ in the class folders {some(differing)}, "
                "so the two would get other numbers",
                "To build both under one numbering",
                {"source": both},
            ).otherwise("To number its classes alone", OWN_CLASSES)


def _folders_in(tree: FileTree, folder: bytes) -> list[bytes]:
    names = (name for name in tree.names(folder) if not (is_junk_folder(name) or is_picture(name)))
    return sorted(name for name in names if isinstance(tree.find(folder + name), str))


def _in_order(classes: Iterable[bytes]) -> list[str]:
    return [class_key(name) for name in sorted(normalize(text(name)) for name in classes)]

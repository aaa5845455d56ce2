"""The options that several recipes share. A group of them has fields only, and no behaviour."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol

from recordsmith._catalog.context import NO_LABELS
from recordsmith._engine.recipe import option, seed_option
from recordsmith._errors import UsageError
from recordsmith._frames import is_frame
from recordsmith._imaging import MAX_PIXELS, Fit, StoreOptions, parse_background, parse_size
from recordsmith._storage import PathLike
from recordsmith.recipes import _syntax as syntax
from recordsmith.recipes._placing import DrawnOn

Check = Literal["full", "header"]
Pairs = Mapping[Any, Any] | str | Sequence[str | tuple[Any, Any]]


class Frame(Protocol):
    """A data frame of pandas or Polars, or a table of Arrow."""

    @property
    def columns(self) -> Any: ...


def glob_option(help: str) -> Sequence[str] | str:
    details = {"parse": syntax.parse_globs, "repeat": True, "shapes_bytes": False}
    return option((), help, metavar="GLOB", **details)


def path_option(help: str, metavar: str) -> PathLike | None:
    return option(None, help, metavar=metavar, parse=os.fspath, shapes_bytes=False)


def column_option(help: str) -> str | None:
    return option(None, help, metavar="NAME", parse=str)


def path_column_option() -> str | None:
    return column_option("A list's column of paths: its name, or its number from 1.")


def label_column_option() -> str | Sequence[str] | None:
    return option(
        None,
        f"The column of labels: its name, its number from 1, several as A,B,C, or '{NO_LABELS}'.",
        metavar="NAME",
        parse=syntax.parse_label_column,
    )


def check_option() -> Check:
    return option(
        "full", "Decode all of each picture, or read only its header, which misses later damage."
    )


def class_names_option(help: str) -> PathLike | Sequence[str] | Mapping[int, str] | None:
    return option(None, help, metavar="FILE", parse=syntax.parse_class_names, shapes_bytes=False)


def pairs_option(help: str, metavar: str, parse: Callable[[Any], Any]) -> Any:
    return option((), help, metavar=metavar, parse=parse, repeat=True)


def holdout_option() -> Any:
    help = "Take that share of each class out of train, such as validation=0.1; repeatable."
    return pairs_option(help, "NAME=SHARE", syntax.parse_holdouts)


def group_copies_option() -> bool:
    return option(True, "Keep equal and near-same pictures out of different splits.")


def group_from_option() -> str | None:
    return option(
        None,
        "Pictures of one folder, or with one value of a pattern's group, stay in one holdout or "
        "fold. [default: subfolders, clips and Roboflow's copies]",
        metavar="folder|REGEX|none",
        parse=partial(syntax.parse_path_rule, words=("folder", "none")),
    )


def group_column_option(what: str) -> str | None:
    return option(
        None,
        f"{what} whose value, such as a patient, stays in one split. [default: found by its name]",
        metavar="NAME|none",
        parse=str,
    )


@dataclass(frozen=True)
class FileOptions:
    """Which files of a source are read as pictures."""

    root: PathLike | None = path_option(
        "The folder or archive that a list's paths start from. [default: the list's own]", "DIR"
    )
    include: Sequence[str] | str = glob_option("Read only the pictures that match; repeatable.")
    exclude: Sequence[str] | str = glob_option("Leave out the files that match; repeatable.")
    encoding: str | None = option(
        None,
        "Of lists, and of a zip's names, such as cp1252. [default: UTF-8]",
        metavar="NAME",
        parse=syntax.parse_encoding,
        shapes_bytes=False,
    )
    max_pixels: int = option(
        MAX_PIXELS,
        "A picture with more pixels is bad.",
        metavar="N",
        between=(1, 2**62),
        shapes_bytes=False,
    )


@dataclass(frozen=True)
class DatasetOptions:
    """How anyone's pictures are stored, dealt into splits and named."""

    check: Check = check_option()
    rename: Mapping[str, str] | str | Sequence[str | tuple[str, str]] = pairs_option(
        "Give a key of the records another name, such as image/encoded=image; repeatable.",
        "OLD=NEW",
        syntax.parse_renames,
    )
    resize: int | tuple[int, int] | str | None = option(
        None,
        "Shrink the shorter side to N, or make every picture exactly WxH.",
        metavar="N|WxH",
        parse=parse_size,
    )
    fit: Fit | None = option(
        None, "How a picture is made to fit WxH. [default: crop, or pad with annotations]"
    )
    image_format: Literal["jpeg", "png"] | None = option(None, "Store every picture so.")
    quality: int = option(95, "Of the JPEGs that are encoded.", metavar="N", between=(1, 100))
    keep_orientation: bool = option(False, "Do not turn pictures upright by their EXIF tag.")
    background: str = option(
        "auto",
        "Blend transparent pixels onto this colour, such as '#808080'. auto is white, or black "
        "under what is nearly white. none leaves them as they are.",
        metavar="auto|none|COLOUR",
        parse=parse_background,
    )
    keep_profile: bool = option(
        False, "Do not convert pictures with another colour profile to sRGB."
    )
    split_column: str | None = option(
        None,
        "A list's column of splits. [default: found by its title and values]",
        metavar="NAME|none",
        parse=str,
    )
    own_classes: bool = option(
        False,
        "Let a held-out split have classes of its own, whatever train has.",
        shapes_bytes=False,
    )
    holdout: Mapping[str, float] | str | Sequence[str | tuple[str, float]] = holdout_option()
    folds: int | None = option(
        None,
        "Turn train into class-balanced splits fold0, fold1, ...",
        metavar="N",
        between=(2, 1000),
    )
    group_copies: bool = group_copies_option()
    group_from: str | None = group_from_option()
    group_column: str | None = group_column_option("A list's column")
    names: str | None = option(
        None,
        "File names from {split}, {shard}, {shards} and {count}, such as "
        "{split}{shard:02}-{count}.tfrec.",
        metavar="TEMPLATE",
        parse=syntax.parse_file_names,
    )
    seed: int = seed_option(0, "For the shuffle, the holdouts and the folds.")
    update: bool = option(
        False,
        "Bring OUT up to date with a changed source. Pictures keep their splits, and classes their "
        "numbers.",
        shapes_bytes=False,
    )


@dataclass(frozen=True)
class AnnotationOptions:
    """How boxes, polygons and masks are found and understood."""

    root: PathLike | None = path_option(
        "The folder or archive of the pictures, if SOURCE holds only annotations.", "DIR"
    )
    annotations: PathLike | None = path_option(
        "Read only this file or folder of annotations, in SOURCE or outside it.", "PATH"
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = class_names_option(
        "One class a line, a table of numbers and names, or a label map; fixes the numbering."
    )
    renumber: bool = option(False, "Close the gaps between the ids of the objects' classes.")
    keep_unannotated: bool = option(
        False, "Keep the pictures that no annotation mentions, as having no objects."
    )
    drop_unannotated: bool = option(False, "Leave out the pictures that no annotation mentions.")
    drawn_on: DrawnOn = option(
        "auto", "Whether a picture with an EXIF turn was annotated upright, or as it is stored."
    )
    scale_annotations: bool = option(
        False, "Scale annotations that were made for another size, which is otherwise bad."
    )
    landmarks: int | None = option(
        None,
        "In YOLO's lines, N points of two numbers follow each box. [default: the YAML's kpt_shape]",
        metavar="N",
        between=(1, 9999),
        shapes_bytes=False,
    )
    trust_shapes: bool = option(
        False,
        "Take boxes and polygons as written, though they look misread or lie far past the edge.",
        shapes_bytes=False,
    )


def check_fit(options: DatasetOptions) -> None:
    if options.fit not in (None, "crop") and not isinstance(options.resize, tuple):
        raise UsageError("--fit needs --resize WxH")


def check_annotation_options(options: AnnotationOptions, source: Any, recipe_name: str) -> None:
    if options.keep_unannotated and options.drop_unannotated:
        raise UsageError("give either --keep-unannotated or --drop-unannotated")
    if any(map(is_frame, source.values() if isinstance(source, Mapping) else [source])):
        raise UsageError(f"{recipe_name} reads files. Save the data frame as a CSV.")


def fit_in_effect(options: DatasetOptions) -> Fit:
    """Pad annotated pictures unless the user says otherwise, since a crop cuts objects away."""
    pads = isinstance(options, AnnotationOptions) and isinstance(options.resize, tuple)
    return options.fit or ("pad" if pads else "crop")


def store_options(options: DatasetOptions, max_pixels: int) -> StoreOptions:
    assert not isinstance(options.resize, str)  # The recipe's constructor has parsed it.
    return StoreOptions(
        full_check=options.check == "full",
        resize=options.resize,
        fit=fit_in_effect(options),
        image_format=options.image_format,
        quality=options.quality,
        upright=not options.keep_orientation,
        max_pixels=max_pixels,
        background=options.background,
        keep_profile=options.keep_profile,
    )

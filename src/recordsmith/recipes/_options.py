"""The options that several recipes share, singly and in groups that a recipe inherits.

A group has fields and no behaviour. The functions at the end check a group's values and use them.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar

from recordsmith._catalog.context import NO_LABELS
from recordsmith._engine.recipe import Recipe, Topic, option, seed_option
from recordsmith._errors import UsageError
from recordsmith._formats.exported import EXPORTED_COLOURS
from recordsmith._frames import is_frame
from recordsmith._imaging import MAX_PIXELS, Fit, StoreOptions, parse_background, parse_size
from recordsmith._imaging.depth import parse_bands, parse_range, range_of
from recordsmith._imaging.geometry import LONGEST_SIDE
from recordsmith._storage import PathLike
from recordsmith.recipes._parsers import (
    parse_class_names,
    parse_encoding,
    parse_file_names,
    parse_globs,
    parse_holdouts,
    parse_label_column,
    parse_path_rule,
    parse_renames,
    parse_tile,
    parse_value_map,
)
from recordsmith.recipes._placing import DrawnOn

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

AnyOptions = TypeVar("AnyOptions", bound="DataclassInstance")
CheckDepth = Literal["full", "header"]
ValueMap = Mapping[int | str, int] | str | Sequence[str | tuple[int | str, int]]
Pairs = Mapping[Any, Any] | str | Sequence[str | tuple[Any, Any]]


class DataFrame(Protocol):
    """A data frame of pandas or Polars, or a table of Arrow."""

    @property
    def columns(self) -> Any: ...


def _glob_option(help: str) -> Sequence[str] | str:
    details = {"parse": parse_globs, "repeat": True, "shapes_bytes": False}
    return option((), help, topic="Source", metavar="GLOB", **details)


def path_option(help: str, metavar: str, *, topic: Topic) -> PathLike | None:
    return option(None, help, topic=topic, metavar=metavar, parse=os.fspath, shapes_bytes=False)


def column_option(help: str, *, topic: Topic) -> str | None:
    return option(None, help, topic=topic, metavar="NAME", parse=str)


def path_column_option() -> str | None:
    return column_option(
        "A list's column of paths: its name, or its number from 1.", topic="Source"
    )


def label_column_option() -> str | Sequence[str] | None:
    return option(
        None,
        f"The column of labels: its name, its number from 1, several as A,B,C, or '{NO_LABELS}'.",
        topic="Labels",
        metavar="NAME",
        parse=parse_label_column,
    )


def check_option() -> CheckDepth:
    return option(
        "full",
        "Decode each picture, or read only its header and miss later damage.",
        topic="Source",
    )


def class_names_option(help: str) -> PathLike | Sequence[str] | Mapping[int, str] | None:
    return option(
        None, help, topic="Labels", metavar="FILE", parse=parse_class_names, shapes_bytes=False
    )


def pairs_option(
    help: str, metavar: str, parse: Callable[[Any], Any], topic: Topic = "Records"
) -> Any:
    return option((), help, topic=topic, metavar=metavar, parse=parse, repeat=True)


def holdout_option() -> Any:
    help = "Take that share of each class out of train, such as validation=0.1; repeatable."
    return pairs_option(help, "NAME=SHARE", parse_holdouts, topic="Splits")


def map_option(*, shapes_bytes: bool = True) -> ValueMap:
    help = "Store a value of the masks as another, such as 2=0 or 128-255=1; repeatable."
    details = {"parse": parse_value_map, "repeat": True, "shapes_bytes": shapes_bytes}
    return option((), help, topic="Masks", metavar="OLD=NEW", **details)


def group_copies_option() -> bool:
    return option(
        True, "Keep equal and near-same pictures out of different splits.", topic="Splits"
    )


def group_from_option() -> str | None:
    return option(
        None,
        "Keep a folder, or a value of the pattern's group, in one holdout or fold. "
        "[default: subfolders, clips and Roboflow's copies]",
        topic="Splits",
        metavar="folder|REGEX|none",
        parse=partial(parse_path_rule, words=("folder", "none")),
    )


def group_column_option(what: str) -> str | None:
    return option(
        None,
        f"{what} whose value, such as a patient, stays in one split. [default: found by its name]",
        topic="Splits",
        metavar="NAME|none",
        parse=str,
    )


def _fit_in_effect(options: "DatasetOptions") -> Fit:
    """Pad annotated pictures unless the user says otherwise, since a crop cuts objects away."""
    pads = isinstance(options, AnnotationOptions) and isinstance(options.resize, tuple)
    return options.fit or ("pad" if pads else "crop")


@dataclass(frozen=True)
class FileOptions:
    """Which files of a source are read as pictures."""

    root: PathLike | None = path_option(
        "The folder or archive where a list's paths start. [default: the list's]",
        "DIR",
        topic="Source",
    )
    include: Sequence[str] | str = _glob_option("Read only the pictures that match; repeatable.")
    exclude: Sequence[str] | str = _glob_option("Leave out the files that match; repeatable.")
    encoding: str | None = option(
        None,
        "The text encoding of lists and of a zip's names, such as cp1252. [default: UTF-8]",
        topic="Source",
        metavar="NAME",
        parse=parse_encoding,
        shapes_bytes=False,
    )
    max_pixels: int = option(
        MAX_PIXELS,
        "Treat a picture with more pixels as a bad input.",
        topic="Source",
        metavar="N",
        between=(1, 2**62),
        shapes_bytes=False,
    )


@dataclass(frozen=True)
class DatasetOptions:
    """How `images`, `detection` and `segmentation` store pictures, split them and name files."""

    _inherits: ClassVar[tuple[str, ...]] = EXPORTED_COLOURS

    check: CheckDepth = check_option()
    rename: Mapping[str, str] | str | Sequence[str | tuple[str, str]] = pairs_option(
        "Rename a key, such as image/encoded=image; repeatable.",
        "OLD=NEW",
        parse_renames,
    )
    resize: int | tuple[int, int] | str | None = option(
        None,
        "Shrink the shorter side to N, or make every picture or tile exactly WxH.",
        topic="Pictures",
        metavar="N|WxH",
        parse=parse_size,
        separator="x",
    )
    fit: Fit | None = option(
        None,
        "How a picture is made to fit WxH. [default: crop, or pad with annotations]",
        topic="Pictures",
        in_effect=_fit_in_effect,
    )
    tile: int | tuple[int, int] | str | None = option(
        None,
        "Cut pictures into tiles, with a record for each.",
        topic="Pictures",
        metavar="N|WxH",
        parse=parse_tile,
        separator="x",
    )
    overlap: int = option(
        0,
        "Neighbouring tiles share at least N pixels.",
        topic="Pictures",
        metavar="N",
        between=(0, LONGEST_SIDE),
    )
    bands: Sequence[int] | str | None = option(
        None,
        "Keep these bands, counted from 1, in this order.",
        topic="Pictures",
        metavar="4,3,2",
        parse=parse_bands,
    )
    range: tuple[float, float] | str | None = option(
        None,
        "Map this range of values to 8 bits, such as 0-4095. [default: keep the values]",
        topic="Pictures",
        metavar="LOW-HIGH",
        parse=parse_range,
    )
    image_format: Literal["jpeg", "png"] | None = option(
        None, "Store every picture in this format.", topic="Pictures"
    )
    quality: int = option(
        95,
        "The quality of JPEGs that are encoded anew.",
        topic="Pictures",
        metavar="N",
        between=(1, 100),
    )
    keep_orientation: bool = option(
        False, "Do not turn pictures upright by their EXIF tag.", topic="Pictures"
    )
    background: str = option(
        "auto",
        "Blend transparent pixels onto this colour, such as '#808080'. auto is white, or black "
        "under what is nearly white. none leaves them as they are.",
        topic="Pictures",
        metavar="auto|none|COLOUR",
        parse=parse_background,
    )
    keep_profile: bool = option(
        False, "Do not convert pictures with another colour profile to sRGB.", topic="Pictures"
    )
    split_column: str | None = option(
        None,
        "A list's column of splits. [default: found by its title and values]",
        topic="Splits",
        metavar="NAME|none",
        parse=str,
    )
    own_classes: bool = option(
        False,
        "Let a held-out split have classes that train lacks.",
        topic="Splits",
        shapes_bytes=False,
    )
    holdout: Mapping[str, float] | str | Sequence[str | tuple[str, float]] = holdout_option()
    folds: int | None = option(
        None,
        "Turn train into class-balanced splits fold0, fold1, ...",
        topic="Splits",
        metavar="N",
        between=(2, 1000),
    )
    group_copies: bool = group_copies_option()
    group_from: str | None = group_from_option()
    group_column: str | None = group_column_option("A list's column")
    new_pictures: bool = option(
        False,
        "Pictures that an export did not have are new, and not its missing ones edited.",
        topic="Splits",
        shapes_bytes=False,
    )
    names: str | None = option(
        None,
        "File names from {split}, {shard}, {shards} and {count}, such as "
        "{split}{shard:02}-{count}.tfrec.",
        topic="Output",
        metavar="TEMPLATE",
        parse=parse_file_names,
    )
    seed: int = seed_option(0, "Fixes the shuffle, the holdouts and the folds.", topic="Splits")
    update: bool = option(
        False,
        "Bring OUT up to date with its source, keeping splits and class numbers.",
        topic="Output",
        shapes_bytes=False,
    )


@dataclass(frozen=True)
class AnnotationOptions:
    """How boxes, polygons and masks are found and understood."""

    root: PathLike | None = path_option(
        "The folder or archive of the pictures, if SOURCE holds only annotations.",
        "DIR",
        topic="Source",
    )
    annotations: PathLike | None = path_option(
        "Read only this file or folder, in SOURCE or outside it.",
        "PATH",
        topic="Annotations",
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = class_names_option(
        "One class a line, a table of numbers and names, or a label map; fixes the numbering."
    )
    renumber: bool = option(
        False, "Close the gaps between the ids of the objects' classes.", topic="Labels"
    )
    keep_unannotated: bool = option(
        False, "Keep unannotated pictures, as having no objects.", topic="Annotations"
    )
    drop_unannotated: bool = option(False, "Leave out unannotated pictures.", topic="Annotations")
    drawn_on: DrawnOn = option(
        "auto",
        "Whether pictures with an EXIF turn were annotated upright, or on their stored pixels.",
        topic="Annotations",
    )
    scale_annotations: bool = option(
        False,
        "Scale annotations that were made for another size of their picture.",
        topic="Annotations",
    )
    landmarks: int | None = option(
        None,
        "In YOLO's lines, N points of two numbers follow each box. [default: the YAML's kpt_shape]",
        topic="Annotations",
        metavar="N",
        between=(1, 9999),
        shapes_bytes=False,
    )
    box_form: Literal["corners", "size", "centre"] | None = option(
        None,
        "A box in one cell is two corners, a corner and a size, or the centre and a size. "
        "[default: the only one that fits]",
        topic="Annotations",
        shapes_bytes=False,
    )
    runs: Literal["down", "across"] | None = option(
        None,
        "A table's run-length masks go down the columns, or across the rows. [default: as their "
        "shapes show]",
        topic="Masks",
        shapes_bytes=False,
    )
    colors: PathLike | None = path_option(
        "A table with each class's colour, as in '128 64 128 road'. [default: found in SOURCE]",
        "FILE",
        topic="Masks",
    )
    label_from: Literal["values", "folder"] | None = option(
        None,
        "Take classes from the masks' values, or from each mask's folder or the end of its name. "
        "[default: values]",
        topic="Masks",
        shapes_bytes=False,
    )
    trust_shapes: bool = option(
        False,
        "Accept boxes and polygons that look misread or lie far past the edge.",
        topic="Annotations",
        shapes_bytes=False,
    )


def check_sizes(options: DatasetOptions) -> None:
    """Raise unless `--resize`, `--fit`, `--tile` and `--overlap` agree."""
    tile, resize = options.tile, options.resize
    if options.fit not in (None, "crop") and not isinstance(resize, tuple):
        raise UsageError("--fit needs --resize WxH")
    if isinstance(tile, tuple) and isinstance(resize, tuple):
        same_shape = tile[0] * resize[1] == tile[1] * resize[0]
        if _fit_in_effect(options) == "crop" and not same_shape:
            raise UsageError(
                "--resize has another shape than --tile, so a crop would lose a part of each tile. "
                "Give both one shape, or add --fit pad or --fit squash."
            )
    if options.overlap and not tile:
        raise UsageError("--overlap needs --tile")
    if isinstance(tile, tuple) and options.overlap >= min(tile):
        raise UsageError(f"--overlap must be less than a tile's side of {min(tile):,}")


def check_annotation_options(options: AnnotationOptions, source: Any, recipe_name: str) -> None:
    if options.colors and options.label_from == "folder":
        raise UsageError("give either --colors or --label-from folder")
    if options.keep_unannotated and options.drop_unannotated:
        raise UsageError("give either --keep-unannotated or --drop-unannotated")
    if any(map(is_frame, source.values() if isinstance(source, Mapping) else [source])):
        raise UsageError(f"{recipe_name} reads files. Save the data frame as a CSV.")


def store_options(options: DatasetOptions, max_pixels: int) -> StoreOptions:
    assert not isinstance(options.resize, str)  # The recipe's constructor has parsed it.
    return StoreOptions(
        full_check=options.check == "full",
        resize=options.resize,
        fit=_fit_in_effect(options),
        image_format=options.image_format,
        quality=options.quality,
        upright=not options.keep_orientation,
        max_pixels=max_pixels,
        background=options.background,
        keep_profile=options.keep_profile,
        bands=parse_bands(options.bands) if options.bands else None,
        range=range_of(str(options.range)) if options.range else None,
    )


def options_of(recipe: Recipe, kind: type[AnyOptions]) -> AnyOptions:
    """Fill a step's options from the recipe's fields of the same names."""
    names = {field.name for field in fields(kind)} & vars(recipe).keys()
    return kind(**{name: getattr(recipe, name) for name in names})

"""Choosing a record's picture bytes: the file itself if possible, or a conversion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeGuard, cast

import numpy as np

from recordsmith._errors import BadPicture
from recordsmith._imaging.alpha import Blended, is_transparent
from recordsmith._imaging.avif import DeepAvif
from recordsmith._imaging.depth import (
    MixedKindsError,
    encode_values,
    format_for,
    kind_of_values,
    narrowed,
    passes_for_photograph,
)
from recordsmith._imaging.encode import encode_jpeg, encode_jpeg_as_tensorflow, encode_png
from recordsmith._imaging.exif import turned_upright
from recordsmith._imaging.geometry import UPRIGHT, Fit, Geometry, Size, shorter_side_to, turned_size
from recordsmith._imaging.heic import Heic
from recordsmith._imaging.kind import PHOTO, Kind, Range
from recordsmith._imaging.limits import MAX_PIXELS, check_storable, room_for
from recordsmith._imaging.pairs import (
    Exact,
    exact_pixels,
    following,
    inherited_orientation,
    padded_like,
    same_aspect,
)
from recordsmith._imaging.picture import Picture, open_picture, refuse_bands
from recordsmith._imaging.pixels import Pixels, Values, as_pixels, with_channels
from recordsmith._imaging.png import Png
from recordsmith._imaging.profiles import (
    InSrgb,
    PictureFile,
    channels_in_file,
    conversion_of,
    with_table,
)
from recordsmith._imaging.resize import Gaps, gaps_in, resize_values, resized, room_to_resize

_DeepWithAlpha = Png | Heic | DeepAvif
"""In these formats, alpha surely means transparency. In others it may be a measurement."""
_BLENDED = "Transparent pictures blended onto a background"
_TO_SRGB = "Pictures converted from their colour profile to sRGB"
_NO_USE = "Pictures taken as sRGB, since their colour profile is broken or for other channels"


@dataclass(frozen=True)
class Stored:
    """A picture as a record holds it."""

    data: bytes
    format: str
    height: int
    width: int
    source_size: Size
    """The width and height of the given file's pixels, whatever its EXIF tag says."""
    geometry: Geometry | None = None
    """How the pixels were moved, or None if they stayed where they were."""
    converted: bool = False
    """The picture was encoded anew."""
    repairs: tuple[str, ...] = ()
    """What was done to the picture's colours, in words for the summary."""

    @property
    def turned(self) -> bool:
        return self.geometry is not None and self.geometry.orientation != UPRIGHT


@dataclass(frozen=True, kw_only=True)
class StoreOptions:
    """How pictures are stored. The defaults change a picture only where they must."""

    full_check: bool = True
    resize: int | tuple[int, int] | None = None
    """The shorter side, or the upright width and height."""
    fit: Fit = "crop"
    image_format: Literal["jpeg", "png"] | None = None
    quality: int = 95
    upright: bool = True
    max_pixels: int = MAX_PIXELS
    background: str = "auto"
    """The colour that transparent pixels are blended onto, or "auto" or "none"."""
    keep_profile: bool = False
    bands: tuple[int, ...] | None = None
    range: Range | None = None
    kind: Kind = PHOTO
    """What every picture of the set is, once `bands` and `range` have been applied."""
    seconds_upright: bool = False
    """The set's second pictures are usually upright where its first ones need a turn."""

    @property
    def deep_format(self) -> str:
        return format_for(self.kind, one_size=isinstance(self.resize, tuple))


def store_any(
    data: bytes, options: StoreOptions, earlier: Stored | None = None, *, checked: bool = False
) -> Stored:
    """Store a picture as its set's kind. A file `checked` in full is not checked again.

    If the same options made the `earlier` one from this file, only its geometry is worked out.
    """
    resize, fit, full_check = options.resize, options.fit, options.full_check and not checked
    picture = open_picture(data, options.max_pixels)
    by_values = not _is_photo(picture, options) or bool(options.bands)
    picture, repairs = (picture, ()) if by_values else as_shown(picture, options)
    orientation = picture.orientation if options.upright else UPRIGHT
    own_size = picture.width, picture.height
    size = upright_size = turned_size(own_size, orientation)
    if isinstance(resize, int):
        size, fit = shorter_side_to(resize, *upright_size), "squash"
    elif resize:
        size = resize
    if _may_stay(picture, options, by_values) and orientation == UPRIGHT and size == own_size:
        full_check = full_check and not (earlier and earlier.data == data)
        return _unchanged(data, picture, full_check, repairs)

    geometry = Geometry.whole(own_size, orientation)
    if size != upright_size:
        geometry = Geometry.fitting(own_size, size, fit, orientation)
    if earlier:
        return replace(earlier, source_size=own_size, geometry=geometry)
    if by_values:
        return _moved_values(picture, geometry, options, resize_values)
    format, encode = _encoder(picture, size, options.image_format, options.quality)
    if size == upright_size:
        encoded = _encoded_whole(picture, orientation, encode)
    else:
        with room_to_resize(picture, geometry):
            encoded = encode(resized(data, picture, geometry))
    return Stored(
        encoded, format, size[1], size[0], own_size, geometry, converted=True, repairs=repairs
    )


def store_second(
    data: bytes, first: Stored, options: StoreOptions, exact: Exact | None = None
) -> Stored:
    """Store the second picture of a pair, so that it shows the same part of the scene as `first`.

    The options are the first one's, but for its kind. An `exact` picture keeps its values.
    """
    resize, full_check = options.resize, options.full_check
    picture = open_picture(data, options.max_pixels)
    by_values = is_deep_second(picture, options, exact) or bool(options.bands)
    picture, repairs = (picture, ()) if exact or by_values else as_shown(picture, options)
    own_size = picture.width, picture.height
    model = first.geometry or Geometry.whole(first.source_size)
    orientation = picture.orientation if options.upright else UPRIGHT
    inherits = orientation == UPRIGHT and first.turned
    if inherits:
        orientation = inherited_orientation(
            own_size, first.source_size, model.orientation, usually_upright=options.seconds_upright
        )
    size = upright_size = turned_size(own_size, orientation)
    first_size = turned_size(first.source_size, model.orientation)
    if (resize or inherits) and not same_aspect(upright_size, first_size):
        raise BadPicture(
            f"it is {size[0]}x{size[1]} and the first is {first_size[0]}x{first_size[1]}, so they "
            f"cannot be {'resized' if resize else 'turned upright'} alike"
        )
    if not isinstance(resize, int):
        size = resize or size
    elif min(size) >= resize == min(model.size):
        size = model.size  # Its own rounding could differ by a pixel.
    else:
        size = shorter_side_to(resize, *size)
    if not isinstance(resize, tuple):
        model = Geometry.fitting(first.source_size, size, "squash", model.orientation)
    geometry = following(model, first.source_size, own_size, orientation)
    whole = size == upright_size and geometry == Geometry.whole(own_size, orientation)
    stays = whole and orientation == UPRIGHT
    if exact:
        options = replace(options, background="none", image_format=None)
    narrow = exact and not by_values
    if stays and (_holds_values(picture) if narrow else _may_stay(picture, options, by_values)):
        return _unchanged(data, picture, full_check, repairs)

    if by_values:

        def move(values: Values, how: Geometry, gaps: Gaps) -> Values:
            moved = how.mask(values) if exact else resize_values(values, how, gaps)
            return padded_like(model, moved)

        stored = _moved_values(picture, geometry, options, move, size)
        return replace(stored, geometry=replace(geometry, canvas=turned_size(size, orientation)))
    asked = "png" if exact else options.image_format
    format, encode = _encoder(picture, size, asked, options.quality)
    if exact:
        with room_for(picture, 16 * picture.height * picture.width):
            pixels = geometry.mask(exact_pixels(data, picture, exact, options.max_pixels))
            encoded = encode(padded_like(model, pixels))
    elif whole:
        encoded = _encoded_whole(picture, orientation, encode)
    else:
        with room_to_resize(picture, geometry):
            encoded = encode(padded_like(model, resized(data, picture, geometry)))
    geometry = replace(geometry, canvas=turned_size(size, orientation))
    return Stored(
        encoded, format, size[1], size[0], own_size, geometry, converted=True, repairs=repairs
    )


def source_values(picture: Picture, options: StoreOptions) -> tuple[Values, tuple[str, ...]]:
    """Check and decode a whole picture for `store_values`, unturned, and say what was repaired.

    The caller reserves the memory.
    """
    if _is_photo(picture, options):
        shown, repairs = as_shown(picture, options)
        return as_pixels(shown.decoded()), repairs
    if not _needs_background(picture, options):
        return picture.values(), ()
    return _blended_values(picture, options.background), (_BLENDED,)


def _blended_values(picture: _DeepWithAlpha, background: str) -> Values:
    """Blend a deep picture in 8 bits, but keep the true values of its opaque pixels."""
    blended = with_channels(as_pixels(Blended(picture, background).decoded()), picture.bands)
    levels = np.rint(np.linspace(0, 2**picture.bits - 1, 256)).astype(np.uint16)
    opaque = np.asarray(picture.with_alpha().getchannel("A"))[..., None] == 255
    return np.where(opaque, picture.values(), levels[blended])


def is_deep_second(picture: Picture, options: StoreOptions, exact: Exact | None) -> bool:
    """Tell whether a second picture is stored from `source_values`. Raise for another kind."""
    is_narrow = exact and options.kind == PHOTO and _fits_8_bits(picture)
    return not is_narrow and not _is_photo(picture, options, exact=bool(exact))


def store_values(values: Values, options: StoreOptions, *, lossy: bool = False) -> Stored:
    """Store `source_values`, or a part of them, at their own size. `lossy` is said of the file."""
    height, width, _ = values.shape
    data, format = _encoded_values(narrowed(values, options.bands, options.range), options, lossy)
    return Stored(data, format, height, width, (width, height), converted=True)


def _moved_values(
    picture: Picture,
    geometry: Geometry,
    options: StoreOptions,
    move: Callable[[Values, Geometry, Gaps], Values],
    size: Size | None = None,
) -> Stored:
    """Store a picture by way of its values. `move` gives them their `size`, or the geometry's."""
    own_size = picture.width, picture.height
    width, height = size or geometry.size
    room = 12 * max(picture.bands, options.kind.bands) * width * height
    if options.resize and picture.no_data is not None:
        room += (2 * picture.bands + 4) * picture.width * picture.height
    with room_for(picture, room):
        values, repairs = source_values(picture, options)
        gaps = gaps_in(values, picture.no_data, options.bands) if options.resize else None
        values = narrowed(values, options.bands, options.range)
        is_whole = (
            geometry.box == (0, 0, *own_size) and geometry.inner == geometry.canvas == own_size
        )
        if not is_whole or geometry.size != (width, height):
            values = move(values, geometry, gaps)
        elif geometry.orientation != UPRIGHT:
            values = turned_upright(values, geometry.orientation)
        data, format = _encoded_values(values, options, picture.lossy)
    height, width, _ = values.shape
    return Stored(data, format, height, width, own_size, geometry, converted=True, repairs=repairs)


def _encoded_values(values: Values, options: StoreOptions, lossy: bool) -> tuple[bytes, str]:
    """Give the bytes for a record, and the name of their format."""
    _require_kind(kind_of_values(values), options)
    format = options.deep_format
    if options.kind == PHOTO:
        format = options.image_format or ("jpeg" if lossy else "png")
    if format == "jpeg":
        check_storable(format, *values.shape)
        return encode_jpeg(np.ascontiguousarray(values), options.quality), format
    return encode_values(values, format), format


def _require_kind(kind: Kind, options: StoreOptions) -> None:
    if kind != options.kind:
        raise MixedKindsError(f"a picture is {kind}, and the others are {options.kind}")


def _is_photo(picture: Picture, options: StoreOptions, *, exact: bool = False) -> bool:
    """Tell whether a picture is decoded to 8 bits. Raise unless it can be of the set's kind."""
    if not (picture.deep or options.bands) and options.kind == PHOTO:
        return True
    is_narrowed = options.bands or options.range
    if (picture.dtype, picture.bands) == options.kind != PHOTO and not is_narrowed:
        return False
    in_file = Kind.of(picture.dtype, picture.bands)
    kind = in_file.narrowed(options.bands, options.range)
    is_stray = options.kind == PHOTO != kind and kind.bands and not exact
    if is_stray and passes_for_photograph(picture):
        return True
    if kind != options.kind:
        picture.check()  # A damaged file is a bad input, whatever its header claims.
    _require_kind(kind, options)
    return in_file == PHOTO


def _fits_8_bits(picture: Picture) -> bool:
    """Tell whether a mask of 16 bits has only values that masks of 8 bits can have."""
    return (picture.dtype, picture.bands) == ("uint16", 1) and picture.values().max() < 256


def _may_stay(picture: Picture, options: StoreOptions, by_values: bool) -> bool:
    """Tell whether the file itself is what a record should hold, unless its pixels must move."""
    if not by_values:
        return _is_as_asked(picture, options.image_format)
    is_png = isinstance(picture, Png) and not (options.bands or options.range)
    return is_png and not _needs_background(picture, options)


def _needs_background(picture: Picture, options: StoreOptions) -> TypeGuard[_DeepWithAlpha]:
    """Tell whether a deep picture is blended."""
    if not isinstance(picture, _DeepWithAlpha) or options.background == "none":
        return False
    # In grey, one transparent value is how maps mark the places that have no measurement.
    is_keyed = isinstance(picture, Png) and picture.bands == 1 and not picture.has_alpha_channel
    return not (is_keyed and options.background == "auto") and is_transparent(picture)


def store_jpeg(data: bytes, *, full_check: bool, max_pixels: int) -> Stored:
    """Keep a grey or colour JPEG, and convert all else to an RGB JPEG, as ImageNet's tool does."""
    picture = open_picture(data, max_pixels)
    if picture.storable and picture.format == "jpeg":
        return _unchanged(data, picture, full_check)
    refuse_bands(picture)
    check_storable("jpeg", picture.height, picture.width, 3)
    with room_for(picture, 4 * picture.height * picture.width):
        encoded = encode_jpeg_as_tensorflow(as_pixels(picture.decoded()))
    size = picture.width, picture.height
    return Stored(encoded, "jpeg", picture.height, picture.width, size, converted=True)


def as_shown(picture: Picture, options: StoreOptions) -> tuple[Picture, tuple[str, ...]]:
    """Return the picture in sRGB and on its background, and what that took."""
    file, converted = cast(PictureFile, picture), None
    repairs: tuple[str, ...] = ()
    profile = b"" if options.keep_profile else file.profile
    is_measured = profile and picture.deep and picture.bands == 1
    if profile and not is_measured and (conversion := conversion_of(profile)):
        fits = conversion.channels == channels_in_file(file)
        converted, repairs = (InSrgb(file, conversion), (_TO_SRGB,)) if fits else (None, (_NO_USE,))
    if options.background == "none" or not is_transparent(picture):
        return converted or picture, repairs
    return Blended(converted or picture, options.background), (*repairs, _BLENDED)


def _holds_values(picture: Picture) -> bool:
    """Tell whether a reader gets from this file the very values that it stores."""
    return picture.is_plain if isinstance(picture, Png) else picture.storable


def _is_as_asked(picture: Picture, image_format: str | None) -> bool:
    # A JPEG is encoded again when JPEG is asked for, since its quality may differ.
    is_storable = picture.storable and not picture.deep
    return is_storable and (image_format is None or image_format == picture.format == "png")


def _encoder(
    picture: Picture, size: Size, image_format: str | None, quality: int
) -> tuple[str, Callable[[Pixels], bytes]]:
    """Choose the format of a conversion. Unless one is asked for, lossless stays lossless."""
    format = image_format or ("jpeg" if picture.lossy else "png")
    check_storable(format, size[1], size[0], min(picture.channels, 3))
    encode = partial(encode_jpeg, quality=quality) if format == "jpeg" else encode_png
    if isinstance(picture, InSrgb) and (table := picture.way_back):
        return format, lambda pixels: with_table(encode(pixels), table)
    return format, encode


def _encoded_whole(picture: Picture, orientation: int, encode: Callable[[Pixels], bytes]) -> bytes:
    with room_for(picture, 4 * picture.height * picture.width):
        return encode(turned_upright(as_pixels(picture.decoded()), orientation))


def _unchanged(
    data: bytes, picture: Picture, full_check: bool, repairs: tuple[str, ...] = ()
) -> Stored:
    check_storable(picture.format, picture.height, picture.width, picture.channels)
    if full_check and picture.format == "png":
        picture.check()  # It holds only a few rows at a time.
    elif full_check:
        with room_for(picture, 0, shrink=8):
            picture.check()
    size = picture.width, picture.height
    return Stored(data, picture.format, picture.height, picture.width, size, repairs=repairs)

"""Zips whose names are in a code page that they do not state."""

import re
from contextlib import suppress

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt, Reading
from recordsmith._catalog.names import is_utf8, parent, shown, suffix
from recordsmith._catalog.trees.listing import Listing

_CODE_PAGES = {"cp932": "Japanese", "gbk": "Chinese", "cp949": "Korean", "cp866": "Russian"}


def refuse_unknown_encoding(listing: Listing, context: Context) -> None:
    """Raise if classes would be named in the code page of the machine that packed a zip."""
    names = listing.pictures.names
    if suffix(bytes(listing.path)) != b".zip" or names.buffer.max() < 128:
        return
    telling = names.tolist() if context.options.label_from else map(parent, names.tolist())
    if not (odd := sorted({name for name in telling if not is_utf8(name)})):
        return
    # Western names have a high byte here and there, and other scripts have runs of them.
    western = not any(re.search(rb"[\x80-\xff].?[\x80-\xff]", name) for name in odd)
    readings = []
    for page, script in ({} if western else _CODE_PAGES).items():
        with suppress(UnicodeError):
            purpose = f"If it is the {script} {shown(odd[0].decode(page))}"
            readings.append(Reading(purpose, [{"encoding": page}]))
    doubt = Doubt(
        f"names such as {shown(odd[0])} are not UTF-8, and the zip does not say what they are. "
        "--encoding gives the code page of the machine that packed it",
        f"If it is the Western {shown(odd[0].decode('cp850'))}",
        {"encoding": "cp850"},
    )
    doubt.readings[:0] = readings
    raise doubt

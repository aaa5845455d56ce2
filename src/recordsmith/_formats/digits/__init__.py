"""MNIST and data sets like it: small grey pictures with one label each, held in memory."""

import os
from collections.abc import Callable
from pathlib import Path

from recordsmith._errors import Error, os_errors
from recordsmith._formats.digits.csv_files import SUFFIXES, open_csv
from recordsmith._formats.digits.download import DOWNLOADS, fetch
from recordsmith._formats.digits.idx import open_folder
from recordsmith._formats.digits.npz import open_npz
from recordsmith._formats.digits.sample import open_sample
from recordsmith._formats.digits.source import Digits, DigitSource
from recordsmith._text import printable

__all__ = ["DigitSource", "Digits", "open_digits"]

_KNOWN_AS = {"mnist": "MNIST", "fashion-mnist": "fMNIST"}
_FORMS = (
    "Give mnist, fashion-mnist, sample, a folder of IDX files, a Keras .npz file, or a .csv file "
    "of pixels or a folder of those."
)


def open_digits(source: str | os.PathLike[str], notice: Callable[[str], None]) -> DigitSource:
    """Find the source and read its labels. Only a `str` can name a built-in source."""
    if isinstance(source, str) and (source == "sample" or source in DOWNLOADS):
        _refuse_namesake(source)
        return open_sample() if source == "sample" else open_folder(fetch(source, notice), notice)
    path = Path(os.path.abspath(source))
    shown = printable(os.fspath(source))
    with os_errors(f"read {shown}"):
        if not os.fspath(source) or not path.exists():
            raise Error(f"no such digit source: {shown}. {_FORMS}")
        if path.is_dir():
            return open_folder(path, notice)
    if path.suffix.lower() in SUFFIXES:
        return open_csv(path)
    if path.suffix.lower() != ".npz":
        raise Error(f"{shown} is a file, but no .npz or .csv file. {_FORMS}")
    return open_npz(path)


def _refuse_namesake(name: str) -> None:
    """Raise if a folder with a built-in source's name holds other digits than that source."""
    try:
        own = open_folder(Path(name).absolute(), lambda _: None) if os.path.isdir(name) else None
    except Error:
        return
    if own and own.known != _KNOWN_AS.get(name, ""):
        raise Error(
            f"{name} is a built-in source, and a folder here that holds other digits. Write "
            f"./{name} for the folder, or run the command elsewhere for the built-in one."
        )

"""Hearing what the libtiff inside Pillow finds wrong with a file.

Pillow lets libtiff print its errors, drops its warnings, and returns pixels after many of either.
Importing this module installs an error handler. It collects the errors of a thread that is in
`quietly`, and passes all others to the handler that was there before.
"""

import ctypes
import io
from contextlib import ExitStack
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from typing import Any

from PIL import _imaging

from recordsmith._imaging.quiet import libtiff_errors

# The last two arguments of each handler are a format and its `va_list`.
_ProcessHandler = CFUNCTYPE(None, c_char_p, c_void_p, c_void_p)
_FileHandler = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_void_p, c_void_p)
_Read = CFUNCTYPE(c_ssize_t, c_void_p, c_void_p, c_ssize_t)
_Seek = CFUNCTYPE(c_uint64, c_void_p, c_uint64, c_int)
_Close = CFUNCTYPE(c_int, c_void_p)
_Size = CFUNCTYPE(c_uint64, c_void_p)
_vsnprintf = CFUNCTYPE(c_int, c_char_p, c_size_t, c_void_p, c_void_p)(
    ("PyOS_vsnprintf", ctypes.pythonapi)
)
# A search for a symbol goes on into the libraries that Pillow's module is linked to.
_library = ctypes.CDLL(_imaging.__file__)


def first_complaint(data: bytes) -> str | None:
    """Decode every strip or tile, and return libtiff's first warning or error about one."""
    if not hasattr(_library, "TIFFClientOpenExt"):  # Handlers for one file came with libtiff 4.5.
        return None
    file, complaints = io.BytesIO(data), []

    def complain(_tiff: int, _user: int, _module: bytes, format: int, arguments: int) -> int:
        # Some fax writers leave out the codes that end lines. libtiff warns, and reads them well.
        if "without EOL" not in (message := _message(format, arguments)):
            complaints.append(message)
        return 1  # It is handled, so the process's handlers are not called.

    def read(_handle: int, buffer: int, count: int) -> int:
        return file.readinto((ctypes.c_char * count).from_address(buffer)) if count > 0 else 0

    def seek(_handle: int, offset: int, whence: int) -> int:
        return file.seek(min(offset, len(data)), whence)

    handler, size = _FileHandler(complain), _Size(lambda _: len(data))
    access = _Read(read), _Read(lambda *_: -1), _Seek(seek), _Close(lambda _: 0), size, None, None
    with ExitStack() as stack:
        options = c_void_p(_call("TIFFOpenOptionsAlloc", c_void_p))
        stack.callback(_call, "TIFFOpenOptionsFree", None, options)
        for kind in "Error", "Warning":
            _call(f"TIFFOpenOptionsSet{kind}HandlerExtR", None, options, handler, None)
        tiff = c_void_p(_call("TIFFClientOpenExt", c_void_p, b"", b"r", None, *access, options))
        if not tiff:
            return None
        stack.callback(_call, "TIFFClose", None, tiff)
        complaints.clear()  # Those so far are about tags.
        unit = "Tile" if _call("TIFFIsTiled", c_int, tiff) else "Strip"
        buffer = ctypes.create_string_buffer(_call(f"TIFF{unit}Size", c_ssize_t, tiff))
        for index in range(_call(f"TIFFNumberOf{unit}s", c_uint32, tiff)):
            _call(f"TIFFReadEncoded{unit}", c_ssize_t, tiff, index, buffer, c_ssize_t(len(buffer)))
            if complaints:
                return complaints[0]
    return None


def _call(name: str, result: Any, *arguments: object) -> Any:
    function = getattr(_library, name)
    function.restype = result
    return function(*arguments)


def _message(format: int, arguments: int) -> str:
    text = ctypes.create_string_buffer(256)
    _vsnprintf(text, len(text), format, arguments)
    return text.value.decode(errors="replace")


@_ProcessHandler  # type: ignore[untyped-decorator]
def _on_error(module: bytes | None, format: int, arguments: int) -> None:
    if (errors := libtiff_errors()) is None:
        if _earlier_handler:
            _earlier_handler(module, format, arguments)
    elif len(errors) < 100:
        errors.append(((module or b"").decode(errors="replace"), _message(format, arguments)))


_earlier_handler = None
if hasattr(_library, "TIFFSetErrorHandler"):
    _earlier_handler = _call("TIFFSetErrorHandler", _ProcessHandler, _on_error)

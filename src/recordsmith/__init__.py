"""Turn image data sets into TFRecord files, and read them back.

The names in `__all__`, in `recipes`, and in the modules `transforms`, `tensorflow` and `torch`
are public. They load on first use, so that the command starts quickly.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from recordsmith._errors import Error
from recordsmith._version import __version__

__all__ = [
    "Dataset",
    "Error",
    "Loader",
    "Writer",
    "__version__",
    "build",
    "diff",
    "export",
    "inspect",
    "open",
    "preview",
    "recipes",
    "verify",
]

if TYPE_CHECKING:
    from recordsmith import recipes
    from recordsmith._engine.build import build
    from recordsmith._loader.dataset import Dataset
    from recordsmith._loader.dataset import open_dataset as open
    from recordsmith._loader.loader import Loader
    from recordsmith._tfrecord.writer import Writer
    from recordsmith._tools.diff import diff
    from recordsmith._tools.export import export
    from recordsmith._tools.inspect import inspect
    from recordsmith._tools.preview import preview
    from recordsmith._tools.verify import verify
else:
    _HOMES = {
        "Dataset": ("_loader.dataset", "Dataset"),
        "Loader": ("_loader.loader", "Loader"),
        "Writer": ("_tfrecord.writer", "Writer"),
        "build": ("_engine.build", "build"),
        "diff": ("_tools.diff", "diff"),
        "export": ("_tools.export", "export"),
        "inspect": ("_tools.inspect", "inspect"),
        "open": ("_loader.dataset", "open_dataset"),
        "preview": ("_tools.preview", "preview"),
        "verify": ("_tools.verify", "verify"),
    }

    def __getattr__(name):
        if name in ("recipes", "tensorflow", "torch", "transforms"):
            return _import_module(f"recordsmith.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'recordsmith' has no attribute {name!r}")
        module, attribute = _HOMES[name]
        globals()[name] = getattr(_import_module(f"recordsmith.{module}"), attribute)
        return globals()[name]

    def __dir__():
        return __all__

"""What can be built. A recipe's keywords are the options of its command."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__all__ = [
    "Classwise",
    "Custom",
    "Detection",
    "ImageNet",
    "Images",
    "MultiMNIST",
    "MultiMNISTIndex",
    "Nosaic",
    "Pyramid",
    "Repack",
    "Segmentation",
]

if TYPE_CHECKING:
    from recordsmith.recipes._classwise import Classwise
    from recordsmith.recipes._custom import Custom
    from recordsmith.recipes._detection import Detection
    from recordsmith.recipes._imagenet import ImageNet
    from recordsmith.recipes._images import Images
    from recordsmith.recipes._multimnist import MultiMNIST
    from recordsmith.recipes._multimnistindex import MultiMNISTIndex
    from recordsmith.recipes._nosaic import Nosaic
    from recordsmith.recipes._pyramid import Pyramid
    from recordsmith.recipes._repack import Repack
    from recordsmith.recipes._segmentation import Segmentation
else:

    def __getattr__(name):
        """Load a recipe on first use, so that a build does not pay for the others' imports."""
        if name not in __all__:
            raise AttributeError(f"module 'recordsmith.recipes' has no attribute {name!r}")
        return getattr(_import_module(f"recordsmith.recipes._{name.lower()}"), name)

    def __dir__():
        return __all__

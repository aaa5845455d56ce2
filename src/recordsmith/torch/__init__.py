"""For PyTorch: a `Loader` of tensors, and two data sets for its own `DataLoader`."""

from recordsmith.torch._datasets import Dataset, Stream
from recordsmith.torch._loader import Loader

__all__ = ["Dataset", "Loader", "Stream"]

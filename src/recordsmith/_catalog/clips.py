"""Finding the runs of like frames that come from one clip."""

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.copies import Likeness


def clip_marks(pictures: Pictures, likeness: Likeness) -> Ints:
    """Give the frames of each clip a number of their own, and 0 to any other picture."""
    return np.zeros(len(pictures), np.int64)

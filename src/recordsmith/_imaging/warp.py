"""Affine maps, which turn, shear and shift a picture, and what they do to boxes and masks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith import _native
from recordsmith._imaging.geometry import Floats, Geometry, Size, shares_within


@dataclass(frozen=True)
class Warp:
    """An affine map onto a picture of `size`. Its methods are those of a `Geometry`."""

    backward: tuple[float, ...]
    """Two rows of three numbers, which lead from a place in the result to one in the source."""
    size: Size

    @property
    def scale(self) -> tuple[float, float]:
        return (math.sqrt(1 / abs(self._determinant)),) * 2

    @property
    def turns(self) -> bool:
        return bool(self.backward[1] or self.backward[3])

    @property
    def mirrored(self) -> bool:
        return self._determinant < 0

    def crops(self, source: Size) -> bool:
        return True

    def points(self, points: Floats) -> Floats:
        a, b, left, c, d, top = self.backward
        x, y = points[..., 0] - left, points[..., 1] - top
        return np.stack([d * x - b * y, a * y - c * x], axis=-1) / self._determinant

    def boxes(self, boxes: Floats) -> Floats:
        """Give the boxes around the turned ones, cut off at the result's edges."""
        return self._around(boxes).clip(0, self.size * 2)

    def shares(self, boxes: Floats) -> Floats:
        # The box around a turned one may reach into the result, although that one lies outside.
        a, b, left, c, d, top = self.backward
        x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * np.array(self.size)[:, None]
        x, y = a * x + b * y + left, c * x + d * y + top
        seen = shares_within(boxes, (x.min(), y.min(), x.max(), y.max())) > 0
        return shares_within(self._around(boxes), (0, 0, *self.size)) * seen

    def shows(self, points: Floats) -> NDArray[np.bool_]:
        moved = self.points(points)
        return np.asarray(((moved >= 0) & (moved <= self.size)).all(axis=-1))

    def mask(self, values: NDArray[Any], fill: int = 0) -> NDArray[Any]:
        out = np.empty((*self.size[::-1], *values.shape[2:]), values.dtype)
        outside = np.full(values.shape[2:], fill, values.dtype).reshape(-1).view(np.uint8)
        _native.warp(
            _as_bytes(np.ascontiguousarray(values)), self.backward, outside, _as_bytes(out)
        )
        return out

    @property
    def _determinant(self) -> float:
        a, b, _, c, d, _ = self.backward
        return a * d - b * c

    def _around(self, boxes: Floats) -> Floats:
        corners = self.points(boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]])
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])


Move = Geometry | Warp
"""What happens to the places in a picture."""


def compose(outer: Floats, inner: Floats) -> Floats:
    """Give the affine maps that apply `inner` and then `outer`. All are [2, 3, N]."""
    # Not a product of matrices, whose last bit depends on the processor.
    both: Floats = outer[:, :1] * inner[0] + outer[:, 1:2] * inner[1]
    both[:, 2] += outer[:, 2]
    return both


def _as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values.reshape(*values.shape[:2], -1).view(np.uint8)

"""What the numbers on a line of YOLO's are: a box, a box with points or a score, or a polygon."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from recordsmith._catalog.annotated.documents import Broken, number
from recordsmith._catalog.annotated.project import Object, as_outline
from recordsmith._formats.yolo.settings import NameList, PointShape
from recordsmith._text import counted

_Point = tuple[float, float]
_MOST_PAST_EDGE = 2
_SLACK = 0.02
"""How far a point may lie outside its box, or a box outside its picture, as a share of that."""


def numbers_of(words: Sequence[str]) -> tuple[float, ...]:
    with suppress(ValueError):
        if math.isfinite(sum(plain := tuple(map(float, words)))):
            return plain
    return tuple(number(word, "a word", decimal_commas=True) for word in words)


def score_place(line: Sequence[float], shape: PointShape) -> int | None:
    """Find the score that a prediction ends with. A tracker writes an id after it."""
    plain = 5 + shape.numbers
    if len(line) == plain + 1 or (not shape.numbers and len(line) > plain and len(line) % 2 == 0):
        place = len(line) - 1
    elif len(line) == 7 and not shape.numbers and line[6] >= 1 and line[6].is_integer():
        place = 5
    else:
        return None
    return place if 0 < line[place] <= 1 else None


def read_line(line: Sequence[float], names: NameList, shape: PointShape, *, points: bool) -> Object:
    """Make the object of one line, with its keypoints if `points` are wanted."""
    label, *values = line
    found, corners = Object(names.of(label)), values[:4]
    if len(values) == 4 or (
        len(values) == 4 + shape.numbers and not _is_other_shape(values, shape)
    ):
        x, y, width, height = corners
        found.box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif not shape.numbers and _may_be_polygon(values):
        across, down, corners = values[::2], values[1::2], values
        found.box = min(across), min(down), max(across), max(down)
        found.outline = as_outline([values])
    else:
        raise Broken(f"it has {counted(len(line), 'number')}; {_why_unfit(values, shape)}")
    if points and not found.outline:
        found.points = {}
        for point, at in zip(shape.names, range(4, len(values), shape.each), strict=False):
            x, y, *seen = values[at : at + shape.each]
            if (seen[0] > 0) if seen else (x > 0 or y > 0) and min(x, y) >= 0:
                found.points[point] = x, y, 1 if seen == [1] else 2
                corners += x, y
    if max(map(abs, corners)) > _MOST_PAST_EDGE:
        raise Broken(f"{max(corners, key=abs):g} is no fraction of the picture; is it in pixels?")
    return found


def _may_be_polygon(values: Sequence[float]) -> bool:
    return len(values) >= 6 and len(values) % 2 == 0 and not (_is_pose(values) or _has_id(values))


def _is_pose(values: Sequence[float]) -> bool:
    """Tell a box with keypoints from a polygon by the points' visibilities."""
    seen = values[6::3] if len(values) % 3 == 1 else []
    return {*seen} <= {0, 1, 2} and (2 in seen or len(seen) > 3)


def _has_id(values: Sequence[float]) -> bool:
    return len(values) == 6 and max(values[:5]) <= 1 < values[5] and values[5].is_integer()


def _is_other_shape(values: Sequence[float], shape: PointShape) -> bool:
    """Two points of three numbers fill a line as three points of two do."""
    return shape.each == 2 and 2 in values[6::3] and _is_pose(values)


def _why_unfit(values: Sequence[float], shape: PointShape) -> str:
    rest = len(values) - 4
    sizes = [3] if _is_pose(values) else [n for n in (2, 3) if rest > 0 and rest % n == 0]
    fitting = " or ".join(f"[{rest // each}, {each}]" for each in sizes)
    if shape.numbers:
        needs = f"kpt_shape [{len(shape.names)}, {shape.each}] needs {5 + shape.numbers}"
        return needs + (f", and these fit {fitting}" if fitting else "")
    if _is_pose(values):
        return f"they are a box with keypoints, which need kpt_shape: {fitting} in the YAML"
    if _has_id(values):
        return "they are a box with a confidence and a track's id, as a model predicts them"
    if rest == 1:
        return "a box has 5, and the last may be a confidence or a track's id"
    return "a box has 5, a polygon 7, 9, 11 or more, and keypoints need the YAML's kpt_shape"


def is_box_with_landmarks(line: Sequence[float]) -> bool:
    """Tell whether what could be a polygon is rather a box with points of two numbers in it."""
    x, y, width, height = line[1:5]
    pairs = list(zip(line[5::2], line[6::2], strict=True))
    if (-1, -1) in pairs:  # That marks a missing landmark.
        return True

    def is_inside(point: _Point) -> bool:
        return abs(point[0] - x) <= width / 2 + _SLACK and abs(point[1] - y) <= height / 2 + _SLACK

    marks = [pair for pair in pairs if pair != (0, 0)]
    past_edge = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) > 0.5 + _SLACK
    if past_edge or not all(map(is_inside, marks)):
        return False
    # Taken as corners, the size is a spike, the centre lies amid the rest, or edges cross.
    path = [(x, y), (width, height), *marks, (x, y)]
    edges = list(pairwise(path))
    return (
        not is_inside((width, height))
        or _is_amid((x, y), path[1:-1])
        or any(_cross(*one, *other) for one in (*edges[:2], edges[-1]) for other in edges)
    )


def is_oriented_box(line: Sequence[float]) -> bool:
    """A turned rectangle's diagonals have one middle, also in fractions of the picture."""
    if len(line) != 9:
        return False
    return all(abs(line[n] + line[n + 4] - line[n + 2] - line[n + 6]) < _SLACK for n in (1, 2))


def _is_amid(centre: _Point, points: Sequence[_Point]) -> bool:
    angles = sorted(math.atan2(y - centre[1], x - centre[0]) for x, y in points if (x, y) != centre)
    gaps = [
        later - angle for angle, later in pairwise([*angles, *(a + math.tau for a in angles[:1])])
    ]
    return max(gaps, default=math.tau) < math.pi + 1e-6


def _cross(a: _Point, b: _Point, c: _Point, d: _Point) -> bool:
    def side(start: _Point, end: _Point, point: _Point) -> float:
        across, down = end[0] - start[0], end[1] - start[1]
        return across * (point[1] - start[1]) - down * (point[0] - start[0])

    return side(a, b, c) * side(a, b, d) < 0 and side(c, d, a) * side(c, d, b) < 0

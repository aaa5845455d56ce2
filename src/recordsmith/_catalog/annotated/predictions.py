"""Telling a model's predictions from the truth, by their scores or their place."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from recordsmith._catalog.annotated.documents import LARGEST_AHEAD, in_turn
from recordsmith._catalog.annotated.project import Project
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import parent
from recordsmith._storage.files import Files

Scores = Iterable[float | None]
"""The score of each object, or None where it has none."""
_FILES_A_FOLDER = 5
RUNS = re.compile(rb"(?:^|/)runs/(?:detect|segment|pose|obb)/[^/]+/")
"""Ultralytics writes its predictions here, by default with no scores, and pictures of them."""


def are_predictions(scores: Scores) -> bool:
    """Some tools give every true box the score 1, and a corrected file has boxes with none."""
    unsure = False
    for score in scores:
        if score is None:
            return False
        unsure |= score not in (-1, 0, 1)
    return unsure


def without_predictions(
    files: Mapping[bytes, Files], scores: Callable[[bytes], Scores], tree: Tree, project: Project
) -> dict[bytes, Files]:
    """Pass over the folders of `RUNS`, and those whose first few files with content have scores."""
    if tree.reads_predictions:
        return dict(files)
    found: dict[bytes, list[float | None]] = defaultdict(list)
    first: dict[bytes, dict[bytes, Files]] = defaultdict(dict)
    for name, file in files.items():
        own = first[parent(name)]
        if len(own) < _FILES_A_FOLDER and 0 < file.sizes[0] <= LARGEST_AHEAD:
            own[name] = file
    for name, file in in_turn({n: file for own in first.values() for n, file in own.items()}):
        found[parent(name)] += scores(next(file.read()))
    folders = {folder for folder, own in found.items() if are_predictions(own)}
    folders |= set(filter(RUNS.search, first))
    project.predictions += sorted(folders)
    return {name: file for name, file in files.items() if parent(name) not in folders}

"""The keypoints of a data set, whose sources may each list them in another order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from recordsmith._catalog.annotated.project import Project
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._text import some


@dataclass(frozen=True)
class Points:
    names: Sequence[str] = ()
    """Every object has a place for each of these."""
    mirrored: tuple[int, ...] = ()
    """A flip exchanges point `i` with `mirrored[i]`, if the source says so."""
    titles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """These classes have names of their own for those places."""

    def of_class(self, name: str) -> Sequence[str]:
        return self.titles.get(name, self.names)


def joined_points(projects: Sequence[Project]) -> Points:
    """Match the sources' points by name. Raise if they have none, or disagree on them."""
    numbered = [all(map(str.isdecimal, project.point_names)) for project in projects]
    if any(numbered) and len({frozenset(project.point_names) for project in projects}) > 1:
        counts = some([str(len(project.point_names)) for project in projects])
        raise Error(
            f"the sources have {counts} keypoints, and some have no names by which to match them. "
            "Name them in each source, with kpt_names in a YAML file or keypoints in COCO."
        )
    names = list({name: None for project in projects for name in project.point_names})
    twins: dict[str, str] = {}
    titles: dict[str, Sequence[str]] = {}
    for project in projects:
        for name, twin in project.mirrored.items():
            if twins.setdefault(name, twin) != twin:
                raise Error(f"the sources' flip_idx give the point {shown(name)} different twins")
        for name, own in project.point_titles.items():
            if titles.setdefault(name, own) != own:
                raise Error(f"the sources' kpt_names differ for {shown(name)}; give them one order")
    places = {name: at for at, name in enumerate(names)}
    mirrored = tuple(places[twins.get(name, name)] for name in names) if twins else ()
    return Points(names, mirrored, titles)

"""The comparisons that the chart shows: wins and losses, each against the fastest other tool.

The README has the chart, so a run of these jobs must stay under 25 minutes.
"""

from typing import NamedTuple

from benchmarks.results import Results, Row

TASKS = {
    "randaugment": "Load photographs with RandAugment",
    "augment": "Load photographs, crop and flip",
    "tiny": "Load 32×32 pictures, crop and flip",
    "decode-224": "Decode stored 224×224 JPEGs",
    "decode-multimnist": "Decode MultiMNIST",
    "read-multimnist": "Parse MultiMNIST's records",
    "imagenet": "Build ImageNet's format",
    "resize-224": "Build, resizing to 224×224",
    "parquet": "Build from Parquet",
    "coco-boxes": "Build COCO with boxes",
    "multimnist": "Build MultiMNIST",
    "classwise": "Build class-wise MNIST",
    "export-arrayrecord": "Export to ArrayRecord",
}
WELL_KNOWN = ("timm", "Albumentations", "FFCV")
"""These are shown also where another tool is faster."""


class Headline(NamedTuple):
    job: str
    task: str
    ours: Row
    others: list[Row]
    """The fastest comes first."""


def headlines(results: Results) -> list[Headline]:
    found = []
    for job, task in TASKS.items():
        if job not in results:
            continue
        ours, *rest = results[job].rows
        others = [row for row in rest if row.other_tool and row.versus == ours.name]
        fastest, *slower = sorted(others, key=lambda row: row.ratio)
        known = [row for row in slower if row.name in WELL_KNOWN]
        found.append(Headline(job, task, ours, [fastest, *known]))
    return found

"""What is timed, each in a process of its own.

A contender is a function of paths that returns how much it did. It is timed from its call, or
from where it calls `start_clock`, so a peer never pays for its imports.
"""

import os
import time

CORES = len(os.sched_getaffinity(0))
clock = {"started": 0.0}


def start_clock() -> None:
    clock["started"] = time.perf_counter()

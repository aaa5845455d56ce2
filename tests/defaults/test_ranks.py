"""Two real processes train under each framework, with its default arguments.

Frameworks start slowly, so one pair of processes runs all cases; `ranks.py` is their program.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

import recordsmith as rs

pytestmark = pytest.mark.xdist_group("ranks")

# Two ranks get 81 and 82 records, which make 21 batches of 4. Halved again, 82 would make 22.
COUNT = 163
IDS = list(range(COUNT))


class Case(NamedTuple):
    added: int = 0
    """The framework repeats so many records of an epoch to fill its last batches, or drops them."""
    resumed_after: int | None = 2
    """A run is resumed after so many batches of its second epoch."""
    evaluates: bool = True


CASES = {
    "plain: Loader": Case(),
    "plain: Stream": Case(),
    "plain: Stream with workers": Case(),
    "plain: Stream with spawned workers": Case(resumed_after=None, evaluates=False),
    "plain: Dataset": Case(added=1, resumed_after=None, evaluates=False),
    "Lightning: Loader": Case(resumed_after=0),
    "Lightning: Loader, saved_at=21": Case(resumed_after=0),
    "Lightning: Loader, saved_at=23": Case(),
    "Lightning: Loader, limit_train_batches=2": Case(added=16 - COUNT, resumed_after=0),
    "Lightning: Stream": Case(resumed_after=0),
    "Lightning: Stream, saved_at=21": Case(resumed_after=0),
    "Lightning: Stream, limit_train_batches=2": Case(added=16 - COUNT, resumed_after=0),
    "Lightning: Stream with workers": Case(resumed_after=0),
    "Lightning: Stream with persistent workers, saved_at=23": Case(),
    "Lightning: Stream that drops the last batch": Case(added=-3, resumed_after=0),
    "Lightning: Dataset": Case(added=1, resumed_after=0, evaluates=False),
    "accelerate: Loader": Case(resumed_after=None),
    "accelerate: Stream": Case(added=1),
    "accelerate: Stream with workers": Case(added=1),
    "accelerate: Stream in a wrapper": Case(added=1, resumed_after=None),
    "accelerate: Stream left unprepared": Case(resumed_after=None),
    "accelerate: Dataset": Case(added=5, resumed_after=None),
    "Trainer: Stream": Case(added=1),
    "Trainer: Stream with workers": Case(added=1),
    "Trainer: Dataset": Case(added=5),
}
ENVIRONMENT = {
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "WORLD_SIZE": "2",
    "LOCAL_WORLD_SIZE": "2",
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "JAX_PLATFORMS": "cpu",
}


def run_two_ranks(folder, *program):
    """Run `python PROGRAM RANK FOLDER` twice, and give what each wrote to `RANK.json`."""
    with rs.Writer(folder / "records.tfrecord") as writer:
        writer.write_batch({"id": IDS})
    with ExitStack() as stack:
        processes = []
        for rank in "01":
            process = subprocess.Popen(
                [sys.executable, *program, rank, folder],
                stdout=stack.enter_context(open(folder / f"{rank}.log", "w")),
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=os.environ | ENVIRONMENT | {"RANK": rank, "LOCAL_RANK": rank},
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        statuses = [process.wait(600) for process in processes]
    assert statuses == [0, 0], [(folder / f"{rank}.log").read_text()[-3000:] for rank in "01"]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    for module in "torch", "lightning", "accelerate", "transformers":
        if not find_spec(module):
            pytest.skip(f"needs {module}")
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "cases.json").write_text(json.dumps(list(CASES)))
    return run_two_ranks(folder, Path(__file__).with_name("ranks.py"))


@pytest.mark.parametrize("case", CASES)
def test_an_epoch_has_each_record_once(ranks, case):
    added = CASES[case].added
    for first, second in zip(*(rank[case]["epochs"] for rank in ranks), strict=True):
        assert len(first + second) == COUNT + added
        assert len(set(first + second) & set(IDS)) == COUNT + min(added, 0)


@pytest.mark.parametrize("case", CASES)
def test_each_epoch_has_a_new_order_and_new_shares(ranks, case):
    for rank in ranks:
        assert len(set(map(frozenset, rank[case]["epochs"]))) == 3


@pytest.mark.parametrize("case", [name for name in CASES if CASES[name].resumed_after is not None])
def test_a_resumed_run_gets_what_the_whole_run_got(ranks, case):
    for rank in ranks:
        _, second, third = rank[case]["epochs"]
        assert rank[case]["resumed"] == second[4 * CASES[case].resumed_after :] + third


@pytest.mark.parametrize("case", [name for name in CASES if CASES[name].evaluates])
def test_each_record_is_evaluated_once(ranks, case):
    assert sorted(ranks[0][case]["evaluated"] + ranks[1][case]["evaluated"]) == IDS


IN_JAX = """
import json, pathlib, sys, jax, recordsmith as rs
address, rank, _ = sys.argv[1:]
loader = rs.Loader(rs.open("records.tfrecord"), 4, shuffle=True)
jax.config.update("jax_cpu_collectives_implementation", None)  # They would listen on the network.
jax.distributed.initialize(
    address, 2, int(rank), cluster_detection_method="deactivate", coordinator_bind_address=address
)
ids = [number for batch in loader for number in batch["id"].tolist()]
pathlib.Path(f"{rank}.json").write_text(json.dumps(ids))
"""


def test_the_processes_of_jax_get_their_shares(tmp_path):
    if not find_spec("jax"):
        pytest.skip("needs JAX")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    first, second = run_two_ranks(tmp_path, "-c", IN_JAX, address)
    assert sorted(first + second) == IDS and len(first) == COUNT // 2

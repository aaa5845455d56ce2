"""Running tasks on Dask workers, a whole file each.

What is sent is defined inside functions. It then travels by value, so that the scheduler needs no
recordsmith, and a worker without it can still say so.
"""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from recordsmith._engine.output import Output
from recordsmith._engine.receipt import Receipt
from recordsmith._engine.tasks import RUN, STAGING, Job, Task
from recordsmith._errors import Error, import_extra
from recordsmith._storage import StoragePath
from recordsmith._text import printable

_CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for an address. One that the user made is left open."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(str(scheduler), timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise Error(f"no Dask scheduler answers at {printable(str(scheduler))}") from None
    with client:
        yield client


def check_workers(
    client: Any,
    root: StoragePath,
    inputs: Sequence[Path],
    versions: dict[str, str],
    notice: Callable[[str], None],
) -> None:
    """Name every worker that could not do its share, or would write other bytes."""
    if not client.nthreads():
        notice("waiting for the first Dask worker")
        client.wait_for_workers(1)
    token = f"{STAGING}/token-{os.urandom(8).hex()}"
    (root / token).save(b"")
    try:
        sight = pickle.dumps((root / token, list(inputs)))
        faults = client.run(_checker(), versions, sight, on_error="return")
    finally:
        root.delete([token])
    lines = [f"  {worker}  {fault}" for worker, fault in sorted(faults.items()) if fault]
    if lines:
        raise Error("\n".join(["some Dask workers cannot take part in this build", *lines]))


def run_on_cluster(
    client: Any,
    job: Job,
    tasks: Sequence[Task],
    versions: dict[str, str],
    advance: Callable[[int, bool], None],
) -> dict[str, Receipt]:
    """Returns the receipts by key."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    name, check, run = f"recordsmith-{os.urandom(8).hex()}", _checker(), (job.root / RUN).load()
    try:
        packed = import_extra("cloudpickle", "dask", "--scheduler").dumps(job)
    except Exception as error:
        raise Error(f"the recipe cannot be sent to Dask workers: {error}") from error

    # A plugin reaches each worker once, also one that joins later or replaces a dead one.
    class Carrier(distributed.WorkerPlugin):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            self.packed, self.job = packed, None

    def write(task: bytes) -> bytes:
        from distributed import get_worker

        worker = get_worker()
        carrier = worker.plugins[name]
        if carrier.job is None:
            if fault := check(versions, None):
                raise RuntimeError(f"{worker.address} {fault}")
            carrier.job = pickle.loads(carrier.packed)
        from recordsmith._engine.cluster import write_file

        return write_file(carrier.job, pickle.loads(task), run, lambda: name in worker.plugins)

    receipts = {}
    futures: dict[Any, Task] = {}
    try:
        client.register_plugin(Carrier(), name=name)
        packed_tasks = [pickle.dumps(task) for task in tasks]
        futures = dict(
            zip(client.map(write, packed_tasks, key=name, pure=False), tasks, strict=True)
        )
        for future in distributed.as_completed(list(futures), loop=client.loop):
            task = futures.pop(future)
            result = pickle.loads(future.result())
            if isinstance(result, Error):
                raise result
            future.release()  # or Dask would run it again if its worker died
            receipts[task.key] = result
            advance(task.slots, False)
    except Error:
        raise
    except Exception as error:
        raise Error(f"the Dask cluster failed: {type(error).__name__}: {error}") from error
    finally:
        with suppress(Exception):
            client.cancel(list(futures))
            client.unregister_worker_plugin(name)
    return receipts


def write_file(job: Job, task: Task, run: bytes | None, wanted: Callable[[], bool]) -> bytes:
    """On a worker: the pickled receipt, or the user's error, which Dask would log as a crash.

    Dask cannot stop a running task. One that outlived its build could replace a later build's file.
    """
    output = Output(job, task, shared=True)
    try:
        for number in takewhile(lambda _: wanted(), output.chunks):
            write = output.accept(output.make(number))
            write()
        if not wanted() or (job.root / RUN).load() != run:
            raise Error(f"another build has started in {job.root}")
        return pickle.dumps(output.finish())
    except Error as error:
        return pickle.dumps(Error(str(error)))
    finally:
        output.abandon()


def _checker() -> Callable[[dict[str, str], bytes | None], str | None]:
    def check(versions: dict[str, str], sight: bytes | None) -> str | None:
        try:
            import recordsmith
        except ImportError:
            return "lacks recordsmith"
        if (own := recordsmith.__version__) != versions["recordsmith"]:
            return f"has recordsmith {own}, not {versions['recordsmith']}"
        from recordsmith._engine.cluster import find_fault

        return find_fault(versions, sight)

    return check


def find_fault(versions: dict[str, str], sight: bytes | None) -> str | None:
    """On a worker that has the right recordsmith: why it cannot take part."""
    from recordsmith._engine.identity import own_versions
    from recordsmith._imaging import codecs

    own = own_versions(codecs(), compressed=True)
    for library, version in versions.items():
        if own.get(library, version) != version:
            return f"has {library} {own[library]}, not {version}, so its bytes could differ"
    if sight is None:
        return None
    token, inputs = pickle.loads(sight)
    for path in inputs:
        if not os.access(path, os.R_OK):
            return f"cannot see the source {printable(str(path))}"
    try:
        return None if token.size() is not None else "cannot see the output folder"
    except Error as error:
        return str(error)

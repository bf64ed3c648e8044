"""Parts that live on the workers of a Dask cluster. Dask rebuilds a lost worker's parts from their recipes."""

import concurrent.futures
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic

from bnem.errors import BnemError, SystemFailure
from bnem.inference.shards import Part, Result, Spread
from bnem.version import __version__

CONNECT_SECONDS = 4
WORKER_SECONDS = 20


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address

    @property
    def threads(self) -> int:
        return sum(self.client.nthreads().values())

    @property
    def workers(self) -> int:
        return len(self.client.nthreads())

    def spread(self, items: Sequence[Part]) -> "Remote[Part]":
        """A task for each item, not `scatter`, whose data would be lost with its worker."""
        return Remote(self, [self.client.submit(_Constant(item), pure=False) for item in items])

    def gather(self, futures: list[Any]) -> list[Any]:
        import distributed

        alone_since = None
        while True:
            try:
                with self.client.as_current():
                    distributed.wait(futures, timeout=2)
                return [future.result() for future in futures]  # in order, so that the first fault is reported
            except TimeoutError:
                alone_since = None if self.threads else alone_since or time.monotonic()
            if alone_since and time.monotonic() - alone_since > WORKER_SECONDS:
                raise SystemFailure(f"The Dask scheduler at {self.address} has no workers. Start `dask worker`.")


@dataclass(frozen=True)
class _Constant:
    """Hides a value from Dask, which would look for tasks inside lists and tuples."""

    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass(frozen=True)
class Remote(Generic[Part]):
    cluster: Cluster
    futures: list[Any]

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Spread[Result]:
        return Remote(self.cluster, self._submit(function, *arguments))

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        return self.cluster.gather(self._submit(function))

    def _submit(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        submit = self.cluster.client.submit
        return [
            submit(_call, part, _Constant((function, own)), pure=False) for part, *own in zip(self.futures, *arguments)
        ]


def _call(part: Any, call: _Constant) -> Any:
    function, arguments = call.value
    return function(part, *arguments)


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise BnemError('--scheduler needs Dask. Install the extra: pip install ".[dask]" in bnem\'s folder.') from None
    for logger in ("distributed", "distributed.client", "tornado.application"):  # failures are reported below
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="distributed")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, AssertionError) as error:
        raise BnemError(f"--scheduler {address} is not an address such as tcp://host:8786 ({error}).") from None
    except OSError:
        raise SystemFailure(
            f"Cannot reach a Dask scheduler at {address}. Check the address and that it runs."
        ) from None
    try:
        cluster = Cluster(client, address)
        _check_workers(cluster)
        yield cluster
    except (distributed.KilledWorker, concurrent.futures.CancelledError, OSError) as error:
        detail = f": {error}" if isinstance(error, OSError) else ". Check them, and run the job again."
        raise SystemFailure(f"The Dask cluster at {address} lost its workers or its scheduler{detail}") from None
    finally:
        client.close(timeout=CONNECT_SECONDS)


def _check_workers(cluster: Cluster) -> None:
    try:
        cluster.client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise SystemFailure(f"The Dask scheduler at {cluster.address} has no workers. Start `dask worker`.") from None
    versions = cluster.client.run(lambda: __import__("bnem.version").version.__version__, on_error="return")
    for worker, version in versions.items():
        if version != __version__ and not isinstance(version, OSError):  # a worker that just died is no mismatch
            raise SystemFailure(f"The Dask worker {worker} does not have bnem {__version__}. Install it there.")

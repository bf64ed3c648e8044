"""Data sets whose parts lie on the workers of a Dask cluster. Dask rebuilds a lost worker's parts from their tasks."""

import concurrent.futures
import copy
import functools
import logging
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from bnem.data.dataset import Part, Parts, Result
from bnem.data.loading import Loaded, combine
from bnem.data.matching import headers_to_find
from bnem.data.reading import MatchedSource, match_sources, read_cases
from bnem.data.repeats import repeated_rows
from bnem.data.sources.base import Source
from bnem.data.sources.csv_source import CsvSource
from bnem.data.sources.opening import Kind, check_options, expanded, open_source
from bnem.data.streams import is_pipe
from bnem.errors import BnemError, Problems, SystemFailure
from bnem.model.base import Model
from bnem.options import ReadOptions
from bnem.threads import Resources
from bnem.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future


CONNECT_SECONDS = 4
WORKER_SECONDS = 20  # how long a scheduler may be without workers
SILENT_SECONDS = 20  # how long it may leave a question unanswered
_POLL_SECONDS = 2  # between two checks of either
_SAME_VERSION = "Install the same version here, on the scheduler and on the workers."


_SMALLEST_PART = 200_000  # bytes


class Cluster:
    """A connection to a Dask scheduler and its workers."""

    def __init__(self, client: "Client", address: str) -> None:
        self.client = client
        self.address = address

    @property
    def threads(self) -> int:
        """The threads of all the workers."""
        return sum(self.client.nthreads().values())

    @property
    def workers(self) -> int:
        """The number of workers."""
        return len(self.client.nthreads())

    def spread(self, items: Sequence[Part]) -> "RemoteParts[Part]":
        """The items, as parts on the workers. Each is a task, since scattered data would be lost with its worker."""
        return RemoteParts(self, [self.client.submit(_Constant(item), pure=False) for item in items])

    def gather(self, futures: "list[Future[Result]]") -> list[Result]:
        """The results, in order. Dask alone would wait for ever on a scheduler that has lost all its workers."""
        import distributed

        alone_since: float | None = None
        while True:
            try:
                with self.client.as_current():
                    distributed.wait(futures, timeout=_POLL_SECONDS)
                return [future.result() for future in futures]  # in order, so that the first fault is reported
            except TimeoutError:
                if self.threads > 0:
                    alone_since = None
                elif alone_since is None:
                    alone_since = time.monotonic()
                elif time.monotonic() - alone_since > WORKER_SECONDS:
                    raise _no_workers(self.address) from None


@dataclass(frozen=True)
class _Constant(Generic[Part]):
    """A task that returns a value. It hides the value from Dask, which would look for tasks inside lists and tuples."""

    value: Part

    def __call__(self) -> Part:
        return self.value


@dataclass(frozen=True)
class _Call(Generic[Result]):
    """A function and the arguments that follow the part, hidden from Dask likewise."""

    function: Callable[..., Result]
    arguments: Sequence[object]


def _apply(part: object, call: _Call[Result]) -> Result:
    return call.function(part, *call.arguments)


@dataclass(frozen=True)
class RemoteParts(Generic[Part]):
    """Parts that are on a cluster's workers."""

    cluster: Cluster
    futures: "list[Future[Part]]"

    def derive(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> Parts[Result]:
        """The function of each part, as new parts that stay on the workers."""
        return RemoteParts(self.cluster, self._submit(function, *arguments))

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        """The function of each part, brought back in order."""
        return self.cluster.gather(self._submit(function))

    def _submit(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> "list[Future[Result]]":
        submit = self.cluster.client.submit
        return [submit(_apply, part, _Call(function, own), pure=False) for part, *own in zip(self.futures, *arguments)]


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """The cluster at an address, once it has a worker. Its failures in the `with` block become bnem's errors."""
    try:
        import distributed
    except ImportError:
        raise BnemError('--scheduler needs Dask. Install the extra: pip install ".[dask]" in bnem\'s folder.') from None
    for logger in ("distributed", "distributed.client", "tornado.application"):  # failures are reported below
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="distributed")
    client = _client(address)
    lost = f"The Dask cluster at {address} lost its workers or its scheduler"
    mismatch = ""
    try:
        with _watching(client, address):
            cluster = Cluster(client, address)
            _check_workers(cluster)
            mismatch = _mismatch(client)  # asked while the cluster still answers
            yield cluster
    except OSError as error:
        raise SystemFailure(f"{lost}: {error}") from None
    except (distributed.KilledWorker, concurrent.futures.CancelledError):
        # Nearby versions of Dask often work together, so a mismatch is named only once something has failed.
        if mismatch:
            raise SystemFailure(f"The Dask cluster at {address} dropped the job. {mismatch} {_SAME_VERSION}") from None
        raise SystemFailure(f"{lost}. Check them, and run the job again.") from None
    finally:
        _close(client)


@contextmanager
def _watching(client: "Client", address: str) -> Iterator[None]:
    """Fail if the scheduler stops answering but keeps its connections open, on which Dask alone would wait for ever.

    A thread asks it a question now and then. If no answer comes, closing the client ends whatever call is waiting.
    """
    import asyncio  # slow, and only a job on a cluster needs it

    done = threading.Event()
    silent = threading.Event()

    def watch() -> None:
        with suppress(Exception):  # any other failure reaches the job by itself
            try:
                while not done.wait(_POLL_SECONDS):
                    client.nthreads(callback_timeout=SILENT_SECONDS)
            except TimeoutError:
                silent.set()
                _close(client)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except (Exception, asyncio.CancelledError):
        if not silent.is_set():
            raise
        raise SystemFailure(
            f"The Dask scheduler at {address} has not answered for {SILENT_SECONDS} seconds. "
            "Check it, and run the job again."
        ) from None
    finally:
        done.set()


def _close(client: "Client") -> None:
    with suppress(TimeoutError):
        client.close(timeout=CONNECT_SECONDS)


def _client(address: str) -> "Client":
    """A client of the scheduler. The address is parsed first, since Dask raises the same errors for a mismatch."""
    import distributed

    try:
        distributed.comm.get_address_host_port(address)
    except ValueError as error:
        raise BnemError(f"--scheduler {address} is not an address such as tcp://host:8786 ({error}).") from None
    opened: concurrent.futures.Future[Client] = concurrent.futures.Future()

    def open_client() -> None:
        # Made in two steps, so that it can be closed if it fails to start. Left to the garbage collector, it may be
        # closed while a later client holds Dask's lock, and then both wait for ever.
        client = distributed.Client.__new__(distributed.Client)
        try:
            distributed.Client.__init__(client, address, timeout=CONNECT_SECONDS, set_as_default=False)
            opened.set_result(client)
        except Exception as error:
            with suppress(Exception):
                _close(client)
            opened.set_exception(error)

    # Dask's timeout does not cover a scheduler that takes the connection and then says nothing.
    threading.Thread(target=open_client, daemon=True).start()
    try:
        return opened.result(SILENT_SECONDS)
    except (ValueError, TypeError, AssertionError) as error:
        raise SystemFailure(
            f"Cannot talk to the Dask scheduler at {address} ({error}). Its version probably differs from "
            f"distributed {distributed.__version__}, which is installed here. {_SAME_VERSION}"
        ) from None
    except OSError:
        raise SystemFailure(
            f"Cannot reach a Dask scheduler at {address}. Check the address and that it runs."
        ) from None


def _mismatch(client: "Client") -> str:
    """A sentence that names a member of the cluster with another version of Dask, or "" if there is none."""
    versions = client.get_versions()
    ours = versions["client"]["packages"]["distributed"]
    members = {"Its scheduler": versions["scheduler"]}
    members.update({f"Its worker {address}": worker for address, worker in versions["workers"].items()})
    for name, member in members.items():
        theirs = member["packages"]["distributed"]
        if theirs != ours:
            return f"{name} has distributed {theirs}, but {ours} is installed here."
    return ""


def _check_workers(cluster: Cluster) -> None:
    try:
        cluster.client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise _no_workers(cluster.address) from None
    # A lambda travels by value, so even a worker that lacks bnem can run it and report its ImportError.
    versions = cluster.client.run(lambda: __import__("bnem.version").version.__version__, on_error="return")
    for worker, version in versions.items():
        if version != __version__ and not isinstance(version, OSError):  # a worker that just died is no mismatch
            raise SystemFailure(f"The Dask worker {worker} does not have bnem {__version__}. Install it there.")


def _no_workers(address: str) -> SystemFailure:
    return SystemFailure(f"The Dask scheduler at {address} has no workers. Start `dask worker`.")


# Reading the data on the workers.


def load_on_cluster(
    model: Model, data: Sequence[object], options: ReadOptions, resources: Resources, cluster: Cluster
) -> Loaded:
    """The data set on a cluster: cut the files into about one part for each thread, and read each part on a worker.

    The workers read the files themselves, under the paths that the files have here.
    """
    paths = [_shared_path(item) for item in data]
    wanted = headers_to_find(model, options)
    folder = os.getcwd()
    (files,) = cluster.spread([paths]).collect(functools.partial(expanded, wanted=wanted, start=folder))
    open_file = functools.partial(_open_on_worker, wanted, options, folder)
    sources, kinds, sizes = zip(*cluster.spread(list(enumerate(files))).collect(open_file))
    check_options(options, set(kinds))
    whole_files, notices = match_sources(model, sources, options, Problems())
    names = [source.header.place.name for source in sources]

    bytes_per_part = max(_SMALLEST_PART, math.ceil(sum(sizes) / max(cluster.threads, 1)))
    parts_by_file = cluster.spread(whole_files).collect(functools.partial(_split, bytes_per_part))
    cut_files = [part for of_file in parts_by_file for part in of_file]

    def load(parts: list[MatchedSource]) -> Loaded:
        parts_per_worker = math.ceil(len(parts) / max(cluster.workers, 1))
        share = Resources(jobs=1, memory=resources.memory // parts_per_worker)
        readings = cluster.spread(parts).derive(
            lambda part: read_cases(model, [part], names, options, share, Problems())
        )
        loaded = combine(model, readings, names, notices, share, Problems())
        find_copies = functools.partial(repeated_rows, signatures=loaded.data.summary.file_digests)
        return loaded._replace(notices=[*loaded.notices, *cluster.spread([sources]).collect(find_copies)[0]])

    try:
        return load(cut_files)
    except BnemError:
        if len(cut_files) == len(whole_files):
            raise
        return load(whole_files)  # a cut may have fallen inside a quoted cell; a real fault is found again


def _shared_path(item: object) -> str:
    """The path of a file that the workers can open. It need not exist on this machine."""
    if isinstance(item, str | os.PathLike) and not is_pipe(os.fspath(item)):
        return os.fspath(item)
    raise BnemError("--scheduler needs files that the workers can open, not a pipe or a DataFrame.")


def _open_on_worker(
    wanted: Sequence[str], options: ReadOptions, folder: str, numbered_file: tuple[int, Any]
) -> tuple[Source, Kind, int]:
    """A DataFile with its header read, its kind, and its size in bytes."""
    position, file = numbered_file
    with ExitStack() as stack:
        source, kind = open_source(file, position, wanted, options, stack, folder)
    return source, kind, os.path.getsize(os.path.join(folder, file.path))


def _split(bytes_per_part: int, matched: MatchedSource) -> list[MatchedSource]:
    if not isinstance(matched.source, CsvSource) or not matched.source.splittable:
        return [matched]
    parts = []
    for span in matched.source.split(bytes_per_part):
        source = copy.copy(matched.source)
        source.span = span
        parts.append(matched._replace(source=source))
    return parts

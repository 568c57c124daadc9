"""A dask cluster as the runner's executor.

Each unit is pinned to a worker here, since dask knows neither which workers were checked nor that a unit may want one
to itself. The coroutines run on the client's event loop, which alone changes the list of members.
"""

import asyncio
import logging
import pickle
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from panorai_graph.errors import InputError, StageError, some

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError('--scheduler needs dask. In a clone, run: pip install ".[cluster]"') from error

from panorai_graph.compute import worker
from panorai_graph.compute.parcels import pack
from panorai_graph.compute.stage import Stage

log = logging.getLogger(__name__)

CONNECT_S = 5.0
ANSWER_S = 120.0  # the scheduler is slow to answer while large jobs pass through it
PATIENCE_S = 300.0  # without any worker
POLL_S = 0.25
QUICK_S = 2.0  # behind units this short another waits on each thread, to hide the round trip
TRIES = 3  # the last is alone on its worker, so that no unit is blamed for its neighbour
MOST_BYTES = 1 << 31  # of jobs in flight, which are kept to be sent again

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Member:
    """A worker that passed the checks."""

    address: str
    threads: int
    paused: bool = False
    held: list[bool] = field(default_factory=list)  # for each unit on it, whether that wants it alone
    gone: asyncio.Event = field(default_factory=asyncio.Event)

    def takes(self, alone: bool, depth: int) -> bool:
        return not self.paused and not any(self.held) and len(self.held) < (1 if alone else depth * self.threads)


@contextmanager
def connect(address: str, root: Path) -> Iterator["Cluster"]:
    """The cluster, once it has workers that can all work on the site at `root`. Leaving cancels what is in flight."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError(f"{address!r} is not a scheduler's address. Write tcp://HOST:PORT or tls://HOST:PORT.")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        try:
            with ThreadPoolExecutor(1) as aside:  # a notebook's own thread has an event loop already
                aside.submit(asyncio.run, _knock(address)).result()
            client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
            cause = str(error.__cause__ or error) or "no answer"
            raise InputError(
                f"No dask scheduler can be reached at {address} ({cause}). Check the address, and any certificates."
            ) from error
        cluster = Cluster(client, address, root)
        try:
            cluster.call(cluster.start).result()
            yield cluster
        finally:
            cluster.call(cluster.stop).result()
            _close(client)


async def _knock(address: str) -> None:
    """dask's client would wait for ever on a port that accepts and stays silent, and lingers after other failures."""
    dialling: Any = distributed
    async with dialling.rpc(address, connection_args=dialling.Security().get_connection_args("client")) as peer:
        kind = (await asyncio.wait_for(peer.identity(), CONNECT_S))["type"]
    if kind != "Scheduler":
        raise ValueError(f"that is a {kind}")


def _close(client: Any) -> None:
    """Quietly: a client that has lost its scheduler logs tracebacks here, and the run reports that loss itself."""
    noisy = logging.getLogger("distributed.client")
    was, noisy.disabled = noisy.disabled, True
    try:
        with suppress(TimeoutError):  # the scheduler drops a silent client's tasks by itself
            client.close()
    finally:
        noisy.disabled = was


class Cluster:
    def __init__(self, client: Any, address: str, root: Path) -> None:
        self._client, self._address, self._root = client, address, root
        self._topic = f"panorai-{uuid.uuid4().hex}"
        self.members: list[Member] = []
        self._refused: set[str] = set()
        self._told: set[str] = set()
        self._empty_since: float | None = None
        self._broken = ""  # why nothing more can be computed
        self._changed, self._turn = asyncio.Event(), asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    def executor(self, stage: Stage) -> "StageExecutor":
        return StageExecutor(self, stage)

    def call(self, function: Callable[[], Awaitable[T]]) -> Future[T]:
        """Run it on the client's loop, until `stop`."""

        async def tracked() -> T:
            if task := asyncio.current_task():
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            return await function()

        return asyncio.run_coroutine_threadsafe(tracked(), self._client.loop.asyncio_loop)

    async def start(self) -> None:
        self._client.subscribe_topic(self._topic, _repeat)
        while not self.members:
            await self._muster(first=True)
            if self._broken:
                raise StageError(self._broken)
            await asyncio.sleep(0 if self.members else POLL_S)
        self.call(self._watch)

    async def stop(self) -> None:
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def carry(self, parcel: bytes, stage: Stage, depth: Callable[[], int]) -> tuple[bytes, float]:
        """A worker's answer to a job, and the seconds that it took to come."""
        dead: list[str] = []
        while len(dead) < TRIES:
            alone = not stage.parallel or len(dead) == TRIES - 1
            if not (member := await self._place(alone, depth)):
                raise BrokenExecutor(("The worker that held it died. " if dead else "") + self._broken)
            key = f"{'panorai' if stage.parallel else worker.WHOLE}-{stage.name}-{uuid.uuid4().hex}"
            start = time.monotonic()
            try:
                if answer := await self._ask(member, parcel, key):
                    return answer, time.monotonic() - start
            finally:
                member.held.remove(alone)
                self._changed.set()
            if self._broken:
                raise BrokenExecutor(self._broken)
            dead.append(member.address)
        raise BrokenExecutor(f"Each worker that tried it died ({some(dead)}). It may need more memory; see their logs.")

    async def _place(self, alone: bool, depth: Callable[[], int]) -> Member | None:
        async with self._turn:  # in order, or a unit that wants a whole worker would never get one
            while not self._broken:
                if free := [member for member in self.members if member.takes(alone, depth())]:
                    member = min(free, key=lambda member: (len(member.held) / member.threads, -member.threads))
                    member.held.append(alone)
                    return member
                self._changed.clear()
                await self._changed.wait()
        return None

    async def _ask(self, member: Member, parcel: bytes, key: str) -> bytes | None:
        """None if the worker is lost first."""
        if self._client.status != "running":
            self._lose_scheduler()
            return None
        future = self._client.submit(worker.work, parcel, key, self._topic, key=key, workers=[member.address])
        answer, gone = asyncio.ensure_future(future), asyncio.ensure_future(member.gone.wait())
        try:
            await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done() or answer.cancelled():
                return None
            if (error := answer.exception()) is None:
                return bytes(answer.result())
            if future.status == "cancelled" or isinstance(error, distributed.KilledWorker | OSError):
                await asyncio.wait([gone], timeout=CONNECT_S)  # so that the next try goes elsewhere
                return None
            raise BrokenExecutor(f"{member.address} could not run it: {error!r}.") from error
        finally:
            # `answer` ends once its future is released. Cancelling it would hit the results fetched along with it.
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())
            gone.cancel()
            future.release()

    async def _watch(self) -> None:
        try:
            while not self._broken:
                await asyncio.sleep(POLL_S)
                await self._muster(first=False)
        except Exception as error:  # or the units in flight would wait for ever
            self._break(f"The workers at {self._address} cannot be followed: {error!r}.")

    async def _muster(self, first: bool) -> None:
        """Bring the members up to date. At `first`, an unfit worker is an error; one that joins later is left out."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            present = (await asyncio.wait_for(self._client.scheduler.identity(n_workers=-1), ANSWER_S))["workers"]
        except OSError:
            self._lose_scheduler()
            return
        self._refused &= present.keys()
        for member in self.members:
            if member.address not in present:
                log.warning("The worker %s is gone. Units to compute again: %d.", member.address, len(member.held))
                member.gone.set()
                continue
            member.paused = present[member.address]["status"] == "paused"
            if member.paused:
                self._tell(f"The worker {member.address} has paused for lack of memory, and its units wait.")
        self.members = [member for member in self.members if not member.gone.is_set()]
        known = self._refused | {member.address for member in self.members}
        if new := [name for name, about in present.items() if name not in known and about["status"] != "init"]:
            self.members = self.members + [
                Member(name, present[name]["nthreads"]) for name in await self._fit(new, first)
            ]
        self._wait_for_workers()
        self._changed.set()

    async def _fit(self, addresses: list[str], first: bool) -> list[str]:
        while True:
            # A new name, which a copy of the site at the same path would lack.
            with tempfile.TemporaryDirectory(prefix="staging-", dir=self._root) as marker:
                reports = await self._client.run(worker.inspect, marker, workers=addresses, on_error="return")
            # Two trainings must not share a checkpoint.
            if not first or not any(isinstance(report, tuple) and report[2] for report in reports.values()):
                break
            self._tell("Waiting for a unit of an interrupted run to stop.")
            await asyncio.sleep(POLL_S)
        fit = []
        for address, report in reports.items():
            if isinstance(report, OSError):  # it has just left, or else it is asked again
                self._tell(f"The scheduler cannot reach the worker {address}.")
            elif not (fault := _fault(report, self._root)):
                fit.append(address)
            elif first:
                raise StageError(f"The worker {address} {fault}")
            else:
                log.warning("The worker %s is left out, as it %s", address, fault)
                self._refused.add(address)
        return fit

    def _wait_for_workers(self) -> None:
        if self.members:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
            log.warning("The scheduler %s has no workers. Waiting up to %.0f s for one.", self._address, PATIENCE_S)
        elif time.monotonic() - self._empty_since > PATIENCE_S:
            self._break(f"The scheduler {self._address} has had no workers for {PATIENCE_S:.0f} s. Start some.")

    def _tell(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            log.warning("%s", notice)

    def _lose_scheduler(self) -> None:
        self._break(f"The scheduler {self._address} no longer answers. Start it and its workers again.")

    def _break(self, cause: str) -> None:
        self._broken = cause
        self._changed.set()
        for member in self.members:
            member.gone.set()


class StageExecutor(Executor):
    """One stage's way to the cluster. A future fails with `BrokenExecutor` when the fault is not its job's own."""

    def __init__(self, cluster: Cluster, stage: Stage) -> None:
        self._cluster, self._stage = cluster, stage
        self._sizes: dict[Future[Any], int] = {}
        self._depth = 1

    def room(self) -> int:
        """How many units should be in flight now."""
        self._sizes = {future: size for future, size in self._sizes.items() if not future.done()}
        if sum(self._sizes.values()) > MOST_BYTES:
            return len(self._sizes)
        return 2 * max(sum(member.threads if self._stage.parallel else 1 for member in self._cluster.members), 1)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            parcel = pack(partial(function, *args, **kwargs))
        except (pickle.PicklingError, TypeError) as error:
            raise StageError(f"{self._stage.name} cannot be sent to a worker: {error}. Run it locally.") from error
        future: Future[T] = self._cluster.call(partial(self._result, parcel))
        self._sizes[future] = len(parcel)
        return future

    async def _result(self, parcel: bytes) -> Any:
        answer, seconds = await self._cluster.carry(parcel, self._stage, lambda: self._depth)
        self._depth = 2 if seconds < QUICK_S else 1
        if isinstance(result := pickle.loads(answer), Exception):
            raise result
        return result


def _fault(report: tuple[str, bool, bool] | Exception, root: Path) -> str | None:
    if isinstance(report, Exception):
        return f"lacks {worker.RELEASE} ({report!r}). Install that there, and start it again."
    release, sees, _ = report
    if release != worker.RELEASE:
        return f"has {release}, and this is {worker.RELEASE}. Install the same there, and start it again."
    return None if sees else f"cannot see {root}. Mount this very folder there, at the same path."


def _repeat(event: tuple[float, tuple[str, int, str]]) -> None:
    name, level, message = event[1]
    logging.getLogger(name).log(level, "%s", message)

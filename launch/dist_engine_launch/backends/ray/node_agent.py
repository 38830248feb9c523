"""The actor that serves one node's workers. It queues their messages, forwards their output, and watches them.

An actor that takes calls while it works must do the work off its main thread, where Python delivers no signals. With
this one taking the calls, a worker runs the user's program on its main thread.
"""

import asyncio
import contextlib
import os
import signal
import socket
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from dist_engine.base.errors import LOST
from dist_engine.base.patience import TICK_SECONDS, Ticker
from dist_engine.base.progress import RUNNING
from dist_engine_launch.lookout import Heartbeat, Lookout

CONTROL_SECONDS = 5.0
OUTPUT_SECONDS = 0.02
CHECKSUM_BYTES = 2**20
EXIT_SECONDS = 10


class AgentReport(NamedTuple):
    output: list[bytes]  # What has been written to each stream since the last report.
    heartbeats: list[Heartbeat]
    losses: dict[int, str]  # What has become of each rank that is dead or frozen, and has not said why itself.


class WorkerProcess(NamedTuple):
    pid: int
    status_descriptor: int


def checksum(path: Path) -> tuple[int, int] | None:
    """The size, and a CRC of the start: enough to tell whether two nodes see one file. None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return os.fstat(file.fileno()).st_size, zlib.crc32(file.read(CHECKSUM_BYTES))
    except OSError:
        return None


class NodeAgent:
    def __init__(self) -> None:
        self._messages: defaultdict[Hashable, asyncio.Future[Any]] = defaultdict(asyncio.Future)
        self._control_messages: defaultdict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._streams: list[IO[bytes]] = []
        self._workers: dict[int, Lookout] = {}  # By rank.
        self._ticker = Ticker()
        self._suspended = False
        self._copies: tempfile.TemporaryDirectory[str] | None = None

    async def open(self, streams: int) -> tuple[str, list[str]]:
        """The host's name, and files for all its workers to append to. So output keeps its order, and outlasts them."""
        self._streams = [tempfile.NamedTemporaryFile("rb", buffering=0) for _ in range(streams)]  # noqa: SIM115
        return socket.gethostname(), [stream.name for stream in self._streams]

    async def register_workers(self, host: str, workers: Mapping[int, WorkerProcess]) -> list[Heartbeat]:
        """Once they have opened the streams. Returns the first heartbeat of each."""
        for rank, (pid, descriptor) in workers.items():
            self._workers[rank] = Lookout(rank, host, pid, os.open(f"/proc/{pid}/fd/{descriptor}", os.O_RDWR))
        opened = self._streams
        self._streams = [os.fdopen(os.dup(each.fileno()), "rb", 0) for each in self._streams]
        for stream in opened:
            stream.close()  # That removes its name.
        return [worker.heartbeat() for worker in self._workers.values()]

    async def put_messages(self, messages: Mapping[Hashable, Any]) -> None:
        for key, message in messages.items():
            self._messages[key].set_result(message)

    async def get_messages(self, keys: Sequence[Hashable]) -> list[Any]:
        messages = [await self._messages[key] for key in keys]
        for key in keys:
            del self._messages[key]
        return messages

    async def put_control(self, rank: int, message: Any) -> None:
        self._control_messages[rank].put_nowait(message)

    async def get_control(self, rank: int) -> Any:
        """None if there is none for a while."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CONTROL_SECONDS):
                return await self._control_messages[rank].get()

    def _unread(self) -> list[bytes]:
        return [stream.read() for stream in self._streams]

    async def report(self) -> AgentReport:
        """As soon as there is output, or else after a while."""
        for _ in range(round(TICK_SECONDS / OUTPUT_SECONDS)):
            await asyncio.sleep(OUTPUT_SECONDS)
            if any(output := self._unread()) or not self._streams:
                break
        return self._report_with(output) if self._streams else AgentReport(output, [], {})

    def _report_with(self, output: list[bytes]) -> AgentReport:
        elapsed = 0.0 if self._suspended else self._ticker.elapsed()
        report = AgentReport(output, [], {})
        for rank, worker in self._workers.items():
            if (is_dead := worker.state() is None) and worker.status.exit_status != RUNNING:
                report.heartbeats.append(worker.heartbeat(lost_with=worker.status.exit_status))
            elif cause := worker.death(None) if is_dead else worker.why_frozen(elapsed):
                report.losses[rank] = cause
                report.heartbeats.append(worker.heartbeat(lost_with=LOST))
            else:
                report.heartbeats.append(worker.heartbeat())
        return report

    async def send_signal(self, number: int) -> None:
        self._suspended = number == signal.SIGTSTP
        for worker in self._workers.values():
            worker.send_signal(signal.SIGSTOP if self._suspended else number)

    async def close(self) -> AgentReport:
        """Kill the workers, frozen or not, and what they have started. Returns the last of their output."""
        report = self._report_with([])
        for worker in self._workers.values():
            worker.kill_family()
        deadline = time.monotonic() + EXIT_SECONDS
        while any(worker.state() for worker in self._workers.values()) and time.monotonic() < deadline:
            time.sleep(0.005)
        if self._copies is not None:
            self._copies.cleanup()
        output = self._unread()
        streams = self._streams
        self._streams = []
        for stream in streams:
            stream.close()
        return report._replace(output=output)

    async def checksums(self, paths: Sequence[Path]) -> list[tuple[int, int] | None]:
        return [checksum(path) for path in paths]

    async def has_folder(self, path: Path) -> bool:
        return os.access(path, os.X_OK)

    async def folder_for_copies(self) -> Path:
        self._copies = tempfile.TemporaryDirectory(prefix="dist-engine-")
        return Path(self._copies.name)

    async def append(self, pieces: Sequence[tuple[Path, bytes]]) -> None:
        for path, content in pieces:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(content)

"""The actor that serves one node's workers. It queues their messages, forwards their output and signals them.

An actor that takes calls while it works must do the work off its main thread, where Python delivers no signals. With
this one taking the calls, a worker runs the user's program on its main thread. It imports little, to start quickly.
"""

import asyncio
import contextlib
import os
import select
import signal
import socket
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from dist_engine_launch.heartbeat import HEARTBEAT_SECONDS

OUTPUT_SECONDS = 0.02
CHECKSUM_BYTES = 2**20
EXIT_SECONDS = 10


class AgentReport(NamedTuple):
    output: list[bytes]  # What has been written to each stream since the last report.
    heartbeat: bool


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
        self._workers: list[int] = []  # Process descriptors, which unlike pids never come to mean another process.
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._heartbeat = False

    async def open(self, streams: int) -> tuple[str, list[str]]:
        """The host's name, and files for all its workers to append to. So output keeps its order, and outlasts them."""
        self._streams = [tempfile.NamedTemporaryFile("rb", buffering=0) for _ in range(streams)]  # noqa: SIM115
        return socket.gethostname(), [stream.name for stream in self._streams]

    async def register_workers(self, pids: Sequence[int]) -> None:
        """Once they have opened the streams."""
        self._workers = [os.pidfd_open(pid) for pid in pids]
        opened = self._streams
        self._streams = [os.fdopen(os.dup(each.fileno()), "rb", 0) for each in self._streams]
        for stream in opened:
            stream.close()  # That removes its name.

    async def put_messages(self, tag: Hashable, sender: int, messages: Mapping[int, Any]) -> None:
        for rank, message in messages.items():
            self._messages[tag, sender, rank].set_result(message)

    async def get_messages(self, tag: Hashable, senders: Sequence[int], rank: int) -> list[Any]:
        messages = [await self._messages[tag, sender, rank] for sender in senders]
        for sender in senders:
            del self._messages[tag, sender, rank]
        return messages

    async def put_control(self, rank: int, message: Any) -> None:
        self._control_messages[rank].put_nowait(message)

    async def get_control(self, rank: int) -> Any:
        """None if there is none for a while. A worker asks again at once, and that is its heartbeat."""
        self._heartbeat = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                return await self._control_messages[rank].get()

    def _unread(self) -> list[bytes]:
        return [stream.read() for stream in self._streams]

    async def report(self) -> AgentReport:
        """As soon as there is output, or else after a while."""
        for _ in range(round(HEARTBEAT_SECONDS / OUTPUT_SECONDS)):
            await asyncio.sleep(OUTPUT_SECONDS)
            if any(output := self._unread()) or not self._streams:
                break
        heartbeat = self._heartbeat
        self._heartbeat = False
        return AgentReport(output, heartbeat)

    async def send_signal(self, number: int) -> None:
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(worker, number)

    async def close(self) -> AgentReport:
        """Kill the workers, frozen or not, and return the last of their output."""
        await self.send_signal(signal.SIGKILL)
        for worker in self._workers:
            exited = select.poll()
            exited.register(worker, select.POLLIN)
            exited.poll(EXIT_SECONDS * 1000)
        if self._copies is not None:
            self._copies.cleanup()
        output = self._unread()
        streams = self._streams
        self._streams = []
        for stream in streams:
            stream.close()
        return AgentReport(output, False)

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

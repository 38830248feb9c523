"""A link of plain TCP connections. Each message is its length and then its bytes."""

import contextlib
import math
import os
import secrets
import select
import socket
import struct
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import Gather, Poll, polling
from dist_engine.comm.transports.links import Message

NUMBER = struct.Struct("<q")
TOKEN_BYTES = 16
CONNECT_SECONDS = 5.0
GRACE_SECONDS = 5.0  # A connection mostly breaks because a worker has died, and the launcher can say why.


@dataclass
class Countdown:
    left: int  # The messages of one `start` that are not yet sent or received.


class Connection:
    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        weakref.finalize(self, connected.close)
        self.socket = connected
        self.outgoing: deque[tuple[list[memoryview], Countdown]] = deque()  # The length and the bytes that are left.
        self.incoming: deque[tuple[memoryview, Countdown]] = deque()
        self.broken: tuple[float, str] | None = None  # When, and why.
        self._length = b""  # Of the message that is arriving.
        self._arrived = 0

    def advance(self) -> None:
        """As far as it can without waiting."""
        try:
            with contextlib.suppress(BlockingIOError):
                while self.outgoing:
                    self._send()
            while self.incoming:
                self._receive()
        except BlockingIOError:
            pass
        except OSError as error:
            self.broken = time.monotonic(), error.strerror or str(error)

    def _send(self) -> None:
        views, countdown = self.outgoing[0]
        count = self.socket.sendmsg(views, (), socket.MSG_NOSIGNAL)
        while views and count >= len(views[0]):
            count -= len(views.pop(0))
        if views:
            views[0] = views[0][count:]
            raise BlockingIOError
        self.outgoing.popleft()
        countdown.left -= 1

    def _receive(self) -> None:
        while len(self._length) < NUMBER.size:
            if not (more := self.socket.recv(NUMBER.size - len(self._length))):
                raise ConnectionError("it was closed")
            self._length += more
        (length,) = NUMBER.unpack(self._length)
        view, countdown = self.incoming[0]
        if not (count := self.socket.recv_into(view[self._arrived : length])):
            raise ConnectionError("it was closed")
        self._arrived += count
        if self._arrived < length:
            raise BlockingIOError
        self.incoming.popleft()
        self._length = b""
        self._arrived = 0
        countdown.left -= 1

    def events(self) -> int:
        return select.POLLOUT * bool(self.outgoing) | select.POLLIN * bool(self.incoming)


class TcpLink:
    """`name` is for messages about a rank."""

    slice_bytes = 2**18

    def __init__(self, sockets: dict[int, socket.socket], name: Callable[[int], str]) -> None:
        self._connections = {rank: Connection(connected) for rank, connected in sockets.items()}
        self._name = name

    def start(self, sends: Sequence[Message], receives: Sequence[Message]) -> Poll:
        countdown = Countdown(len(sends) + len(receives))
        for rank, array in sends:
            self._connections[rank].outgoing.append(([memoryview(NUMBER.pack(len(array))), array.data], countdown))
        for rank, array in receives:
            self._connections[rank].incoming.append((array.data, countdown))
        if sends:
            self._advance()
        spin_until = time.monotonic() + polling.spin_seconds

        def poll(seconds: float) -> bool:
            until = time.monotonic() + seconds
            while countdown.left:
                self._advance()
                if not countdown.left or (now := time.monotonic()) >= until:
                    break
                if now < spin_until:
                    os.sched_yield()
                else:
                    self._sleep(until - now)
            return not countdown.left

        return poll

    def _advance(self) -> None:
        for rank, connection in self._connections.items():
            if connection.broken is None:
                if connection.outgoing or connection.incoming:
                    connection.advance()
            elif time.monotonic() > connection.broken[0] + GRACE_SECONDS:
                raise WorkerLostError(f"the connection to {self._name(rank)} is lost: {connection.broken[1]}")

    def _sleep(self, seconds: float) -> None:
        waiting = select.poll()
        for connection in self._connections.values():
            if connection.broken is None and (events := connection.events()):
                waiting.register(connection.socket, events)
        waiting.poll(math.ceil(seconds * 1e3))


def connect(address: str, rank: int, peers: Sequence[int], gather: Gather) -> dict[int, socket.socket]:
    """A socket to each peer. If any rank cannot have its own, every rank raises ConnectionError.

    A rank listens on `address` only until then, and admits only who knows the token that it has given to `gather`.
    """
    sockets: dict[int, socket.socket] = {}

    @contextlib.contextmanager
    def on_every_rank() -> Iterator[None]:
        problem = None
        try:
            yield
        except OSError as error:
            problem = f"rank {rank} cannot {action}: {error.strerror or error}"
        if problem := next(filter(None, gather(problem)), None):
            for opened in sockets.values():
                opened.close()
            raise ConnectionError(problem)

    token = secrets.token_bytes(TOKEN_BYTES)
    with contextlib.ExitStack() as stack:
        with on_every_rank():
            action = f"listen on {address}"
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            listener = stack.enter_context(socket.create_server((address, 0), family=family, backlog=socket.SOMAXCONN))
        invitations = gather((listener.getsockname()[:2], token))
        with on_every_rank():  # The kernel completes a connection before it is accepted, so all can connect first.
            for peer in (peer for peer in peers if peer < rank):
                place, their_token = invitations[peer]
                action = f"connect to rank {peer} at {place[0]}"
                sockets[peer] = socket.create_connection(place, CONNECT_SECONDS)
                sockets[peer].sendall(their_token + NUMBER.pack(rank))
        with on_every_rank():
            action = f"be reached at {address}"
            while len(sockets) < len(peers):
                sockets |= admitted(listener, token)
    return sockets


def admitted(listener: socket.socket, token: bytes) -> dict[int, socket.socket]:
    """The next connection by its rank, or nothing if it is a stranger's."""
    listener.settimeout(CONNECT_SECONDS)
    connected, _ = listener.accept()
    connected.settimeout(CONNECT_SECONDS)
    with contextlib.suppress(OSError):
        greeting = connected.recv(TOKEN_BYTES + NUMBER.size)
        if len(greeting) == TOKEN_BYTES + NUMBER.size and secrets.compare_digest(greeting[:TOKEN_BYTES], token):
            return {NUMBER.unpack_from(greeting, TOKEN_BYTES)[0]: connected}
    connected.close()
    return {}

"""Messages through Ray. The sender puts one in a queue of the receiver's node agent, and does not wait.

Ray moves a large one through its object store, once, for the agent. A worker that fetched it with timeouts would start
the transfer again at each.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import ray

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import Poll, Wait
from dist_engine.comm.transports.links import Message


class RayMessageQueue:
    """`agents` has each rank's node agent. Any thread may use it. A tag is used once between two ranks."""

    def __init__(self, agents: Sequence[Any], rank: int) -> None:
        self.rank = rank
        self.size = len(agents)
        self._agents = agents
        self._gathers = itertools.count()

    def send(self, messages: Mapping[tuple[int, Hashable], Any]) -> None:
        """By receiver and tag."""
        batches = defaultdict[Any, dict[Hashable, Any]](dict)
        for (rank, tag), message in messages.items():
            batches[self._agents[rank]][self.rank, rank, tag] = message
        for agent, batch in batches.items():
            agent.put_messages.remote(batch)

    def receive(self, wanted: Sequence[tuple[int, Hashable]], messages: list[Any]) -> Poll:
        """By sender and tag. `messages` is filled when the poll succeeds."""
        answer = self._agents[self.rank].get_messages.remote([(rank, self.rank, tag) for rank, tag in wanted])

        def poll(seconds: float) -> bool:
            if not seconds:  # Nothing comes back at once, and Ray is slow to say so.
                return False
            try:
                messages[:] = ray.get(answer, timeout=seconds)
            except ray.exceptions.GetTimeoutError:
                return False
            except ray.exceptions.RayError as error:
                raise WorkerLostError(f"Ray could not reach another worker: {str(error).splitlines()[0]}") from None
            return True

        return poll

    def gather(self, value: Any, wait: Wait) -> list[Any]:
        """Every rank's value. Rank 0 relays them, so that the number of messages is linear in the ranks."""
        tag = "gather", next(self._gathers)
        received: list[Any] = []
        if self.rank:
            self.send({(0, tag): value})
            wait(self.receive([(0, tag)], received))
            return list(received[0])
        others = [(rank, tag) for rank in range(1, self.size)]
        wait(self.receive(others, received))
        values = [value, *received]
        self.send(dict.fromkeys(others, values))
        return values


class ObjectStoreLink:
    slice_bytes = 2**22  # A message takes milliseconds, however small it is.

    def __init__(self, queue: RayMessageQueue, channel: int) -> None:
        self._queue = queue
        self._channel = channel
        self._sent = defaultdict[int, "itertools.count[int]"](itertools.count)
        self._received = defaultdict[int, "itertools.count[int]"](itertools.count)

    def start(self, sends: Sequence[Message], receives: Sequence[Message]) -> Poll:
        self._queue.send({(rank, (self._channel, next(self._sent[rank]))): array for rank, array in sends})
        if not receives:
            return lambda seconds: True
        messages: list[Any] = []
        arrived = self._queue.receive(
            [(rank, (self._channel, next(self._received[rank]))) for rank, _ in receives], messages
        )

        def poll(seconds: float) -> bool:
            if not messages and arrived(seconds):
                for (_, array), message in zip(receives, messages, strict=True):
                    array[: len(message)] = message
            return bool(messages)

        return poll


class RayControlQueue:
    def __init__(self, agents: Sequence[Any], rank: int) -> None:
        self._agents = agents
        self._rank = rank
        self._pending: Any = None

    def send(self, rank: int, message: Any) -> None:
        self._agents[rank].put_control.remote(rank, (self._rank, message))

    def receive(self, seconds: float) -> tuple[int, Any] | None:
        if self._pending is None:
            self._pending = self._agents[self._rank].get_control.remote(self._rank)
        if not ray.wait([self._pending], timeout=seconds)[0]:
            return None
        answered = self._pending
        self._pending = None
        try:
            received: tuple[int, Any] | None = ray.get(answered)
        except ray.exceptions.RayError:  # The launcher sees that too, and ends the job.
            time.sleep(seconds)
            return None
        return received

"""Messages between workers. The sender puts one in a queue of the receiver's node agent, and does not wait."""

import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import ray

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import Wait
from dist_engine.comm.transports.messages import Message
from dist_engine_ops.core.arrays import Array

INLINE_BYTES = 2**16  # A larger array is put in the object store, and the message only refers to it.


def fetch(references: list[Any], wait: Wait) -> list[Any]:
    values: list[Any] = []

    def poll(seconds: float) -> bool:
        try:
            values.extend(ray.get(references, timeout=seconds))
        except ray.exceptions.GetTimeoutError:
            return False
        except ray.exceptions.RayError as error:
            raise WorkerLostError(f"Ray could not reach another worker: {str(error).splitlines()[0]}") from None
        return True

    wait(lambda seconds: bool(seconds) and poll(seconds))  # Nothing comes back at once, and Ray is slow to say so.
    return values


def packed(array: Array | None) -> Any:
    if array is None or array.nbytes <= INLINE_BYTES:
        return array
    return ray.put(np.ascontiguousarray(array))


class RayMessageQueue:
    """`agents` has each rank's node agent."""

    def __init__(self, agents: Sequence[Any], rank: int) -> None:
        self._agents = agents
        self._rank = rank

    def send(self, tag: Hashable, messages: Mapping[int, Message]) -> None:
        distinct = {id(array): array for _, array in messages.values()}
        payloads = {key: packed(array) for key, array in distinct.items()}
        batches: dict[Any, dict[int, Any]] = {}
        for rank, (header, array) in messages.items():
            batches.setdefault(self._agents[rank], {})[rank] = header, payloads[id(array)]
        for agent, batch in batches.items():
            agent.put_messages.remote(tag, self._rank, batch)

    def receive(self, tag: Hashable, senders: Sequence[int], wait: Wait) -> list[Message]:
        (messages,) = fetch([self._agents[self._rank].get_messages.remote(tag, list(senders), self._rank)], wait)
        stored = [array for _, array in messages if isinstance(array, ray.ObjectRef)]
        fetched = iter(fetch(stored, wait) if stored else ())
        return [(header, next(fetched) if isinstance(array, ray.ObjectRef) else array) for header, array in messages]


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

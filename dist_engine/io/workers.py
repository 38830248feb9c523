"""Reading a user's data set on worker processes, with the results that the main process would get."""

import itertools
import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dist_engine.base.tree import tree_map
from dist_engine.comm.job.world import joined_rank
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.place import CPU, as_place, set_device
from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.io.dataset_state import DatasetState, changed, state_of
from dist_engine.io.pool import NotForkableError, PoolWork, ProcessPool
from dist_engine_ops.core.arrays import Array

Result = TypeVar("Result")

MOST_NAMED = 32  # Samples in an error.
IN_MAIN_PROCESS = "num_workers has no effect, and the main process reads the data set, as {}. See docs/loading.md."
CHANGES_ARE_LOST = (
    "{} changes while the data set is read. Each of the num_workers processes changes a copy of its own, which lasts "
    "one epoch, and which the main process lacks. If the samples or the program depend on it, set num_workers to 0."
)


@dataclass(frozen=True)
class WorkerInfo:
    dataset: Any
    seed: int
    id: int = 0
    num_workers: int = 1


class WorkerOptions(NamedTuple):
    """As PaddlePaddle's DataLoader has them."""

    prefetch_factor: int = 2
    timeout: float = 0
    worker_init_fn: Callable[[int], object] | None = None
    persistent_workers: bool = False


_current = ContextVar[WorkerInfo | None]("worker", default=None)
_process_info: WorkerInfo | None = None  # In a worker process it holds for all threads.
_pool_numbers = itertools.count()


def get_worker_info() -> WorkerInfo | None:
    """None unless a loader with `num_workers` is reading here."""
    return _current.get() or _process_info


def as_worker(info: WorkerInfo | None, read: Callable[..., Result], *arguments: Any) -> Result:
    """The modes of the loop that asks for a batch do not apply to reading it."""
    token = _current.set(info)
    try:
        with no_grad(), tracer_mode("bfloat16", False):
            return read(*arguments)
    finally:
        _current.reset(token)


class ForkedReader:
    """What a worker process runs. It reports how its copy of the data set changes."""

    def __init__(self, read: Callable[[Any], Any], users_code: Sequence[Any], count: int, key: list[int]) -> None:
        self._read, self._users_code, self._count, self._key = read, users_code, count, key

    def start(self, worker_init_fn: Callable[[int], object] | None, number: int) -> None:
        global _process_info
        inherited = state_of(self._users_code).generators
        seed = int(np.random.SeedSequence([*self._key, number]).generate_state(1)[0])
        np.random.seed(seed)
        random.seed(seed)
        randomness.state().generator = np.random.default_rng(seed)
        set_device("cpu")  # CUDA does not survive a fork.
        _process_info = WorkerInfo(next(iter(self._users_code), None), seed, number, self._count)
        if worker_init_fn is not None:
            as_worker(None, worker_init_fn, number)
        values, generators, _ = state_of(self._users_code)
        # A value that begins as None is a file that is opened on first use. A reseeded generator is the worker's own.
        self._values = {name: value for name, value in values.items() if value is not None}
        self._generators = dict(generators.items() & inherited.items())

    def __call__(self, job: Any) -> tuple[Any, list[str]]:
        result = as_worker(None, self._read, job)
        values, generators, _ = state_of(self._users_code)
        if drawn := changed(self._generators, generators):
            cause = f"every process would draw the same numbers from {drawn[0]}, unlike from de.io.sample_generator()"
            raise NotForkableError(cause)
        return result, changed(self._values, values)


class Readers:
    """`map(read, jobs)` on `count` processes. What they cannot do is done in this one, with a warning.

    users_code: the data set, and then any function of the user's that `read` calls.
    samples_of: the indices that a job reads, for errors.
    """

    def __init__(
        self,
        read: Callable[[Any], Any],
        count: int,
        users_code: Sequence[Any],
        samples_of: Callable[[Any], Array],
        options: WorkerOptions | None = None,
    ) -> None:
        self._read, self.count, self.users_code = read, count, users_code
        self._describe = partial(reading, samples_of)
        self._options = options or WorkerOptions()
        self._pool: ProcessPool | None = None
        self._forked_state = DatasetState({}, {}, [])
        self._info: WorkerInfo | None = None  # Of this process, once it has taken the workers' place.

    def map(self, jobs: Iterable[Any], epoch: int) -> Generator[Any]:
        remaining = iter(jobs)
        unanswered: deque[Any] = deque()
        cause = ""
        try:
            while self.count and self._info is None:
                if (yield from self._map_on_processes(remaining, unanswered, epoch)):
                    return
        except NotForkableError as error:
            self._info = WorkerInfo(next(iter(self.users_code), None), randomness.state().seed)
            cause = str(error)
        if cause and self._options.worker_init_fn is not None:
            as_worker(self._info, self._options.worker_init_fn, 0)
        for job in itertools.chain(unanswered, remaining):
            result = as_worker(self._info, self._read, job)
            if cause:  # Not before, as the job may fail here too.
                warn_user(IN_MAIN_PROCESS.format(cause))
                cause = ""
            yield result

    def _map_on_processes(self, jobs: Iterator[Any], unanswered: deque[Any], epoch: int) -> Generator[Any, None, bool]:
        """False if the program has changed the data set meanwhile, so that new processes must do the rest."""

        def noted() -> Iterator[Any]:
            yield from list(unanswered)
            for job in jobs:
                unanswered.append(job)
                yield job

        if self._pool is None or self._is_outdated():
            self._close()
            self._pool = self._new_pool(epoch)
        with closing(self._pool.map(noted())) as results:
            for result, changes in results:
                unanswered.popleft()
                if changes and not self._options.persistent_workers:
                    warn_user(CHANGES_ARE_LOST.format(changes[0]))
                yield result if as_place(None) == CPU else tree_map(on_device, result)
                if self._is_outdated():
                    return False
        if not self._options.persistent_workers:
            self._close()
        return True

    def _is_outdated(self) -> bool:
        return bool(changed(self._forked_state.values, state_of(self.users_code).values))

    def _new_pool(self, epoch: int) -> ProcessPool:
        self._forked_state = state_of(self.users_code)
        if iterators := self._forked_state.iterators:
            raise NotForkableError(f"every process would take the same items from {iterators[0]}")
        key = [randomness.state().seed, joined_rank(), epoch, next(_pool_numbers)]
        reader = ForkedReader(self._read, self.users_code, self.count, key)
        options = self._options
        start = partial(reader.start, options.worker_init_fn)
        inherited = [each for each in self.users_code if callable(each)]
        work = PoolWork(reader, options.prefetch_factor, start, self._describe, options.timeout, inherited)
        return ProcessPool(work, self.count)

    def _close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None


def reading(samples_of: Callable[[Any], Array], job: Any) -> str:
    samples = samples_of(job).tolist()
    more = f" and {len(samples) - MOST_NAMED:,} more" * (len(samples) > MOST_NAMED)
    return f"reading the samples {samples[:MOST_NAMED]}{more}"


def on_device(field: Any) -> Any:
    if isinstance(field, LoDTensor):
        return LoDTensor(on_device(field.values), field.offsets)
    return field.to(as_place(None)) if isinstance(field, VarBase) else field

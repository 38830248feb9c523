"""One set of workers on Ray, with an office on each of their nodes."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from dist_engine.base.errors import LOST, InputError
from dist_engine_launch.backends.ray import files as ray_files
from dist_engine_launch.backends.ray.environment import worker_variables
from dist_engine_launch.backends.ray.node_agent import EXIT_SECONDS, Office, Report
from dist_engine_launch.backends.ray.placement import Placement
from dist_engine_launch.backends.ray.worker import Member, Worker
from dist_engine_launch.requests import Request, TrainRequest
from dist_engine_launch.supervisor import tell

OfficeActor: Any = ray.remote(num_cpus=0, max_concurrency=10_000)(Office)  # type: ignore[call-overload]
WorkerActor: Any = ray.remote(Worker)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class RayJob:
    """`runtime_env` is Ray's, for every actor. Starting may take `patience` seconds for each call."""

    def __init__(self, placement: Placement, cpus_each: int, runtime_env: Mapping[str, Any], patience: float) -> None:
        self.workers = len(placement.seats)
        self._placement = placement
        self._patience = patience
        self._offices = {
            node: OfficeActor.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False), runtime_env=runtime_env
            ).remote()
            for node in dict.fromkeys(seat.node for seat in placement.seats)
        }
        self._actors = [
            WorkerActor.options(
                num_cpus=cpus_each,
                scheduling_strategy=PlacementGroupSchedulingStrategy(placement.group, seat.bundle),
                runtime_env=runtime_env,
            ).remote()
            for seat in placement.seats
        ]
        # If both lead to one place, as on a terminal, one stream keeps their order.
        self._streams = [sys.stdout] if os.path.sameopenfile(1, 2) else [sys.stdout, sys.stderr]
        self._hosts: dict[str, str] = {}
        self._runs: dict[Any, int] = {}  # With each one's rank.
        self._reports: dict[Any, str] = {}  # With each one's node.
        self._statuses: list[int] = []
        self._ended: int | None = None
        self._beaten = False
        self._survives_signals = True
        self._death = LOST

    def _ask(self, node: str, method: str, *arguments: Any) -> Any:
        return ray.get(getattr(self._offices[node], method).remote(*arguments), timeout=self._patience)

    def begin(self, request: Request, variables: Mapping[str, str]) -> None:
        """`variables` add to the launcher's environment. Raises InputError if the request cannot run there."""
        try:
            self._begin(request, variables)
        except (ray.exceptions.RuntimeEnvSetupError, RayTaskError) as error:
            raise InputError(f"a worker cannot start on Ray: {error}") from None
        except RayError as error:
            if getattr(error, "actor_init_failed", False):
                raise InputError(f"a worker cannot start on Ray. Is dist-engine on every node?\n{error}") from None
            self._lose(f"the workers did not start: {first_line(error)}")

    def _begin(self, request: Request, variables: Mapping[str, str]) -> None:
        here = ray.get_runtime_context().get_node_id()
        seats = self._placement.seats
        opened = {node: self._ask(node, "open", len(self._streams)) for node in self._offices}
        namesakes = Counter(host for host, _ in opened.values())
        self._hosts = {
            node: f"{host}/{node[:6]}" if namesakes[host] > 1 else host for node, (host, _) in opened.items()
        }
        if (first := seats[0].node) != here:
            ray_files.check_output(request, self._hosts[first], partial(self._ask, first))
        pids: dict[str, list[Any]] = {}
        for node, host in self._hosts.items():
            ask = partial(self._ask, node)
            theirs, folder = (request, Path.cwd()) if node == here else ray_files.bring_inputs(request, host, ask)
            arguments = theirs, {**worker_variables(node == here), **variables}, folder, opened[node][1]
            actors = [actor for actor, seat in zip(self._actors, seats, strict=True) if seat.node == node]
            pids[node] = [actor.prepare.remote(*arguments) for actor in actors]
        for node, answers in pids.items():
            self._ask(node, "take_charge", ray.get(answers, timeout=self._patience))
        members = ray.put([Member(self._hosts[seat.node], self._offices[seat.node]) for seat in seats])
        self._runs = {actor.run.remote(rank, members): rank for rank, actor in enumerate(self._actors)}
        self._reports = {office.report.remote(): node for node, office in self._offices.items()}
        self._survives_signals = isinstance(request, TrainRequest)

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self._ended is None and (left := deadline - time.monotonic()) > 0:
            for answer in ray.wait([*self._runs, *self._reports], timeout=left)[0]:
                (self._take_outcome if answer in self._runs else self._take_report)(answer)
        return self._ended

    def _take_outcome(self, answer: Any) -> None:
        rank = self._runs.pop(answer)
        try:
            status, aborts = ray.get(answer)
        except RayError as error:
            host = self._hosts[self._placement.seats[rank].node]
            memory = isinstance(error, ray.exceptions.OutOfMemoryError)
            self._lose(f"rank {rank} ({host}) has died{', as its node ran out of memory' * memory}")
            return
        self._statuses.append(status)
        if aborts or not self._runs:
            self._ended = status if aborts else max(self._statuses)

    def _take_report(self, answer: Any) -> None:
        node = self._reports.pop(answer)
        try:
            self._show([ray.get(answer)])
        except RayError:
            self._lose(f"{self._hosts[node]} cannot be reached")
            return
        self._reports[self._offices[node].report.remote()] = node

    def _show(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._beaten |= report.beaten
            for stream, output in zip(self._streams, report.output, strict=False):
                with contextlib.suppress(OSError):  # A closed terminal must not keep the workers from saving.
                    stream.buffer.write(output)
                    stream.flush()

    def _lose(self, cause: str) -> None:
        self.end()  # First, so that the workers' last words come before the verdict.
        if self._death == LOST:
            tell(cause)
        self._ended = self._death

    def has_beaten(self) -> bool:
        beaten = self._beaten
        self._beaten = False
        return beaten

    def send_signal(self, number: int) -> None:
        if self._ended is None and not self._survives_signals:
            self._death = 128 + number  # Ray does not say what an actor died of.
        for office in self._offices.values():
            office.send_signal.remote(number)

    def end(self) -> None:
        if not self._offices:
            return
        answers = [*self._reports, *(office.close.remote() for office in self._offices.values())]
        ray.wait(answers, num_returns=len(answers), timeout=EXIT_SECONDS)
        for answer in answers:
            with contextlib.suppress(RayError):  # Its node may be what was lost.
                self._show([ray.get(answer, timeout=0)])
        for actor in (*self._actors, *self._offices.values()):
            ray.kill(actor)
        ray.util.remove_placement_group(self._placement.group)
        self._offices = {}
        self._reports = {}

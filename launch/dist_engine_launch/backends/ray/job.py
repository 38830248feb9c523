"""One set of workers on Ray, with an agent on each of their nodes."""

import contextlib
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from dist_engine.base import progress
from dist_engine.base.errors import LOST, InputError
from dist_engine.base.patience import TICK_SECONDS
from dist_engine.base.stop_signals import stop_reason
from dist_engine.base.streams import lossy_stream
from dist_engine_launch.backends.base import StartInterruptedError, tell
from dist_engine_launch.backends.ray import files
from dist_engine_launch.backends.ray.environment import worker_variables
from dist_engine_launch.backends.ray.node_agent import EXIT_SECONDS, AgentReport, NodeAgent
from dist_engine_launch.backends.ray.placement import Placement
from dist_engine_launch.backends.ray.worker import Peer, Worker
from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.requests import Request, TrainRequest

DAEMON_DIED = "a daemon of the private Ray has died"
AgentActor: Any = ray.remote(num_cpus=0, max_concurrency=10_000)(NodeAgent)  # type: ignore[call-overload]
WorkerActor: Any = ray.remote(Worker)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def distinct_names(hostnames: Mapping[str, str]) -> dict[str, str]:
    """A name for each node: its host's, with the start of its id if that host has several."""
    counts = Counter(hostnames.values())
    return {node: f"{host}/{node[:6]}" if counts[host] > 1 else host for node, host in hostnames.items()}


class RayJob:
    """`runtime_env` is Ray's, for every actor. While it starts, each call may take `timeout` seconds.

    `ray_is_whole` tells of a private Ray's daemons. A call to a dead one would block, and then kill this process.
    """

    def __init__(
        self,
        placement: Placement,
        cpus_each: int,
        runtime_env: Mapping[str, Any],
        timeout: float,
        ray_is_whole: Callable[[], bool],
    ) -> None:
        self._placement = placement
        self._ray_is_whole = ray_is_whole
        self._timeout = timeout
        self._agents = {
            node: AgentActor.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False), runtime_env=runtime_env
            ).remote()
            for node in dict.fromkeys(bundle.node for bundle in placement.bundles)
        }
        self._actors = [
            WorkerActor.options(
                num_cpus=0 if placement.is_callers else cpus_each,
                scheduling_strategy=PlacementGroupSchedulingStrategy(placement.group, bundle.number),
                runtime_env=runtime_env,
            ).remote()
            for bundle in placement.bundles
        ]
        # If both lead to one place, as on a terminal, one stream keeps their order.
        self._streams = [lossy_stream(each).detach() for each in ([1] if os.path.sameopenfile(1, 2) else [1, 2])]
        self._hosts: dict[str, str] = {}
        self._runs: dict[Any, int] = {}  # With each one's rank.
        self._reports: dict[Any, str] = {}  # With each one's node.
        self._statuses: list[int] = []
        self._ended: int | None = None
        self._heartbeats: list[Heartbeat] = []
        self._losses: dict[int, str] = {}
        self._survives_signals = True
        self._lost_status = LOST

    def _call_agent(self, node: str, method: str, *arguments: Any) -> Any:
        return self._get([getattr(self._agents[node], method).remote(*arguments)])[0]

    def _get(self, answers: list[Any]) -> list[Any]:
        """While the job starts, when a stop has nothing to wait for."""
        deadline = time.monotonic() + self._timeout
        while ray.wait(answers, num_returns=len(answers), timeout=TICK_SECONDS)[1] and time.monotonic() < deadline:
            if stop_reason():
                raise StartInterruptedError
        return list(ray.get(answers, timeout=TICK_SECONDS))

    def begin(self, request: Request, variables: Mapping[str, str]) -> None:
        """`variables` add to the launcher's environment. Raises InputError if the request cannot run there."""
        try:
            self._begin(request, variables)
        except (ray.exceptions.RuntimeEnvSetupError, RayTaskError) as error:
            raise InputError(f"a worker cannot start on Ray: {error}") from None
        except RayError as error:
            if getattr(error, "actor_init_failed", False):
                raise InputError(f"a worker cannot start on Ray. Is dist-engine on every node?\n{error}") from None
            self._end_as_lost(f"the workers did not start: {first_line(error)}")

    def _begin(self, request: Request, variables: Mapping[str, str]) -> None:
        self._survives_signals = isinstance(request, TrainRequest)
        here = ray.get_runtime_context().get_node_id()
        bundles = self._placement.bundles
        hostnames: dict[str, str] = {}
        stream_paths: dict[str, list[str]] = {}
        for node in self._agents:
            hostnames[node], stream_paths[node] = self._call_agent(node, "open", len(self._streams))
        self._hosts = distinct_names(hostnames)
        first = bundles[0].node
        if first != here:
            files.check_output(request, self._hosts[first], partial(self._call_agent, first))
        prepared: dict[str, dict[int, Any]] = {}
        for node, host in self._hosts.items():
            call = partial(self._call_agent, node)
            staged, folder = (request, Path.cwd()) if node == here else files.stage_inputs(request, host, call)
            environment = {**worker_variables(node == here), **variables}
            arguments = staged, environment, folder, stream_paths[node], progress.status().timeout
            ranks = [rank for rank, bundle in enumerate(bundles) if bundle.node == node]
            prepared[node] = {rank: self._actors[rank].prepare.remote(*arguments) for rank in ranks}
        for node, answers in prepared.items():
            workers = dict(zip(answers, self._get(list(answers.values())), strict=True))
            # The first report may come after the user's code has begun, and a signal kills a job not yet heard from.
            self._heartbeats += self._call_agent(node, "register_workers", self._hosts[node], workers)
        peers = ray.put([Peer(self._hosts[bundle.node], self._agents[bundle.node]) for bundle in bundles])
        self._runs = {actor.run.remote(rank, peers): rank for rank, actor in enumerate(self._actors)}
        self._reports = {agent.report.remote(): node for node, agent in self._agents.items()}

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        if self._ended is None and not self._ray_is_whole():
            self._end_as_lost(DAEMON_DIED)
        while self._ended is None and (left := deadline - time.monotonic()) > 0:
            ready, _ = ray.wait([*self._runs, *self._reports], timeout=left)
            for answer in ready:
                if self._ended is not None:
                    break
                if answer in self._runs:
                    self._take_result(answer)
                else:
                    self._take_report(answer)
        return self._ended

    def _take_result(self, answer: Any) -> None:
        rank = self._runs.pop(answer)
        try:
            status, aborts = ray.get(answer)
        except RayError as error:
            self._take_death(rank, error)
            return
        self._statuses.append(status)
        if aborts:
            self._ended = status
        elif not self._runs:
            self._ended = max(self._statuses)

    def _take_death(self, rank: int, error: RayError) -> None:
        name = f"rank {rank} ({self._hosts[self._placement.bundles[rank].node]})"
        if isinstance(error, ray.exceptions.OutOfMemoryError):
            self._end_as_lost(f"{name} has died, as its node ran out of memory")
            return
        self.end()  # Its agent may know more.
        if not self._end_if_lost():
            self._end_as_lost(f"{name} has died")

    def _end_if_lost(self) -> bool:
        lost = next((heartbeat for heartbeat in self._heartbeats if heartbeat.lost_with is not None), None)
        if lost is not None and lost.rank in self._losses:
            self._end_as_lost(self._losses[lost.rank])
        elif lost is not None:
            self._ended = lost.lost_with
        return lost is not None

    def _take_report(self, answer: Any) -> None:
        node = self._reports.pop(answer)
        try:
            self._show([ray.get(answer)])
        except RayError:
            self._end_as_lost(f"{self._hosts[node]} cannot be reached")
            return
        if not self._end_if_lost():
            self._reports[self._agents[node].report.remote()] = node

    def _show(self, reports: Sequence[AgentReport]) -> None:
        for report in reports:
            self._heartbeats += report.heartbeats
            self._losses = report.losses | self._losses
            for stream, output in zip(self._streams, report.output, strict=False):
                stream.write(output)
                stream.flush()

    def _end_as_lost(self, cause: str) -> None:
        self.end()  # First, so that the workers' last output comes before the cause.
        if self._lost_status == LOST:
            tell(cause if self._ray_is_whole() else DAEMON_DIED)
        self._ended = self._lost_status

    def heartbeats(self) -> list[Heartbeat]:
        heard = self._heartbeats
        self._heartbeats = []
        return heard

    def send_signal(self, number: int) -> None:
        is_fatal = not self._survives_signals and number not in (signal.SIGUSR1, signal.SIGTSTP, signal.SIGCONT)
        if self._ended is None and is_fatal:
            self._lost_status = 128 + number  # Ray does not say what an actor died of.
        for agent in self._agents.values():
            agent.send_signal.remote(number)

    def end(self) -> None:
        if not self._agents:
            return
        answers = [*self._reports, *(agent.close.remote() for agent in self._agents.values())]
        ray.wait(answers, num_returns=len(answers), timeout=EXIT_SECONDS)
        for answer in answers:
            with contextlib.suppress(RayError):  # Its node may be what was lost.
                self._show([ray.get(answer, timeout=0)])
        if self._ray_is_whole():
            for actor in (*self._actors, *self._agents.values()):
                ray.kill(actor)
            if not self._placement.is_callers:
                ray.util.remove_placement_group(self._placement.group)
        self._agents = {}
        self._reports = {}

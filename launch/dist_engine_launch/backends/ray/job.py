"""One set of workers on Ray, with an agent on each of their nodes."""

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
from dist_engine_launch.backends.base import tell
from dist_engine_launch.backends.ray import files
from dist_engine_launch.backends.ray.environment import worker_variables
from dist_engine_launch.backends.ray.node_agent import EXIT_SECONDS, AgentReport, NodeAgent
from dist_engine_launch.backends.ray.placement import Placement
from dist_engine_launch.backends.ray.worker import Peer, Worker
from dist_engine_launch.requests import Request, TrainRequest

AgentActor: Any = ray.remote(num_cpus=0, max_concurrency=10_000)(NodeAgent)  # type: ignore[call-overload]
WorkerActor: Any = ray.remote(Worker)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def distinct_names(hostnames: Mapping[str, str]) -> dict[str, str]:
    """A name for each node: its host's, with the start of its id if that host has several."""
    counts = Counter(hostnames.values())
    return {node: f"{host}/{node[:6]}" if counts[host] > 1 else host for node, host in hostnames.items()}


class RayJob:
    """`runtime_env` is Ray's, for every actor. While it starts, each call may take `timeout` seconds."""

    def __init__(self, placement: Placement, cpus_each: int, runtime_env: Mapping[str, Any], timeout: float) -> None:
        self._placement = placement
        self._timeout = timeout
        self._agents = {
            node: AgentActor.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False), runtime_env=runtime_env
            ).remote()
            for node in dict.fromkeys(bundle.node for bundle in placement.bundles)
        }
        self._actors = [
            WorkerActor.options(
                num_cpus=cpus_each,
                scheduling_strategy=PlacementGroupSchedulingStrategy(placement.group, bundle.number),
                runtime_env=runtime_env,
            ).remote()
            for bundle in placement.bundles
        ]
        # If both lead to one place, as on a terminal, one stream keeps their order.
        self._streams = [sys.stdout] if os.path.sameopenfile(1, 2) else [sys.stdout, sys.stderr]
        self._hosts: dict[str, str] = {}
        self._runs: dict[Any, int] = {}  # With each one's rank.
        self._reports: dict[Any, str] = {}  # With each one's node.
        self._statuses: list[int] = []
        self._ended: int | None = None
        self._heartbeat = False
        self._survives_signals = True
        self._lost_status = LOST

    def _call_agent(self, node: str, method: str, *arguments: Any) -> Any:
        return ray.get(getattr(self._agents[node], method).remote(*arguments), timeout=self._timeout)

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
        pids: dict[str, list[Any]] = {}
        for node, host in self._hosts.items():
            call = partial(self._call_agent, node)
            staged, folder = (request, Path.cwd()) if node == here else files.stage_inputs(request, host, call)
            environment = {**worker_variables(node == here), **variables}
            actors = [actor for actor, bundle in zip(self._actors, bundles, strict=True) if bundle.node == node]
            pids[node] = [actor.prepare.remote(staged, environment, folder, stream_paths[node]) for actor in actors]
        for node, answers in pids.items():
            self._call_agent(node, "register_workers", ray.get(answers, timeout=self._timeout))
        peers = ray.put([Peer(self._hosts[bundle.node], self._agents[bundle.node]) for bundle in bundles])
        self._runs = {actor.run.remote(rank, peers): rank for rank, actor in enumerate(self._actors)}
        self._reports = {agent.report.remote(): node for node, agent in self._agents.items()}
        self._survives_signals = isinstance(request, TrainRequest)

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self._ended is None and (left := deadline - time.monotonic()) > 0:
            ready, _ = ray.wait([*self._runs, *self._reports], timeout=left)
            for answer in ready:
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
            host = self._hosts[self._placement.bundles[rank].node]
            cause = ", as its node ran out of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else ""
            self._end_as_lost(f"rank {rank} ({host}) has died{cause}")
            return
        self._statuses.append(status)
        if aborts:
            self._ended = status
        elif not self._runs:
            self._ended = max(self._statuses)

    def _take_report(self, answer: Any) -> None:
        node = self._reports.pop(answer)
        try:
            self._show([ray.get(answer)])
        except RayError:
            self._end_as_lost(f"{self._hosts[node]} cannot be reached")
            return
        self._reports[self._agents[node].report.remote()] = node

    def _show(self, reports: Sequence[AgentReport]) -> None:
        for report in reports:
            self._heartbeat |= report.heartbeat
            for stream, output in zip(self._streams, report.output, strict=False):
                with contextlib.suppress(OSError):  # A closed terminal must not keep the workers from saving.
                    stream.buffer.write(output)
                    stream.flush()

    def _end_as_lost(self, cause: str) -> None:
        self.end()  # First, so that the workers' last output comes before the cause.
        if self._lost_status == LOST:
            tell(cause)
        self._ended = self._lost_status

    def had_heartbeat(self) -> bool:
        heartbeat = self._heartbeat
        self._heartbeat = False
        return heartbeat

    def send_signal(self, number: int) -> None:
        if self._ended is None and not self._survives_signals:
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
        for actor in (*self._actors, *self._agents.values()):
            ray.kill(actor)
        ray.util.remove_placement_group(self._placement.group)
        self._agents = {}
        self._reports = {}

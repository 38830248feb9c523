"""Reserving CPUs for the workers. By itself, a placement group that cannot fit would wait for ever in silence."""

import json
import time
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.util import placement_group, placement_group_table, remove_placement_group
from ray.util.placement_group import PlacementGroup

from dist_engine.base.errors import InputError
from dist_engine.base.messages import counted
from dist_engine.base.stop_signals import stop_reason
from dist_engine_launch.backends.base import StartInterruptedError

SETTLE_SECONDS = 2.0  # What is free is known with some delay, and is then reserved within this.
RETRY_SECONDS = 60.0  # A dead node's CPUs count as free until Ray has noticed, which takes about 15 s.


class Bundle(NamedTuple):
    node: str
    number: int  # In the placement group.


class Placement(NamedTuple):
    group: Any
    bundles: list[Bundle]  # By rank. A node's ranks are consecutive, and the launcher's node comes first.
    is_callers: bool = False  # Then the caller may hold its CPUs, so workers ask for none, and it outlasts the job.


def in_rank_order(bundles: list[Bundle]) -> list[Bundle]:
    here = ray.get_runtime_context().get_node_id()
    return sorted(bundles, key=lambda bundle: (bundle.node != here, bundle))


def callers_placement(description: str) -> Placement:
    """As `dist_engine.distributed.ray_caller` describes it."""
    group, bundles = json.loads(description)
    found = PlacementGroup(ray.PlacementGroupID(bytes.fromhex(group)))
    return Placement(found, in_rank_order([Bundle(*each) for each in bundles]), is_callers=True)


class Placer:
    def __init__(self, cpus_each: int) -> None:
        self._cpus_each = cpus_each
        self._here = ray.get_runtime_context().get_node_id()

    def place(self, workers: int, min_workers: int, seconds: float) -> Placement:
        """Wait so many seconds for all the workers, and then take what there is."""
        least_here = int(all_cpus()[self._here] >= self._cpus_each)  # Even if it seems busy, it is worth the wait.
        placement = self._try(workers, max(self._room().get(self._here, 0), least_here), max(seconds, SETTLE_SECONDS))
        deadline = time.monotonic() + RETRY_SECONDS
        while placement is None:
            room = self._room()
            if (possible := min(sum(room.values()), workers)) < min_workers or time.monotonic() > deadline:
                raise InputError(self._shortage(workers, min_workers, possible, seconds))
            placement = self._try(possible, room.get(self._here, 0), SETTLE_SECONDS)
        return placement

    def _room(self) -> dict[str, int]:
        """How many more workers each node could take."""
        return {node: int(cpus // self._cpus_each) for node, cpus in free_cpus().items()}

    def _try(self, workers: int, here: int, seconds: float) -> Placement | None:
        selectors = [{"ray.io/node-id": self._here} if number < here else {} for number in range(workers)]
        resources = [{"CPU": float(self._cpus_each)}] * workers
        group = placement_group(resources, "PACK", bundle_label_selector=selectors)
        deadline = time.monotonic() + seconds
        while (table := placement_group_table(group))["state"] != "CREATED":
            if stop_reason():
                raise StartInterruptedError
            if time.monotonic() > deadline:
                remove_placement_group(group)
                return None
            time.sleep(0.02)
        bundles = [Bundle(node, number) for number, node in table["bundles_to_node_id"].items()]
        return Placement(group, in_rank_order(bundles))

    def _shortage(self, workers: int, min_workers: int, possible: int, seconds: float) -> str:
        free = sum(free_cpus().values())
        total = sum(all_cpus().values())
        least = f" (at least {min_workers})" * (min_workers < workers)
        return (
            f"asked for {counted(workers, 'worker')}{least} of {counted(self._cpus_each, 'CPU')} each, but after "
            f"{seconds:g} s the Ray cluster has {free:g} of its {total:g} CPUs available, enough for {possible}. Ask "
            "for fewer or, in a config, set distributed.min_workers, or raise distributed.wait_for_workers if the "
            "cluster grows by itself."
        )


def all_cpus() -> dict[str, float]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes if node["Alive"]}


def free_cpus() -> dict[str, float]:
    nodes = available_resources_per_node()  # type: ignore[no-untyped-call]
    return {node: resources.get("CPU", 0) for node, resources in nodes.items()}

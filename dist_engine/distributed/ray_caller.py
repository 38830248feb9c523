"""Starting workers from a process that is part of a Ray cluster: a driver, or a trial of Ray Tune."""

import json
import os
import sys
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.messages import counted, warn
from dist_engine.comm.job import cores
from dist_engine.comm.job.backends import RAY_BACKEND

BUNDLES = "DIST_ENGINE_RAY_BUNDLES"  # For the launcher: the caller's placement group, and a bundle for each worker.
RAYS_THREADS = "OMP_NUM_THREADS"  # Ray sets it in a trial, to all of the trial's CPUs.


def within_ray(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The `distributed` section and the environment for a launcher that keeps to the caller's cluster and CPUs."""
    environment = dict(os.environ)
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return options, environment
    on_ray = options["backend"] == RAY_BACKEND.name
    if ray.util.client.ray.is_connected():
        if on_ray and options["address"] is None:
            raise InputError("workers cannot be started through Ray Client. Submit the program with `ray job submit`.")
        return options, environment
    context = ray.get_runtime_context()
    if on_ray and options["address"] not in (None, "auto", context.gcs_address):
        return options, environment
    if on_ray:
        options = options | {"address": context.gcs_address}
    if (group := ray.util.get_current_placement_group()) is None:
        return options, environment
    table = ray.util.placement_group_table(group)
    nodes = table["bundles_to_node_id"]
    # The caller only waits, so its own bundle counts. mpirun reaches no other node.
    cpus = {
        number: resources.get("CPU", 0)
        for number, resources in sorted(table["bundles"].items())
        if on_ray or nodes[number] == context.get_node_id()
    }
    threads, bundles = divided(cpus, options)
    environment.pop(RAYS_THREADS, None)
    environment[cores.RESERVED] = str(threads)
    if on_ray:
        environment[BUNDLES] = json.dumps([group.id.hex(), [(nodes[number], number) for number in bundles]])
    return options | {"workers": len(bundles), "threads": threads}, environment


def divided(cpus: dict[int, float], options: dict[str, Any]) -> tuple[int, list[int]]:
    """The threads of a worker, and each worker's bundle."""

    def places(threads: int) -> list[int]:
        return [number for number, count in cpus.items() for _ in range(int(count // threads))]

    workers = options["workers"]
    setting = cores.users_setting([name for name in cores.THREAD_VARIABLES if name != RAYS_THREADS])
    fitting = (threads for threads in range(int(sum(cpus.values())), 1, -1) if len(places(threads)) >= workers)
    threads = options.get("threads") or (setting.number if setting else next(fitting, 1))
    bundles = places(threads)[:workers]
    if len(bundles) == workers:
        return threads, bundles
    where = "" if options["backend"] == RAY_BACKEND.name else " on this node"
    shortage = (
        f"asked for {counted(workers, 'worker')} of {counted(threads, 'CPU')} each, but the placement group of this "
        f"Ray trial or task has {sum(cpus.values()):g}{where}, enough for {len(bundles)}"
    )
    if len(bundles) < (options.get("min_workers") or workers):
        raise InputError(
            f'{shortage}. Reserve more, as with tune.with_resources(function, {{"cpu": {workers * threads}}}).'
        )
    warn(f"{shortage}; starting with those")
    return threads, bundles

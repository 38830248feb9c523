"""A cost model for more workers than this machine has, fitted to what two of them take."""

import math
import statistics
from argparse import Namespace
from typing import NamedTuple

import numpy as np
from reporting import show
from sides import Side, Turns, all_running, speed_up, take_turns, typical
from workloads import MAIN, named

import dist_engine as de
from dist_engine.imperative.storage import plan_buckets

WORKER_COUNTS = (32, 128, 512)
SIZES = tuple(4**power for power in range(5, 12))  # From 1 KB to a bucket's 4 MB.
ROUTES = {"shared memory": (), "MPI within a host": (("BENCHMARK_MPI_ITSELF", "1"),)}


class Route(NamedTuple):
    """Milliseconds for a call, and for a byte, between two workers."""

    latency: float
    per_byte: float

    def allreduce(self, members: int, calls: int, size: int) -> float:
        return calls * self.latency * math.log2(members) + 2 * (members - 1) / members * size * self.per_byte


def fitted(milliseconds: list[float]) -> Route:
    """By least relative error, so that small messages count too."""
    per_byte, latency = np.polyfit(SIZES, milliseconds, 1, w=np.reciprocal(milliseconds))
    return Route(float(latency), float(per_byte))


def slowest(turns: Turns, count: int) -> float:
    """The expected longest of so many steps, over the typical one. Drift between turns is left out."""
    ratios = np.sort([time / statistics.median(turn) for turn in turns for time in turn])
    return float(ratios @ np.diff(np.linspace(0, 1, len(ratios) + 1) ** count))


def projected(name: str, pair: Turns, workers: int, routes: dict[str, Route], options: Namespace) -> float:
    """Compute is taken from the step of a pair, in which workers already compete for the cache and for memory."""
    parameters = named(name, de, 0).model.parameters()
    calls, size = len(plan_buckets(parameters)) + 1, sum(parameter.array.nbytes for parameter in parameters)
    compute = typical(pair) - routes["shared memory"].allreduce(2, calls, size)
    step, hosts = compute * slowest(pair, workers // 2), math.ceil(workers / options.workers_per_host)
    if hosts == 1:
        return step + routes["shared memory"].allreduce(workers, calls, size)
    network = Route(options.latency / 1e3, 8e-6 / options.gigabits)
    within = routes["MPI within a host"].allreduce(options.workers_per_host, calls, size)
    return step + within + network.allreduce(hosts, calls, size)


def projection(options: Namespace) -> None:
    with all_running({label: Side("mpi", 2, variables=variables) for label, variables in ROUTES.items()}) as sides:
        measured = [take_turns(sides, ("allreduce", size), 3) for size in SIZES]
    routes = {label: fitted([typical(turns[label]) for turns in measured]) for label in ROUTES}
    rows = {label: (route.latency * 1e3, 1e-6 / route.per_byte) for label, route in routes.items()}
    show("Fitted, 2 workers", ["microseconds a call", "GB/s"], rows)
    with all_running({"one": Side("copies"), "two": Side("mpi", 2)}) as sides:
        steps = {name: take_turns(sides, ("step", name), options.rounds) for name in MAIN}

    def efficiency(name: str, workers: int) -> float:
        one, two = steps[name]["one"], steps[name]["two"]
        step = projected(name, two, workers, routes, options)
        return speed_up(two, one) * typical(two) / step

    labels = {workers: f"{workers}, projected" for workers in WORKER_COUNTS}
    show(
        "Workers", MAIN, {label: [f"{efficiency(name, count):.0%}" for name in MAIN] for count, label in labels.items()}
    )

"""A cost model for more workers than this machine has, fitted to what two of them take on one host and on two."""

import math
import statistics
from argparse import Namespace
from typing import NamedTuple

import numpy as np
from hosts import RATES, bytes_a_step, needs_root, pair
from reporting import show
from sides import Running, Side, Turns, all_running, speed_up, take_turns, typical
from workloads import MAIN, named

import dist_engine as de
from benchmarks.imitated_hosts import Hosts
from dist_engine.distributed.reducer import OVERLAPPED_BUCKET_BYTES, SMALL_BYTES
from dist_engine.imperative.storage import plan_buckets

SMALL, LARGE = 16, 2**22  # Bytes. Those between would measure the cable's first burst.
WITHIN = "shared memory"
CASES = [
    (32, "10 Gbit/s", "exact"),
    (128, "10 Gbit/s", "exact"),
    (512, "10 Gbit/s", "exact"),
    (512, "1 Gbit/s", "exact"),
    (512, "1 Gbit/s", "low_rank"),
]


class Route(NamedTuple):
    """Milliseconds for a call, and for a byte, between two workers."""

    latency: float
    per_byte: float

    def sending(self, members: int, size: float) -> float:
        return 2 * (members - 1) / members * size * self.per_byte


class Model(NamedTuple):
    """One workload with one wire."""

    steps: dict[str, Turns]  # Of one worker, and of two on one host.
    calls: int
    size: float


def fitted(side: Running) -> Route:
    small, large = (typical(take_turns({"": side}, ("allreduce", size), 5)[""]) for size in (SMALL, LARGE))
    return Route(small, (large - small) / LARGE)


def calls_a_step(name: str, wire: str) -> int:
    parameters = named(name, de, 0).model.parameters()
    if wire == "exact" and sum(parameter.array.nbytes for parameter in parameters) <= SMALL_BYTES:
        return 1
    return 1 + len(plan_buckets(parameters, OVERLAPPED_BUCKET_BYTES)) * (3 if wire == "low_rank" else 1)


def slowest(turns: Turns, count: int) -> float:
    """The expected longest of so many steps, over the typical one. Drift between turns is left out."""
    ratios = np.sort([time / statistics.median(turn) for turn in turns for time in turn])
    return float(ratios @ np.diff(np.linspace(0, 1, len(ratios) + 1) ** count))


def projected(model: Model, workers: int, within: Route, link: Route, options: Namespace) -> float:
    """Compute is taken from the step of a pair, in which workers already compete for the cache and for memory."""

    def in_host(ranks: int) -> float:
        return model.calls * within.latency * math.log2(ranks) + within.sending(ranks, model.size)

    two = model.steps["two"]
    step = (typical(two) - in_host(2)) * slowest(two, workers // 2) + in_host(min(workers, options.workers_per_host))
    if (hosts := math.ceil(workers / options.workers_per_host)) == 1:
        return step
    a_round = options.latency / 1e3 + (hosts - 1) * link.latency
    return step + 2 * model.calls * a_round + link.sending(hosts, model.size)


@needs_root
def projection(options: Namespace) -> None:
    models = {}
    with Hosts() as two:
        for wire in ("exact", "low_rank"):
            sides = {"one": Side("copies"), "two": Side("mpi", 2, variables=(("BENCHMARK_WIRE", wire),))}
            with all_running(sides | {"apart": pair("mpi", two, BENCHMARK_WIRE=wire)}) as started:
                apart = started.pop("apart")
                if wire == "exact":
                    routes = {WITHIN: fitted(started["two"])}
                    for rate in ("1 Gbit/s", "10 Gbit/s"):
                        two.limit(RATES[rate])
                        routes[rate] = fitted(apart)
                for name in MAIN:
                    steps = take_turns(started, ("step", name), options.rounds)
                    models[name, wire] = Model(steps, calls_a_step(name, wire), bytes_a_step(two, apart, name))
    rows = {label: (route.latency * 1e3, 1e-6 / route.per_byte) for label, route in routes.items()}
    show("Fitted, 2 workers", ["microseconds a call", "GB/s"], rows)

    def efficiency(model: Model, workers: int, rate: str) -> str:
        step = projected(model, workers, routes[WITHIN], routes[rate], options)
        return f"{speed_up(model.steps['two'], model.steps['one']) * typical(model.steps['two']) / step:.0%}"

    table = {
        f"{workers}, {rate}, {wire}": [efficiency(models[name, wire], workers, rate) for name in MAIN]
        for workers, rate, wire in CASES
    }
    show("Projected: samples a second for each worker, against one alone", MAIN, table)

"""One worker of `dist_engine`, `torch` or `jax`. It does what the driver asks, and sleeps in the others' turns."""

import contextlib
import functools
import importlib
import io
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import fashion
import numpy as np
import workloads
from training import Training

FRAMEWORK, WORKERS, ADDRESS, KEY = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4].encode()
WARM_UP = 2

framework = importlib.import_module(FRAMEWORK)
tensor = getattr(framework, "from_numpy" if FRAMEWORK == "torch" else "to_tensor", None)
if WORKERS > 1:
    framework.distributed.init_process_group(
        "gloo"
    ) if FRAMEWORK == "torch" else framework.distributed.init_parallel_env()
rank = framework.distributed.get_rank() if WORKERS > 1 else 0


def step(name: str) -> Callable[[], Any]:
    if FRAMEWORK == "jax":
        return importlib.import_module("jax_steps").step(name)
    model, x, y = workloads.named(name, framework, rank)
    options = {"gpu": "BENCHMARK_GPU" in os.environ, "shard_optimizer": "BENCHMARK_SHARDED" in os.environ}
    if "BENCHMARK_OVERLAP" in os.environ:
        options["overlap"] = bool(os.environ["BENCHMARK_OVERLAP"])
    if megabytes := os.environ.get("BENCHMARK_BUCKET_MB"):
        importlib.import_module("dist_engine.distributed.reducer").OVERLAPPED_BUCKET_BYTES = int(megabytes) * 2**20
    training = Training(framework, model, WORKERS, wire=os.environ.get("BENCHMARK_WIRE", "exact"), **options)
    if "BENCHMARK_BFLOAT16" in os.environ:
        training.use_bfloat16()
    return functools.partial(training.step, training.tensor(x), training.tensor(y))


def allreduce(size: int) -> Callable[[], Any]:
    return functools.partial(framework.distributed.all_reduce, tensor(np.zeros(size // 4, "float32")))


def sgemm(side: int) -> Callable[[], Any]:
    square = tensor(np.ones((side, side), "float32"))
    return lambda: square @ square


@functools.lru_cache(maxsize=1)
def prepared(kind: str, *settings: Any) -> Callable[[], Any]:
    return {"step": step, "allreduce": allreduce, "sgemm": sgemm}[kind](*settings)


def milliseconds(task: tuple[Any, ...], repeats: int) -> list[float]:
    action, times = prepared(*task), []
    for _ in range(WARM_UP + repeats):
        started = time.perf_counter()
        action()
        times.append((time.perf_counter() - started) * 1e3)
    return times[WARM_UP:]


def profile(name: str, steps: int) -> str:
    from dist_engine.profiling import profile

    milliseconds(("step", name), 1)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
        profile.begin()
        for _ in range(steps):
            prepared("step", name)()
        profile.end(Path(folder, "profile.json"), steps)
    return printed.getvalue().partition("The timeline")[0]


REQUESTS: dict[str, Callable[..., Any]] = {
    "milliseconds": milliseconds,
    "profile": profile,
    "peak megabytes": lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    "time to goal": functools.partial(fashion.time_to_goal, framework, rank, WORKERS),
}

with Client(ADDRESS, authkey=KEY) as driver:
    driver.send(rank)
    while request := driver.recv():
        driver.send(REQUESTS[request[0]](*request[1:]))

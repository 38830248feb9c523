"""One worker's timings, for `torch` or `dist_engine`. Rank 0 prints milliseconds, or GFLOP/s for sgemm."""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import NAMES, Workloads

MESSAGES = {"4 KB": 2**12, "1 MB": 2**20, "25 MB": 25 * 2**20, "100 MB": 100 * 2**20}
WORKERS = int(os.environ["BENCHMARK_WORKERS"])

framework = importlib.import_module(sys.argv[1])
is_torch = sys.argv[1] == "torch"
tensor = framework.from_numpy if is_torch else framework.to_tensor


def milliseconds(action: Callable[[], Any], repeats: int) -> float:
    """The median, after a warm-up."""
    times = []
    for _ in range(3 + repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times[3:]) * 1e3


def training_step(model: Any, x: Any, y: Any) -> Callable[[], None]:
    x, y = tensor(x), tensor(y)
    if is_torch:
        if x.ndim == 4:
            model, x = model.to(memory_format=framework.channels_last), x.to(memory_format=framework.channels_last)
        if WORKERS > 1:
            options = {"gradient_as_bucket_view": True, "broadcast_buffers": False}
            model = framework.nn.parallel.DistributedDataParallel(model, **options)
        optimizer = framework.optim.AdamW(model.parameters(), 1e-4, fused=True)
    else:
        model = framework.DataParallel(model) if WORKERS > 1 else model
        optimizer = framework.optimizer.AdamW(1e-4, parameters=model.parameters())

    def step() -> None:
        framework.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.zero_grad() if is_torch else optimizer.clear_grad()

    return step


def measure(name: str, rank: int) -> float:
    if name in NAMES:
        repeats = {"tiny": 300, "gpt": 5, "resnet": 7}.get(name, 15)
        return milliseconds(training_step(*getattr(Workloads(framework, rank), name)()), repeats)
    if name in MESSAGES:
        message = tensor(np.zeros(MESSAGES[name] // 4, "float32"))
        return milliseconds(lambda: framework.distributed.all_reduce(message), 100 if MESSAGES[name] <= 2**20 else 5)
    square = tensor(np.ones((1024, 1024), "float32"))
    return 2 * 1024**3 / milliseconds(lambda: square @ square, 7) / 1e6


def main() -> None:
    if WORKERS > 1:
        framework.distributed.init_process_group("gloo") if is_torch else framework.distributed.init_parallel_env()
    rank = framework.distributed.get_rank() if WORKERS > 1 else 0
    results = {name: measure(name, rank) for name in sys.argv[2:]}
    if rank == 0:
        print("results", json.dumps(results))


main()

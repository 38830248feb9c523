"""The parts of the benchmark that stand beside PyTorch."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from reporting import chart, show, times
from sides import ENGINE, Side, all_running, environment, running, speed_up, take_turns, typical
from workloads import FAMILIES, MAIN, OTHER

from benchmarks.sweep.comparison import sweep
from dist_engine import amp
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data import fashion_mnist

MESSAGES = {"4 KB": 2**12, "1 MB": 2**20, "25 MB": 25 * 2**20, "100 MB": 100 * 2**20}
BACKEND_NAMES = {"mpi": "MPI", "ray": "Ray"}
SGEMM_SIDE = 1024
IN_JAX = ("tiny", "mlp", "lstm", "field")


class Comparison(NamedTuple):
    """For each task, PyTorch's milliseconds, ours and the speed-up. Also each side's largest worker, in megabytes."""

    theirs: list[float]
    ours: list[float]
    ratios: list[float]
    peaks: list[int]

    def rows(self) -> dict[str, list[Any]]:
        return {"PyTorch, ms": self.theirs, "dist-engine, ms": self.ours, "speed-up": times(self.ratios)}


def compare(tasks: dict[str, tuple], ours: Side, options: Namespace, **their_variables: str) -> Comparison:
    """Time one side beside its like in PyTorch."""
    theirs = ours._replace(runner=options.torch_python, variables=tuple(their_variables.items()))
    with all_running({"theirs": theirs, "ours": ours}) as sides:
        results = [take_turns(sides, task, options.rounds) for task in tasks.values()]
        peaks = [round(max(side.ask("peak megabytes"))) for side in sides.values()]
    milliseconds = ([typical(turns[label]) for turns in results] for label in sides)
    return Comparison(*milliseconds, [speed_up(turns["ours"], turns["theirs"]) for turns in results], peaks)


def show_by_task(title: str, tasks: Iterable[str], columns: dict[str, list[Any]]) -> None:
    show(title, columns, dict(zip(tasks, zip(*columns.values(), strict=True), strict=True)))


def steps_of(names: dict[str, tuple]) -> dict[str, tuple]:
    return {name: ("step", name) for name in names}


def steps(options: Namespace) -> None:
    sides = {"1 worker": Side("copies")}
    sides |= {f"2 workers, {BACKEND_NAMES[each]}": Side(each, 2) for each in options.backend}
    results = {label: compare(steps_of(FAMILIES), side, options) for label, side in sides.items()}
    columns = {
        label: [
            f"{theirs:.3g} / {ours:.3g} = **{ratio:.2f}x**" for theirs, ours, ratio in zip(*result[:3], strict=True)
        ]
        + ["{} / {}".format(*result.peaks)]
        for label, result in results.items()
    }
    show_by_task("PyTorch / dist-engine, ms", [*FAMILIES, "peak MB of a worker"], columns)
    if options.chart:
        options.chart.write_text(chart(list(FAMILIES), {label: result.ratios for label, result in results.items()}))


@contextmanager
def as_on_intel() -> Iterator[dict[str, str]]:
    """PyTorch's MKL keeps its fastest code for Intel's processors. These variables tell it that it runs on one."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/intel.so"
        source = "int mkl_serv_intel_cpu_true(void) { return 1; } int mkl_serv_intel_cpu(void) { return 1; }"
        subprocess.run(["cc", "-shared", "-o", library, "-xc", "-"], input=source, text=True, check=True)
        yield {"LD_PRELOAD": library}


def mkl(options: Namespace) -> None:
    if not shutil.which("cc"):
        print("\nThe part `mkl` needs a C compiler.", flush=True)
        return
    with as_on_intel() as variables:
        tasks = steps_of(FAMILIES) | {"sgemm": ("sgemm", SGEMM_SIDE)}
        show_by_task("2 workers, MPI", tasks, compare(tasks, Side("mpi", 2), options, **variables).rows())


def operators(options: Namespace) -> None:
    sweep(options.torch_python)


def shapes(options: Namespace) -> None:
    show_by_task("2 workers, MPI", OTHER, compare(steps_of(OTHER), Side("mpi", 2), options).rows())


def jax(options: Namespace) -> None:
    if options.jax_python is None:
        print("\nGive --jax-python to time JAX.", flush=True)
        return
    sides = {"JAX": Side(options.jax_python, peer="jax"), "dist-engine": Side("copies")}
    with all_running(sides) as started:
        results = [take_turns(started, ("step", name), options.rounds) for name in IN_JAX]
    rows = {f"{label}, ms": [typical(turns[label]) for turns in results] for label in sides}
    show("1 worker", IN_JAX, rows | {"speed-up": times(speed_up(t["dist-engine"], t["JAX"]) for t in results)})


def bfloat16(options: Namespace) -> None:
    """Both libraries with and without their mixed precision."""
    if not amp.is_bfloat16_supported():
        print("\nThis processor has no bfloat16 instructions.", flush=True)
        return
    mixed = (("BENCHMARK_BFLOAT16", "1"),)
    sides = {
        "PyTorch, float32": Side(options.torch_python, 2),
        "PyTorch, autocast": Side(options.torch_python, 2, variables=mixed),
        "float32": Side("mpi", 2),
        "bfloat16": Side("mpi", 2, variables=mixed),
    }
    with all_running(sides) as started:
        results = {name: take_turns(started, task, options.rounds) for name, task in steps_of(FAMILIES).items()}
    rows = {
        name: [
            *(typical(turns[label]) for label in sides),
            *times(speed_up(turns["bfloat16"], turns[peer]) for peer in ("float32", "PyTorch, autocast")),
        ]
        for name, turns in results.items()
    }
    show("2 workers, MPI", [*(f"{label}, ms" for label in sides), "over float32", "over autocast"], rows)


def threads(options: Namespace) -> None:
    show_by_task(
        "1 worker with 2 threads", FAMILIES, compare(steps_of(FAMILIES), Side("copies", threads=2), options).rows()
    )


def allreduce(options: Namespace) -> None:
    messages = {label: ("allreduce", size) for label, size in MESSAGES.items()}
    for backend in options.backend:
        show(f"Allreduce, {BACKEND_NAMES[backend]}", messages, compare(messages, Side(backend, 2), options).rows())


def sgemm(options: Namespace) -> None:
    with all_running({"PyTorch": Side(options.torch_python), "dist-engine": Side("copies")}) as sides:
        results = take_turns(sides, ("sgemm", SGEMM_SIDE), options.rounds)
    rates = [2 * SGEMM_SIDE**3 / typical(turns) / 1e6 for turns in results.values()]
    show(f"sgemm of size {SGEMM_SIDE}", results, {"GFLOP/s": rates})


def scaling(options: Namespace) -> None:
    others = {"1 worker, 2 threads": Side("copies", threads=2), "2 independent copies": Side("copies", 2)}
    others["2 workers"] = Side("mpi", 2)
    with all_running({"one": Side("copies"), **others}) as sides:
        results = [take_turns(sides, task, options.rounds) for task in steps_of(MAIN).values()]
    rows = {
        label: times(side.workers * speed_up(turns[label], turns["one"]) for turns in results)
        for label, side in others.items()
    }
    rows["2 workers, of the copies"] = [f"{speed_up(t['2 workers'], t['2 independent copies']):.0%}" for t in results]
    show("Samples a second, over 1 worker's", MAIN, rows)


def cores(options: Namespace) -> None:
    """1, 2, 4 and more workers, up to one for each core."""
    counts = [2**power for power in range(len(os.sched_getaffinity(0)).bit_length())]
    sides = {f"ours {count}": Side("mpi", count) for count in counts}
    sides |= {f"theirs {count}": Side(options.torch_python, count) for count in counts}
    sides["copies"] = Side("copies", counts[-1])
    with all_running(sides) as started:
        results = [take_turns(started, task, options.rounds) for task in steps_of(MAIN).values()]
    for label, side in (("PyTorch", "theirs"), ("dist-engine", "ours")):
        show(f"{label}, ms", MAIN, {n: [typical(turns[f"{side} {n}"]) for turns in results] for n in counts})
    ratios = {n: times(speed_up(t[f"ours {n}"], t[f"theirs {n}"]) for t in results) for n in counts}
    show("Speed-up over PyTorch", MAIN, ratios)
    gains = {n: times(n * speed_up(t[f"ours {n}"], t["ours 1"]) for t in results) for n in counts[1:]}
    copies = times(counts[-1] * speed_up(t["copies"], t["ours 1"]) for t in results)
    show("Samples a second, over 1 worker's", MAIN, {**gains, f"{counts[-1]} independent copies": copies})


def gpu(options: Namespace) -> None:
    """It needs an NVIDIA GPU, with CuPy in this Python and a CUDA build of torch in the other."""
    on_gpu = (("BENCHMARK_GPU", "1"),)
    sides = {
        "PyTorch, GPU": Side(options.torch_python, variables=on_gpu),
        "dist-engine, GPU": Side("copies", variables=on_gpu),
    }
    sides["dist-engine, one core"] = Side("copies")
    with all_running(sides) as started:
        results = [take_turns(started, task, options.rounds) for task in steps_of(MAIN).values()]
    rows = {f"{label}, ms": [typical(turns[label]) for turns in results] for label in sides}
    rows["speed-up over PyTorch"] = times(
        speed_up(turns["dist-engine, GPU"], turns["PyTorch, GPU"]) for turns in results
    )
    show("1 worker", MAIN, rows)


def sharding(options: Namespace) -> None:
    with all_running(
        {"whole": Side("mpi", 2), "sharded": Side("mpi", 2, variables=(("BENCHMARK_SHARDED", "1"),))}
    ) as sides:
        results = [take_turns(sides, task, options.rounds) for task in steps_of(MAIN).values()]
    show("2 workers", MAIN, {"speed-up from sharding": times(speed_up(t["sharded"], t["whole"]) for t in results)})


def profiles(options: Namespace) -> None:
    with running(Side("mpi", 2)) as side:
        for name, count in (("tiny", 1000), ("mlp", 100), ("gpt", 10), ("field", 50)):
            print(f"\n{name} on 2 workers. {side.ask('profile', name, count)[0]}", flush=True)


def fashion(options: Namespace) -> None:
    folder, arrays = fashion_mnist.FashionMnist().folder(Communicator.alone()), {}
    for prefix, part in (("", "train"), ("test_", "t10k")):
        split = fashion_mnist.read_split(folder, part)
        images, labels = split.batch(np.arange(len(split)))
        arrays |= {f"{prefix}x": images, f"{prefix}y": labels}
    sides = {"PyTorch": Side(options.torch_python, 2), "dist-engine": Side("mpi", 2)}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file, all_running(sides) as started:
        np.savez(file.name, **arrays)
        seeds = [
            {label: side.ask("time to goal", file.name, seed)[0] for label, side in started.items()}
            for seed in range(3)
        ]
    rows = {label: ["{:.1f} s, {} steps".format(*results[label]) for results in seeds] for label in sides}
    show("To 0.91 on Fashion-MNIST, 2 workers", [f"seed {seed}" for seed in range(3)], rows)


def seconds_to_run(*command: str, **variables: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, env=environment() | variables, cwd=Path(__file__).parent, check=True, capture_output=True)
    return time.perf_counter() - started


def start(options: Namespace) -> None:
    pythons = {"torch": options.torch_python, "dist_engine": sys.executable}
    imports = [
        statistics.median(seconds_to_run(python, "-c", f"import {name}") for _ in range(5))
        for name, python in pythons.items()
    ]
    show("Seconds", pythons, {"to start Python and import": imports})
    rows: dict[str, list[float]] = {"with an empty cache": [], "with a full one": []}
    for name in FAMILIES:
        program = (
            "import dist_engine as de, training, workloads\n"
            f"model, *batch = workloads.named({name!r}, de, 0)\n"
            "training.Training(de, model, 1).step(*map(de.to_tensor, batch))"
        )
        with tempfile.TemporaryDirectory() as cache:
            for row in rows.values():
                row.append(seconds_to_run(sys.executable, "-c", program, NUMBA_CACHE_DIR=cache))
    show_by_task("Seconds to the end of the first step", FAMILIES, rows)


def trainer(options: Namespace) -> None:
    print(flush=True)
    script = Path(__file__).parents[1] / "trainer_cost.py"
    subprocess.run([ENGINE, "run", "--workers", "2", script], env=environment(), check=True)

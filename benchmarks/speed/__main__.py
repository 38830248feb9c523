"""Step and allreduce times beside PyTorch DDP on gloo, in alternating rounds with one thread a worker.

python benchmarks/speed --torch-python PATH [--backend mpi --backend ray] [--rounds 3] [NAME ...]
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from workloads import NAMES

WORKER = str(Path(__file__).with_name("worker.py"))
MESSAGES = ("4 KB", "1 MB", "25 MB", "100 MB")
Results = dict[str, float]


def results_of(commands: list[tuple[list[str], dict[str, str]]], workers: int) -> Results:
    # These two pin an older BLAS kernel than NumPy would choose.
    environment = {
        key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    environment |= {"BENCHMARK_WORKERS": str(workers), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(command, env=environment | extra, **streams) for command, extra in commands]
    output = "".join(process.communicate()[0] for process in processes)
    if any(process.returncode for process in processes):
        sys.exit(output)
    return json.loads(output.partition("results ")[2].splitlines()[0])


def with_torch(python: str, workers: int, names: list[str]) -> Results:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(unused.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [meeting | {"RANK": str(rank), "WORLD_SIZE": str(workers)} for rank in range(workers)]
    return results_of([([python, WORKER, "torch", *names], variables) for variables in ranks], workers)


def with_engine(backend: str, workers: int, names: list[str]) -> Results:
    launcher = [
        str(Path(sys.executable).with_name("dist-engine")),
        "run",
        "--workers",
        str(workers),
        "--backend",
        backend,
    ]
    return results_of([([*launcher, WORKER, "dist_engine", *names], {})], workers)


def compare(options: argparse.Namespace, workers: int, backends: list[str], names: list[str]) -> None:
    rounds: dict[str, list[Results]] = defaultdict(list)
    for _ in range(options.rounds):
        rounds["PyTorch"].append(with_torch(options.torch_python, workers, names))
        for backend in backends:
            rounds[backend].append(with_engine(backend, workers, names))
    print(f"\n| {workers} worker(s) | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for side, results in rounds.items():
        print(f"| {side} | {' | '.join(f'{statistics.median(r[name] for r in results):.3g}' for name in names)} |")
    for backend in backends:
        pairs = list(zip(rounds["PyTorch"], rounds[backend], strict=True))
        ratios = {name: statistics.median(peer[name] / ours[name] for peer, ours in pairs) for name in names}
        cells = (f"{1 / ratio if name == 'sgemm' else ratio:.2f}x" for name, ratio in ratios.items())
        print(f"| speed-up, {backend} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*NAMES, *MESSAGES, "sgemm"])
    parser.add_argument("--torch-python", required=True, help="a Python that has torch")
    parser.add_argument("--backend", action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if alone := [name for name in options.names if name not in MESSAGES]:
        compare(options, 1, ["mpi"], alone)
    if together := [name for name in options.names if name != "sgemm"]:
        compare(options, 2, options.backend or ["mpi"], together)


main()

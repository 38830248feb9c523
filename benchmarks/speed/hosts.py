"""The parts of the benchmark that run between imitated hosts."""

import functools
import json
import shutil
import statistics
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path

from comparisons import as_on_intel
from reporting import show, times
from sides import ENGINE, Running, Side, Turns, all_running, environment, speed_up, take_turns, typical

from benchmarks.imitated_hosts import Hosts, can_imitate

MODELS = ("tiny", "mlp", "cnn", "gpt")
RATES = {"10 Gbit/s": 10_000, "1 Gbit/s": 1000, "100 Mbit/s": 100}
LARGE_BYTES = 25 * 2**20
COUNTED_STEPS = 4
SEEDS = range(3)
Part = Callable[[Namespace], None]


def needs_root(part: Part) -> Part:
    @functools.wraps(part)
    def checked(options: Namespace) -> None:
        if can_imitate() and shutil.which("cc"):
            part(options)
        else:
            print(f"\nThe part `{part.__name__}` needs root, iproute2 and a C compiler.", flush=True)

    return checked


def pair(runner: str, hosts: Hosts, **variables: str) -> Side:
    return Side(runner, 2, variables=tuple(variables.items()), hosts=hosts)


def steps_at(
    rate: str, hosts: Hosts, sides: Mapping[str, Running], names: tuple[str, ...], rounds: int
) -> list[dict[str, Turns]]:
    hosts.limit(RATES[rate])
    return [take_turns(sides, ("step", name), rounds) for name in names]


def milliseconds(results: list[dict[str, Turns]]) -> dict[str, list[float]]:
    return {f"{label}, ms": [typical(turns[label]) for turns in results] for label in results[0]}


def ratios(results: list[dict[str, Turns]], side: str, peer: str) -> dict[str, list[str]]:
    return {f"{side} over {peer}": times(speed_up(turns[side], turns[peer]) for turns in results)}


def bytes_a_step(hosts: Hosts, side: Running, name: str) -> float:
    """That one host sends. A difference leaves out the warm-up, and the median what a run sends only once."""

    def count(repeats: int) -> int:
        before = hosts.bytes_sent()
        side.milliseconds(("step", name), repeats)
        return hosts.bytes_sent() - before

    count(1)
    differences = [count(1 + COUNTED_STEPS) - count(1) for _ in range(3)]
    return statistics.median(differences) / COUNTED_STEPS / len(hosts.addresses)


@needs_root
def hosts(options: Namespace) -> None:
    """Exact gradients, with one worker on each of two hosts."""
    with Hosts() as two, as_on_intel() as intel:
        peers = {
            "PyTorch": pair(options.torch_python, two),
            "PyTorch with MKL at full speed": pair(options.torch_python, two, **intel),
        }
        sides = peers | {"MPI": pair("mpi", two), "Ray": pair("ray", two, **two.start_ray(cpus=1))}
        with all_running(sides) as started:
            for rate in ("10 Gbit/s", "1 Gbit/s"):
                results = steps_at(rate, two, started, MODELS, options.rounds)
                rows = milliseconds(results)
                for side, peer in (*(("MPI", peer) for peer in peers), ("Ray", "MPI")):
                    rows |= ratios(results, side, peer)
                show(rate, MODELS, rows)
            shares = {}
            for rate in ("10 Gbit/s", "1 Gbit/s"):
                two.limit(RATES[rate])
                turns = take_turns(started, ("allreduce", LARGE_BYTES), options.rounds)
                shares[rate] = [f"{LARGE_BYTES * 8e-3 / typical(each) / RATES[rate]:.1%}" for each in turns.values()]
            show("An allreduce of 25 MB, as a share of the rate", sides, shares)


@needs_root
def overlap(options: Namespace) -> None:
    """Our defaults beside the other choices."""
    with Hosts() as two:
        sides = {"defaults": pair("mpi", two), "no overlap": pair("mpi", two, BENCHMARK_OVERLAP="")}
        sides["overlap always"] = pair("mpi", two, BENCHMARK_OVERLAP="1")
        sides |= {f"buckets of {size} MB": pair("mpi", two, BENCHMARK_BUCKET_MB=str(size)) for size in (4, 16)}
        with all_running(sides) as started:
            names = MODELS[1:]
            results = [each for rate in list(RATES)[:2] for each in steps_at(rate, two, started, names, options.rounds)]
    rows = {label: times(speed_up(turns[label], turns["defaults"]) for turns in results) for label in list(sides)[1:]}
    show("Speed over the defaults'", [f"{name}, {rate}" for rate in list(RATES)[:2] for name in names], rows)


@needs_root
def wires(options: Namespace) -> None:
    """`mlp` with each wire, beside PyTorch with exact gradients and with PowerSGD of the same rank."""
    with Hosts() as two:
        sides = {"PyTorch": pair(options.torch_python, two)}
        sides["PyTorch's PowerSGD"] = pair(options.torch_python, two, BENCHMARK_WIRE="low_rank")
        sides |= {wire: pair("mpi", two, BENCHMARK_WIRE=wire) for wire in ("exact", "bfloat16", "low_rank")}
        with all_running(sides) as started:
            sent = {label: bytes_a_step(two, side, "mlp") for label, side in started.items()}
            results = [each for rate in RATES for each in steps_at(rate, two, started, ("mlp",), options.rounds)]
    rows = {
        label: [*row, each / 1e3]
        for (label, row), each in zip(milliseconds(results).items(), sent.values(), strict=True)
    }
    for side, peer in (("bfloat16", "exact"), ("low_rank", "PyTorch"), ("low_rank", "PyTorch's PowerSGD")):
        rows |= {
            label: [*row, f"{sent[peer] / sent[side]:.3g}x fewer"] for label, row in ratios(results, side, peer).items()
        }
    show("mlp", [*RATES, "KB a step"], rows)


@needs_root
def cable(options: Namespace) -> None:
    """What the cable carries with one and with two ranks on each host."""
    ways = {wire: {"BENCHMARK_WIRE": wire} for wire in ("exact", "bfloat16", "low_rank")}
    ways["sharded"] = {"BENCHMARK_SHARDED": "1"}
    rows: dict[str, list[str]] = {"1 rank a host": [], "2 ranks a host": []}
    with Hosts() as two:
        two.limit(RATES["1 Gbit/s"])
        for variables in ways.values():
            side = pair("mpi", two, **variables)
            with all_running(dict(zip(rows, (side, side._replace(workers=4)), strict=True))) as started:
                for label, row in rows.items():
                    row.append(f"{bytes_a_step(two, started[label], 'mlp') / 1e3:,.0f}")
    show("KB that a host sends in a step of mlp", ways, rows)


@needs_root
def identical(options: Namespace) -> None:
    """A reproducible run of 32 ranks on 4 hosts, beside one worker's."""
    settings = ["digits", "model.hidden=[512,512]", "model.dropout=0.1", "train.reproducible=true", "train.epochs=3"]
    settings += ["train.batch_size=160", "train.micro_batch_size=4"]
    with Hosts(4) as four, tempfile.TemporaryDirectory() as folder:
        four.limit(RATES["1 Gbit/s"])
        mpirun = four.mpirun(",".join(f"{name}:8" for name in four.addresses))
        launchers = {"one": [], "many": [*mpirun, "-n", 32]}
        for name, launcher in launchers.items():
            command = four.on("alpha", *launcher, ENGINE, "train", *settings, f"output={folder}/{name}")
            subprocess.run(command, env=environment(), check=True, stdout=subprocess.DEVNULL, timeout=1800)
        summary = json.loads(Path(folder, "many/summary.json").read_text())
        one, many = (Path(folder, name, "model.safetensors").read_bytes() for name in launchers)
        row = summary["workers"], summary["steps"], four.bytes_sent() / 1e6, "yes" if one == many else "NO"
    show("Reproducible mode", ["workers", "steps", "MB on the cables", "one worker's bytes"], {"4 hosts": row})


def final_accuracy(config: str, seed: int, wire: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = f"seed={seed}", f"distributed.wire={wire}", f"output={folder}/run"
        command = ENGINE, "train", config, *settings, "--workers", "2"
        subprocess.run(command, env=environment(), check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "run/summary.json").read_text())["valid"]["accuracy"]


def accuracy(options: Namespace) -> None:
    """What low-rank gradients cost. It runs on one host, as the link changes no result."""
    for config in ("fashion_mlp", "fashion_cnn"):
        rows = {wire: [final_accuracy(config, seed, wire) for seed in SEEDS] for wire in ("exact", "low_rank")}
        cells = {wire: [f"{each:.4f}" for each in (*row, statistics.mean(row))] for wire, row in rows.items()}
        show(config, [*(f"seed {seed}" for seed in SEEDS), "mean"], cells)

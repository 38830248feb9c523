"""Every speed figure of docs/performance.md, beside PyTorch's. Nothing else should be running.

python benchmarks/speed --torch-python PATH [PART ...]
"""

import argparse
from pathlib import Path

import comparisons
import hosts
from machine import machine
from projection import projection

NAMES = "steps sgemm mkl shapes jax operators bfloat16 fashion allreduce scaling cores threads sharding start trainer"
NAMES += " profiles gpu"
PARTS = {name: getattr(comparisons, name) for name in NAMES.split()}
PARTS |= {name: getattr(hosts, name) for name in ("hosts", "overlap", "wires", "cable", "identical", "accuracy")}
PARTS["projection"] = projection


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all but gpu by default")
    parser.add_argument("--torch-python", required=True, help="a Python that has torch")
    parser.add_argument("--jax-python", help="a Python that has jax and optax")
    parser.add_argument("--backend", nargs=1, choices=["mpi", "ray"], default=["mpi", "ray"], help="both by default")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the steps' speed-ups in")
    parser.add_argument("--workers-per-host", type=int, default=32, help="for the projection")
    parser.add_argument("--latency", type=float, default=50, help="microseconds between hosts, for the projection")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    print(machine(options.torch_python), flush=True)
    for name in options.parts or [name for name in PARTS if name != "gpu"]:
        PARTS[name](options)


main()

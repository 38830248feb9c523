"""The processor and the libraries that figures come from."""

import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

from dist_engine_ops.loops import processor


def machine(torch_python: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    features = [processor.TARGET[1] if processor.TARGET else "unknown to LLVM"]
    features += ["AVX-512"] * processor.AVX512 + ["bfloat16"] * processor.BFLOAT16
    torch = subprocess.check_output([torch_python, "-c", "import torch; print(torch.__version__)"], text=True).strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {name} ({', '.join(features)}). Python {platform.python_version()}, "
        f"NumPy {version('numpy')}, Numba {version('numba')}, PyTorch {torch}."
    )

"""Whether the workers' hosts round alike."""

import os
import platform
from typing import Any

import numpy as np
import threadpoolctl

from dist_engine.comm.communicator import Communicator
from dist_engine_ops import loops
from dist_engine_ops.core import threads


def arithmetic() -> dict[str, Any]:
    """What decides how this process rounds, by the words for it in a message."""
    blas = [library for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]
    return {
        "BLAS": sorted(f"{library['version']} {library.get('architecture')}" for library in blas),
        "processor": loops.processor.TARGET,
        "NumPy": (np.__version__, np.show_config("dicts").get("SIMD Extensions")),
        "C library": (platform.libc_ver(), os.environ.get("GLIBC_TUNABLES")),
        "number of threads": threads.count(),
    }


def unlike_arithmetic(group: Communicator) -> str | None:
    """A collective. Says which rank may round otherwise than rank 0, if any may."""
    everyone = group.all_gather_object(arithmetic())
    for rank, theirs in enumerate(everyone):
        if unlike := [name for name, value in theirs.items() if value != everyone[0][name]]:
            return f"rank {rank} differs from rank 0 in its {' and '.join(unlike)}"
    return None

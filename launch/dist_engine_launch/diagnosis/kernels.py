"""The doctor's check of the compiled kernels and their cache."""

import os
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO

import numpy as np

from dist_engine.base.messages import counted
from dist_engine_launch.diagnosis.findings import Finding, Verdict
from dist_engine_ops import loops
from dist_engine_ops.nn.updates import sgd_update

SUBJECT = "Numba cache"


def check_numba_cache() -> Finding:
    try:
        import numba  # A broken install of it is a finding too.

        with redirect_stderr(StringIO()):  # Its warnings go into the finding.
            problems = list(cache_problems())  # First, as running a kernel mends its entry.
            (value,) = sgd_update(np.ones(1, np.float32), np.ones(1, np.float32), rate=0.25, l2=0.0)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return Finding(Verdict.FAIL, SUBJECT, f"no kernel can run ({type(error).__name__}: {cause})")
    if value != 0.75:
        return Finding(Verdict.FAIL, SUBJECT, f"a kernel computed {value} for 0.75. Install Numba again")
    problems += [message for topic, message in loops.notices.warned.items() if topic != "damage"]
    if problems:
        return Finding(Verdict.WARN, SUBJECT, "; ".join(problems))
    folder = loops.cache.folders().writable
    compiled = counted(len(loops.cache.entries_in(folder)), "loop")
    return Finding(Verdict.OK, SUBJECT, f"Numba {numba.__version__}, {compiled} compiled in {folder}")


def cache_problems() -> Iterator[str]:
    folders = loops.cache.folders()
    refusals = [f"{folder} ({cause})" for folder, cause in folders.unwritable.items()]
    if folders.writable is None:
        yield f"cannot write to {' or '.join(refusals)}, so every run compiles what they lack. Set NUMBA_CACHE_DIR"
    elif refusals and os.environ.get("NUMBA_CACHE_DIR"):
        yield f"cannot write to NUMBA_CACHE_DIR's {refusals[0]}, so kernels go to {folders.writable}"
    for folder in folders.searched:
        if damaged := sum(not loops.cache_files.is_sound(path) for path in loops.cache.entries_in(folder)):
            yield f"{counted(damaged, 'damaged or unreadable file')} in {folder}, which a run will compile again"

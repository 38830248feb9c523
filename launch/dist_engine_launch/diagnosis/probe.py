"""The program of the doctor's 2-rank job."""

import sys

import numpy as np

from dist_engine.base.errors import InputError, RunError
from dist_engine.base.libc import die_with_parent
from dist_engine.comm.job.world import world
from dist_engine_launch.worker import as_rank

RANKS = 2
ELEMENTS = 2**18
JOINED = "joined with "
SUMMED = "the sum is right"


def probe() -> int:
    group = world()
    if group.size != RANKS:
        raise InputError("its processes cannot tell that they were started together. Use MPICH's or Open MPI's mpirun.")
    print(f"{JOINED}{group.backend}")
    values = np.arange(ELEMENTS, dtype=np.float32)
    total = values * (group.rank + 1)
    group.all_reduce(total)
    if not all(group.all_gather_object(np.array_equal(total, 3 * values))):
        raise RunError("the sum is wrong")
    print(SUMMED)
    return 0


if __name__ == "__main__":
    die_with_parent()
    sys.exit(as_rank(probe))

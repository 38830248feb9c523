"""What the environment says about the launcher, if any, that started this process."""

import os
from typing import NamedTuple

SUPERVISED = "DIST_ENGINE_SUPERVISED"  # Set by our own launcher for its workers.
TERMINAL_WIDTH = "DIST_ENGINE_TERMINAL_WIDTH"  # Likewise, if its output goes to a terminal.
LIBRARY = "MPI4PY_LIBMPI"
OPEN_MPI_LIBRARY = "libmpi.so.40"


class OutsideLauncher(NamedTuple):
    name: str
    size_variable: str
    rank_variable: str
    remedy: str

    @property
    def size(self) -> int:
        return int(os.environ[self.size_variable])

    @property
    def rank(self) -> int:
        return int(os.environ.get(self.rank_variable, 0))


OPEN_MPI = OutsideLauncher(
    "Open MPI's mpirun",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK",
    f"set {LIBRARY} to the {OPEN_MPI_LIBRARY} that belongs to this mpirun",
)
MPICH = OutsideLauncher(
    "an MPICH-style launcher",
    "PMI_SIZE",
    "PMI_RANK",
    f"unset {LIBRARY} to use the mpich package's library, or start the job with the loaded library's own mpirun",
)
# A step's task count, not SLURM_NTASKS: that one is also set for plain `python` in a batch script.
SLURM = OutsideLauncher(
    "srun",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_PROCID",
    f"use `srun --mpi=pmi2`, or set {LIBRARY} to the site's MPI library and pass the --mpi option that it needs",
)


def outside_launcher() -> OutsideLauncher | None:
    """What started this process as one of several."""
    # Launchers nest. An mpirun runs under srun, never the other way round, and ours may run under a one-rank mpirun.
    present = [launcher for launcher in (OPEN_MPI, MPICH) if launcher.size_variable in os.environ]
    if not present and SLURM.size_variable in os.environ and "SLURM_PTY_PORT" not in os.environ:  # That is a shell.
        present = [SLURM]
    return next((launcher for launcher in present if launcher.size > 1), None)

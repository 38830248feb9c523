"""What the environment says about the launcher, if any, that started this process."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from dist_engine.base.process_table import process_info

SUPERVISED = "DIST_ENGINE_SUPERVISED"  # Set by our own launcher for its workers.
TERMINAL_WIDTH = "DIST_ENGINE_TERMINAL_WIDTH"  # Likewise, if its output goes to a terminal.
JOINED = "DIST_ENGINE_JOINED"  # Set by a rank for the processes that it starts, which inherit the launcher's variables.
LIBRARY = "MPI4PY_LIBMPI"
OPEN_MPI_LIBRARY = "libmpi.so.40"
SITES_LIBRARY = f"set {LIBRARY} to the MPI library that belongs to that launcher"


class OutsideLauncher(NamedTuple):
    name: str
    size_variable: str | None  # None if it does not say how many it has started.
    rank_variable: str
    remedy: str = SITES_LIBRARY

    @property
    def is_present(self) -> bool:
        return os.environ.get(self.size_variable or self.rank_variable, "").isdecimal()

    @property
    def size(self) -> int | None:
        return int(os.environ[self.size_variable]) if self.size_variable else None

    @property
    def least_size(self) -> int:
        on_this_host = [int(value) for name in LOCAL_SIZES if (value := os.environ.get(name, "")).isdecimal()]
        return self.size or max([self.rank + 1, *on_this_host])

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
MPICH_BY_PORT = OutsideLauncher(MPICH.name, None, "PMI_ID", MPICH.remedy)
# A step's task count, not SLURM_NTASKS: that one is also set for plain `python` in a batch script.
SLURM = OutsideLauncher(
    "srun",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_PROCID",
    f"use `srun --mpi=pmi2`, or set {LIBRARY} to the site's MPI library and pass the --mpi option that it needs",
)
NESTING = (
    OutsideLauncher("mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    OutsideLauncher("jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"),
    OutsideLauncher("Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK"),
)
OTHERS = (
    OutsideLauncher("Cray's PALS", None, "PALS_RANKID"),
    OutsideLauncher("aprun", None, "ALPS_APP_PE"),
    OutsideLauncher("a PMIx launcher", None, "PMIX_RANK"),
)
TORCHRUN = OutsideLauncher(
    "torchrun or the like", "WORLD_SIZE", "RANK", "start one process with --workers N, or use mpirun or srun"
)
LOCAL_SIZES = ("MPI_LOCALNRANKS", "PALS_LOCAL_SIZE", "PMIX_LOCAL_SIZE", "PMIX_SIZE")


def in_shell_of_job() -> bool:
    """Whether this is a command of a batch script, or was typed into the shell of `srun --pty` or `salloc`.

    Slurm's task count is then about that shell, or was inherited from one. The tasks of an srun that is typed into a
    shell inherit SLURM_PTY_PORT too, but have no terminal.
    """
    is_interactive = "SLURM_PTY_PORT" in os.environ
    if "SLURM_TASK_PID" not in os.environ:
        return is_interactive and "PMIX_RANK" not in os.environ and "PMI_RANK" not in os.environ
    if (task := process_info(os.environ["SLURM_TASK_PID"])) is None:  # A container may hide it.
        return is_interactive and (own := process_info("self")) is not None and own.terminal != 0
    with contextlib.suppress(OSError):
        if re.search(rb"^slurmstepd: \[.*\.batch\]", Path(f"/proc/{task.parent}/cmdline").read_bytes()):
            return True
    return is_interactive and task.terminal != 0 and task.group != os.getpgrp()  # A shell gives each command a group.


def started_by_mpirun() -> bool:
    """Slurm's own plugins set the variables of PMI, PMIx and PALS too, but none of these."""
    return "MPI_LOCALNRANKS" in os.environ or any(each.is_present for each in (OPEN_MPI, *NESTING))


def started_by_srun() -> bool:
    """And not by an mpirun that runs under srun."""
    return SLURM.is_present and not started_by_mpirun() and not in_shell_of_job()


def innermost_launcher() -> OutsideLauncher | None:
    """Launchers nest. An mpirun runs under srun, never the other way round, and ours may run under a lone task."""
    if started_by_srun():
        return SLURM
    if SLURM.is_present and not started_by_mpirun():
        return None  # Any other variables are those of the shell's own step.
    return next((each for each in (OPEN_MPI, MPICH, MPICH_BY_PORT, *NESTING, *OTHERS) if each.is_present), None)


def place_in_job() -> str:
    launcher = innermost_launcher()
    return "" if launcher is None else f"{launcher.rank} of {launcher.size}, {os.environ.get('SLURM_STEP_ID')}"


def outside_launcher() -> OutsideLauncher | None:
    """What started this process as one of several, or may have."""
    if (joined := os.environ.get(JOINED)) is not None:
        pid, _, place = joined.partition(" ")
        if place == place_in_job() and pid != str(os.getpid()):
            return None
    launcher = innermost_launcher()
    if launcher is not None and launcher.size != 1:
        return launcher
    return TORCHRUN if TORCHRUN.is_present and TORCHRUN.size != 1 and {"RANK", "MASTER_ADDR"} <= {*os.environ} else None


def note_joined() -> None:
    os.environ[JOINED] = f"{os.getpid()} {place_in_job()}"


def terminal_width() -> int | None:
    """A worker's own output says nothing: MPICH makes it a pipe, and Open MPI a terminal, wherever it ends up."""
    if TERMINAL_WIDTH in os.environ:
        return int(os.environ[TERMINAL_WIDTH])
    return os.get_terminal_size().columns or 80 if outside_launcher() is None and sys.stdout.isatty() else None

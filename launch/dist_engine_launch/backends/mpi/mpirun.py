"""The mpirun that `--workers` uses, and the environment that it needs."""

import importlib.metadata
import os
import shlex
import shutil
import sys

from dist_engine.base.errors import InputError
from dist_engine.comm.job import launchers

MPIRUN = "DIST_ENGINE_MPIRUN"
HOST_OPTIONS = {"H", "f", "host", "hosts", "hostlist", "hostfile", "machinefile", "machine"}
# Open MPI 4 and 5 would pin each rank to one core, refuse more ranks than cores, and spin. Others ignore these.
OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# In an allocation an mpirun starts its ranks through srun, which waits for ever for CPUs that our own step holds.
WITHOUT_SRUN = {
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_RMK": "user",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
    **{f"{prefix}_MCA_{framework}": "^slurm" for prefix in ("OMPI", "PRTE") for framework in ("plm", "ras")},
}
BESIDE_OUR_STEP = {"SLURM_OVERLAP": "1", "SLURM_WHOLE": "1"}
# A lone task has these from its own launcher. Our ranks would join its job of one.
OUTER_LAUNCHERS = ("PMI_", "PMIX_", "PALS_", "OMPI_COMM_WORLD_", "MPI_LOCAL", "HYDI_", launchers.JOINED)
OUTER_SETTINGS = ("PMIX_MCA_",)


def mpirun() -> list[str]:
    """The site's if the user names it. Else the mpich package's, which need not be on PATH, and matches its library."""
    if chosen := shlex.split(os.environ.get(MPIRUN, "")):
        if shutil.which(chosen[0]) is None:
            raise InputError(f"{MPIRUN} names {chosen[0]}, and there is no such program")
        return chosen
    for distribution in importlib.metadata.distributions(name="mpich"):
        for file in distribution.files or ():
            if file.name == "mpirun":
                return [os.path.normpath(file.locate())]
    raise InputError(f"the mpich package is not installed. Install it, or set {MPIRUN} to the site's mpirun.")


def without_hosts(command: list[str]) -> list[str]:
    kept = []
    words = iter(command)
    for word in words:
        if word.startswith("-") and word.lstrip("-").partition("=")[0] in HOST_OPTIONS:
            if "=" not in word:
                next(words, None)
        else:
            kept.append(word)
    return kept


def names_hosts() -> bool:
    chosen = shlex.split(os.environ.get(MPIRUN, ""))
    return without_hosts(chosen) != chosen


def slurm_defaults() -> dict[str, str]:
    """A task of srun keeps its workers on its own CPUs. From a shell or a batch script they use the allocation."""
    if "SLURM_JOB_ID" not in os.environ:
        return {}
    on_only_node = "SLURMD_NODENAME" in os.environ and os.environ.get("SLURM_JOB_NUM_NODES") == "1"
    if (launchers.started_by_srun() or on_only_node) and not names_hosts():
        return WITHOUT_SRUN | BESIDE_OUR_STEP
    return BESIDE_OUR_STEP


def worker_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(OUTER_SETTINGS) or not name.startswith(OUTER_LAUNCHERS)
    }
    environment = OPEN_MPI_DEFAULTS | slurm_defaults() | inherited | {launchers.SUPERVISED: "1"}
    environment.pop(launchers.SLURM.size_variable or "", None)
    if sys.stdout.isatty():
        environment[launchers.TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)
    return environment

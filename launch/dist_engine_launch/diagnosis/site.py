"""The doctor's checks of where a job will run: the working folder's file system, the network and Slurm."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from dist_engine.base.files import missing_features
from dist_engine_launch.diagnosis.findings import Finding, Verdict

LOCAL_BRIDGES = re.compile(r"docker|virbr|podman|lxcbr|lxdbr|cni|br-")  # Their address is the same on every host.
SLURM_SECONDS = 20
CONSEQUENCES = {
    "locks": "nothing keeps a second job out of a live run",
    "folder syncs": "a power cut may cost the newest checkpoint",
    "renames": "no checkpoint can be written",
}


def check_folder() -> Finding:
    """It only warns, as the config's `output` may lead elsewhere."""
    folder = Path.cwd()
    try:
        missing = missing_features(folder)
    except OSError as error:
        return Finding(Verdict.WARN, "folder", f"cannot write to {folder} ({error.strerror}). Set another output.")
    free = shutil.disk_usage(folder).free
    if missing:
        lacks = "; ".join(f"no {feature}, so {CONSEQUENCES[feature]}" for feature in missing)
        return Finding(Verdict.WARN, "folder", f"the file system of {folder} has {lacks}")
    return Finding(Verdict.OK, "folder", f"{folder} has locks, syncs and {free >> 20:,} MB free")


def check_network() -> Finding:
    names = [name for _, name in socket.if_nameindex()]
    is_chosen = any(re.fullmatch(r"OMPI_MCA_btl_tcp_if_(in|ex)clude", variable) for variable in os.environ)
    if (bridges := list(filter(LOCAL_BRIDGES.match, names))) and not is_chosen:
        remedy = f"Set OMPI_MCA_btl_tcp_if_exclude=lo,{','.join(bridges)}"
        return Finding(Verdict.WARN, "network", f"between hosts, Open MPI may wait for ever on {bridges[0]}. {remedy}")
    return Finding(Verdict.OK, "network", f"interfaces {', '.join(names)}")


def check_slurm() -> Iterator[Finding]:
    """Nothing where there is no Slurm. No job is submitted."""
    if (srun := shutil.which("srun")) is None:
        return
    try:
        asked = subprocess.run([srun, "--mpi=list"], capture_output=True, text=True, timeout=SLURM_SECONDS)
    except subprocess.TimeoutExpired:
        yield Finding(Verdict.WARN, "Slurm", f"srun gave no answer within {SLURM_SECONDS} s")
        return
    printed = asked.stdout + asked.stderr
    uses = {"pmi2": "--mpi=pmi2 with the packaged MPICH", "pmix": "--mpi=pmix with MPI4PY_LIBMPI set to the site's MPI"}
    ways = [use for name, use in uses.items() if re.search(rf"^(srun:)?\s*{name}\s*$", printed, re.MULTILINE)]
    if asked.returncode:
        yield Finding(Verdict.WARN, "Slurm", f"srun does not work here: {printed.strip().rpartition(chr(10))[2]}")
    elif not ways:
        yield Finding(Verdict.WARN, "Slurm", "srun has neither pmi2 nor pmix. In a job, use --workers N and no srun")
    elif shutil.which("scancel") is None:
        yield Finding(Verdict.WARN, "Slurm", "scancel is not on PATH, so a crashed rank's step waits for the timeout")
    else:
        yield Finding(Verdict.OK, "Slurm", f"pass srun {', or '.join(ways)}")

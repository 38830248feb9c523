"""The doctor's list of checks, and those of the host: BLAS, shared memory and MPI."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import threadpoolctl

from dist_engine.base.errors import InputError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.messages import counted
from dist_engine.comm.job import cores
from dist_engine.comm.job.launchers import outside_launcher
from dist_engine.comm.job.shm_cleaner import is_shm_cleaner
from dist_engine.distributed.environment import get_rank, init_parallel_env
from dist_engine_launch import processes
from dist_engine_launch.backends.mpi.mpirun import mpirun, names_hosts, worker_environment
from dist_engine_launch.diagnosis import probe
from dist_engine_launch.diagnosis.findings import Finding, Verdict
from dist_engine_launch.diagnosis.installation import check_packages, check_python, check_ray
from dist_engine_launch.diagnosis.kernels import check_numba_cache
from dist_engine_launch.diagnosis.link import check_link, measured_link
from dist_engine_launch.diagnosis.site import check_folder, check_network, check_slurm

SHARED_MEMORY = Path("/dev/shm")
BYTES_A_RANK = 2**20 + 2**16  # What MPICH maps there.
CORE_TYPE = "OPENBLAS_CORETYPE"
NATURAL_KERNEL = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['architecture'])"


class Trial(NamedTuple):
    library: str | None  # None if the ranks did not join.
    problem: str | None


def all_checks(timeout: float, workers: int | None, address: str | None) -> Iterator[Finding]:
    if (launcher := outside_launcher()) is not None:
        if workers or address:
            raise InputError(f"with --workers or --address, doctor starts its own job; run it without {launcher.name}")
        init_parallel_env(timeout=timeout)
        finding = measured_link()
        yield from [finding] if get_rank() == 0 else []
        return
    for check in (check_python, check_packages, check_blas, check_numba_cache, check_shared_memory, check_ray):
        yield check()
    yield from (check_folder(), check_network(), *check_slurm())
    yield from check_mpi(timeout)
    if workers or address or names_hosts():
        yield check_link(workers or probe.RANKS, address, timeout)


def check_blas() -> Finding:
    found = [library for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]
    if not found:
        return Finding(Verdict.WARN, "BLAS", "NumPy has none whose threads can be set. Install NumPy's own wheel.")
    own = os.sched_getaffinity(0)
    kernel = found[0].get("architecture")
    allowed = cores.fair_share(own, [own], cores.quota())
    threads = cores.users_setting() or cores.Threads(allowed, "the cores allowed")
    text = f"{found[0]['internal_api']} {found[0]['version']}, {kernel or 'its own choice of'} kernel, "
    text += f"{counted(threads.number, 'thread')} for a lone worker ({threads.reason})"
    remedies = []
    if CORE_TYPE in os.environ and kernel and (natural := natural_kernel()) != kernel:
        remedies.append(f"{CORE_TYPE} pins that kernel, and this processor would get {natural}: unset it")
    if threads.number > allowed:
        remedies.append(f"Only {counted(allowed, 'core')} can be used: ask for fewer threads")
    return Finding(Verdict.WARN if remedies else Verdict.OK, "BLAS", ". ".join([text, *remedies]))


def natural_kernel() -> str:
    environment = {name: value for name, value in os.environ.items() if name != CORE_TYPE}
    return subprocess.check_output([sys.executable, "-P", "-c", NATURAL_KERNEL], env=environment, text=True).strip()


def lack_of_room(folder: Path, size: int) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        return f"cannot write {size / 2**20:.0f} MB to {folder}: {error.strerror}"
    return None


def check_shared_memory() -> Finding:
    subject = str(SHARED_MEMORY)
    remedy = "Make room; in Docker, pass --shm-size=1g."
    if problem := lack_of_room(SHARED_MEMORY, probe.RANKS * BYTES_A_RANK):
        return Finding(Verdict.FAIL, subject, f"{problem}, which MPI needs for two workers. {remedy}")
    free = shutil.disk_usage(SHARED_MEMORY).free
    workers = len(os.sched_getaffinity(0))
    if free < workers * BYTES_A_RANK:
        return Finding(Verdict.WARN, subject, f"{free >> 20} MB free, too little for {workers} MPI workers. {remedy}")
    return Finding(Verdict.OK, subject, f"{free >> 20:,} MB free")


def check_mpi(timeout: float) -> Iterator[Finding]:
    try:
        own = mpirun()
    except InputError as error:
        own = []
        trial = Trial(None, str(error))
    else:
        trial = try_launcher(own, timeout)
    name = shlex.join(own) or "there is none"
    if trial.library is None:
        yield Finding(Verdict.FAIL, "MPI launcher", f"{name}: {trial.problem}")
        yield Finding(Verdict.FAIL, "allreduce", "not tried, as the ranks did not join")
    else:
        yield Finding(Verdict.OK, "MPI launcher", f"{name} goes with its library, {trial.library}")
        summed = f"{probe.RANKS} ranks summed {probe.ELEMENTS:,} values correctly"
        yield Finding(Verdict.FAIL if trial.problem else Verdict.OK, "allreduce", trial.problem or summed)
    for other in other_launchers(own):
        if (trial := try_launcher([other], timeout)).problem:
            yield Finding(Verdict.WARN, "other mpirun", f"{other} (--workers does not use it): {trial.problem}")
        else:
            yield Finding(Verdict.OK, "other mpirun", f"{other} works too, with {trial.library}")


def other_launchers(own: list[str]) -> list[str]:
    """Each different mpirun on PATH, under the first name that it has there."""
    found: dict[Path, str] = {}
    for folder in os.get_exec_path():
        if path := shutil.which("mpirun", path=Path(folder).resolve()):  # Open MPI refuses to be /bin/mpirun.
            found.setdefault(Path(path).resolve(), path)
    ours = {Path(shutil.which(name) or name).resolve() for name in own[:1]}
    return [path for real, path in found.items() if real not in ours]


def try_launcher(launcher: list[str], timeout: float) -> Trial:
    processes.adopt_orphans()
    command = [*launcher, "-n", str(probe.RANKS), sys.executable, "-P", "-m", probe.__name__]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            status = subprocess.call(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=worker_environment(),
                timeout=timeout,
                preexec_fn=die_with_parent,
            )
        except subprocess.TimeoutExpired:
            status = None
        except OSError as error:
            return Trial(None, f"it cannot be started: {error.strerror}")
        finally:
            processes.end_children(is_shm_cleaner)
        output.seek(0)
        printed = output.read()
    library = next(iter(re.findall(rf"{probe.JOINED}(.*?\d[\d.]*)", printed)), None)
    if status is None:
        return Trial(library, f"no end within {timeout:g} s. Check that this host's name resolves, and its firewall.")
    return Trial(library, None if status == 0 and probe.SUMMED in printed else cause_in(printed, status))


def cause_in(printed: str, status: int) -> str:
    """Our own message, or else the start of the launcher's."""
    if own := re.search(r"^error: (.*?)(?=error: |\n(?!Set )|\Z)", printed, re.MULTILINE | re.DOTALL):
        return " ".join(own[1].split())
    words = re.sub(r"[-=*]{4,}", " ", printed)
    return f"exit status {status}: {textwrap.shorten(words, 200, placeholder=' ...') or 'it printed nothing'}"

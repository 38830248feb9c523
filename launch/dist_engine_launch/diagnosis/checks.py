"""The doctor's checks. A failure keeps `train --workers N` from working; a warning costs speed or an optional way."""

import enum
import importlib.metadata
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

import numba
import threadpoolctl

from dist_engine.base.errors import InputError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.messages import counted
from dist_engine.comm.job import cores
from dist_engine.comm.job.launchers import outside_launcher
from dist_engine.comm.job.shm_cleaner import is_shm_cleaner
from dist_engine_launch import processes
from dist_engine_launch.backends.mpi.mpirun import mpirun, worker_environment
from dist_engine_launch.diagnosis import probe
from dist_engine_ops.loops import updates

SHARED_MEMORY = Path("/dev/shm")
BYTES_A_RANK = 2**20 + 2**16  # What MPICH maps there.
CORE_TYPE = "OPENBLAS_CORETYPE"
NATURAL_KERNEL = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['architecture'])"


class Verdict(enum.StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "FAIL"


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    text: str


class Trial(NamedTuple):
    library: str | None  # None if the ranks did not join.
    problem: str | None


def all_checks(timeout: float) -> Iterator[Finding]:
    if (launcher := outside_launcher()) is not None:
        raise InputError(f"doctor starts its own jobs; run it without {launcher.name}")
    yield from (check_blas(), check_numba_cache(), check_shared_memory(), check_ray())
    yield from check_mpi(timeout)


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


def check_numba_cache() -> Finding:
    subject = "Numba cache"
    wanted = os.environ.get("NUMBA_CACHE_DIR")
    if numba.config.DISABLE_JIT:
        return Finding(
            Verdict.FAIL, subject, "NUMBA_DISABLE_JIT is set, and the engine's loops need compiling: unset it"
        )
    if (found := updates.sgd.stats.cache_path) is None:  # type: ignore[attr-defined]
        return Finding(Verdict.WARN, subject, "no folder can hold it, so every run compiles. Set NUMBA_CACHE_DIR.")
    folder = Path(found)
    if problem := lack_of_room(folder, 2**20):
        return Finding(Verdict.FAIL, subject, f"{problem}. Set NUMBA_CACHE_DIR to a folder with room.")
    if wanted and not folder.resolve().is_relative_to(Path(wanted).resolve()):
        return Finding(Verdict.WARN, subject, f"cannot write to NUMBA_CACHE_DIR, {wanted}; using {folder}")
    compiled = counted(len(list(folder.glob("*.nbi"))), "loop")
    return Finding(Verdict.OK, subject, f"Numba {numba.__version__}, {compiled} compiled in {folder}")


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


def check_ray() -> Finding:
    """From the packages' metadata. Ray is not even imported."""
    remedy = "In dist-engine's folder, run: pip install '.[ray]'"
    try:
        version = importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        return Finding(Verdict.WARN, "Ray", f"not installed; only --backend ray needs it. {remedy}")
    requirements = "\n".join(importlib.metadata.requires("dist-engine") or ())
    least = re.findall(r"^ray\b.*?>=([\d.]+)", requirements, re.MULTILINE)[0]
    if numbers_in(version) < numbers_in(least):
        return Finding(Verdict.WARN, "Ray", f"version {version}, and --backend ray needs {least}. {remedy}")
    return Finding(Verdict.OK, "Ray", f"version {version} (not started)")


def numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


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

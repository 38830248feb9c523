"""`dist-engine doctor`."""

import errno
import fcntl
import importlib.metadata
import os
import platform
import re
import shutil
import socket

import pytest

from dist_engine_launch.diagnosis import checks, site
from dist_engine_launch.diagnosis.findings import Verdict
from jobs import BIN, ENGINE, run

OPEN_MPIRUN = shutil.which("mpirun.openmpi")
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def launcher_in(folder, script):
    (folder / "mpirun").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "mpirun").chmod(0o755)
    return folder / "mpirun"


@pytest.mark.processes
def test_a_sound_installation_passes_with_warnings_for_what_it_can_do_without(tmp_path):
    other = launcher_in(tmp_path, "echo ----------; echo no licence; echo for this host; exit 3")
    on_x86 = platform.machine() == "x86_64"
    variables = {"PATH": f"{tmp_path}:{BIN}", "OPENBLAS_CORETYPE": "Nehalem" * on_x86}
    output = run(ENGINE, "doctor", cwd=tmp_path, env=variables)
    subjects = [
        "Python",
        "packages",
        "BLAS",
        "Numba cache",
        "/dev/shm",
        "Ray",
        "folder",
        "network",
        "MPI launcher",
        "allreduce",
        "other mpirun",
    ]
    assert [line[6:19].strip() for line in output.splitlines()] == subjects
    assert re.search(r"ok +MPI launcher .* MPICH \d.*\nok +allreduce", output)
    assert re.search(rf"warn +other mpirun +{other} .*exit status 3: no licence for this host\n", output)
    assert not on_x86 or re.search(r"warn +BLAS .*Nehalem kernel.*OPENBLAS_CORETYPE pins .* unset it", output)


@pytest.mark.cluster
@pytest.mark.skipif(not OPEN_MPIRUN, reason="needs Debian's openmpi-bin")
def test_another_mpis_library_fails_with_the_mend_and_its_own_launcher_is_found(tmp_path):
    variables = {"MPI4PY_LIBMPI": "libmpi.so.40", "PATH": f"{BIN}:{os.defpath}", **AS_ROOT}
    output = run(ENGINE, "doctor", cwd=tmp_path, env=variables, status=1)
    assert re.search(
        r"FAIL +MPI launcher .*Open MPI \S+ sees 1.*unset MPI4PY_LIBMPI.*mpirun\.\nFAIL +allreduce", output
    )
    assert re.search(r"ok +other mpirun .* works too, with Open MPI", output)


@pytest.mark.processes
def test_a_launcher_that_hangs_is_ended_at_the_deadline(tmp_path):
    variables = {"DIST_ENGINE_MPIRUN": str(launcher_in(tmp_path, "/bin/sleep 100 & wait")), "PATH": str(tmp_path)}
    output = run(ENGINE, "doctor", "--timeout", 0.2, cwd=tmp_path, env=variables, status=1)
    assert re.search(r"FAIL +MPI launcher .*no end within 0.2 s", output)


def test_unusable_shared_memory_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "SHARED_MEMORY", tmp_path / "missing")
    assert checks.check_shared_memory().verdict is Verdict.FAIL


@pytest.mark.processes
def test_an_old_ray_and_too_many_threads_are_warned_of(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "2.9.3")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "100000")
    assert (checks.check_ray().verdict, checks.check_blas().verdict) == (Verdict.WARN, Verdict.WARN)


def test_a_folder_without_locks_and_a_local_bridge_are_warned_of(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    assert (site.check_folder().verdict, site.check_network().verdict) == (Verdict.OK, Verdict.OK)
    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "docker0")])
    assert "has no locks" in site.check_folder().text
    assert "if_exclude=lo,docker0" in site.check_network().text
    assert not list(tmp_path.iterdir())

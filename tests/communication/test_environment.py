"""What a process learns from its launcher's variables and from its cgroups."""

import math
import os

import pytest

from dist_engine.comm.job import cores, launchers

STEP = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1"


@pytest.mark.parametrize(
    ("variables", "name", "least"),
    [
        ("SLURM_NTASKS=4 SLURM_PROCID=0", None, None),
        (STEP, "srun", 4),
        (f"{STEP} SLURM_PTY_PORT=1", None, None),
        (f"{STEP} SLURM_PTY_PORT=1 PMIX_RANK=1", "srun", 4),
        (f"{STEP} SLURM_PTY_PORT=1 SLURM_TASK_PID=0", "srun", 4),
        (f"{STEP} PMI_SIZE=8 PMI_RANK=5 MPI_LOCALNRANKS=2", "an MPICH-style launcher", 8),
        (f"{STEP} OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0", None, None),
        ("SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=0", None, None),
        ("PMIX_RANK=2", "a PMIx launcher", 3),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=16", "Cray's PALS", 16),
        ("WORLD_SIZE=2 RANK=0", None, None),
        ("WORLD_SIZE=2 RANK=0 MASTER_ADDR=here", "torchrun or the like", 2),
    ],
)
def test_the_launcher_that_started_several_is_found(monkeypatch, variables, name, least):
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
    found = launchers.outside_launcher()
    assert (found and found.name, found and found.least_size) == (name, least)


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/job/task", {"job/cpu.max": "250000 100000", "job/task/cpu.max": "max 100000"}, 2.5),
        ("3:cpu,cpuacct:/hidden", {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_the_tightest_quota_counts(tmp_path, monkeypatch, own, files, expected):
    for name, text in {**files, "own": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "environ", {})
    assert cores.quota() == expected
    os.environ["SLURM_CPUS_PER_TASK"] = "2"
    assert (cores.quota(1), cores.quota(4)) == (2, min(expected, 8))

"""Starting under our own launcher, MPICH's, Open MPI's and Slurm's."""

import os
import re
import shutil
import signal
import sys

import pytest

from dist_engine.comm.job.cores import THREAD_VARIABLES, fair_share
from jobs import ENGINE, MPIRUN, ROOT, Job, metrics_of, read_json, run, wait_for
from runs import write_config
from tiers import ray_in_cluster_tier

pytestmark = pytest.mark.processes

OPEN_MPIRUN = shutil.which("mpirun.openmpi")
OPEN_MPI = (OPEN_MPIRUN, "--oversubscribe", "--mca", "mpi_yield_when_idle", "1")
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
needs_open_mpi = pytest.mark.skipif(not OPEN_MPIRUN, reason="needs Debian's openmpi-bin")

EIGHT_CORES = """
import os, pathlib
import numpy, threadpoolctl

os.sched_getaffinity = lambda pid: set(range(8))
import dist_engine as de

de.comm.job.cores.OWN_CGROUPS = pathlib.Path("no quota")
de.distributed.init_parallel_env()
print(f"[{threadpoolctl.threadpool_info()[0]['num_threads']} threads]")
"""


def test_a_bad_config_is_refused_before_any_worker_starts(tmp_path):
    config = write_config(tmp_path, train={"epoch": 2})
    no_mpirun = {"DIST_ENGINE_MPIRUN": "false"}
    output = run(ENGINE, "train", "config.yaml", "--workers", 2, cwd=tmp_path, env=no_mpirun, status=2)
    assert output == f"error: {config.name}:6: train.epoch: unknown key. Did you mean 'epochs'?\n"
    assert not (tmp_path / "run").exists()


@ray_in_cluster_tier
def test_bad_labels_are_reported_once_by_the_workers(tmp_path, backend):
    config = write_config(tmp_path, model={"outputs": 2})
    output = run(ENGINE, "train", config, "--workers", 2, *backend, cwd=tmp_path, status=2)
    assert (output.count("has label 2, but the model has 2 outputs"), output.count("Traceback")) == (1, 0)
    assert not (tmp_path / "run").exists()


def test_workers_must_agree_with_an_outside_launcher(tmp_path):
    output = run(MPIRUN, "-n", 2, ENGINE, "train", "digits", "--workers", 3, cwd=tmp_path, status=2)
    assert output.count("--workers asks for 3, but this job was started with 2") == 1


@ray_in_cluster_tier
def test_run_passes_arguments_and_the_exit_status(tmp_path, backend):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "beside.py").write_text("STATUS = 42")
    (tmp_path / "folder" / "main.py").write_text("import sys, beside\nprint(sys.argv[1:])\nsys.exit(beside.STATUS)")
    arguments = ["--workers", "a b; $HOME", "", "-n", ":"]
    output = run(ENGINE, "run", "--workers", 2, *backend, "folder/main.py", *arguments, cwd=tmp_path, status=42)
    assert output.count(str(arguments)) == 2


def test_the_own_loop_example_gives_one_result_however_it_is_started(tmp_path):
    example = ROOT / "examples" / "own_loop.py"
    outputs = run(sys.executable, example, cwd=tmp_path), run(MPIRUN, "-n", 2, sys.executable, example, cwd=tmp_path)
    first, second = ([float(value) for value in re.findall(r"(?:loss|accuracy) (\S+)", text)] for text in outputs)
    assert second == pytest.approx(first, abs=5e-3)
    assert first[-1] > 0.95


@pytest.mark.parametrize(("setting", "threads"), [(None, 2), ("3", 3)])
def test_cores_are_divided_unless_the_user_has_said(tmp_path, setting, threads):
    (tmp_path / "script.py").write_text(EIGHT_CORES)
    variables = {**dict.fromkeys(THREAD_VARIABLES), "OMP_NUM_THREADS": setting}
    output = run(MPIRUN, "-n", 4, sys.executable, "script.py", cwd=tmp_path, env=variables)
    assert output.count(f"[{threads} threads]") == 4
    assert output.count(f"{threads} threads each") == 1


def test_a_fair_share_follows_pinning_and_quotas():
    everything, low, high = set(range(8)), {0, 1, 2}, {3, 4, 5}
    assert fair_share(low, [low, high], float("inf")) == 3
    assert fair_share(everything, [everything] * 3, float("inf")) == 2
    assert fair_share(everything, [everything] * 16, float("inf")) == 1
    assert fair_share(everything, [everything] * 2, 4.5) == 2


def test_a_launcher_that_mpi_does_not_see_is_refused(tmp_path):
    under_srun = {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    output = run(ENGINE, "train", "digits", cwd=tmp_path, env=under_srun, status=2)
    assert re.search(r"srun started 4 processes, but the MPI library, MPICH \S+ sees 1.*srun --mpi=pmi2", output)
    assert not list(tmp_path.iterdir())


def test_plain_python_in_a_slurm_allocation_is_a_group_of_one(tmp_path):
    program = "import dist_engine as de; de.distributed.init_parallel_env(); print(de.distributed.get_world_size())"
    batch_script = {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
    assert run(sys.executable, "-c", program, cwd=tmp_path, env=batch_script) == "1\n"


@pytest.mark.cluster
@needs_open_mpi
def test_open_mpis_library_under_mpichs_launcher_is_refused(tmp_path):
    library = {"MPI4PY_LIBMPI": "libmpi.so.40", **AS_ROOT}
    output = run(MPIRUN, "-n", 2, ENGINE, "train", "digits", cwd=tmp_path, env=library, status=2)
    assert re.search(r"started 2 processes, but the MPI library, Open MPI \S+ sees 1.*unset MPI4PY_LIBMPI", output)
    assert not list(tmp_path.iterdir())


@pytest.mark.cluster
@needs_open_mpi
def test_open_mpis_launcher_works_unaided_and_forwards_sigusr1(tmp_path):
    command = *OPEN_MPI, "-n", 2, ENGINE, "train", write_config(tmp_path), "train.epochs=1000000"
    with Job(*command, cwd=tmp_path, env=AS_ROOT) as job:
        wait_for(lambda: metrics_of(tmp_path / "run"), "the first steps")
        job.process.send_signal(signal.SIGUSR1)
        output = job.finish(75)
    assert "2 workers on 1 host (Open MPI" in output
    assert "\x1b" not in output


@pytest.mark.cluster
@needs_open_mpi
def test_the_sites_own_mpi_can_be_chosen(tmp_path):
    site = {"DIST_ENGINE_MPIRUN": OPEN_MPIRUN, **AS_ROOT}
    output = run(ENGINE, "train", write_config(tmp_path), "--workers", 3, cwd=tmp_path, env=site)
    assert "3 workers on 1 host (Open MPI" in output
    assert read_json(tmp_path / "run/summary.json")["status"] == "finished"


def test_a_terminal_gets_one_bar(tmp_path):
    in_terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)"
    command = ENGINE, "train", write_config(tmp_path), "train.epochs=1000000", "--workers", 2
    with Job(sys.executable, "-c", in_terminal, *command, cwd=tmp_path, env={"TERM": "xterm", "COLUMNS": "100"}) as job:
        redrawn = r"\x1b\[2K.*step \d+/4000000  loss [\d.]+  [\d,]+ samples/s  .* left"
        wait_for(lambda: re.search(redrawn, job.read_output()), "the bar")
        os.kill(read_json(tmp_path / "run/workers.json")[0]["pid"], signal.SIGUSR1)
        assert job.finish(75).count("2 workers on 1 host") == 1


def test_init_lists_and_prints_the_shipped_configs(tmp_path):
    names = [line.split()[0] for line in run(ENGINE, "init", cwd=tmp_path).splitlines()]
    assert names == sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))
    assert run(ENGINE, "init", "digits", cwd=tmp_path) == (ROOT / "configs" / "digits.yaml").read_text()


def test_a_process_inherited_from_the_shell_is_left_alone(tmp_path):
    (tmp_path / "script.py").write_text("")
    run("bash", "-c", f"exec > >(cat; touch survived); exec {ENGINE} run script.py", cwd=tmp_path)
    assert (tmp_path / "survived").exists()

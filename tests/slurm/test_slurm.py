"""Ordinary ways to start, signal and end a job on a real Slurm with two nodes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.base.process_table import children_by_parent
from jobs import BIN, ROOT, Job, metrics_of, read_json, wait_for
from launch.scenarios import write_project
from runs import results_of, write_config

pytestmark = pytest.mark.cluster

UNPACKED = ROOT / ".venv/slurm"
VARIABLES = {
    "SLURM_CONF": "/run/slurm/slurm.conf",
    "PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin",
    "SHELL": "/bin/bash",  # salloc starts it, and only a login sets it.
}
TRAIN = "dist-engine train config.yaml"
ENDLESS = "train.epochs=1000000"
OPEN_MPI = "MPI4PY_LIBMPI=libmpi.so.40"
# Types its argument into a shell that has a terminal.
TYPING = """
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("sh", ["sh", "-c", sys.argv[1]])
os.write(terminal, f"{sys.argv[2]}; exit\\n".encode())
try:
    while piece := os.read(terminal, 4096):
        os.write(1, piece)
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


class Login:
    """Commands on the login host, in the test's folder."""

    def __init__(self, pid, folder):
        self.pid, self.folder = pid, folder

    def start(self, command, *arguments):
        inside = "nsenter", "--target", self.pid, "--net", "--mount", "--uts", "--pid"
        script = f"cd {self.folder} && {command}"
        return Job(*inside, "bash", "-c", script, "bash", *arguments, cwd=self.folder, env=VARIABLES)

    def run(self, command, *arguments, status=0):
        with self.start(command, *arguments) as job:
            return job.finish(status)

    def typed(self, shell, command):
        return self.run(f'{sys.executable} -c "$@"', TYPING, shell, command)

    def submit(self, script, options=""):
        (self.folder / "job.sh").write_text(script)
        # The job outlives this command, and so must not have its mark.
        return self.run(f"env -u DIST_ENGINE_TEST_JOB sbatch --parsable --output=log {options} job.sh").strip()

    def wait_until_idle(self):
        wait_for(lambda: not self.run("squeue --noheader"), "the queue to empty")

    def wait_until_training(self):
        wait_for(lambda: metrics_of(self.folder / "run"), "the first steps")

    def summary(self):
        return read_json(self.folder / "run/summary.json")

    def hosts(self):
        return [path.read_text() for path in sorted(self.folder.glob("host-*"))]


@pytest.fixture(scope="module")
def cluster():
    if os.geteuid() or not UNPACKED.exists():
        pytest.skip("needs root, and tests/slurm/fetch.sh to have been run")
    isolated = "unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"
    command = [*isolated, Path(__file__).with_name("cluster.sh"), UNPACKED]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | VARIABLES, **pipes) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            (pid,) = children_by_parent()[process.pid]
            yield pid
        finally:
            process.kill()


@pytest.fixture
def login(cluster, tmp_path):
    train = {"reproducible": True, "micro_batch_size": 4}
    write_config(tmp_path, model={"type": "model.py:Net"}, train=train, checkpoint={"every_steps": 2})
    with (tmp_path / "model.py").open("a") as file:
        file.write("with open(f'{os.path.dirname(__file__)}/host-{de.distributed.get_rank()}', 'w') as file:\n")
        file.write("    file.write(os.uname().nodename)\n")
    yield (login := Login(cluster, tmp_path))
    login.run("scancel --signal=KILL --user=root; scancel --user=root")
    login.wait_until_idle()


def assert_one_workers_result(login, *overrides):
    de.Trainer(login.folder / "config.yaml", [f"output={login.folder}/one", *overrides]).fit()
    assert results_of(login.folder / "run") == results_of(login.folder / "one")


@pytest.mark.parametrize(
    ("command", "hosts"),
    [
        (f"srun -N2 -n2 --mpi=pmi2 {TRAIN}", ["alpha", "beta"]),
        (f"srun -n1 -c2 -w beta {TRAIN} --workers 2", ["beta", "beta"]),
        (f"salloc -N2 -n2 srun -n1 -N1 -w beta --mpi=pmi2 {TRAIN} --workers 2", ["beta", "beta"]),
    ],
)
def test_srun_gives_one_workers_result(login, command, hosts):
    login.run(command)
    assert login.hosts() == hosts
    assert_one_workers_result(login)


def test_srun_from_the_shell_of_salloc_is_one_job(login):
    login.typed("salloc -N2 -n2", f"{OPEN_MPI} srun --mpi=pmix {TRAIN}")
    assert login.hosts() == ["alpha", "beta"]


def test_a_command_in_the_shell_of_srun_is_no_task(login):
    login.typed("srun -N2 -n2 --mpi=pmi2 --pty bash --norc", f"{TRAIN} --workers 2")
    assert login.hosts() == ["alpha", "beta"]


def test_a_batch_script_is_no_task_though_it_was_submitted_from_one(login):
    (login.folder / "job.sh").write_text(f"#!/bin/bash\n{TRAIN} --workers 2\n")
    login.run("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 sbatch --wait -N2 -n2 job.sh")
    assert login.hosts() == ["alpha", "beta"]


def test_tasks_that_mpi_does_not_join_never_train_alone(login):
    output = login.run(f"SLURM_PTY_PORT=1 srun -N2 -n2 --mpi=none {TRAIN}", status=2)
    assert "srun started 2 processes" in output
    assert not (login.folder / "run").exists()


def test_a_launcher_on_the_login_host_hears_its_workers_and_restarts_them(login):
    command = f"{TRAIN} --workers 2 distributed.timeout=3 train.epochs=100000 train.time_limit=35"
    output = login.run(f"TROUBLE='SIGSEGV 1 9' salloc -N2 -n2 {command}", status=75)
    assert "rank 1 (beta) died of SIGSEGV" in output
    assert (login.hosts(), login.summary()["restarts"]) == (["alpha", "beta"], 1)


def test_a_killed_rank_ends_the_step_at_once(login):
    output = login.run(f"! TROUBLE='SIGKILL 1 9' srun -N2 -n2 --mpi=pmi2 {TRAIN}")
    assert "rank 1 (beta) was killed by SIGKILL" in output


def test_a_rank_that_raises_before_joining_ends_the_step(login):
    program = "import os, dist_engine as de; 1 / int(os.environ['SLURM_PROCID']); de.distributed.barrier()"
    assert "ZeroDivisionError" in login.run('! srun -N2 -n2 --mpi=pmi2 python -c "$1"', program)


@pytest.mark.parametrize(
    "command", [f"srun --mpi=pmi2 {TRAIN} {ENDLESS}", f"srun -n1 -N1 -c2 {TRAIN} {ENDLESS} --workers 2"]
)
def test_scancel_leaves_a_checkpoint_of_the_last_step(login, command):
    job = login.submit(f"#!/bin/bash\n{command} checkpoint.every_steps=null\n", "-N2 -n4")
    login.wait_until_training()
    login.run(f"scancel {job}")
    login.wait_until_idle()
    assert login.summary()["status"] == "stopped", (login.folder / "log").read_text()
    assert (login.folder / f"run/checkpoints/step-{login.summary()['steps']:08d}").exists()


def test_scancel_saves_though_it_kills_the_pool_that_reads_the_data(login):
    loading = """
    from concurrent.futures import ProcessPoolExecutor
    pool = ProcessPoolExecutor(1)

    class Pooled(de.io.Dataset):
        def __len__(self):
            return 48

        def __getitem__(self, index):
            return np.full(6, pool.submit(double, index).result() / 96), index % 3

    return {"train": Pooled(), "valid": Pooled()}
    """
    write_project(login.folder, loading=loading)
    job = login.submit(f"#!/bin/bash\nsrun --mpi=pmi2 {TRAIN} {ENDLESS} checkpoint.every_steps=null\n", "-N2 -n2")
    login.wait_until_training()
    login.run(f"scancel {job}")
    login.wait_until_idle()
    assert login.summary()["status"] == "stopped", (login.folder / "log").read_text()


def test_the_manuals_recipe_saves_at_its_signal_and_finishes_after_a_requeue(login):
    (recipe,) = re.findall(r"```bash\n(#!/bin/bash\n#SBATCH.*?)```", (ROOT / "docs/slurm.md").read_text(), re.DOTALL)
    (login.folder / ".venv").symlink_to(BIN.parent)
    config = login.folder / "config.yaml"
    short = config.read_text().replace('"cosine"', '"constant"')
    config.write_text(short.replace('"epochs": 3', '"epochs": 1000000'))
    job = login.submit(recipe, "--nodes=2 --ntasks-per-node=1")
    login.wait_until_training()
    config.write_text(short)  # The requeued job is at its end, and only has to say so.
    login.run(f"scontrol update job={job} TimeLimit=2")  # That brings the time of the recipe's signal.
    wait_for(lambda: "stopped" in (login.folder / "log").read_text(), "the signal")
    wait_for(lambda: not login.run(f"scontrol update job={job} TimeLimit=240", status=None), "a new limit")
    wait_for(lambda: "finished" in (login.folder / "log").read_text(), "the requeued job")
    stopped_at = int(re.search(r"stopped by SIGUSR1 at step (\d+)", (login.folder / "log").read_text())[1])
    assert login.summary()["resumed_from"] == stopped_at


def test_doctor_names_the_sites_options_and_works_as_a_task(login):
    output = login.run("srun -n1 -c2 dist-engine doctor")
    assert re.search(r"ok +Slurm .*--mpi=pmi2.*--mpi=pmix", output)

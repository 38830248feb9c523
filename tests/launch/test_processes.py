"""Users' own processes and threads work, and a worker that ends early is named with the cause."""

import os
import re
import signal
from pathlib import Path

import pytest

from jobs import metrics_of, process_state, read_json, wait_for
from launch.scenarios import TRAIN, finish, start, write_project
from tiers import ray_in_cluster_tier

pytestmark = pytest.mark.processes

CHILDREN = """
for method in ("fork", "spawn", "forkserver"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(double, [1, 2]) == [2, 4]
for _ in range(20):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(abs, [1])
multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000], daemon=True).start()
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
subprocess.Popen(["sleep", "1000"], start_new_session=True)
"""
FORK = """
if (child := os.fork()) == 0:
    sys.exit(3)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
program = "import dist_engine as de; print(de.distributed.get_world_size())"
assert subprocess.check_output([sys.executable, "-c", program]) == b"1\\n"
"""
ENDLESS = "train.epochs=1000000"


def summary_of(folder):
    return read_json(folder / "run/summary.json")


@pytest.mark.cluster
def test_pools_daemons_and_forks_work(tmp_path, backend):
    write_project(tmp_path, loading=CHILDREN, stepping=FORK)
    output = finish(tmp_path, f"{TRAIN} --workers 2 {' '.join(map(str, backend))}", 0)
    assert summary_of(tmp_path)["status"] == "finished" and "Traceback" not in output


def test_a_request_to_save_spares_the_users_processes(tmp_path):
    stepping = "run.child = subprocess.Popen(['sleep', '1000']); open(f'started-{rank()}', 'w').close()"
    write_project(tmp_path, stepping=stepping)
    with (tmp_path / "mine.py").open("a") as file:
        file.write("\n    def on_end(self, run, summary):\n        print('child:', run.child.poll())\n")
    with start(tmp_path, f"exec mpirun -n 2 {TRAIN} {ENDLESS}") as job:
        wait_for(lambda: len(list(tmp_path.glob("started-*"))) == 2, "the children")
        for pid in job.live_processes():  # As Slurm does.
            if Path(f"/proc/{pid}/comm").read_text().strip() in ("sleep", "dist-engine"):
                os.kill(pid, signal.SIGUSR1)
        assert job.finish(75).count("child: None") == 2


@pytest.mark.parametrize(
    ("command", "statement", "cause"),
    [
        (TRAIN, "sys.exit()", "the run was ended before it had finished"),
        (f"mpirun -n 2 {TRAIN}", "rank() and os._exit(0)", "exited with status 0 before it had finished"),
    ],
)
def test_an_unfinished_run_is_a_failure(tmp_path, command, statement, cause):
    write_project(tmp_path, stepping=statement)
    assert cause in finish(tmp_path, command, 1)


@ray_in_cluster_tier
def test_a_crash_names_its_rank_its_signal_and_its_line(tmp_path, backend):
    write_project(tmp_path, stepping="rank() and ctypes.string_at(0)")
    output = finish(tmp_path, f"{TRAIN} --workers 2 {' '.join(map(str, backend))}", 1)
    assert re.search(r"rank 1 \(\S+\) (died of SIGSEGV|has crashed)\n.*Segmentation fault", output)
    assert re.search(r'mine.py", line \d+ in after_step', output)


@pytest.mark.cluster
def test_every_rank_blocking_on_ray_is_shown(tmp_path, ray_cluster):
    write_project(tmp_path, stepping="block()", timeout=2)
    output = finish(tmp_path, f"{TRAIN} --workers 2 {' '.join(map(str, ray_cluster.options))}", 1)
    assert len(re.findall(r"Ranks 0 and 1 are busy here:.*?in block", output, re.DOTALL)) == 1


@pytest.mark.cluster
def test_a_script_that_is_named_by_a_relative_path_can_spawn(tmp_path, backend):
    script = "import multiprocessing, os\nif __name__ == '__main__':\n    os.chdir('/')\n"
    (tmp_path / "script.py").write_text(
        f"{script}    print(multiprocessing.get_context('spawn').Pool(1).map(abs, [-7]))"
    )
    assert "[7]" in finish(tmp_path, f"dist-engine run {' '.join(map(str, backend))} script.py", 0)


@pytest.mark.cluster
def test_a_script_that_blocks_on_ray_is_not_taken_for_busy(tmp_path, ray_cluster):
    write_project(tmp_path)
    (tmp_path / "script.py").write_text("import mine; mine.block()")
    command = f"dist-engine run --timeout 2 --workers 2 {' '.join(map(str, ray_cluster.options))} script.py"
    assert "in block" in finish(tmp_path, command, 1)


@pytest.mark.cluster
def test_restarts_are_refilled_by_a_new_checkpoint(tmp_path):
    write_project(tmp_path, max_restarts=1)
    dying = "\nclass Dying(de.Callback):\n    def on_start(self, run):\n        self.first = run.step\n"
    dying += "    def after_step(self, run):\n        if run.step == self.first + 3 < 9:\n"
    dying += "            time.sleep(1)\n            os.kill(os.getpid(), 9)\n"
    with (tmp_path / "mine.py").open("a") as file:
        file.write(dying)
    assert finish(tmp_path, f"{TRAIN} 'callbacks=[mine.py:Dying]'", 0).count("restart 1 of 1") == 3
    assert summary_of(tmp_path)["restarts"] == 3


@pytest.mark.cluster
def test_ctrl_z_suspends_the_workers_too(tmp_path, backend):
    write_project(tmp_path)
    with start(tmp_path, f"exec {TRAIN} {ENDLESS} --workers 2 {' '.join(map(str, backend))}") as job:
        wait_for(lambda: metrics_of(tmp_path / "run"), "the first steps")
        pids = [job.process.pid, *(worker["pid"] for worker in read_json(tmp_path / "run/workers.json"))]
        job.process.send_signal(signal.SIGTSTP)
        wait_for(lambda: {process_state(pid)[0] for pid in pids} == {"T"}, "all to be suspended", 20)
        lines = len(metrics_of(tmp_path / "run"))
        job.process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(metrics_of(tmp_path / "run")) > lines + 2, "more steps")
        job.process.send_signal(signal.SIGTERM)
        assert "restart" not in job.finish(75)


@pytest.mark.cluster
def test_a_request_larger_than_an_argument_reaches_the_workers(tmp_path):
    (tmp_path / "script.py").write_text("import sys, zlib; print(zlib.crc32(str(sys.argv[1:]).encode()))")
    arguments = "set -- $(head -c 200000 /dev/urandom | base64 -w 50000)"
    command = 'python script.py "$@" && dist-engine run --workers 2 script.py "$@" 2> /dev/null'
    direct, *workers = finish(tmp_path, f"{arguments}; {command}", 0).split()
    assert workers == [direct] * 2


@ray_in_cluster_tier
def test_a_python_without_memfd_or_pidfd_trains(tmp_path, backend):
    """conda-forge's are such."""
    (tmp_path / "site").mkdir()
    lacking = "os.memfd_create, os.pidfd_open, signal.pidfd_send_signal"
    (tmp_path / "site/sitecustomize.py").write_text(f"import os, signal\n{lacking.replace(',', ' =')} = None")
    write_project(tmp_path, loading="assert os.memfd_create is None")
    finish(tmp_path, f"PYTHONPATH=$PWD/site {TRAIN} --workers 2 {' '.join(map(str, backend))}", 0)

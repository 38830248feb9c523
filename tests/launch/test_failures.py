"""A job whose ranks raise, leave, stall or disagree ends promptly, and says why."""

import re
import sys
import textwrap

import pytest

from jobs import ENGINE, MPIRUN, run
from tiers import ray_in_cluster_tier

pytestmark = pytest.mark.processes

PREAMBLE = """
import os, signal, sys, time
import dist_engine as de

de.distributed.init_parallel_env(timeout=float(os.environ.get("TIMEOUT", 600)))
rank = de.distributed.get_rank()
"""
TRAINING = """
def fail(where):
    if rank == 1 and where == sys.argv[1]:
        raise OSError(f"trouble in the {where}")


class Samples(de.io.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        fail("loader")
        return [1.0, 2.0]


model = de.DataParallel(de.nn.Linear(2, 2))
model.parameters()[0].register_hook(lambda grad: fail("hook"))
for x in de.io.DataLoader(Samples(), batch_size=2):
    model(de.stack(x, axis=1)).sum().backward()
"""


def script(folder, body):
    (folder / "script.py").write_text(PREAMBLE + textwrap.dedent(body))
    return "script.py"


@pytest.mark.parametrize("where", ["loader", "hook"])
def test_under_plain_mpirun_an_exception_ends_the_job_with_one_traceback(tmp_path, where):
    output = run(MPIRUN, "-n", 3, sys.executable, script(tmp_path, TRAINING), where, cwd=tmp_path, status=1)
    assert output.count("Traceback") == 1
    assert re.search(rf"rank 1 \(\S+\) failed:.*OSError: trouble in the {where}", output, re.DOTALL)


@ray_in_cluster_tier
def test_an_exception_on_every_rank_is_reported_once(tmp_path, backend):
    path = script(tmp_path, "de.distributed.barrier(); 1 / 0")
    output = run(ENGINE, "run", "--workers", 3, *backend, path, cwd=tmp_path, status=1)
    assert output.count("ZeroDivisionError") == 1


def test_an_exception_before_joining_ends_the_job(tmp_path):
    (tmp_path / "early.py").write_text(f"import os, dist_engine\n1 / int(os.environ['PMI_RANK'])\n{PREAMBLE}")
    assert "ZeroDivisionError" in run(MPIRUN, "-n", 2, sys.executable, "early.py", cwd=tmp_path, status=1)


@ray_in_cluster_tier
def test_a_rank_that_exits_early_is_named_and_its_status_passed_on(tmp_path, backend):
    path = script(tmp_path, "sys.exit(7) if rank == 1 else de.distributed.barrier()")
    output = run(ENGINE, "run", "--workers", 2, *backend, path, cwd=tmp_path, status=7)
    assert re.search(r"rank 1 \(\S+\) exited without calling barrier #\d+", output)


@ray_in_cluster_tier
def test_a_slow_rank_is_named_with_its_stack(tmp_path, backend):
    body = """
    def daydream():
        time.sleep(100)

    de.distributed.barrier()
    daydream() if rank == 2 else de.distributed.all_reduce(de.ones([3]))
    """
    command = ENGINE, "run", "--workers", 3, *backend, script(tmp_path, body)
    output = run(*command, cwd=tmp_path, env={"TIMEOUT": "1"}, status=1)
    late = (
        r"rank 2 \(\S+\) did not reach all_reduce #\d+ \(3 x float32, sum\) within 1 s; ranks 0 and 1 are waiting in it"
    )
    assert len(re.findall(late, output)) == 1
    assert "in daydream" in output


def test_under_plain_mpirun_a_frozen_rank_is_named(tmp_path):
    path = script(tmp_path, "os.kill(os.getpid(), signal.SIGSTOP) if rank == 0 else de.distributed.barrier()")
    output = run(MPIRUN, "-n", 2, sys.executable, path, cwd=tmp_path, env={"TIMEOUT": "1"}, status=1)
    assert "Rank 0 does not answer" in output


@pytest.mark.cluster
def test_ranks_that_wait_on_different_channels_name_both_calls(tmp_path):
    body = """
    model = de.DataParallel(de.nn.Linear(2, 2), shard_optimizer=True)
    optimizer = de.optimizer.SGD(parameters=model.parameters())
    model(de.ones([1, 2])).sum().backward()
    optimizer.step() if rank == 0 else de.distributed.barrier()
    """
    output = run(ENGINE, "run", "--workers", 2, script(tmp_path, body), cwd=tmp_path, env={"TIMEOUT": "2"}, status=1)
    assert "barrier" in output
    assert "on gradient channel 1" in output


def test_a_script_may_use_and_finalize_mpi_itself(tmp_path):
    (tmp_path / "halves.py").write_text(
        "from mpi4py import MPI\n"
        "import dist_engine as de\n"
        "rank = MPI.COMM_WORLD.Get_rank()\n"
        "de.distributed.init_parallel_env(MPI.COMM_WORLD.Split(rank % 2))\n"
        "de.distributed.all_reduce(total := de.to_tensor(rank + 1))\n"
        "print(f'[{rank} {de.distributed.get_world_size()} {total.item()}]')\n"
        "MPI.Finalize()\n"
    )
    output = run(MPIRUN, "-n", 3, sys.executable, "halves.py", cwd=tmp_path)
    assert sorted(re.findall(r"\[(.*?)\]", output)) == ["0 2 4", "1 1 2", "2 2 4"]

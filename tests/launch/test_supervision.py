"""A training run survives dead and frozen workers, stops on signals, and guards its numbers."""

import re
import signal

import numpy as np
import pytest

import dist_engine as de
from jobs import (
    ENGINE,
    MPIRUN,
    Job,
    ancestors_of,
    files_open_in,
    is_alive,
    metrics_of,
    read_json,
    run,
    wait_for,
    weights_of,
)
from runs import results_of, write_config
from tiers import ray_in_cluster_tier

pytestmark = pytest.mark.processes

ENDLESS = "train.epochs=1000000"


@pytest.fixture
def config(tmp_path):
    train = {"reproducible": True, "micro_batch_size": 8}
    return write_config(tmp_path, model={"type": "model.py:Net"}, train=train, checkpoint={"every_steps": 2})


@pytest.fixture
def unbroken(config):
    de.Trainer(config, [f"output={config.parent}/unbroken"]).fit()
    return results_of(config.parent / "unbroken")


def train(config, *arguments, trouble=None, status=0):
    return run(ENGINE, "train", config, *arguments, cwd=config.parent, env={"TROUBLE": trouble}, status=status)


def summary_of(config):
    return read_json(config.parent / "run" / "summary.json")


def wait_until_training(config):
    wait_for(lambda: metrics_of(config.parent / "run"), "the first steps")


@pytest.mark.parametrize(
    ("backend", "fault"),
    [
        ("mpi", "SIGKILL"),
        pytest.param("mpi", "SIGSTOP", marks=pytest.mark.cluster),
        ("ray", "SIGKILL"),
        pytest.param("ray", "SIGSTOP", marks=pytest.mark.cluster),
    ],
    indirect=["backend"],
)
def test_a_lost_worker_is_replaced_and_the_result_is_the_same(config, unbroken, backend, fault):
    output = train(config, "distributed.timeout=3", "--workers", 2, "--overwrite", *backend, trouble=f"{fault} 1 6")
    assert "restart 1 of 3" in output
    assert fault == "SIGKILL" or re.search(r"rank 1 \(\S+\) did not reach", output)
    assert (summary_of(config)["restarts"], summary_of(config)["resumed_from"] in (4, 6)) == (1, True)
    assert results_of(config.parent / "run") == unbroken


@pytest.mark.cluster
def test_a_lone_frozen_worker_is_noticed_by_its_silence(config, unbroken):
    assert "has been stopped by a signal" in train(config, "distributed.timeout=0.5", trouble="SIGSTOP 0 9")
    assert results_of(config.parent / "run") == unbroken


def test_restarts_are_limited(config):
    output = train(config, "distributed.max_restarts=1", trouble="always_SIGKILL 0 2", status=1)
    assert "giving up after 1 restart" in output
    assert (summary_of(config)["status"], summary_of(config)["restarts"]) == ("failed", 1)


@ray_in_cluster_tier
def test_an_exception_in_the_users_code_is_reported_once_and_not_retried(config, backend):
    output = train(config, "--workers", 2, *backend, trouble="raise 1 3", status=1)
    assert (output.count("Traceback"), output.count("restart")) == (1, 0)
    assert re.search(r"rank 1 \(\S+\) failed:.*model.py.*the user's bug", output, re.DOTALL)
    assert summary_of(config)["status"] == "failed"
    assert "the user's bug" in (config.parent / "run/logs/rank-1.log").read_text()


def test_under_an_outside_mpirun_the_same_command_resumes(config, unbroken):
    command = MPIRUN, "-n", 2, ENGINE, "train", config
    run(*command, cwd=config.parent, env={"TROUBLE": "SIGKILL 0 7"}, status=None)
    assert not (config.parent / "run/model.safetensors").exists()
    assert "resuming from step" in run(*command, cwd=config.parent)
    assert results_of(config.parent / "run") == unbroken


@ray_in_cluster_tier
@pytest.mark.parametrize(("trouble", "step"), [("SIGTERM 1 3", 3), ("evaluating_SIGUSR1 0 2", 4)])
def test_a_signal_to_one_rank_stops_all_at_one_checkpoint(config, unbroken, backend, trouble, step):
    train(config, "checkpoint.every_steps=null", "--workers", 2, *backend, trouble=trouble, status=75)
    (saved,) = (config.parent / "run/checkpoints").iterdir()
    summary = summary_of(config)
    assert (summary["status"], saved.name) == ("stopped", f"step-{summary['steps']:08d}")
    assert step <= summary["steps"] <= step + (step == 3)
    de.Trainer(config).fit()
    assert results_of(config.parent / "run") == unbroken


def assert_stops_on(number, config, *command, cluster=None):
    """The workers descend from the command, unless a Ray cluster starts them."""
    with Job(*command, "checkpoint.every_steps=null", ENDLESS, cwd=config.parent) as job:
        wait_until_training(config)
        listed = read_json(config.parent / "run/workers.json")
        assert [worker["rank"] for worker in listed] == [0, 1]
        for worker in listed:
            assert (cluster or job.process).pid in ancestors_of(worker["pid"])
            assert config.parent / f"run/logs/rank-{worker['rank']}.log" in files_open_in(worker["pid"])
        job.process.send_signal(number)
        job.finish(75)
        wait_for(lambda: not any(is_alive(worker["pid"]) for worker in listed), "the workers to end", 10)
    assert summary_of(config)["status"] == "stopped"
    assert [path.name for path in (config.parent / "run/checkpoints").iterdir()] == [
        f"step-{summary_of(config)['steps']:08d}"
    ]


def test_sigterm_to_the_launcher_stops_with_a_checkpoint(config, backend, request):
    cluster = request.getfixturevalue("ray_cluster") if "ray" in backend else None
    assert_stops_on(signal.SIGTERM, config, ENGINE, "train", config, "--workers", 2, *backend, cluster=cluster)


def test_ctrl_c_stops_with_a_checkpoint(config):
    assert_stops_on(signal.SIGINT, config, ENGINE, "train", config, "--workers", 2)


def test_sigusr1_to_an_outside_mpirun_stops_with_a_checkpoint(config):
    assert_stops_on(signal.SIGUSR1, config, MPIRUN, "-n", 2, ENGINE, "train", config)


def test_a_second_ctrl_c_quits_although_a_worker_is_frozen(config):
    with Job(ENGINE, "train", config, "--workers", 2, cwd=config.parent, env={"TROUBLE": "SIGSTOP 1 2"}) as job:
        wait_for((config.parent / "troubled").exists, "the worker to freeze")
        job.process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in job.read_output(), "the first Ctrl-C to be taken")
        job.process.send_signal(signal.SIGINT)
        job.finish(130)


def test_no_process_outlives_a_killed_launcher(config):
    with Job(ENGINE, "train", config, ENDLESS, "--workers", 2, cwd=config.parent) as job:
        wait_until_training(config)
        assert len(job.live_processes()) >= 4
        job.process.kill()
        job.finish(-signal.SIGKILL)


@ray_in_cluster_tier
def test_a_nan_on_one_rank_makes_all_skip(config, backend):
    options = "train.reproducible=false", "train.on_non_finite=skip", "--workers", 3, *backend
    assert "at step 3, the loss on rank 2 is not finite" in train(config, *options, trouble="nan 2 3")
    assert summary_of(config)["skipped_steps"] == 1
    for path in (config.parent / "run").rglob("*.safetensors"):
        assert all(np.isfinite(value.numpy()).all() for value in de.load(path).values()), path


def test_a_nan_on_one_rank_makes_all_stop(config, unbroken):
    output = train(config, "train.micro_batch_size=8", "--workers", 2, trouble="nan 1 3", status=1)
    assert (output.count("at step 3, the loss on rank 1 is not finite"), output.count("Traceback")) == (1, 0)
    assert de.Trainer(config).fit()["resumed_from"] == 2
    assert results_of(config.parent / "run") == unbroken
    assert np.isfinite(weights_of(config.parent / "run")["body.1._mean"]).all()


@ray_in_cluster_tier
def test_a_drifting_replica_is_named(config, backend):
    options = "distributed.compare_every_steps=3", "checkpoint.every_steps=null", "--workers", 3, *backend
    assert "body.4.bias differs on rank 1" in train(config, *options, trouble="drift 1 2", status=1)


@pytest.mark.cluster
def test_one_restart_goes_on_with_the_workers_that_mpirun_can_start(config, unbroken):
    """This mpirun loses a host after its first job, and then has room for two workers less."""
    mpirun = config.parent / "mpirun"
    mpirun.write_text(f'#!/bin/sh\n[ -e troubled ] && [ "$2" -gt 2 ] && exit 255\nexec {MPIRUN} "$@"\n')
    mpirun.chmod(0o755)
    variables = {"DIST_ENGINE_MPIRUN": str(mpirun), "TROUBLE": "SIGKILL 1 5"}
    run(ENGINE, "train", config, "distributed.min_workers=1", "--workers", 4, cwd=config.parent, env=variables)
    assert (summary_of(config)["workers"], summary_of(config)["restarts"]) == (2, 1)
    assert results_of(config.parent / "run") == unbroken

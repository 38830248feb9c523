"""Jobs on two hosts: network namespaces with their own names and /dev/shm, joined by a virtual cable."""

import re
import shlex

import pytest

import dist_engine as de
from benchmarks.imitated_hosts import Hosts, can_imitate
from jobs import DEADLINE, ENGINE, Job, assert_close_weights, metrics_of, read_json, run, wait_for
from runs import results_of, write_config

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(not can_imitate(), reason="needs root and iproute2")]

WIDE = {"hidden": [600, 600]}  # 1.5 MB of gradients, which is no small model.
REPRODUCIBLE = {"reproducible": True, "micro_batch_size": 4}
COUNTING = """
from dist_engine.comm.job.world import world
import dist_engine as de


class Count(de.Callback):
    begun = 0

    def after_step(self, run):
        before, Count.begun = Count.begun, sum(world().monitor.begun.values())
        if run.rank == 0:
            print("collectives", Count.begun - before)
"""


@pytest.fixture
def hosts():
    with Hosts() as made:
        yield made


def launched_on(hosts, places):
    return {"DIST_ENGINE_MPIRUN": shlex.join(hosts.mpirun(places))}


def train(hosts, places, config, *options):
    workers = sum(int(place.partition(":")[2]) for place in places.split(","))
    command = hosts.on("alpha", *hosts.mpirun(places), "-n", workers, ENGINE, "train", config, *options)
    return run(*command, cwd=config.parent)


def alone(config):
    de.Trainer(config, [f"output={config.parent}/one"]).fit()
    assert read_json(config.parent / "one/summary.json")["workers"] == 1
    return config.parent / "one"


def test_a_run_across_two_hosts_gives_one_workers_bytes(tmp_path, hosts):
    config = write_config(tmp_path, model=WIDE, optimizer={"clip_norm": 0.1}, train=REPRODUCIBLE)
    assert "5 workers on 2 hosts" in train(hosts, "alpha:3,beta:2", config)
    assert hosts.bytes_sent() > (tmp_path / "run/model.safetensors").stat().st_size * 24
    assert results_of(tmp_path / "run") == results_of(alone(config))


def test_more_ranks_on_each_host_send_no_more_and_give_the_same_answer(tmp_path, hosts):
    config = write_config(tmp_path, model=WIDE, train={"dtype": "float64"})
    train(hosts, "alpha:1,beta:1", config, f"output={tmp_path}/two")
    with_one_each = hosts.bytes_sent()
    train(hosts, "alpha:2,beta:2", config)
    assert hosts.bytes_sent() - with_one_each < 1.02 * with_one_each
    assert_close_weights(tmp_path / "run", alone(config), 1e-8)


def test_a_small_models_step_is_one_collective_with_its_statistics_and_votes(tmp_path, hosts):
    (tmp_path / "counting.py").write_text(COUNTING)
    config = write_config(tmp_path, model={"type": "model.py:Net"}, callbacks=["counting.py:Count"])
    assert re.findall(r"collectives (\d+)", train(hosts, "alpha:2,beta:1", config))[1:4] == ["1"] * 3


def test_a_slow_link_is_named_by_a_run_and_measured_by_the_doctor(tmp_path, hosts):
    def megabits(output):
        return float(re.search(r"(\S+) Mbit/s each way", output)[1])

    hosts.limit(20)
    output = train(hosts, "alpha:1,beta:1", write_config(tmp_path, model={"hidden": [400, 400]}))
    assert output.count("the workers wait for the network") == 1 and "distributed.wire to low_rank" in output
    under_mpirun = run(*hosts.on("alpha", *hosts.mpirun("alpha,beta"), "-n", 2, ENGINE, "doctor"), cwd=tmp_path)
    by_itself = run(*hosts.on("alpha", ENGINE, "doctor"), cwd=tmp_path, env=launched_on(hosts, "alpha,beta"))
    assert under_mpirun.count("ok    link          2 hosts") == 1
    # The cable lets a first 256 KB pass at once.
    assert all(5 < megabits(each) < 50 for each in (output, under_mpirun, by_itself))


@pytest.mark.parametrize("wire", ["exact", "low_rank"])
def test_a_frozen_rank_that_is_in_no_lane_is_named_from_the_other_host(tmp_path, hosts, wire):
    config = write_config(tmp_path, model={"type": "model.py:Net"}, distributed={"timeout": 5, "wire": wire})
    command = hosts.on("alpha", *hosts.mpirun("alpha:1,beta:2"), "-n", 3, ENGINE, "train", config)
    with Job(*command, cwd=tmp_path, env={"TROUBLE": "SIGSTOP 2 6"}) as job:
        assert "rank 2 (beta)" in job.finish(None)
    assert job.process.returncode


def test_a_lost_host_is_shed_in_one_restart_though_it_had_the_first_ranks(tmp_path, hosts):
    config = write_config(tmp_path, model={"type": "model.py:Net"}, train=REPRODUCIBLE, checkpoint={"every_steps": 2})
    (hosts.folder / "beta.down").symlink_to(tmp_path / "troubled")
    variables = launched_on(hosts, "beta:2,alpha:2") | {"TROUBLE": "SIGKILL 0 6"}
    command = hosts.on("alpha", ENGINE, "train", config, "distributed.min_workers=1", "--workers", 4)
    assert "rank 0 (beta) was killed" in run(*command, cwd=tmp_path, env=variables)
    summary = read_json(tmp_path / "run/summary.json")
    assert (summary["workers"], summary["restarts"]) == (2, 1)
    assert results_of(tmp_path / "run") == results_of(alone(config))


def test_ray_gives_one_workers_bytes_across_a_cable_and_ends_when_it_is_cut(tmp_path, hosts):
    variables = hosts.start_ray(cpus=2)
    config = write_config(tmp_path, model=WIDE, train=REPRODUCIBLE)
    command = ENGINE, "train", config, "--backend", "ray", "--workers", 4, "distributed.wait_for_workers=60"
    output = run(*hosts.on("alpha", *command), cwd=tmp_path, env=variables)
    assert "4 workers on 2 hosts" in output and "object store" not in output
    assert results_of(tmp_path / "run") == results_of(alone(config))
    endless = "train.epochs=9999", "distributed.timeout=10", "distributed.max_restarts=0", f"output={tmp_path}/cut"
    with Job(*hosts.on("alpha", *command, *endless), cwd=tmp_path, env=variables) as job:
        wait_for(lambda: metrics_of(tmp_path / "cut") or job.process.poll() is not None, "the first steps")
        hosts.ip("beta", "link set cable down")
        assert job.process.wait(DEADLINE)  # The workers on beta are left to its own Ray, which nothing can reach.
        assert re.search(r"rank \d \(beta\)|beta cannot be reached", job.read_output())

"""Training on two nodes, and as a submitted job."""

import contextlib
import os
import signal

import pytest

from jobs import BIN, ENGINE, Job, metrics_of, read_json, run, wait_for
from ray_backend.cluster import Cluster, can_mount
from ray_backend.projects import make_project

pytestmark = pytest.mark.cluster


@pytest.mark.skipif(not can_mount(), reason="hiding a folder from a node needs root")
def test_a_node_without_the_files_trains_and_its_loss_leaves_fewer_workers(ray_cluster, tmp_path):
    output = make_project(tmp_path / "project") / "runs" / "own"
    keys = "threads=2", "min_workers=1", "wait_for_workers=0"
    options = "--workers", 3, *ray_cluster.options, "train.max_steps=1000000", *(f"distributed.{key}" for key in keys)

    def trained_past(step):
        assert job.process.poll() is None, job.read_output()
        return any(record["step"] > step for record in metrics_of(output))

    with (
        ray_cluster.second_node(cpus=2, hidden=tmp_path),
        Job(ENGINE, "train", "config.yaml", *options, cwd=tmp_path / "project") as job,
    ):
        wait_for(lambda: trained_past(15), "steps on two nodes")
        first, second, third = (worker["host"] for worker in read_json(output / "workers.json"))
        assert first == second != third

        ray_cluster.remove_second_node()
        wait_for(lambda: "resuming from step" in job.read_output() or job.process.poll() is not None, "the restart")
        os.kill(read_json(output / "workers.json")[1]["pid"], signal.SIGINT)
        printed = job.finish(75)
    assert "3 workers on 2 hosts" in printed and "room for 2 of the 3 workers" in printed and "Traceback" not in printed
    summary = read_json(output / "summary.json")
    assert (summary["workers"], summary["restarts"], summary["backend"]) == (2, 1, "ray")
    assert summary["resumed_from"] >= 10


@pytest.fixture
def job_server(quiet_ray):
    with contextlib.closing(Cluster(dashboard=True)) as cluster:
        yield cluster


@pytest.mark.timeout(300)
def test_a_submitted_job_keeps_its_output_and_resumes_when_submitted_again(job_server, tmp_path):
    def submit(*options, status):
        entry = ENGINE, "train", "config.yaml", "--backend", "ray", "--workers", 2, *options
        ray = BIN / "ray", "job", "submit", "--address", job_server.dashboard, "--working-dir", "."
        return run(*ray, "--", *entry, cwd=project, status=status)

    project, output = make_project(tmp_path), job_server.home / "dist-engine" / "runs" / "own"
    printed = submit("--stop-after", 7, status=1)
    assert f"the output goes to {output} on" in printed and "exit code 75" in printed
    assert "1 thread each (as reserved in Ray)" in printed

    (project / "notes.txt").write_text("With other contents, Ray's copy has another path.")
    submit(status=0)
    summary = read_json(output / "summary.json")
    assert (summary["status"], summary["resumed_from"], summary["steps"]) == ("finished", 7, 40)

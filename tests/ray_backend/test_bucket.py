"""A run in a bucket, on nodes that share no disk."""

import json

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.reading import exists
from dist_engine.base.urls import Url
from jobs import ENGINE, Job, wait_for
from ray_backend.cluster import CPUS, can_mount
from runs import results_of, write_config
from stores import KEY, SECRET

pytestmark = pytest.mark.cluster

WAITING = """
import time
import dist_engine as de


class Wait(de.Callback):
    '''On its first node the run waits at step 6, to be killed.'''

    def on_start(self, run):
        Wait.is_first = run.step == 0  # An instance's attribute would come back with the checkpoint.

    def after_step(self, run):
        if run.step == 6 and Wait.is_first:
            print("waiting in step 6", flush=True)
            time.sleep(600)
"""


@pytest.mark.skipif(not can_mount(), reason="hiding a folder from a node needs root")
def test_rank_0s_node_is_killed_and_its_replacement_resumes_from_the_bucket(ray_cluster, bucket, tmp_path):
    """The cluster was started without the keys. A worker asks for more CPUs than the head has."""
    (project := tmp_path / "project").mkdir()
    (project / "waiting.py").write_text(WAITING)
    train = {"reproducible": True, "micro_batch_size": 8}
    config = write_config(project, model={"type": "model.py:Net"}, train=train, checkpoint={"every_steps": 4})
    de.Trainer(config).fit()
    url = Url(bucket) / "run"
    options = f"output={url}", "callbacks=[waiting.py:Wait]", "--workers", 2
    options += f"distributed.threads={CPUS + 1}", "distributed.wait_for_workers=200"
    node = {"cpus": 2 * (CPUS + 1), "hidden": tmp_path}

    def is_waiting():
        assert job.process.poll() is None, job.read_output()
        return "waiting in" in job.read_output() and exists(url / "checkpoints" / "step-00000004" / "manifest.json")

    with Job(ENGINE, "train", config, *options, *ray_cluster.options, cwd=project) as job:
        with ray_cluster.second_node(**node):
            wait_for(is_waiting, "a checkpoint in the bucket")
        with ray_cluster.second_node(**node):
            job.finish()

    store, path = url.in_store()
    store.get(path, str(copy := tmp_path / "copy"), recursive=True)
    summary = json.loads((copy / "summary.json").read_text())
    assert (summary["status"], summary["resumed_from"], summary["workers"]) == ("finished", 4, 2)
    assert results_of(copy) == results_of(project / "run") and (copy / "logs" / "rank-1.log").exists()
    files = [path.read_bytes() for path in copy.rglob("*") if path.is_file()]
    assert not any(key.encode() in content for content in files for key in (KEY, SECRET))
    x = np.load(project / "valid.npz")["x"]
    assert np.array_equal(de.load_run(url).predict(x), de.load_run(project / "run").predict(x))

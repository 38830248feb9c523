"""The number of workers changes the speed, not the answer."""

import functools
import json
import shutil

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, assert_close_weights, read_json, run
from runs import results_of, write_config

pytestmark = pytest.mark.processes

FIT_AND_EVALUATE = """
import json, pathlib, sys
import dist_engine as de

for config, overrides in json.loads(sys.argv[1]):
    de.Trainer(config, overrides).fit()

trainer = de.Trainer(sys.argv[2])
trainer.model.head.set_state_dict({"weight": [[1.0, 0.0]], "bias": [0.0, 0.5]})
result = {"scores": trainer.evaluate(), "outputs": trainer.predict()[:, 0].tolist()}
if de.distributed.get_rank() == de.distributed.get_world_size() - 1:
    pathlib.Path("evaluation.json").write_text(json.dumps(result))
"""
REPRODUCIBLE = {
    "samples": 43,
    "shape": (1, 8, 8),
    "model": {"type": "cnn", "channels": [4, 8], "hidden": [64], "dropout": 0.3},
    "data": {"flip": True, "shift": 1},
    "optimizer": {"clip_norm": 0.5},
    "train": {"reproducible": True, "batch_size": 20, "micro_batch_size": 3},
}
SPARSE = [
    "train={max_steps: 6, batch_size: 32, micro_batch_size: 5, reproducible: true}",
    "data.vocabulary=999",
    "optimizer.clip_norm=0.1",
]


def rounding_variants(folder):
    return {
        "plain": [],
        "sharded": ["distributed.shard_optimizer=true", "train.micro_batch_size=3"],
        "normalised": [f"model={{type: '{folder}/model.py:Net'}}", "train.sync_batch_norm=true"],
    }


def rounding_runs(folder):
    config = write_config(folder, model={"dropout": 0.2}, optimizer={"type": "momentum", "clip_norm": 1})
    return [(config, [*overrides, f"output={folder}/{name}"]) for name, overrides in rounding_variants(folder).items()]


def reproducible_runs(folder):
    config = write_config(folder, **REPRODUCIBLE)
    return [(config, []), (config, ["distributed.shard_optimizer=true", f"output={folder}/sharded"])]


def sparse_runs(folder):
    return [("text_classifier", [*SPARSE, f"output={folder}/run"])]


def config_of_five_samples(folder):
    config = write_config(folder, model={"hidden": []}, train={"batch_size": 4})
    for name in ("train.npz", "valid.npz"):
        np.savez(folder / name, x=[[1.0], [2.0], [3.0], [4.0], [5.0]], y=[0, 1, 1, 1, 1])
    return config


RUNS = {"rounding": rounding_runs, "reproducible": reproducible_runs, "sparse": sparse_runs}
RUNS_BY_WORKERS = {1: [], 2: ["rounding", "reproducible"], 3: list(RUNS), 8: ["reproducible"]}


@pytest.fixture(scope="module")
def job_on(tmp_path_factory):
    """The folder of the one job that does all runs for some workers, as starting it takes longer than they do."""

    @functools.cache
    def finished_job(workers, *options):
        folder = tmp_path_factory.mktemp("job")
        runs = []
        for name in RUNS_BY_WORKERS[workers]:
            (folder / name).mkdir()
            runs += RUNS[name](folder / name)
        (folder / "job.py").write_text(FIT_AND_EVALUATE)
        arguments = json.dumps(runs, default=str), config_of_five_samples(folder)
        run(ENGINE, "run", "--workers", workers, *options, "job.py", *arguments, cwd=folder)
        return folder

    return finished_job


@pytest.mark.parametrize("workers", [2, 3])
def test_the_weights_equal_one_workers_up_to_rounding(job_on, workers):
    folder = job_on(workers) / "rounding"
    for name, overrides in rounding_variants(folder).items():
        valid = de.Trainer(folder / "config.yaml", [*overrides, f"output={folder}/one_{name}"]).fit()["valid"]
        assert_close_weights(folder / name, folder / f"one_{name}", 2e-5)
        summary = read_json(folder / name / "summary.json")
        assert (summary["workers"], summary["valid"]) == (workers, pytest.approx(valid, rel=1e-4))


def assert_reproducible(folder):
    de.Trainer(folder / "config.yaml", [f"output={folder}/one"]).fit()
    assert results_of(folder / "run") == results_of(folder / "sharded") == results_of(folder / "one")
    for name in ("run", "sharded"):
        manifests = [read_json(folder / each / "checkpoints/step-00000009/manifest.json") for each in (name, "one")]
        assert manifests[0] == manifests[1]


@pytest.mark.parametrize("workers", [2, 3, pytest.param(8, marks=pytest.mark.cluster)])
def test_a_reproducible_cnn_gives_the_same_bytes_on_mpi(job_on, workers):
    assert_reproducible(job_on(workers) / "reproducible")


@pytest.mark.cluster
def test_a_reproducible_cnn_gives_the_same_bytes_on_ray(job_on, ray_cluster):
    assert_reproducible(job_on(2, *ray_cluster.options) / "reproducible")


def test_sparse_gradients_are_reproducible_too(job_on, tmp_path):
    de.Trainer("text_classifier", [*SPARSE, f"output={tmp_path}/one"]).fit()
    assert results_of(job_on(3) / "sparse/run") == results_of(tmp_path / "one")


@pytest.mark.parametrize("workers", [1, 2, 3, pytest.param(8, marks=pytest.mark.cluster)])
def test_evaluation_counts_each_sample_once(job_on, workers):
    result = read_json(job_on(workers) / "evaluation.json")
    assert (result["scores"]["accuracy"], result["scores"]["count"]) == (0.2, 5)
    assert result["outputs"] == [1, 2, 3, 4, 5]


@pytest.mark.cluster
def test_a_run_moves_between_worker_counts_backends_and_sharding(tmp_path, ray_cluster):
    config = write_config(tmp_path, **REPRODUCIBLE)
    de.Trainer(config, [f"output={tmp_path}/unbroken"]).fit()
    sharded = "distributed.shard_optimizer=true"
    run(MPIRUN, "-n", 4, ENGINE, "train", config, sharded, "--stop-after", 2, cwd=tmp_path, status=75)
    run(ENGINE, "train", config, "--workers", 3, "--stop-after", 5, cwd=tmp_path, status=75)
    for name, backend in {"mpi": ["--backend", "mpi"], "ray": ray_cluster.options}.items():
        output = shutil.copytree(tmp_path / "run", tmp_path / name)
        run(ENGINE, "train", config, f"output={output}", "--workers", 1, *backend, cwd=tmp_path)
        assert read_json(output / "summary.json")["resumed_from"] == 5
        assert results_of(output) == results_of(tmp_path / "unbroken")

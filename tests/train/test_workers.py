"""The number of workers changes the speed, not the answer."""

import json

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, assert_close_weights, read_json, run
from runs import results_of, write_config

FIT_SEVERAL = """
import json, sys
import dist_engine as de

for overrides in json.loads(sys.argv[2]):
    de.Trainer(sys.argv[1], overrides).fit()
"""
PREDICT = """
import json, sys
import dist_engine as de

trainer = de.Trainer(sys.argv[1])
trainer.model.head.set_state_dict({"weight": [[1.0, 0.0]], "bias": [0.0, 0.5]})
result = {"scores": trainer.evaluate(), "outputs": trainer.predict()[:, 0].tolist()}
if de.distributed.get_rank() == de.distributed.get_world_size() - 1:
    print("result", json.dumps(result))
"""
REPRODUCIBLE = {
    "samples": 43,
    "shape": (1, 8, 8),
    "model": {"type": "cnn", "channels": [4, 8], "hidden": [64], "dropout": 0.3},
    "data": {"flip": True, "shift": 1},
    "optimizer": {"clip_norm": 0.5},
    "train": {"reproducible": True, "batch_size": 20, "micro_batch_size": 3},
}


def fit_several(folder, options, config, *override_lists):
    """One job for several runs, as starting it takes longer than they do."""
    (folder / "fit.py").write_text(FIT_SEVERAL)
    run(ENGINE, "run", *options, "fit.py", config, json.dumps(override_lists), cwd=folder)


@pytest.mark.parametrize("workers", [2, 3])
def test_the_weights_equal_one_workers_up_to_rounding(tmp_path, workers):
    config = write_config(tmp_path, model={"dropout": 0.2}, optimizer={"type": "momentum", "clip_norm": 1})
    variants = {
        "plain": [],
        "sharded": ["distributed.shard_optimizer=true", "train.micro_batch_size=3"],
        "normalised": ["model={type: 'model.py:Net'}", "train.sync_batch_norm=true"],
    }
    many = [[*overrides, f"output={tmp_path}/{name}"] for name, overrides in variants.items()]
    fit_several(tmp_path, ["--workers", workers], config, *many)
    for name, overrides in variants.items():
        overrides = [override.replace("model.py", f"{tmp_path}/model.py") for override in overrides]
        valid = de.Trainer(config, [*overrides, f"output={tmp_path}/one_{name}"]).fit()["valid"]
        assert_close_weights(tmp_path / name, tmp_path / f"one_{name}", 2e-5)
        summary = read_json(tmp_path / name / "summary.json")
        assert (summary["workers"], summary["valid"]) == (workers, pytest.approx(valid, rel=1e-4))


def assert_reproducible(folder, options):
    config = write_config(folder, **REPRODUCIBLE)
    de.Trainer(config, [f"output={folder}/one"]).fit()
    fit_several(folder, options, config, [], ["distributed.shard_optimizer=true", f"output={folder}/sharded"])
    assert results_of(folder / "run") == results_of(folder / "sharded") == results_of(folder / "one")
    for name in ("run", "sharded"):
        manifests = [read_json(folder / each / "checkpoints/step-00000009/manifest.json") for each in (name, "one")]
        assert manifests[0] == manifests[1]


def test_a_reproducible_cnn_gives_the_same_bytes_on_either_backend(tmp_path, backend):
    assert_reproducible(tmp_path, ["--workers", 2, *backend])


@pytest.mark.parametrize("workers", [3, 8])
def test_a_reproducible_cnn_gives_the_same_bytes_on_more_workers(tmp_path, workers):
    assert_reproducible(tmp_path, ["--workers", workers])


def test_sparse_gradients_are_reproducible_too(tmp_path):
    overrides = ["train={max_steps: 6, batch_size: 32, micro_batch_size: 5, reproducible: true}", "data.vocabulary=999"]
    overrides.append("optimizer.clip_norm=0.1")
    de.Trainer("text_classifier", [*overrides, f"output={tmp_path}/one"]).fit()
    run(ENGINE, "train", "text_classifier", *overrides, "output=three", "--workers", 3, cwd=tmp_path)
    assert results_of(tmp_path / "three") == results_of(tmp_path / "one")


def test_a_run_moves_between_worker_counts_backends_and_sharding(tmp_path, backend):
    config = write_config(tmp_path, **REPRODUCIBLE)
    de.Trainer(config, [f"output={tmp_path}/unbroken"]).fit()
    sharded = "distributed.shard_optimizer=true"
    run(MPIRUN, "-n", 4, ENGINE, "train", config, sharded, "--stop-after", 2, cwd=tmp_path, status=75)
    run(ENGINE, "train", config, "--workers", 3, "--stop-after", 5, cwd=tmp_path, status=75)
    run(ENGINE, "train", config, "--workers", 1, *backend, cwd=tmp_path)
    assert read_json(tmp_path / "run/summary.json")["resumed_from"] == 5
    assert results_of(tmp_path / "run") == results_of(tmp_path / "unbroken")


@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_evaluation_counts_each_sample_once(tmp_path, workers):
    config = write_config(tmp_path, model={"hidden": []}, train={"batch_size": 4})
    for name in ("train.npz", "valid.npz"):
        np.savez(tmp_path / name, x=[[1.0], [2.0], [3.0], [4.0], [5.0]], y=[0, 1, 1, 1, 1])
    (tmp_path / "predict.py").write_text(PREDICT)
    output = run(ENGINE, "run", "--workers", workers, "predict.py", config, cwd=tmp_path)
    result = json.loads(output.partition("result")[2].splitlines()[0])
    assert (result["scores"]["accuracy"], result["scores"]["count"]) == (0.2, 5)
    assert result["outputs"] == [1, 2, 3, 4, 5]

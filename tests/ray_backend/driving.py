"""Ray drivers that start workers. Usage: driving.py SCENARIO ADDRESS."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import tune

import dist_engine as de
from jobs import is_alive, wait_for

X = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")
HERE = Path.cwd()


class Witness(de.Callback):
    """Writes down where each worker runs."""

    def on_start(self, run):
        group = ray.util.get_current_placement_group() if ray.is_initialized() else None
        cluster = ray.get_runtime_context().gcs_address if ray.is_initialized() else None
        (run.output / f"witness.{run.rank}").write_text(f"{os.getpid()} {cluster} {group and group.id.hex()}")


def witnessed(output):
    return [path.read_text().split() for path in sorted(output.glob("witness.*"))]


def trainer_of(output, steps, lr=0.01, **distributed):
    de.seed(0)
    return de.Trainer(
        {
            "model": de.nn.Linear(3, 2),
            "data": {"train": (X, Y), "valid": (X, Y)},
            "callbacks": [Witness()],
            "optimizer": {"lr": lr},
            "train": {"max_steps": steps, "batch_size": 8},
            "output": output,
            "distributed": {"workers": 2, "timeout": 120, **distributed},
        }
    )


def driver():
    cluster = ray.get_runtime_context().gcs_address
    trainer = trainer_of(HERE / "run", 16, backend="ray")
    summary = trainer.fit()
    assert (summary["backend"], summary["valid"]) == ("ray", pytest.approx(trainer.evaluate()))
    assert [each[1] for each in witnessed(HERE / "run")] == [cluster] * 2
    assert de.distributed.spawn(lambda: ray.get_runtime_context().gcs_address, nprocs=1, backend="ray") == [cluster]


def trial(config):
    output = HERE / config["backend"]
    with pytest.raises(ValueError, match=r"asked for 3 workers of 1 CPU each, .* has 2.*with_resources"):
        trainer_of(output, 1, workers=3, backend=config["backend"]).fit()
    tempfile.tempdir = str(HERE)
    (HERE / f"{config['backend']}.group").write_text(ray.util.get_current_placement_group().id.hex())
    lr = 0.05 if config["backend"] == "ray" else 1e-9
    trainer_of(output, 10**9, lr, backend=config["backend"]).fit(on_evaluation=tune.report)


def search():
    """Two trials take all of the cluster's CPUs. Neither ends unless Tune stops it."""
    tuner = tune.Tuner(
        tune.with_resources(trial, {"cpu": 2}),
        param_space={"backend": tune.grid_search(["ray", "mpi"])},
        run_config=tune.RunConfig(storage_path=str(HERE / "tune"), stop={"training_iteration": 5}, verbose=0),
    )
    results = tuner.fit()
    assert not results.errors, results.errors
    assert [result.metrics["step"] for result in results] == [40, 40]
    assert results.get_best_result("loss", "min").config == {"backend": "ray"}
    assert [each[2] for each in witnessed(HERE / "ray")] == [(HERE / "ray.group").read_text()] * 2
    for backend in ("ray", "mpi"):
        assert "2 workers on 1 host" in (log := (HERE / backend / "logs/rank-0.log").read_text())
        assert "1 thread each (as reserved in Ray)" in log
        pids = [int(each[0]) for each in witnessed(HERE / backend)]
        wait_for(lambda pids=pids: not any(map(is_alive, pids)), "the workers of a stopped trial to end")
    wait_for(lambda: not list(HERE.glob("dist-engine-*")), "the temporary folders to go")


ray.init(sys.argv[2])
globals()[sys.argv[1]]()

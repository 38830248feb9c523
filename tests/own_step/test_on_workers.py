"""Steps and phases on real ranks, and the shipped configs that have them."""

import json

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, assert_close_weights, metrics_of, read_json, run
from own_step.tasks import config_of, duel_phases, own

pytestmark = pytest.mark.processes

LBFGS = {"type": "lbfgs", "lr": 1, "max_iter": 2, "line_search_fn": "strong_wolfe"}
CASES = {
    "weights": {"step": own("weighted"), "train": {"ema": 0.9}},
    "graphs": {"model": "GraphNet", "data": "graphs", "step": own("graph_losses")},
    "sharded phases": {
        "model": "Duel",
        "data": "points",
        "phases": duel_phases(noise=True),
        "callbacks": [own("Poison", step=3)],
        "train": {"on_non_finite": "skip"},
        "distributed": {"shard_optimizer": True},
    },
    "lbfgs": {"step": own("squares"), "optimizer": LBFGS},
    "exact lbfgs": {"step": own("squares"), "optimizer": LBFGS, "train": {"reproducible": True, "micro_batch_size": 3}},
}
FIT_ALL = "import json, sys, dist_engine as de\nfor each in json.loads(sys.argv[1]): de.Trainer(each).fit()"


def logged(folder):
    return [line | {"samples_per_second": 0} for line in metrics_of(folder)]


def flat(lines):
    parts = [part for line in lines for part in (line.pop("valid", {}), line)]
    return [value for part in parts for value in part.values() if value is not None]


@pytest.fixture(scope="module")
def on_three(tmp_path_factory):
    """An epoch's last batch leaves one of them without samples."""
    folder = tmp_path_factory.mktemp("three")
    configs = [config_of(folder / name, **keys) for name, keys in CASES.items()]
    run(MPIRUN, "-n", 3, ENGINE.with_name("python"), "-c", FIT_ALL, json.dumps(configs), cwd=folder)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_three_workers_agree_with_one(tmp_path, on_three, name):
    de.Trainer(config_of(tmp_path, **CASES[name])).fit()
    assert_close_weights(on_three / name, tmp_path, 0 if name.startswith("exact") else 1e-9)
    assert flat(logged(on_three / name)) == pytest.approx(flat(logged(tmp_path)), 1e-7)


@pytest.mark.cluster
@pytest.mark.parametrize("name", ["vae", "gan", "physics"])
def test_a_shipped_config_has_the_same_bytes_on_one_worker_as_on_three_killed_and_resumed_on_two(tmp_path, name):
    for file in (f"{name}.yaml", f"{name}.py"):
        (tmp_path / file).write_text(run(ENGINE, "init", file.removesuffix(".yaml"), cwd=tmp_path))
    train = [ENGINE, "train", f"{name}.yaml", "train.reproducible=true", "train.max_steps=14"]
    train += ["train.evaluate_every_steps=5", "train.log_every_steps=3", "checkpoint.every_steps=4"]
    run(*train, "output=one", cwd=tmp_path)
    kill = f"callbacks={json.dumps([own('KillOnce', step=7, rank=1)])}"
    run(*train, "output=several", kill, "distributed.max_restarts=0", "--workers", 3, cwd=tmp_path, status=1)
    run(*train, "output=several", "--workers", 2, cwd=tmp_path)
    assert read_json(tmp_path / "several" / "summary.json")["resumed_from"] == 4
    assert logged(tmp_path / "several") == logged(tmp_path / "one")
    for file in ("model.safetensors", "best.safetensors"):
        assert (tmp_path / "several" / file).read_bytes() == (tmp_path / "one" / file).read_bytes()


@pytest.mark.cluster
@pytest.mark.parametrize(("name", "score", "bound"), [("vae", "pixel_error", 0.1), ("physics", "error", 0.002)])
def test_a_shipped_config_learns(tmp_path, name, score, bound):
    run(ENGINE, "train", name, "output=run", cwd=tmp_path)
    assert read_json(tmp_path / "run" / "summary.json")["valid"][score] < bound


@pytest.mark.cluster
def test_the_shipped_gan_draws_the_whole_ring(tmp_path):
    run(ENGINE, "train", "gan", "output=run", cwd=tmp_path)
    x, y = de.load_run(tmp_path / "run").predict(np.random.default_rng(0).normal(size=(4000, 4))).T
    assert np.abs(np.hypot(x, y) - 2).mean() < 0.25
    assert np.histogram(np.arctan2(x, y), 8, (-np.pi, np.pi))[0].min() > 250


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("keys", "status", "told"),
    [
        ({"model": "Duel", "data": "points", "phases": duel_phases(noise=True)}, 0, "agree up to rounding"),
        ({"step": own("centred")}, 1, "The step tasks.py:centred is no sum over the samples"),
    ],
)
def test_verify(tmp_path, keys, status, told):
    (tmp_path / "config.yaml").write_text(json.dumps(config_of(tmp_path / "run", **keys)))
    assert told in run(ENGINE, "verify", "config.yaml", "--steps", 4, cwd=tmp_path, status=status)

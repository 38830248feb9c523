"""Programs whose Trainer starts workers. Usage: fitting.py SCENARIO DISTRIBUTED_SECTION. There is no main guard."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de

DISTRIBUTED = {"workers": 2, "timeout": 120, **json.loads(sys.argv[2])}
X = np.random.default_rng(0).normal(size=(60, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int64")
TRAIN = {"max_steps": 8, "batch_size": 16, "micro_batch_size": 4, "reproducible": True}
losses = []
last_step = None


class Tally:
    count = 0


class Net(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = de.nn.Sequential(de.nn.Linear(3, 8), de.nn.BatchNorm1D(8), de.nn.Dropout(0.2), de.nn.Linear(8, 2))

    def forward(self, x):
        return self.layers(x)


class Recorder(de.Callback):
    def __init__(self):
        self.tally = Tally()
        self.scores = {}

    def after_step(self, run):
        self.tally.count += 1
        losses.append(run.loss)

    def after_evaluation(self, run, scores):
        global last_step
        self.scores[run.step] = scores
        last_step = run.step


class AtStep(de.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def after_step(self, run):
        if run.step == self.step and run.rank == run.workers - 1:
            self.action()


def trainer_of(output="run", callbacks=(), **changes):
    de.seed(1)
    np.random.seed(1)
    config = {
        "model": Net(),
        "data": lambda: {"train": (X + np.random.rand(*X.shape), Y), "valid": (X[:9], Y[:9])},
        "loss": lambda output, y: de.nn.functional.cross_entropy(output, y, reduction="none"),
        "train": TRAIN,
        "checkpoint": {"every_steps": 2},
        "output": output,
        "distributed": DISTRIBUTED,
    }
    return de.Trainer(config | changes, callbacks=callbacks)


def assert_as_alone(trainer, **changes):
    alone = trainer_of("alone", distributed={}, **changes)
    alone.fit()
    assert Path("run/model.safetensors").read_bytes() == Path("alone/model.safetensors").read_bytes()
    assert (trainer.predict() == alone.predict()).all()


def same_bytes():
    handler = signal.getsignal(signal.SIGINT)
    recorder, heard = Recorder(), []
    trainer = trainer_of(callbacks=[recorder])
    summary = trainer.fit(on_evaluation=heard.append)
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert (summary["workers"], summary["backend"]) == (2, DISTRIBUTED.get("backend", "mpi"))
    assert trainer.evaluate() == summary["valid"] == recorder.scores[8]
    assert [each["step"] for each in heard] == [4, 8] and recorder.tally.count == len(losses) == 8
    assert signal.getsignal(signal.SIGINT) is handler
    assert_as_alone(trainer)


def die_once():
    if not Path("died").exists():
        Path("died").touch()
        while not any(Path("run/checkpoints").glob("step-*")):  # It is written in the background.
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)


def killed_worker():
    recorder, heard = Recorder(), []
    changes = {"train": TRAIN | {"evaluate_every_steps": 1}, "checkpoint": {"every_steps": 3}}
    trainer = trainer_of(callbacks=[recorder, AtStep(6, die_once)], **changes)
    summary = trainer.fit(overwrite=True, on_evaluation=heard.append)
    assert (summary["restarts"], summary["resumed_from"], recorder.tally.count) == (1, 3, 8)
    assert [each["step"] for each in heard] == list(range(1, 9))
    assert_as_alone(trainer, **changes)


def failures():
    def faulty():
        raise KeyError("no such thing")

    with pytest.raises(KeyError, match=r"(?s)rank 1 \(\S+\) failed:.*in faulty\n *raise KeyError"):
        trainer_of(callbacks=[AtStep(3, faulty)]).fit()
    fatal = AtStep(1, lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RuntimeError, match=r"(?s)rank 1 .*SIGKILL.*giving up after 0 restart"):
        trainer_of("lost", [fatal], distributed=DISTRIBUTED | {"max_restarts": 0}).fit()
    assert json.loads(Path("lost/summary.json").read_text())["status"] == "failed"


ENDLESS = {"train": TRAIN | {"max_steps": 10**9}, "checkpoint": {"every_seconds": None}}


def interrupted():
    trainer = trainer_of(callbacks=[AtStep(3, Path("training").touch)], **ENDLESS)
    summary = trainer.fit()
    assert summary["status"] == "stopped"
    saved = de.load_run("run", model=Net())
    assert (saved.model.layers[0].weight.numpy() == trainer.model.layers[0].weight.numpy()).all()
    steps = summary["steps"]
    assert trainer_of(distributed={}, **ENDLESS).fit(stop_after=steps + 1)["resumed_from"] == steps


def stubborn():
    def hang():
        Path("training").touch()
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        trainer_of(callbacks=[AtStep(3, hang)]).fit()


def listener_raises():
    trainer = trainer_of(**ENDLESS)
    with pytest.raises(RuntimeError, match="the workers have the weights until fit returns"):
        trainer.fit(on_evaluation=lambda scores: trainer.evaluate())
    stopped = json.loads(Path("run/summary.json").read_text())
    assert stopped["status"] == "stopped"
    assert trainer.fit(stop_after=stopped["steps"] + 1)["resumed_from"] == stopped["steps"]


def from_file():
    """What the caller has done to a model that the config builds takes effect."""
    Path("config.yaml").write_text(
        "{model: {type: '__main__:Net'}, data: {type: arrays, train: rows.npz}, output: run, train: {max_steps: 4}, "
        f"distributed: {json.dumps(DISTRIBUTED)}}}"
    )
    np.savez("rows.npz", x=X, y=Y)
    trainer = de.Trainer("config.yaml")
    weight = trainer.model.layers[0].weight
    weight.set_value(np.full((3, 8), 0.5, "float32"))
    weight.stop_gradient = True
    assert trainer.fit()["workers"] == 2
    assert (de.load("run/model.safetensors")["layers.0.weight"].numpy() == 0.5).all()
    trainer = de.Trainer("config.yaml", ["output=other"])
    trainer.model.layers.append(de.nn.Linear(2, 2))
    with pytest.raises(ValueError, match=r"trainer\.model has other layers"):
        trainer.fit()


def among_workers():
    """Each rank has other starting weights, which the end of the run would notice."""
    de.seed(de.distributed.get_rank())
    assert trainer_of(model=Net(), distributed={"workers": 4}).fit()["workers"] == 2


globals()[sys.argv[1]]()

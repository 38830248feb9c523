"""Small configs to train in tests, and a model that misbehaves on request."""

import json

import numpy as np

MISBEHAVING_MODEL = """
import os, signal, time
import dist_engine as de


class Net(de.nn.Layer):
    '''TROUBLE is "action rank call": what to do on which rank at its n-th forward, once per folder.'''

    def __init__(self, input_shape, outputs):
        self.body = de.nn.Sequential(
            de.nn.Linear(input_shape[0], 8, bias_attr=False), de.nn.BatchNorm1D(8), de.nn.ReLU(), de.nn.Dropout(0.2),
            de.nn.Linear(8, outputs),
        )
        self.calls = 0

    def forward(self, x):
        action, rank, call = os.environ.get("TROUBLE", "none -1 0").split()
        self.calls += self.training != action.startswith("evaluating")
        done = os.path.join(os.path.dirname(__file__), "troubled")
        if (de.distributed.get_rank(), self.calls) == (int(rank), int(call)) and not os.path.exists(done):
            if action != "always_SIGKILL":
                open(done, "w").close()
            if action == "nan":
                x = x * float("nan")
            elif action == "drift":
                self.body[4].bias.array[0] += 1
            elif action == "raise":
                raise KeyError("the user's bug")
            else:
                os.kill(os.getpid(), getattr(signal, action.split("_")[-1]))
                time.sleep(0.1)
        return self.body(x)
"""


def write_arrays(path, samples, shape=(6,), classes=3, seed=0):
    x = np.random.default_rng(seed).normal(size=(samples, *shape)).astype("float32")
    np.savez(path, x=x, y=x.reshape(samples, -1)[:, :classes].argmax(axis=1))


def write_config(folder, samples=50, shape=(6,), **sections):
    """config.yaml in `folder`, with its data. By default an epoch has 4 steps, the last of 2 samples."""
    write_arrays(folder / "train.npz", samples, shape)
    write_arrays(folder / "valid.npz", 21, shape, seed=1)
    (folder / "model.py").write_text(MISBEHAVING_MODEL)
    config = {
        "output": str(folder / "run"),
        "model": {"type": "mlp"},
        "data": {"type": "arrays", "train": "train.npz", "valid": "valid.npz"},
        "optimizer": {"lr": 0.01},
        "schedule": {"type": "cosine", "warmup_steps": 2},
        "train": {"epochs": 3, "batch_size": 16, "log_every_steps": 3},
    }
    for name, section in sections.items():
        config[name] = {**config.get(name, {}), **section} if isinstance(section, dict) else section
    (folder / "config.yaml").write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in config.items()))
    return folder / "config.yaml"


def results_of(run_directory):
    """All that must not depend on the workers or on interruptions: the weights' bytes and the metrics but for speed."""
    lines = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
    metrics = [
        {name: value for name, value in line.items() if name in ("step", "loss", "lr", "valid")} for line in lines
    ]
    return (run_directory / "model.safetensors").read_bytes(), metrics

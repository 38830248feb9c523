"""A user's folder: a config, a model that imports a package beside it, and data."""

import numpy as np

CONFIG = """
output: runs/own
model: {type: "model.py:Net"}
data: {type: arrays, train: data/train.npz}
train: {max_steps: 40, batch_size: 16, log_every_steps: 1}
checkpoint: {every_steps: 5}
"""
MODEL = """
import dist_engine as de
from parts.sizes import WIDTH

class Net(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = de.nn.Linear(WIDTH, 2)

    def forward(self, x):
        return self.linear(x)
"""


def make_project(folder):
    for inner in ("data", "parts"):
        (folder / inner).mkdir(parents=True)
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "model.py").write_text(MODEL)
    (folder / "parts" / "sizes.py").write_text("WIDTH = 4")
    x = np.random.default_rng(0).normal(size=(200, 4)).astype("float32")
    np.savez(folder / "data" / "train.npz", x=x, y=(x[:, 0] > 0).astype("int64"))
    return folder

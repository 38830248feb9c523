"""A user's model, data, loss and metric."""

import numpy as np

import dist_engine as de


class Net(de.nn.Layer):
    def __init__(self, input_shape, outputs, width=8):
        super().__init__()
        self.first = de.nn.Linear(input_shape[1], width)
        self.recurrent = de.nn.GRU(width, width)
        self.norm = de.nn.LayerNorm(width)
        self.last = de.nn.Linear(width, outputs)

    def forward(self, x):
        steps, _ = self.recurrent(self.first(x))
        return self.last(self.norm(steps[:, -1]))


def series(samples):
    # Whole numbers over a power of two are the same on every processor, and so is the data's fingerprint.
    x = (np.arange(samples * 6).reshape(samples, 3, 2) ** 2 % 17 - 8) / 8
    y = x.sum(1)
    return {"train": (x[10:], y[10:]), "valid": (x[:10], y[:10])}


def squared_error(output, y):
    return (output - y).square()


def worst_error(outputs, targets):
    return np.abs(outputs - targets).max()

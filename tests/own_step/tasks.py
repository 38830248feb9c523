"""Models, data and steps of the kinds that users write. Configs name them by this file."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dist_engine as de
from dist_engine import nn
from dist_engine.nn import functional as F


def config_of(folder, model="Pair", data="pairs", **keys):
    """50 samples in batches of 16, so that an epoch's last step has 2."""
    named = {"model": model, "data": data}
    config = {key: own(value) if isinstance(value, dict) else {"type": own(value)} for key, value in named.items()}
    train = {"max_steps": 6, "batch_size": 16, "log_every_steps": 1, "dtype": "float64"} | keys.pop("train", {})
    return {"output": str(folder), **config, "train": train, "report": {"html": False}, **keys}


def own(name, **arguments):
    if isinstance(name, dict):
        return name | {"type": own(name["type"])}
    return {"type": f"{__file__}:{name}", **arguments} if arguments else f"{__file__}:{name}"


def columns(count, seed):
    random = np.random.default_rng(seed)
    left, right = random.normal(size=(count, 3)), random.normal(size=(count, 2))
    return {"left": left, "right": right, "y": left[:, 0] - right[:, 1], "weight": random.uniform(0, 2, count)}


def pairs(form="columns"):
    def split(count, seed):
        found = columns(count, seed)
        return found if form == "columns" else [{key: each[row] for key, each in found.items()} for row in range(count)]

    return {"train": split(50, 0), "valid": split(21, 1)}


class Pair(nn.Layer):
    def __init__(self, outputs=1):
        super().__init__()
        self.body, self.head = nn.Linear(5, 4), nn.Linear(4, outputs)

    def forward(self, left, right):
        hidden = self.body(de.concat([left, right], 1)).tanh()
        return {"value": self.head(hidden).squeeze(1), "hidden": hidden}


def errors(model, batch):
    return model(batch["left"], right=batch["right"])["value"] - batch["y"]


def squares(model, batch):
    return errors(model, batch).square()


def weighted(model, batch, power=2):
    error, positive = errors(model, batch).abs(), batch["y"] > 0
    return {
        "loss": ((batch["weight"] * error**power).sum(), batch["weight"].sum()),
        "error": error,
        "positive_error": ((error * positive.astype(error.dtype)).sum(), positive.sum()),
    }


def scored(model, batch):
    value = model(batch["left"], batch["right"])["value"]
    return {"loss": (value - batch["y"]).square(), "outputs": value, "targets": batch["y"]}


def largest_error(outputs, targets):
    return np.abs(outputs - targets).max()


class Annealed:
    """A step with state of its own."""

    def __init__(self, start):
        self.factor = start

    def __call__(self, model, batch):
        self.factor *= 0.9 if model.training and len(batch["y"]) == 16 else 1
        return self.factor * squares(model, batch)


@dataclass
class Graph:
    nodes: np.ndarray
    edges: np.ndarray
    target: float


def graphs_of(count, seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 7, count)
    nodes = [random.normal(size=(size, 3)) for size in sizes]
    return [Graph(each, random.integers(len(each), size=(len(each), 2)), each[:, 0].sum()) for each in nodes]


def joined(graphs):
    starts = np.cumsum([0, *(len(graph.nodes) for graph in graphs)])
    return {
        "nodes": np.concatenate([graph.nodes for graph in graphs]),
        "edges": np.concatenate([graph.edges + start for graph, start in zip(graphs, starts, strict=False)]),
        "owner": np.repeat(np.arange(len(graphs)), np.diff(starts)),
        "y": np.array([graph.target for graph in graphs]),
    }


def graphs(collate=True):
    return {"train": graphs_of(50, 0), "valid": graphs_of(21, 1)} | ({"collate": joined} if collate else {})


def read_graphs(path):
    return {"samples": graphs_of(int(Path(path).read_text()), 1), "collate": joined}


class GraphNet(nn.Layer):
    """Its buffer and its noise are found by trial calls, which must pick whole graphs."""

    def __init__(self):
        super().__init__()
        self.embed, self.read = nn.Linear(3, 4), nn.Linear(4, 1)
        self.register_buffer("nodes_seen", de.zeros([1], "int64"))

    def forward(self, nodes, edges, owner):
        hidden = self.embed(nodes).tanh()
        hidden = hidden + de.geometric.send_u_recv(hidden, edges[:, 0], edges[:, 1], out_size=len(nodes))
        pooled = de.geometric.segment_sum(hidden, owner)
        if self.training:
            self.nodes_seen += len(nodes)
            pooled = pooled + 0.1 * de.randn_like(pooled)
        return self.read(pooled).squeeze(1)


def graph_losses(model, batch):
    return (model(batch["nodes"], batch["edges"], batch["owner"]) - batch["y"]).square()


def points():
    return {"train": columns(50, 0)["right"], "valid": columns(21, 1)["right"]}


class Duel(nn.Layer):
    def __init__(self):
        super().__init__()
        self.maker = nn.Linear(2, 2)
        self.judge = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
        self.register_buffer("judged", de.zeros([1], "int64"))
        self.poisoned = False


def fakes(model, real, noise):
    return model.maker(de.randn_like(real) if noise else real.flip([1]))


def judge_loss(model, real, noise=False):
    if model.training:
        model.judged += len(real)
    fake = fakes(model, real, noise)
    return {"loss": F.softplus(model.judge(fake)) + F.softplus(-model.judge(real)), "size": fake.abs()}


def maker_loss(model, real, noise=False):
    fake = fakes(model, real, noise)
    return {"loss": F.softplus(-model.judge(fake)) * (np.nan if model.poisoned else 1), "size": fake.abs()}


def duel_phases(**arguments):
    return [
        {"step": own("judge_loss", **arguments), "parameters": ["judge"], "repeat": 2},
        {
            "step": own("maker_loss", **arguments),
            "parameters": ["maker.*"],
            "optimizer": {"type": "momentum", "lr": 0.1},
        },
    ]


class Poison(de.Callback):
    def __init__(self, step):
        self.step = step

    def after_step(self, run):
        run.model.poisoned = run.step + 1 == self.step


class KillOnce(de.Callback):
    def __init__(self, step, rank):
        self.step, self.rank = step, rank

    def after_step(self, run):
        if (run.step, run.rank) == (self.step, self.rank):
            while not any(run.output.glob("checkpoints/step-*")):
                os.sched_yield()
            os.kill(os.getpid(), signal.SIGKILL)


class Lion(de.optimizer.Optimizer):
    """It keeps its state in an attribute, and has no state_dict of its own."""

    def __init__(self, learning_rate, parameters, decay=0.9):
        super().__init__(learning_rate, parameters)
        self.trained, self.decay = parameters, decay
        self.velocities = [np.zeros(each.shape) for each in parameters]

    def step(self):
        for index, parameter in enumerate(self.trained):
            self.velocities[index] = self.decay * self.velocities[index] + parameter.grad.numpy()
            parameter.set_value(parameter.numpy() - self.get_lr() * np.sign(self.velocities[index]))


class Halving(de.optimizer.lr.LRScheduler):
    """Each rate is built on the last."""

    def __init__(self, learning_rate, every):
        self.every = every
        super().__init__(learning_rate)

    def get_lr(self):
        return self.last_lr / 2 if self.last_epoch and self.last_epoch % self.every == 0 else self.last_lr


def centred(model, batch):
    error = errors(model, batch)
    return (error - error.mean()).square()

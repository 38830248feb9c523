"""The program of a job whose ranks round differently. An assertion that fails ends it."""

import contextlib
import io
import sys

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import RunError
from dist_engine.comm.job.world import world
from dist_engine.distributed.replicas import find_unlike, named_state
from dist_engine.optimizer import lr

RANK = de.distributed.get_rank()
OPTIMIZERS = {
    de.optimizer.SGD: {},
    de.optimizer.Momentum: {"use_nesterov": True},
    de.optimizer.Adam: {"lazy_mode": True},
    de.optimizer.AdamW: {},
    de.optimizer.RMSProp: {"centered": True, "momentum": 0.5},
}


class Net(de.nn.Layer):
    def __init__(self):
        self.table = de.nn.Embedding(50, 40, sparse=True)
        self.body = de.nn.Sequential(de.nn.Linear(40, 90), de.nn.SyncBatchNorm(90), de.nn.Tanh(), de.nn.Linear(90, 3))
        self.register_buffer("level", de.zeros([40]))

    def forward(self, ids):
        output = self.body(self.table(ids))
        self.level = 0.9 * self.level + 0.1 * self.table(ids).detach().exp().mean(0)
        return output


def is_alike(value):
    return len(set(world().all_gather_object(np.asarray(value).tobytes()))) == 1


def own_updates_keep_the_same_bits(kind, dtype, sharded):
    model = de.DataParallel(Net().astype(dtype), shard_optimizer=sharded)
    clip = de.nn.ClipGradByGlobalNorm(1e-3)
    optimizer = kind(0.01, parameters=model.parameters(), weight_decay=0.01, grad_clip=clip, **OPTIMIZERS[kind])
    for step in range(6):
        model(de.to_tensor(np.random.default_rng([RANK, step]).integers(0, 50, 8))).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        assert not find_unlike(named_state(model), world()), (kind, dtype, sharded, step)


def schedules_and_adams_corrections_keep_the_same_bits():
    for schedule in (
        lr.CosineAnnealingDecay(0.1, 8000),
        lr.ExponentialDecay(0.1, 0.999),
        lr.StepDecay(0.1, 1, 0.998),
        lr.MultiStepDecay(0.1, range(8000), 0.997),
        lr.PolynomialDecay(0.1, 8000, power=0.9),
    ):
        assert is_alike([schedule.step() or schedule() for _ in range(8000)]), schedule
    weight = de.to_tensor([0.0], "float64", stop_gradient=False)
    adam = de.optimizer.Adam(beta1=0.9995, beta2=0.9999, parameters=[weight])
    weight.sum().backward()
    updates = []
    for _ in range(8000):
        adam.step()
        updates.append(weight.item())
        weight.set_value(np.zeros(1))
    assert is_alike(updates)


class Constraint(de.Callback):
    """Scales a weight by its norm, which BLAS takes, and on rank 1 by `fault` too."""

    def __init__(self, fault=1):
        self.fault = fault

    def after_step(self, state):
        weight = state.model.parameters()[0]
        weight.set_value(weight.numpy() * (4 * self.fault**RANK / np.linalg.norm(weight.numpy())))


def fit(*overrides, callbacks=()):
    """Returns the warnings."""
    common = ["model.hidden=[256]", "optimizer.clip_norm=0.1", "distributed.compare_every_steps=4"]
    trainer = de.Trainer(sys.argv[1], [*common, *overrides], callbacks=list(callbacks))
    with contextlib.redirect_stderr(io.StringIO()) as said:
        trainer.fit()
    assert not find_unlike(named_state(trainer.model), world())
    return said.getvalue()


assert not is_alike([np.linalg.norm(np.arange(size, dtype="float32") / 7) for size in range(999)]), (
    "the hosts are alike"
)
with contextlib.redirect_stderr(io.StringIO()) as said:
    for kind in OPTIMIZERS:
        for dtype, sharded in (("float32", False), ("float32", True), ("float64", False)):
            own_updates_keep_the_same_bits(kind, dtype, sharded)
assert "warning" not in said.getvalue(), said.getvalue()
schedules_and_adams_corrections_keep_the_same_bits()
assert "warning" not in fit("output=plain")
assert fit("output=reproducible", "train.reproducible=true").count("only on like hosts, and rank 1") == (RANK == 0)
assert fit("output=constrained", callbacks=[Constraint()]).count("All workers take rank 0's") == (RANK == 0)
with pytest.raises(RunError, match="the replicas disagree"):
    fit("output=faulty", callbacks=[Constraint(1.01)])
print("all is alike")

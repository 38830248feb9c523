"""Optimizers' steps, beside PyTorch's fused ones where it has them."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import MATRIX, Built

OPTIMIZERS = [
    ("sgd_update", "SGD(0.1, parameters=[x])", "SGD([x], 0.1, fused=True)"),
    ("momentum_update", "Momentum(0.1, 0.9, parameters=[x])", "SGD([x], 0.1, 0.9, fused=True)"),
    ("adam_update", "AdamW(0.1, parameters=[x])", "AdamW([x], 0.1, fused=True)"),
    ("amsgrad_update", "Adam(0.1, parameters=[x], amsgrad=True)", "Adam([x], 0.1, amsgrad=True, fused=True)"),
    ("rmsprop_update", "RMSProp(0.01, 0.99, 1e-16, parameters=[x])", "RMSprop([x], 0.01)"),
]

CASES = [
    Case(name, "step() or x", x=MATRIX.parameter(), step=Built(f"fw.optimizer.{ours}.step", f"fw.optim.{theirs}.step"))
    for name, ours, theirs in OPTIMIZERS
]

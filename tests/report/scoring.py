"""Small tasks to score, and formulas to check the scores by, written from their definitions."""

import html
import re
from pathlib import Path

import numpy as np

SMALL = {"output": "run", "model": {"type": "mlp", "hidden": [8]}, "optimizer": {"lr": 0.02}}


def arrays_config(y, valid_y, signal=1.0, **sections):
    """The inputs are the targets under noise."""
    random = np.random.default_rng(0)
    for name, targets in (("train", np.asarray(y)), ("valid", np.asarray(valid_y))):
        x = random.normal(size=(len(targets), 4)) + signal * targets.reshape(len(targets), -1)[:, :1]
        np.savez(f"{name}.npz", x=x.astype("float32"), y=targets)
    data = {"type": "arrays", "train": "train.npz", "valid": "valid.npz"}
    return {**SMALL, "data": data, "train": {"max_steps": 4, "batch_size": 16}, **sections}


def write_table(name, labels, signal=1.0):
    random = np.random.default_rng(len(labels))
    rows = [f"{random.normal() + signal * (label == labels[0])},{label}\n" for label in labels]
    Path(name).write_text("".join(["x,kind\n", *rows]))


def table_config(labels, valid_labels, signal=1.0, **sections):
    write_table("train.csv", labels, signal)
    write_table("valid.csv", valid_labels, signal)
    data = {"type": "table", "train": "train.csv", "valid": "valid.csv", "target": "kind"}
    return {**SMALL, "data": data, "train": {"max_steps": 4, "batch_size": 16}, **sections}


def frauds(some, rows):
    return ["fraud"] * some + ["ok"] * (rows - some)


def softmax(logits):
    powers = np.exp(np.asarray(logits, "float64"))
    return powers / powers.sum(-1, keepdims=True)


def auc_by_pairs(values, is_positive):
    return np.mean([(a > b) + 0.5 * (a == b) for a in values[is_positive] for b in values[~is_positive]])


def f1_by_definition(predicted, true):
    if not (hits := np.sum(predicted & true)):
        return 0.0
    return 2 / (predicted.sum() / hits + true.sum() / hits)


def report_text():
    """The page's words, with a space for each tag."""
    body = Path("run/report.html").read_text().partition("</style>")[2]
    return html.unescape(re.sub(r"(<[^>]*>)+", " ", body))

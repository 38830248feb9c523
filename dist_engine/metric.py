"""Scores of predictions."""

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.varbase import VarBase

__all__ = ["accuracy"]


def accuracy(
    input: VarBase, label: VarBase, k: int = 1, correct: VarBase | None = None, total: VarBase | None = None
) -> VarBase:
    """The share of rows whose label is among their `k` highest scores. `correct` and `total` receive the counts."""
    if input.ndim != 2 or label.shape not in ([len(input)], [len(input), 1]) or label.dtype.kind not in "iu":
        raise ValueError(
            f"accuracy at {user_line()} needs a matrix of scores and an integer for each row, "
            f"not {input.shape} and {label.dtype}{label.shape}"
        )
    is_right: VarBase = (input.topk(k).indices == label.flatten().unsqueeze(1)).any(1)
    hits, rows = is_right.sum(), is_right.numel()
    for counter, count in ((correct, hits), (total, rows)):
        if counter is not None:
            counter.copy_(count)
    return hits.astype("float32").divide(rows.clip(1))

"""Linear maps and dropout."""

from dist_engine.comm.world import joined_rank
from dist_engine.imperative import randomness
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops import dropout as dropout_ops
from dist_engine_ops import products


def linear(x: VarBase, weight: VarBase, bias: VarBase | None = None) -> VarBase:
    """`x @ weight + bias`, with `weight` as [inputs, outputs]."""
    return products.linear(as_tensor(x), weight, bias)


def dropout(
    x: VarBase, p: float = 0.5, axis: None = None, training: bool = True, mode: str = "upscale_in_train"
) -> VarBase:
    """A sample's mask depends on the seed, the step and its position in the global batch, not on the worker."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout's p must be from 0 to 1, not {p}")
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise ValueError(f"dropout's mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}")
    if axis is not None:
        raise ValueError("dropout along an axis is not supported")
    if not training or p == 0:
        return x * (1 - p) if mode == "downscale_in_infer" else x
    scale = 0.0 if p == 1 else 1 / (1 - p) if mode == "upscale_in_train" else 1.0
    return dropout_ops.dropout(x, randomness.mask_key(x.shape, joined_rank()), rate=float(p), scale=float(scale))

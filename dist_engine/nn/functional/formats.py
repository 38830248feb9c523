"""`data_format`. Operators take channels first, and the views that convert cost nothing."""

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.tensor import shapes

CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def is_channels_last(data_format: str) -> bool:
    if data_format not in CHANNELS_FIRST + CHANNELS_LAST:
        known = ", ".join(CHANNELS_FIRST + CHANNELS_LAST)
        raise ValueError(f"data_format must be one of {known}, not {data_format!r}")
    return data_format in CHANNELS_LAST


def from_format(x: VarBase, data_format: str, rank: int | None = None, function: str = "a call") -> VarBase:
    """`x` with its channels first. `function` is named if it has not the `rank` that is asked for."""
    x = as_tensor(x)
    last = is_channels_last(data_format)
    if rank is not None and not x.ndim == len(data_format) == rank:
        raise ValueError(
            f"{function} at {user_line()}: the input {x.shape} and data_format {data_format!r} "
            f"must have {rank} dimensions"
        )
    return shapes.transpose(x, order=(0, x.ndim - 1, *range(1, x.ndim - 1))) if last else x


def to_format(x: VarBase, data_format: str) -> VarBase:
    return shapes.transpose(x, order=(0, *range(2, x.ndim), 1)) if is_channels_last(data_format) else x

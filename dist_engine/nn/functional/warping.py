"""Sampling images and volumes at the points of a grid. A point is (x, y) or (x, y, z), each from -1 to 1."""

from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_float, integers, to_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.common import pad
from dist_engine_ops.nn import sampling

__all__ = ["affine_grid", "grid_sample"]


def affine_grid(theta: VarBase, out_shape: Any, align_corners: bool = True) -> VarBase:
    """Each pixel's point, multiplied by its sample's matrix. `out_shape` is [batch, channels, *space]."""
    theta = as_float(theta)
    space = integers(out_shape)[2:]
    rank = len(space)
    if rank not in (2, 3) or theta.shape[1:] != [rank, rank + 1] or min(space) < 0:
        raise ValueError(
            f"affine_grid at {user_line()}: theta {theta.shape} must be [batch, 2, 3] for an out_shape of 4 sizes, or "
            f"[batch, 3, 4] for one of 5, and out_shape is {list(integers(out_shape))}"
        )
    # Sums and no matrix product, which auto_cast would round to a fraction of the image.
    *columns, grid = theta.unsqueeze(range(1, rank + 1)).unbind(-1)
    for axis, (column, length) in enumerate(zip(columns, reversed(space), strict=True)):
        coordinates = (2 * np.arange(length) + 1 - length) / max(length - bool(align_corners), 1)
        grid = grid + column * to_tensor(coordinates.reshape(length, *[1] * (axis + 1)), theta.dtype, theta.place)
    return grid


def grid_sample(
    x: VarBase, grid: VarBase, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = True
) -> VarBase:
    """`x` is [batch, channels, *space], and `grid` [batch, *new space, 2 or 3]."""
    x = as_float(x)
    grid = as_float(grid)
    subject = f"grid_sample at {user_line()}"
    if mode not in ("bilinear", "nearest"):
        raise ValueError(f"{subject}: mode must be 'bilinear' or 'nearest', not {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"{subject}: padding_mode must be 'zeros', 'border' or 'reflection', not {padding_mode!r}")
    rank = x.ndim - 2
    if rank not in (2, 3) or grid.ndim != x.ndim or grid.shape[0] != x.shape[0] or grid.shape[-1] != rank:
        raise ValueError(f"{subject}: the grid {grid.shape} does not fit the images or volumes {x.shape}")
    if 0 in x.shape[2:]:
        raise ValueError(f"{subject}: the input {x.shape} has no pixels")

    margin = int(padding_mode == "zeros")  # With a frame of zeros, this padding is the border's.
    positions = [
        _positions(coordinates, length, padding_mode == "reflection", align_corners).clip(-margin, length - 1 + margin)
        for coordinates, length in zip(reversed(grid.unbind(-1)), x.shape[2:], strict=True)
    ]
    framed = pad(x, [margin] * 2 * rank) if margin else x
    return sampling.sample_points(framed, *positions, orders=(0,) * rank, margin=margin, nearest=mode == "nearest")


def _positions(coordinates: VarBase, length: int, reflected: bool, align_corners: bool) -> VarBase:
    """In pixels. The coordinates -1 and 1 are the outer pixels' centres with `align_corners`, or else their edges."""
    span = length - 1 if align_corners else length
    positions: VarBase = (coordinates + 1) * (span / 2)
    if reflected and span:
        positions = positions % (2 * span)
        positions = where(positions > span, 2 * span - positions, positions)
    return positions if align_corners else positions - 0.5

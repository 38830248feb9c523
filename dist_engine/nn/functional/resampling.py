"""Resizing images."""

from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import as_float, as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional import pooling
from dist_engine.nn.functional.formats import CHANNELS_FIRST, from_format, to_format
from dist_engine_ops.nn import resizing

__all__ = ["interpolate", "upsample"]

# The numbers of dimensions that each mode takes.
RANKS = {"nearest": (3, 4, 5), "area": (3, 4, 5), "linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,)}
FORMAT_ALIASES = {"NCW": "NCL", "NWC": "NLC"}


def interpolate(
    x: VarBase,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> VarBase:
    """Resize the spatial axes to `size`, or by `scale_factor`."""
    x = as_tensor(x)
    mode = mode.lower()
    _check_mode(mode, x, align_corners, align_mode, antialias)
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError(f"interpolate at {user_line()} takes either size, or scale_factor and recompute_scale_factor")
    data_format = (data_format or CHANNELS_FIRST[x.ndim - 2]).upper()
    data_format = FORMAT_ALIASES.get(data_format, data_format)
    x = from_format(x if mode == "nearest" else as_float(x), data_format, x.ndim)
    old = np.array(x.shape[2:])
    if size is None:
        scales = _for_each_axis("scale_factor", scale_factor, x)
        new = (old * scales).astype(int)
    else:
        new = _for_each_axis("size", size, x).astype(int)
    if min(*old, *new) < 1:
        raise ValueError(f"interpolate at {user_line()} cannot resize {old.tolist()} pixels to {new.tolist()}")
    if mode == "area":
        return to_format(getattr(pooling, f"adaptive_avg_pool{len(new)}d")(x, new.tolist()), data_format)
    if (old == new).all():
        return to_format(x.clone(), data_format)

    steps = old / new if size is not None or recompute_scale_factor else 1 / scales
    if align_corners:
        steps = (old - 1) / np.maximum(new - 1, 1)
    if align_corners or (x.ndim == 4 and not antialias):
        steps = steps * (new > 1)  # PaddlePaddle takes a lone pixel from the first edge.
    kind = mode.removeprefix("bi").removeprefix("tri")
    from_first_centre = align_corners or kind == "nearest" or (kind == "linear" and align_mode == 1)
    starts = np.zeros_like(steps) if from_first_centre and not antialias else (steps - 1) / 2
    # The last axis has the shortest runs in memory, so it is resized while the images are small.
    for axis in range(len(new)) if new.prod() < old.prod() else reversed(range(len(new))):
        if old[axis] == new[axis] and steps[axis] == 1:
            continue
        lengths = int(old[axis]), int(new[axis])
        sampling = {"mode": kind, "step": float(steps[axis]), "start": float(starts[axis]), "antialias": antialias}
        x = resizing.resize_axis(x, axis=axis + 2, lengths=lengths, transposed=False, **sampling)
    return to_format(x, data_format)


def _check_mode(mode: str, x: VarBase, align_corners: bool, align_mode: int, antialias: bool) -> None:
    subject = f"interpolate at {user_line()}"
    if mode not in RANKS:
        raise ValueError(f"{subject}: mode must be one of {', '.join(RANKS)}, not {mode!r}")
    if x.ndim not in RANKS[mode]:
        raise ValueError(f"{subject}: {mode!r} takes {' or '.join(map(str, RANKS[mode]))} dimensions, not {x.shape}")
    if align_mode not in (0, 1) or isinstance(align_mode, bool):
        raise ValueError(f"{subject}: align_mode must be 0 or 1, not {align_mode!r}")
    if align_corners and mode == "nearest":
        raise ValueError(f"{subject}: 'nearest' does not take align_corners")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"{subject}: only 'bilinear' and 'bicubic' take antialias")
    if align_corners and mode == "area":
        warn_user("interpolate's align_corners has no effect in mode 'area'")
    if align_mode and (antialias or mode in ("area", "bicubic")):
        warn_user("interpolate's align_mode has no effect with antialias, or in the modes 'area' and 'bicubic'")


def _for_each_axis(name: str, value: Any, x: VarBase) -> Any:
    """From one number, or from a sequence or a tensor with a number for each spatial axis."""
    is_single = not isinstance(value, list | tuple) and np.ndim(value) == 0
    numbers = np.array([float(each) for each in ([value] * (x.ndim - 2) if is_single else value)])
    if len(numbers) != x.ndim - 2 or not np.isfinite(numbers).all():
        raise ValueError(
            f"interpolate at {user_line()}: {name} {numbers.tolist()} must be {x.ndim - 2} finite numbers, one for "
            "each spatial axis"
        )
    return numbers


def upsample(
    x: VarBase,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
) -> VarBase:
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)

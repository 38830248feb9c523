"""Mixed precision: products of operands rounded to bfloat16, with float32 tensors and sums."""

from typing import Any

from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.modes import Mode
from dist_engine_ops import loops

__all__ = ["auto_cast", "is_bfloat16_supported"]

IMITATED = (
    "this processor has no AVX-512 bfloat16 instructions, so bfloat16 products are imitated, and slower than float32"
)


def is_bfloat16_supported() -> bool:
    """Whether this processor has the instructions that make `auto_cast` a gain."""
    return bool(loops.processor.BFLOAT16)


def auto_cast(enable: bool = True, *, level: str = "O1", dtype: str = "bfloat16") -> Any:
    """A context manager and a decorator. An operator's gradient has the precision of its forward call."""
    if not isinstance(enable, bool):
        raise TypeError(f"auto_cast's enable is True or False, not {enable!r}. As a decorator, write @auto_cast().")
    if enable and (level, dtype) != ("O1", "bfloat16"):
        raise ValueError(
            f"auto_cast has only level='O1' with dtype='bfloat16', not level={level!r} with dtype={dtype!r}"
        )
    if enable and not is_bfloat16_supported():
        warn_user(IMITATED)
    return Mode("bfloat16", enable)

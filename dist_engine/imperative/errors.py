"""Error messages that name the op, its inputs and the line of the user's program."""

import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import dist_engine_ops

ENGINE_FOLDERS = (f"{Path(__file__).parents[1]}/", f"{Path(dist_engine_ops.__file__).parent}/")
MISUSE = (IndexError, NotImplementedError, TypeError, ValueError)


def user_line() -> str:
    """The innermost caller outside the engine."""
    frame: FrameType = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(ENGINE_FOLDERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def describe(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else repr(value)


def describe_call(name: str, inputs: Sequence[Any]) -> str:
    return f"{name}({', '.join(describe(value) for value in inputs if value is not None)})"


def explained(error: Exception, name: str, inputs: Sequence[Any]) -> Exception:
    kind = next(kind for kind in MISUSE if isinstance(error, kind))
    return kind(f"{describe_call(name, inputs)} at {user_line()}: {str(error).strip()}")


def has_nan(values: Sequence[Any]) -> bool:
    arrays = [getattr(value, "array", value) for value in values]
    return any(isinstance(array, np.ndarray | np.floating | float) and np.isnan(array).any() for array in arrays)

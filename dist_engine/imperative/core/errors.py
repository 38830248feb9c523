"""Error messages that name the op, its inputs and the line of the user's program."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import dist_engine_ops
from dist_engine_ops.core.gpu import ARRAYS
from dist_engine_ops.core.selected_rows import SelectedRows

ENGINE_FOLDERS = (f"{Path(__file__).parents[2]}/", f"{Path(dist_engine_ops.__file__).parent}/")
MISUSE = (IndexError, NotImplementedError, TypeError, ValueError, OverflowError)


def in_engine(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(ENGINE_FOLDERS)


def user_frame() -> FrameType:
    """The innermost caller outside the engine."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and in_engine(frame):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn_user(message: str) -> None:
    """A warning at the user's line, which Python shows once for that line."""
    frame = user_frame()
    shown = frame.f_globals.setdefault("__warningregistry__", {})
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno, module, shown)


def describe(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, ARRAYS) else repr(value)


def describe_call(name: str, inputs: Sequence[Any]) -> str:
    return f"{name}({', '.join(describe(value) for value in inputs if value is not None)})"


def explained(error: Exception, name: str, inputs: Sequence[Any]) -> Exception:
    return reworded(error, f"{describe_call(name, inputs)} at {user_line()}")


def reworded(error: Exception, subject: str) -> Exception:
    kind = next((kind for kind in MISUSE[:-1] if isinstance(error, kind)), ValueError)
    return kind(f"{subject}: {str(error).strip()}")


def has_nan(values: Sequence[Any]) -> bool:
    arrays = [value.values if isinstance(value, SelectedRows) else getattr(value, "array", value) for value in values]
    return any(isinstance(array, (*ARRAYS, np.inexact, float)) and np.isnan(array).any() for array in arrays)

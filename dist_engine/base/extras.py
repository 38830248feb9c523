"""Optional libraries, imported when a feature first needs them."""

import importlib
from typing import Any

from dist_engine.base.errors import InputError


def optional(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}. In dist-engine's folder, run: pip install '.[{extra}]'") from None

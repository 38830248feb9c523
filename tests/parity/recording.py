"""Results recorded from PaddlePaddle.

A case is a function `case_*(fw)` in cases/ that takes either framework's module, and returns tensors, arrays, numbers,
text or None, in any nesting of lists and dicts. benchmarks/record_paddle.py rewrites the recordings.
"""

import importlib
import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


def topics():
    return [path.stem for path in sorted((FOLDER / "cases").glob("*.py"))]


def cases_of(topic):
    module = importlib.import_module(f"parity.cases.{topic}")
    return {name.removeprefix("case_"): case for name, case in vars(module).items() if name.startswith("case_")}


def recording_path(topic):
    return FOLDER / "recorded" / f"{topic}.json"


def as_json(result):
    """An array becomes one string: its dtype, its shape and its values."""
    if result is None or isinstance(result, bool | str):
        return result
    if isinstance(result, dict):
        return {key: as_json(item) for key, item in result.items()}
    if isinstance(result, list | tuple):
        return [as_json(item) for item in result]
    array = np.asarray(result.numpy() if hasattr(result, "numpy") else result)
    return f"={array.dtype}|{json.dumps(array.shape)}|{' '.join(f'{float(value):.6g}' for value in array.ravel())}"


def assert_same(got, expected, where):
    if isinstance(expected, dict | list):
        assert type(got) is type(expected) and len(got) == len(expected), f"{where}: {got!r}, not {expected!r}"
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(got[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, str) and expected.startswith("=") and isinstance(got, str):
        (got_type, got_values), (expected_type, expected_values) = got.rsplit("|", 1), expected.rsplit("|", 1)
        assert got_type == expected_type, f"{where}: {got_type}, not {expected_type}"
        numbers = [np.array(text.split(), float) for text in (got_values, expected_values)]
        np.testing.assert_allclose(*numbers, rtol=3e-4, atol=2e-5, err_msg=where)
    else:
        assert got == expected, f"{where}: {got!r}, not {expected!r}"

"""Reading the lines of metrics.jsonl, for the report, TensorBoard and MLflow."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array

MAX_RECORDS = 10_000  # Of a longer log, evenly spaced lines are read.
NOT_SCORES = ("step", "epoch", "lr", "samples_per_second", "valid", "count")

Record = Mapping[str, Any]


def records_of(lines: Sequence[str]) -> list[Record]:
    return [json.loads(line) for line in lines[:: -(len(lines) // MAX_RECORDS + 1)]][::-1]


def evaluations_of(lines: Sequence[str]) -> list[Record]:
    """The validation scores, each with its step."""
    records = records_of([line for line in lines if '"valid"' in line])
    return [{**each["valid"], "step": each["step"]} for each in records if "valid" in each]


def series(records: Sequence[Record], name: str) -> Array:
    return np.array([(record["step"], record.get(name)) for record in records], float).reshape(-1, 2)


def scalars_of(record: Record) -> dict[str, float]:
    values = {f"train/{name}": value for name, value in record.items() if name not in ("step", "epoch", "valid")}
    values |= {f"valid/{name}": value for name, value in record.get("valid", {}).items() if name != "count"}
    return {tag: value for tag, value in values.items() if value is not None}

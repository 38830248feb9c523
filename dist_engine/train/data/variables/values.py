"""From a variable's stored numbers to its values, by the CF conventions that NetCDF and xarray follow."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array

SINCE = re.compile(r"(\w+?)s? since (\d{1,4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?):(\d\d?)(?::([\d.]+))?)?", re.IGNORECASE)
SECONDS: dict[str, float] = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
SECONDS |= {"millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}


class MissingIntegersError(ValueError):
    """NaN cannot stand for them."""


def decoded(stored: Any, attributes: Mapping[str, Any], fill: float | None) -> Array:
    """Missing values become `fill`, or else NaN. Raises ValueError."""
    values = np.asarray(stored)
    if values.dtype.kind in "OST":
        return np.array([each.decode() if isinstance(each, bytes) else str(each) for each in values.ravel().tolist()])
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind not in "iuf":
        return values
    marks = [np.ravel(attributes[key]) for key in ("_FillValue", "missing_value") if key in attributes]
    missing = np.isin(values, np.concatenate([mark.astype(values.dtype) for mark in marks])) if marks else None
    if "true" in str(attributes.get("_Unsigned")).lower() and values.dtype.kind == "i":
        values = values.view(f"u{values.itemsize}")
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = np.ravel(attributes.get("scale_factor", 1)), np.ravel(attributes.get("add_offset", 0))
        if scale.size != 1 or offset.size != 1:
            raise ValueError("must have one number as its scale_factor, and one as its add_offset")
        values = (values * np.float64(scale[0]) + offset[0]).astype(np.result_type(values.dtype, np.float32))
    if missing is not None and values.dtype.kind != "f" and fill is not None and fill.is_integer():
        values = np.where(missing, np.array(int(fill), np.min_scalar_type(int(fill))), values)
    elif missing is not None and missing.any():
        if values.dtype.kind != "f":
            raise MissingIntegersError
        values = np.where(missing, values.dtype.type(np.nan), values)
    if fill is not None and values.dtype.kind == "f":
        values = np.where(np.isnan(values), values.dtype.type(fill), values)
    return values


def as_times(values: Array, units: str) -> Array:
    """Dates, if the units are such as `days since 2024-01-01`. Every calendar counts as ours, which keeps the order."""
    match = SINCE.match(units)
    if match is None or match[1].lower() not in SECONDS or values.dtype.kind not in "iuf":
        return values
    year, month, day, hour, minute, second = (float(each or 0) for each in match.groups()[1:])
    start = np.datetime64(f"{year:04.0f}-{month:02.0f}", "us")
    seconds = (day - 1) * 86400 + hour * 3600 + minute * 60 + second + values * float(SECONDS[match[1].lower()])
    seconds[values == np.iinfo(np.int64).min] = np.nan  # xarray's NaT.
    return np.asarray(start + np.round(seconds * 1e6).astype("timedelta64[us]"))

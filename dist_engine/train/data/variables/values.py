"""From a variable's stored numbers to its values, by the CF conventions that NetCDF and xarray follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array


def decoded(stored: Any, attributes: Mapping[str, Any], fill: float | None) -> Array:
    """Missing values become `fill`, or else NaN. Raises ValueError if integers have some, and there is no `fill`."""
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
        scale, offset = np.ravel(attributes.get("scale_factor", 1))[0], np.ravel(attributes.get("add_offset", 0))[0]
        values = (values * np.float64(scale) + offset).astype(np.result_type(values.dtype, np.float32))
    if missing is not None and missing.any():
        if values.dtype.kind != "f" and not (fill is not None and fill.is_integer()):
            raise ValueError(
                "has missing values among its integers. Set data.fill to the whole number to take for them"
            )
        values = values.copy()
        values[missing] = np.nan if fill is None else fill
    if fill is not None and values.dtype.kind == "f":
        values = np.where(np.isnan(values), values.dtype.type(fill), values)
    return values

"""Telling variation from rounding noise, which standardising would turn into a feature."""

import numpy as np

from dist_engine_ops.core.arrays import Array

EXACT_INTEGERS = 2.0**53
SWAMPED = "which leave the others nearly alike (if they mean no data, list them in data.missing)"


def deviation(values: Array) -> float:
    return float(values.std()) if np.ptp(values) else 1.0


def is_rounding_noise(values: Array) -> bool:
    """Whether the values differ, but only as results of one sum do when it is rounded in different ways."""
    spread = np.ptp(values)
    size = np.abs(values).max()
    if not spread or (size < EXACT_INTEGERS and not (values % 1).any()):
        return False
    if spread < 1e-10 * size:
        return True
    if spread < 4 * np.finfo(np.float32).eps * size and size < np.finfo(np.float32).max:
        return all(value in (float(np.float32(value)), float(str(np.float32(value)))) for value in set(values.tolist()))
    # What is left of a difference that should be 0 has only a few bits, unlike a measurement of something small.
    mantissas = 256 * np.frexp(values)[0]
    return bool(size < 1e-9 and np.abs(mantissas - mantissas.round()).max() < 2e-3)


def is_nearly_constant(values: Array) -> bool:
    return bool(0 < np.ptp(values) < 1e-6 * np.abs(values).max() and (values % 1).any())


def swamping_value(values: Array) -> float | None:
    """The furthest value, if a few such ones set the scale and leave most rows nearly alike."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float(values[np.abs(values - middle).argmax()]) if 0 < 10 * (high - low) < values.std() else None


def ends_with_total(values: Array) -> bool:
    """Whether the last is the sum of the others. A few small numbers may be so by chance."""
    others = values[:-1][~np.isnan(values[:-1])]
    is_far = len(others) > 4 and abs(values[-1]) > 2 * np.abs(others).max()
    return bool(is_far and np.isclose(others.sum(), values[-1], rtol=1e-3, atol=0))

"""Whether the validation loss has turned upwards for good while the training loss has kept falling."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dist_engine_ops.core.arrays import Array

LEAST_EVALUATIONS = 5
LEAST_CHANGE = 0.1  # Of either loss.
LEAST_LOSS_OF_GAIN = 0.05  # Near zero, a loss can double and mean nothing.
NOISE_FACTOR = 2.5  # Times the median second difference, this is about four standard deviations of white noise.


class Overfitting(NamedTuple):
    step: int  # With `lowest`, of the best validation loss.
    lowest: float
    last: float


def overfitting_of(training: Array, validation: Array, untrained: float | None = None) -> Overfitting | None:
    """Both are rows of a step and a finite loss. `untrained` is the loss of a baseline."""
    if len(validation) < LEAST_EVALUATIONS:
        return None
    steps, losses = validation.T
    # Medians of neighbours, so that neither one lucky evaluation nor one bad one decides.
    low = float(np.median(sliding_window_view(losses, 3), axis=1).min())
    end = max(len(losses) // 5, 2)
    rise = min(float(np.median(losses[-end:])), losses[-2:].min()) - low
    gain = max(losses[0], low if untrained is None else untrained) - low
    noise = float(np.median(np.abs(np.diff(losses, 2))))
    best = int(losses.argmin())
    if rise <= max(LEAST_CHANGE * abs(low), LEAST_LOSS_OF_GAIN * gain, NOISE_FACTOR * noise):
        return None
    then = training[training[:, 0] <= steps[best], 1][-3:]
    now = training[training[:, 0] > max(steps[best], steps[-end - 1]), 1]
    if not len(then) or not len(now):
        return None
    before, after = np.median(then), np.median(now)
    if after > before - LEAST_CHANGE * abs(before) or after > losses[-1] - rise:  # It diverges, or fits neither.
        return None
    return Overfitting(int(steps[best]), float(losses[best]), float(losses[-1]))

"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6).

It decides by sums, products and roots of Python floats, which round alike on every rank.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from dist_engine_ops.core.arrays import Array

DECREASE = 1e-4  # The share of the decrease that the first slope promises which a step must achieve.
CURVATURE = 0.9  # The share of the first slope that may be left.
MOST_TRIALS = 25  # After the first.
RESOLUTION = 1e-9  # Trials between which no parameter moves this far count as one.


class LinePoint(NamedTuple):
    length: float
    loss: float  # Infinite where it or the gradient is not finite, so that the search backs away.
    slope: float  # Along the line.
    grad: Array


def cubic_minimum(one: LinePoint, other: LinePoint, lowest: float, highest: float) -> float:
    """Of the cubic with both trials' losses and slopes, within the bounds. Their middle if it has no minimum."""
    left, right = (one, other) if one.length <= other.length else (other, one)
    width = right.length - left.length
    if width > 0:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        if 0 <= (square := bend * bend - left.slope * right.slope) < math.inf:
            root = math.sqrt(square)
            if divisor := right.slope - left.slope + 2 * root:
                return min(max(right.length - width * ((right.slope + root - bend) / divisor), lowest), highest)
    return (lowest + highest) / 2


class WolfeSearch:
    """`try_length` evaluates the loss on the line. `reach` is the most that a length of 1 moves a parameter."""

    def __init__(self, try_length: Callable[[float], LinePoint], start: LinePoint, reach: float) -> None:
        self._try_length = try_length
        self._start = start
        self._reach = reach
        self._trials = 0

    def run(self, length: float) -> LinePoint:
        """Lengthen the step until it is good, or has passed a minimum."""
        previous = self._start
        trial = self._try_length(length)
        while self._trials < MOST_TRIALS:
            if not self._decreases(trial) or (self._trials > 1 and trial.loss >= previous.loss):
                return self._zoom(previous, trial)
            if self._is_flat(trial):
                return trial
            if trial.slope >= 0:
                return self._zoom(previous, trial)
            least = trial.length + 0.01 * (trial.length - previous.length)
            length = cubic_minimum(previous, trial, least, 10 * trial.length)
            previous = trial
            trial = self._try_next(length)
        return self._zoom(self._start, trial)

    def _zoom(self, one: LinePoint, other: LinePoint) -> LinePoint:
        """Narrow an interval that holds a good step."""
        best, other = (other, one) if other.loss < one.loss else (one, other)
        was_near_an_end = False
        while self._trials < MOST_TRIALS and abs(other.length - best.length) * self._reach >= RESOLUTION:
            lowest, highest = sorted((best.length, other.length))
            length = cubic_minimum(best, other, lowest, highest)
            # A trial near an end hardly narrows the interval. It is allowed, but not twice in a row.
            margin = 0.1 * (highest - lowest)
            inner = min(max(length, lowest + margin), highest - margin)
            was_near_an_end = length != inner and lowest < length < highest and not was_near_an_end
            trial = self._try_next(length if was_near_an_end else inner)
            if not self._decreases(trial) or trial.loss >= best.loss:
                best, other = (trial, best) if trial.loss < best.loss else (best, trial)
            elif self._is_flat(trial):
                return trial
            else:
                other = best if trial.slope * (other.length - best.length) >= 0 else other
                best = trial
        return best

    def _try_next(self, length: float) -> LinePoint:
        self._trials += 1
        return self._try_length(length)

    def _decreases(self, trial: LinePoint) -> bool:
        return trial.loss <= self._start.loss + DECREASE * trial.length * self._start.slope

    def _is_flat(self, trial: LinePoint) -> bool:
        return abs(trial.slope) <= -CURVATURE * self._start.slope

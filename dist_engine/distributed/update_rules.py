"""How the updates that the parts of a batch make to a buffer become the update that the whole batch would make."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dist_engine.distributed.probe import Probe
from dist_engine_ops.core.arrays import Array

LEAST_ROWS = 8  # With fewer, dropout can leave two parts no element in common, and their sum looks like a maximum.
TOLERANCE = 1e-3  # Of an update's size.
LOOSE_TOLERANCE = 0.2  # Where the buffer's input itself depends on the other samples.


class Reduction(enum.Enum):
    MEAN = enum.auto()  # A running mean.
    EXTREME = enum.auto()  # A maximum, a minimum, a flag, a count of steps, or a table in which a sample has its row.
    SUM = enum.auto()  # A total, or a count of samples.
    ROUGH_SUM = enum.auto()  # None fits, but a sum nearly does, as when BatchNorm comes before it.
    UNKNOWN = enum.auto()  # None fits, as for a variance. Floats are averaged.
    OWN = enum.auto()  # It has a row for each sample, and stays with them.


class Update(NamedTuple):
    samples: int
    value: Array


def combined(rule: Reduction, start: Array, updates: Sequence[Update]) -> Array:
    """Each update began at `start`. Their order decides the rounding."""
    values = [update.value for update in updates]
    is_sum = rule in (Reduction.SUM, Reduction.ROUGH_SUM)
    if not is_sum and len(values) > 1 and all(np.array_equal(value, values[0]) for value in values):
        return values[0]
    if rule is Reduction.EXTREME or (not is_sum and start.dtype.kind not in "fc"):
        highest, lowest = np.maximum.reduce(values), np.minimum.reduce(values)
        return np.where(highest > start, highest, lowest)
    samples = sum(update.samples for update in updates)
    total = start = finite(start)
    for update in updates:
        gain = update.value - start
        total = total + (gain if is_sum else gain * (update.samples / samples))
    return total


def finite(start: Array) -> Array:
    """A maximum may start from minus infinity, from which no change can be measured."""
    return np.where(np.isfinite(start), start, np.zeros_like(start))


class RuleTrial(NamedTuple):
    """The buffers after each of two parts, with its number of samples, and after both together."""

    first: tuple[int, dict[str, Array]]
    second: tuple[int, dict[str, Array]]
    whole: dict[str, Array]

    def keeps_shape(self, name: str, start: Array) -> bool:
        return bool(self.whole[name].shape == self.second[1][name].shape == start.shape)

    def fits(self, rule: Reduction, name: str, start: Array, tolerance: float) -> bool:
        updates = [Update(samples, buffers[name]) for samples, buffers in (self.first, self.second)]
        return is_near(combined(rule, start, updates), self.whole[name], start, tolerance)


def find_rules(
    probe: Probe,
    real: dict[str, Array],
    starts: dict[str, Array],
    updated_by: Callable[..., dict[str, Array]],
    earlier: Mapping[str, Reduction],
) -> dict[str, Reduction]:
    """By trial: which rule gives, from two parts of a batch, what the model makes of both together?

    real: the buffers after the probe's own call.
    updated_by: takes the arguments of `Probe.call_on`, and gives the buffers after such a call from `starts`.
    earlier: the rules found so far. A small update fits several, so these are preferred.
    """
    count = max(probe.rows, LEAST_ROWS)
    rows = np.arange(count) % probe.rows
    half = -(-count // 2)

    @cache
    def trial_with(others: tuple[int, ...], scale: float) -> RuleTrial | None:
        scales = np.full(len(others), scale)
        try:
            second = updated_by(np.array(others), count, scales)
            whole = updated_by(np.concatenate([rows, others]), 0, np.concatenate([np.ones(count), scales]))
        except Exception:  # The model takes no such batch.
            return None
        return RuleTrial((count, first), (len(others), second), whole)

    try:
        first = updated_by(rows, 0)
        alone = first if count == probe.rows else updated_by(rows[: probe.rows], 0)
    except Exception:
        return dict.fromkeys(real, Reduction.UNKNOWN)
    # Like parts tell a sum from the rest, and unlike ones a mean from an extreme.
    like = trial_with(tuple(rows), 1)
    # Halved, so that even a batch of one sample has a second part that is unlike it.
    unlike = trial_with(tuple(np.arange(half) % -(-probe.rows // 2)), 0.5)
    if like is None or unlike is None:
        return dict.fromkeys(real, Reduction.UNKNOWN)

    def narrowed(name: str, rules: list[Reduction]) -> list[Reduction]:
        """A flag and the rate of its event both fit for as long as both parts have the event."""
        for row, scale in ((0, 1), (probe.rows - 1, 1), (0, 0)):
            if len(rules) > 1 and (trial := trial_with((row,) * half, scale)) and trial.keeps_shape(name, starts[name]):
                fitting = [rule for rule in rules if trial.fits(rule, name, starts[name], TOLERANCE)]
                # Zeros are no real sample, so they can choose among the rules but not refute them all.
                rules = fitting if fitting or scale else rules
        return rules

    def rule_of(name: str) -> Reduction:
        start = starts[name]

        def fits(rule: Reduction, tolerance: float) -> bool:
            return like.fits(rule, name, start, tolerance) and unlike.fits(rule, name, start, tolerance)

        if not like.keeps_shape(name, start) or not unlike.keeps_shape(name, start):
            return Reduction.OWN
        # A model that combines the buffer itself, by a collective, has done something else than it does alone.
        if probe.communicated and not is_near(alone[name], real[name], start, LOOSE_TOLERANCE):
            return Reduction.UNKNOWN
        if np.array_equal(first[name], start):  # The update does not repeat, as one that initialises does not.
            return earlier.get(name, Reduction.UNKNOWN)
        if rules := narrowed(name, [rule for rule in rules_for(start) if fits(rule, TOLERANCE)]):
            return earlier[name] if earlier.get(name) in rules else rules[0]
        nearly_summed = start.dtype.kind != "b" and fits(Reduction.SUM, LOOSE_TOLERANCE)
        return Reduction.ROUGH_SUM if nearly_summed else Reduction.UNKNOWN

    with np.errstate(all="ignore"):
        return {name: rule_of(name) for name in real}


def rules_for(buffer: Array) -> Iterable[Reduction]:
    if buffer.dtype.kind in "fc":
        return Reduction.MEAN, Reduction.EXTREME, Reduction.SUM
    return (Reduction.EXTREME,) if buffer.dtype.kind == "b" else (Reduction.EXTREME, Reduction.SUM)


def is_near(value: Array, expected: Array, start: Array, tolerance: float) -> bool:
    unequal = value != expected
    wanted = expected.astype(np.promote_types(expected.dtype, np.float64))
    gain = np.nan_to_num(wanted - finite(start), posinf=0, neginf=0)
    rounding = 8 * np.finfo(expected.dtype).eps * np.abs(wanted[unequal]) if expected.dtype.kind in "fc" else 0
    error = np.maximum(np.abs(value[unequal] - wanted[unequal]) - rounding, 0)
    return bool(np.linalg.norm(error) <= tolerance * np.linalg.norm(gain))

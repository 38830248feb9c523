"""Named values as sums with their counts, so that their means are exact however a batch was divided."""

import math
from collections.abc import Iterable, Mapping, Sequence

Sums = dict[str, tuple[float, float]]


def added(parts: Iterable[Mapping[str, Sequence[float]]]) -> Sums:
    """In the order given, which decides the rounding."""
    totals: Sums = {}
    for part in parts:
        for name, (total, count) in part.items():
            earlier_total, earlier_count = totals.get(name, (0.0, 0))
            totals[name] = earlier_total + total, earlier_count + count
    return totals


def means(sums: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: total / count if count else math.nan for name, (total, count) in sums.items()}


def of_phases(by_phase: Mapping[str, Sums], samples: int) -> Sums:
    """Each phase's loss takes the phase's name, and `loss` is the sum of their means."""
    if len(by_phase) == 1:
        return next(iter(by_phase.values()))
    losses = {phase: sums["loss"] for phase, sums in by_phase.items()}
    total = sum(loss / (count or 1) for loss, count in losses.values())
    joined = {"loss": (total * samples, samples), **losses}
    for phase, sums in by_phase.items():
        for name in list(sums)[1:]:
            joined[f"{phase}.{name}" if name in joined else name] = sums[name]
    return joined

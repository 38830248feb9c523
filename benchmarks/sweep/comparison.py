"""The driver, which has the two sides take turns at each trial and reports the ratios of their times."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed.reporting import show
from benchmarks.speed.sides import Running, Turns, all_running, speed_up, typical
from benchmarks.sweep.case import Trial, all_trials, untimed

LIMIT = 1.5
TURN_MILLISECONDS, ROUNDS = 15, 5
TOLERANCE = 2e-3  # Of the norm of a difference, against that of the result.
ROOT = str(Path(__file__).parents[2])
# Both sides keep freed memory, as the engine does in training. Page faults would otherwise decide many trials.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class SweepSide(NamedTuple):
    """It stands for a `Side`."""

    python: str
    framework: str
    workers: int = 1
    threads: int = 1
    variables: tuple[tuple[str, str], ...] = tuple(ALLOCATOR.items())

    def commands(self, *address: str) -> list[tuple[list[str], dict[str, str]]]:
        path = os.pathsep.join(filter(None, [ROOT, os.environ.get("PYTHONPATH")]))
        return [([self.python, "-m", "benchmarks.sweep.worker", self.framework, *address], {"PYTHONPATH": path})]


class Timing(NamedTuple):
    trial: Trial
    ours: float
    theirs: float
    ratio: float


def difference(ours: list[np.ndarray] | str, theirs: list[np.ndarray] | str, random: bool) -> str:
    """What is wrong with the two sides' outputs and gradients, if anything is."""
    if failures := [each for each in (ours, theirs) if isinstance(each, str)]:
        return failures[0]
    if (shapes := [each.shape for each in ours]) != (wanted := [each.shape for each in theirs]):
        return f"the results have shapes {shapes}, and PyTorch's {wanted}"
    for number, pair in enumerate([] if random else zip(ours, theirs, strict=True)):
        got, expected = (np.nan_to_num(each).astype(np.promote_types(each.dtype, np.float64)) for each in pair)
        if (error := np.linalg.norm(got - expected)) > TOLERANCE * (norm := np.linalg.norm(expected)):
            return f"result {number} is {error:.3g} away from PyTorch's, whose norm is {norm:.3g}"
    return ""


def timed(trial: Trial, sides: Sequence[Running]) -> Timing:
    """A trial that comes near the limit gets three times the rounds."""
    turns: list[Turns] = [[], []]
    for rounds in (ROUNDS, 2 * ROUNDS):
        for _ in range(rounds):
            for side, taken in zip(sides, turns, strict=True):
                taken += side.ask("milliseconds", TURN_MILLISECONDS)
        if not 0.85 * LIMIT < (ratio := 1 / speed_up(*turns)) < 1.15 * LIMIT:
            break
    return Timing(trial, *map(typical, turns), ratio)


def report(timings: Sequence[Timing]) -> None:
    rows = {
        f"`{each.trial.expression()}` of {each.trial.shapes()}": [
            " ".join(each.trial.case.operators),
            each.ours,
            each.theirs,
            f"**{each.ratio:.2f}** over" if each.ratio > LIMIT else f"{each.ratio:.2f}",
        ]
        for each in sorted(timings, key=lambda each: -each.ratio)
    }
    show("Forward and backward", ["Operators", "ms", "PyTorch's ms", "Ratio"], rows)
    ratios = np.array([each.ratio for each in timings])
    over, mean = np.sum(ratios > LIMIT), np.exp(np.log(ratios).mean())
    print(f"\n{over} of {len(ratios)} trials take over {LIMIT} times PyTorch's time. The geometric mean is {mean:.2f}.")


def sweep(torch_python: str, names: Collection[str] = ()) -> bool:
    """Print the table for the named operators, functions or families, or for all. Returns whether all is well."""
    if unknown := set(names).difference(untimed(), *(trial.names() for trial in all_trials())):
        raise SystemExit(f"no case has an operator, function or family named {min(unknown)!r}")
    chosen = {number: trial for number, trial in enumerate(all_trials()) if not names or trial.names() & set(names)}
    sides = {"ours": SweepSide(sys.executable, "dist_engine"), "theirs": SweepSide(torch_python, "torch")}
    timings, faults = [], []
    with all_running(sides) as running:
        for number, trial in chosen.items():
            results = [side.ask("results", number)[0] for side in running.values()]
            if fault := difference(*results, trial.case.random):
                faults.append(f"`{trial.expression()}` of {trial.shapes()} is wrong: {fault}")
            else:
                timings.append(timed(trial, list(running.values())))
    if timings:
        report(timings)
    reasons = [f"{name} is not timed: {why}." for name, why in untimed().items() if not names or name in names]
    print(*reasons, *faults, sep="\n")
    return not faults and all(each.ratio <= LIMIT for each in timings)

"""Strike training runs with seeded faults, and check that each run ends in the bytes of an unbroken one."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.faults.kinds import IN_STORE, KINDS, ON_MPI, ON_RAY
from benchmarks.faults.one_run import play, prepare

FAULTS_A_RUN = 8


def deal(kinds, wanted, chance):
    """The faults of each run."""
    deck = [kind for kind, (_, count) in kinds.items() if wanted in kind for _ in range(count)]
    chance.shuffle(deck)
    return [deck[start : start + FAULTS_A_RUN] for start in range(0, len(deck), FAULTS_A_RUN)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=3, help="how many runs go on side by side")
    parser.add_argument("--only", default="", metavar="TEXT", help="only kinds with this in their name")
    options, started = parser.parse_args(), time.monotonic()
    chance = random.Random(options.seed)
    hands = [hand for kinds in (ON_RAY, ON_MPI, IN_STORE) for hand in deal(kinds, options.only, chance)]
    seeds = [f"{options.seed}.{number}" for number in range(len(hands))]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.at_once) as pool:
        prepare(Path(folder))
        outcomes = [outcome for played in pool.map(partial(play, folder), seeds, hands) for outcome in played]
    struck = Counter(kind for outcome in outcomes for kind in outcome.struck)
    survived = Counter(kind for outcome in outcomes if not outcome.failure for kind in outcome.struck)
    print("\n| Fault | Struck | In a run that passed |\n|---|---|---|")
    for kind in KINDS:
        print(f"| {kind} | {struck[kind]} | {survived[kind]} |")
    print(f"| all | {struck.total()} | {survived.total()} |\n")
    failed = sum(outcome.failure is not None for outcome in outcomes)
    print(f"{len(outcomes)} runs, {failed} failed, {time.monotonic() - started:.0f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())

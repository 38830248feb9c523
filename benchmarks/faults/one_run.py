"""One run and its faults, in namespaces with shared memory and a small disk of its own."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults import ROOT
from benchmarks.faults.kinds import IN_STORE, KINDS, ON_RAY
from benchmarks.faults.uploads import StoreVictim
from benchmarks.faults.victim import SHARED_MEMORY, STEPS, TIMEOUT, MissedError, Victim
from jobs import ENGINE, run
from runs import write_config
from stores import FaultyProxy, s3_server

UNSHARE = ["unshare", "--mount", "--ipc", *["--map-root-user"] * (os.geteuid() != 0)]
TRIES = 5


class Outcome(NamedTuple):
    struck: list[str]
    failure: str | None


def prepare(folder):
    """Write the config and its data, and make the unbroken run."""
    config = write_config(
        folder,
        samples=200,
        model={"type": "model.py:Net"},
        train={"epochs": None, "max_steps": STEPS, "batch_size": 24, "micro_batch_size": 8, "reproducible": True}
        | {"log_every_steps": 1},
        checkpoint={"every_steps": 3},
        distributed={"timeout": TIMEOUT, "max_restarts": 100, "min_workers": 1},
    )
    shutil.copy(Path(__file__).with_name("model.py"), folder)
    run(ENGINE, "train", config, cwd=folder)


def suffer(folder, seed, kinds):
    """`folder` is prepared. The faults come in this order, as far as the run lasts."""
    command = [*UNSHARE, sys.executable, "-m", __name__, folder, seed, *kinds]
    finished = subprocess.run(list(map(str, command)), cwd=ROOT, stdout=subprocess.PIPE)
    if finished.returncode:
        return Outcome([], f"could not be set up (exit status {finished.returncode})")
    return Outcome(*json.loads(finished.stdout.splitlines()[-1]))


def play(folder, seed, hand):
    """Faults that miss get another run."""
    outcomes, left = [], Counter(hand)
    for attempt in range(TRIES):
        outcomes.append(outcome := suffer(folder, f"{seed}.{attempt}", hand))
        print(f"run {seed}.{attempt}: {len(outcome.struck)} faults, {outcome.failure or 'same bytes'}", flush=True)
        left -= Counter(outcome.struck)
        if outcome.failure or not (hand := list(left.elements())):
            return outcomes
    return [*outcomes, Outcome([], f"never struck: {hand}")]


def ray_cluster():
    from dist_engine_launch.backends.ray.private import quiet_settings
    from ray_backend.cluster import Cluster

    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(quiet_settings(), RAY_raylet_start_wait_time_s="120")  # A busy machine needs more than 30.
    return contextlib.closing(Cluster())


def inflict(victim, kinds, unbroken):
    struck = []
    try:
        for kind in kinds:
            victim.transcript.append(f"# {kind}")
            with contextlib.suppress(MissedError):
                KINDS[kind][0](victim)
                struck.append(kind)
            if victim.job is not None and victim.job.process.poll() is not None:
                break
        victim.finish(unbroken)
    except Exception:
        victim.close()
        return Outcome(struck, "\n".join([*victim.transcript, traceback.format_exc()]))
    return Outcome(struck, None)


def main(folder, seed, *kinds):
    disk = Path(tempfile.mkdtemp(dir=folder))
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", SHARED_MEMORY], check=True)
    arguments = Path(folder) / "config.yaml", disk, random.Random(seed)
    with contextlib.ExitStack() as held:
        if kinds[0] in IN_STORE:
            endpoint = held.enter_context(s3_server())
            victim = StoreVictim(*arguments, endpoint, held.enter_context(FaultyProxy(endpoint)))
        else:
            victim = Victim(*arguments, held.enter_context(ray_cluster()) if kinds[0] in ON_RAY else None)
        print(json.dumps(inflict(victim, kinds, Path(folder) / "run")))


if __name__ == "__main__":
    main(*sys.argv[1:])

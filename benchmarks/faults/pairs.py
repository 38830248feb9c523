"""Two faults at once. The job must go on, or end with a cause, whichever of them it notices first."""

import contextlib
import os
import re
import signal
import time

from benchmarks.faults.disks import flip_one_bit, full
from benchmarks.faults.victim import MissedError
from jobs import is_alive, process_state, wait_for


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def blows(victim, workers, held):
    """Each acts at once and waits for nothing. `held` undoes what lasts."""

    def worker():
        return victim.chance.choice(workers)

    def flip():
        with contextlib.suppress(OSError, ValueError, IndexError):  # The job may have none yet, or be removing it.
            flip_one_bit(victim)

    keepers = [process_state(pid)[1] for pid in workers]
    on_mpi = {"kill a keeper": lambda: send(victim.chance.choice(keepers), signal.SIGKILL)}
    return ({} if victim.cluster else on_mpi) | {
        "kill a worker": lambda: send(worker(), signal.SIGKILL),
        "freeze a worker": lambda: send(worker(), signal.SIGSTOP),
        "crash a worker": lambda: victim.order("crash", [worker()]),
        "block all": lambda: victim.order("block", workers),
        "start processes": lambda: victim.order("use_processes", workers),
        "signal a worker to save": lambda: send(worker(), signal.SIGUSR1),
        "terminate the launcher": victim.job.process.terminate,
        "kill the launcher": victim.job.process.kill,
        "fill the disk": lambda: held.enter_context(full(victim.disk)),
        "flip a bit": flip,
    }


def strike_twice(victim):
    workers = victim.training()
    process, seen = victim.job.process, len(victim.job.read_output())
    with contextlib.ExitStack() as held:
        possible = blows(victim, workers, held)
        names = victim.chance.sample(sorted(possible), 2)
        victim.transcript.append(f"# {' and '.join(names)}")
        for name in names:
            possible[name]()
            time.sleep(victim.chance.choice([0, 0.01]))
        if process.poll() == 0:
            raise MissedError
        step = victim.last_step()
        if {*names} <= {"start processes", "fill the disk", "flip a bit"}:  # None of these ends a worker.
            wait_for(
                lambda: (
                    victim.last_step() > step
                    or process.poll() is not None
                    or "No space" in victim.job.read_output()[seen:]
                ),
                "more steps",
            )
        else:
            wait_for(lambda: not any(map(is_alive, workers)), "the workers to end")
    wait_for(lambda: victim.listed() or process.poll() is not None, "a restart or an exit")
    if process.poll() is None and "fill the disk" in names:
        process.terminate()  # It may be about to fail for the room that it lacked.
    elif process.poll() is None:
        return
    output = victim.end(0, 1, 2, 75, -signal.SIGKILL)[seen:]
    assert process.returncode not in (1, 2) or re.search("^error: ", output, re.MULTILINE), "a failure with no cause"

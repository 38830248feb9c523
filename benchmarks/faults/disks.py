"""Faults of the run's files: a save that is cut short, damage, a full disk, and a file system that fails."""

import contextlib
import os
import signal
import time

import numpy as np

from benchmarks.faults.victim import STEPS, MissedError, is_alive, process_file
from jobs import wait_for

NO_SPACE = "No space left on device"


def hold(pid):
    """Stop every thread, so that what the process has written stays as it is."""
    os.kill(pid, signal.SIGSTOP)

    def is_held():
        tasks = os.listdir(f"/proc/{pid}/task")  # noqa: PTH208
        return not any(process_file(pid, f"task/{task}/stat").rpartition(") ")[2][:1] in ("R", "S") for task in tasks)

    wait_for(is_held, "the worker to stop")


def kill_during_save(victim):
    writer = victim.training()[0]
    while is_alive(writer) and victim.last_step() < STEPS:
        for _ in range(200):
            if any(victim.output.glob("checkpoints/.step-*.partial")):
                hold(writer)
                if any(victim.output.glob("checkpoints/.step-*.partial")):
                    return victim.strike(writer, signal.SIGKILL)
                os.kill(writer, signal.SIGCONT)
            time.sleep(0.0001)
    raise MissedError


def flip_one_bit(victim):
    """Returns the checkpoint."""
    newest = max(victim.output.glob("checkpoints/step-*"))
    path = victim.chance.choice(sorted(newest.iterdir()))
    with path.open("r+b") as file:  # In place, as the disk may be full.
        byte = os.pread(file.fileno(), 1, at := victim.chance.randrange(path.stat().st_size))[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1 << victim.chance.randrange(8)]), at)
    return newest


def flip_bit(victim):
    """In the newest checkpoint, which a kill then makes the job need."""
    writer = victim.training()[0]
    victim.wait_for(lambda: any(victim.output.glob("checkpoints/step-*")), "a checkpoint")
    hold(writer)
    seen = len(victim.job.read_output())
    newest = flip_one_bit(victim)
    victim.strike(writer, signal.SIGKILL)
    wait_for(lambda: f"{newest} is damaged" in victim.job.read_output()[seen:], "a warning that names the checkpoint")


@contextlib.contextmanager
def full(disk):
    """Gives a way to take whatever room has been freed since."""

    def fill():
        with contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(2**16))

    with (disk / "ballast").open("wb", buffering=0) as ballast:
        fill()
        yield fill
    (disk / "ballast").unlink()


def fill_disk_for_a_while(victim):
    """The run goes on."""
    victim.training()
    seen, until = len(victim.job.read_output()), victim.chance.randint(1, 5)
    with full(victim.disk) as fill:

        def has_suffered():
            fill()
            return victim.job.read_output()[seen:].count(NO_SPACE) >= until or victim.job.process.poll() is not None

        wait_for(has_suffered, "warnings")
        if f"step-{STEPS:08d}" in victim.job.read_output()[seen:] or victim.job.process.poll() is not None:
            end_for_lack_of_space(victim)  # It has lasted until the final weights.
    if victim.job is not None:
        victim.step = max(victim.step, victim.last_step())


def end_for_lack_of_space(victim):
    output = victim.end(0, 1, 2, 75).rpartition("; restart ")[2]  # What came before is about earlier faults.
    if NO_SPACE not in output and "error:" not in output:
        raise MissedError
    errors = [line for line in output.splitlines() if line.startswith("error:")]
    assert len(errors) <= 1 and all(NO_SPACE in line for line in errors), f"not one line with the cause: {errors}"


def fill_disk_until_exit(victim):
    """At the start, at a stop or at the final weights. The run fails in one line, and the same command resumes it."""
    moment = victim.chance.choice(["start", "stop", "end"])
    victim.starting() if moment == "start" else victim.training()
    with full(victim.disk):
        if moment == "stop":
            victim.job.process.send_signal(signal.SIGUSR1)
        end_for_lack_of_space(victim)


def resume_with(victim, condition):
    """Returns the checkpoints that the job finds."""
    victim.training()
    victim.stop()
    before = sorted(victim.output.glob("checkpoints/step-*"))
    victim.launch(FAULT_CONDITION=condition)
    return before


def fail_reads_for_a_while(victim):
    *_, newest = resume_with(victim, "passing read errors")
    victim.training()
    victim.require_output(f"resuming from step {int(newest.name[5:])}\n")
    victim.stop()


def fail_reads(victim):
    before = resume_with(victim, "lasting read errors")
    assert "Stale file handle" in victim.end(2), "no cause"
    assert sorted(victim.output.glob("checkpoints/step-*")) == before, "checkpoints were moved"


def lack_locks(victim):
    resume_with(victim, "no locks")
    victim.training()
    victim.require_output("without locks")


def change_data(victim):
    """One value, in a file of the same size. It is refused, and the run goes on with the data that it had."""
    victim.training()
    victim.stop()
    arrays = dict(np.load(victim.config.with_name("train.npz")))
    arrays["x"].flat[victim.chance.randrange(arrays["x"].size)] += 1
    np.savez(changed := victim.scratch / "changed.npz", **arrays)
    victim.launch(f"data.train={changed}")
    assert "--accept-changed-data" in victim.end(2), "no way on"

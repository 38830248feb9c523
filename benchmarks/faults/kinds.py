"""The kinds of fault. Each strikes a live job and checks its immediate effect, or raises MissedError."""

import contextlib
import os
import signal
import time

from benchmarks.faults.victim import STEPS, MissedError, is_alive, process_file
from jobs import wait_for

NO_SPACE = "No space left on device"


def kill_worker(victim):
    victim.strike(victim.chance.choice(victim.training()), signal.SIGKILL)


def kill_starting_worker(victim):
    victim.strike(victim.starting(), signal.SIGKILL)


def freeze_worker(victim):
    victim.strike(victim.chance.choice(victim.training()), signal.SIGSTOP)


def freeze_starting_worker(victim):
    victim.strike(victim.starting(), signal.SIGSTOP)


def kill_launcher(victim, moment="training"):
    getattr(victim, moment)()
    victim.job.process.kill()
    if victim.job.process.wait() == 0:
        raise MissedError
    victim.end(-signal.SIGKILL)


def kill_starting_launcher(victim):
    kill_launcher(victim, "starting")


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


def flip_bit(victim):
    """In the newest checkpoint, which a kill then makes the job need."""
    writer = victim.training()[0]
    victim.wait_for(lambda: any(victim.output.glob("checkpoints/step-*")), "a checkpoint")
    hold(writer)
    newest = max(victim.output.glob("checkpoints/step-*"))
    path = victim.chance.choice(sorted(newest.iterdir()))
    content, seen = bytearray(path.read_bytes()), len(victim.job.read_output())
    content[victim.chance.randrange(len(content))] ^= 1 << victim.chance.randrange(8)
    path.write_bytes(content)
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


def remove_ray_node(victim):
    if victim.job is not None:
        victim.stop()
    with victim.cluster.second_node(3):
        # The first node has room for one such worker, so the other is on the second.
        victim.launch("--workers", 2, "distributed.threads=3", "distributed.wait_for_workers=2")
        workers, before = victim.training(), victim.restarts()
        if len(workers) < 2:
            raise MissedError
    victim.wait_for(lambda: victim.restarts() > before, "a restart")


# With how many of every 100 faults are of the kind.
ON_MPI = {
    "SIGKILL of a worker": (kill_worker, 24),
    "SIGKILL of a worker at start-up": (kill_starting_worker, 15),
    "SIGKILL of the launcher": (kill_launcher, 9),
    "SIGKILL of the launcher at start-up": (kill_starting_launcher, 8),
    "SIGKILL of rank 0 during a save": (kill_during_save, 11),
    "SIGSTOP of a worker": (freeze_worker, 6),
    "SIGSTOP of a worker at start-up": (freeze_starting_worker, 1),
    "full disk for a while": (fill_disk_for_a_while, 6),
    "full disk until the job exits": (fill_disk_until_exit, 6),
    "flipped bit in a checkpoint": (flip_bit, 8),
}
ON_RAY = {"SIGKILL of a worker on Ray": (kill_worker, 4), "Ray node removed": (remove_ray_node, 2)}
KINDS = ON_MPI | ON_RAY

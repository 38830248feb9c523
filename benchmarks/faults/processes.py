"""Faults of a job's processes: they die, freeze, block or are signalled."""

import re
import signal
import time

from benchmarks.faults.victim import TIMEOUT, MissedError
from jobs import process_state, wait_for


def kill_worker(victim):
    victim.strike(victim.chance.choice(victim.training()), signal.SIGKILL)


def kill_starting_worker(victim):
    victim.strike(victim.starting(), signal.SIGKILL)


def kill_keeper(victim):
    _, keeper = process_state(victim.chance.choice(victim.training()))
    victim.strike(keeper, signal.SIGKILL)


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


def restart_after(victim, order, workers):
    """What the job prints between the order and its restart."""
    before, seen = victim.restarts(), len(victim.job.read_output())
    victim.order(order, workers)
    victim.wait_for(lambda: victim.restarts() > before, "a restart")
    return victim.job.read_output()[seen:]


def crash_worker(victim):
    rank, pid = victim.chance.choice(list(enumerate(victim.training())))
    report = restart_after(victim, "crash", [pid])
    assert re.search(rf"rank {rank} \(.*Segmentation fault.* in crash", report, re.DOTALL), "no rank, signal and stack"


def block_all(victim):
    assert "in block" in restart_after(victim, "block", victim.training()), "no stack"


def spin_one(victim):
    assert "in spin" in restart_after(victim, "spin", [victim.chance.choice(victim.training())]), "no stack"


def hold_interpreter_lock(victim):
    report = restart_after(victim, "hold_lock", [victim.chance.choice(victim.training())])
    assert re.search("(does|do) not answer", report), "no cause"


def leave_early(victim):
    victim.order("leave", [victim.chance.choice(victim.training())])
    if "before it had finished" not in victim.end(0, 1):
        raise MissedError


def use_processes(victim):
    workers, before = victim.training(), victim.restarts()
    victim.order("use_processes", workers)
    victim.wait_for(lambda: not any(victim.orders.iterdir()), "the order to be taken")
    victim.require_more_steps(before)


def suspend(victim):
    workers, before = victim.training(), victim.restarts()
    victim.job.process.send_signal(signal.SIGTSTP)
    try:
        pids = [victim.job.process.pid, *workers]
        wait_for(lambda: all(process_state(pid)[0] in "TXZ" for pid in pids), "the job to be suspended")
        time.sleep(4 * TIMEOUT + 3)  # Past every deadline that the timeout sets.
    finally:
        victim.job.process.send_signal(signal.SIGCONT)
    victim.require_more_steps(before)


def terminate_blocked(victim):
    workers = victim.training()
    victim.order("block", workers)
    victim.wait_for(lambda: len(list(victim.orders.iterdir())) < len(workers), "a rank to block")
    victim.job.process.terminate()
    victim.end(75)

"""Faults of a run in a store. An S3-style server on loopback holds it, behind a proxy that fails on request."""

import contextlib
import os
import shutil
import signal
import threading

from benchmarks.faults.victim import MissedError, Victim
from dist_engine.base.urls import Url
from stores import new_bucket, settings_for


class StoreVictim(Victim):
    """`output` is the campaign's own copy of the run, which it fetches past the proxy."""

    def __init__(self, config, disk, chance, endpoint, proxy):
        super().__init__(config, disk, chance)
        os.environ.update(settings_for(endpoint))
        self.proxy, self.url = proxy, Url(new_bucket(endpoint)) / "run"
        self.output.mkdir()

    def launch(self, *options, **variables):
        variables |= {"AWS_ENDPOINT_URL": self.proxy.endpoint, "TMPDIR": str(self.scratch)}
        super().launch(f"output={self.url}", "checkpoint.every_steps=8", *options, **variables)

    def fetch(self, name):
        with contextlib.suppress(FileNotFoundError):
            (self.output / name).write_bytes((self.url / name).read_bytes())

    def listed(self):
        self.fetch("workers.json")
        return super().listed()

    def last_step(self):
        self.fetch("metrics.jsonl")
        return super().last_step()

    def end(self, *statuses):
        self.job.finish(None)
        shutil.rmtree(self.output)
        store, path = self.url.in_store()
        store.get(path, str(self.output), recursive=True)
        return super().end(*statuses)


def from_an_upload_on(victim, fault):
    """Wait for one of the next few uploads of a checkpoint's files. `fault()` then decides on every request."""
    workers = victim.training()
    passing = iter(range(victim.chance.randrange(5)))
    begun = threading.Event()

    def decide(method, path):
        if method == "PUT" and "/checkpoints/" in path and next(passing, None) is None:
            begun.set()
        return fault() if begun.is_set() else None

    victim.proxy.fault = decide
    try:
        victim.wait_for(begun.is_set, "an upload")
    except MissedError:
        victim.proxy.mend()
        raise
    return workers


def disturb(victim, faults):
    """Retries absorb it: no checkpoint is given up, and nothing restarts."""
    seen, restarts = (len(victim.job.read_output()), victim.restarts()) if victim.job else (0, 0)
    left = victim.chance.choices([*faults, *faults, None], k=victim.chance.randint(2, 8))
    left.append(victim.chance.choice(faults))
    from_an_upload_on(victim, lambda: left.pop() if left else None)
    victim.wait_for(lambda: not left, "more requests")
    victim.require_more_steps(restarts)
    assert "could not write" not in victim.job.read_output()[seen:], "a passing fault cost a checkpoint"


def fail_uploads(victim):
    disturb(victim, [500, 502, 503])


def cut_uploads(victim):
    disturb(victim, ["cut", "lost answer"])


def kill_during_upload(victim):
    """The restart takes the run over from the dead worker."""
    writer = from_an_upload_on(victim, lambda: "cut")[0]
    try:
        victim.strike(writer, signal.SIGKILL)
    finally:
        victim.proxy.mend()


def fail_until_exit(victim):
    """The stop fails in one line that names the store, and the same command resumes the run."""
    from_an_upload_on(victim, lambda: 500)
    seen = len(victim.job.read_output())  # An earlier fault of this job may have printed an error.
    victim.job.process.send_signal(signal.SIGUSR1)
    errors = [line for line in victim.end(1)[seen:].splitlines() if line.startswith("error:")]
    victim.proxy.mend()
    assert len(errors) == 1 and victim.url in errors[0], f"not one line with the store: {errors}"

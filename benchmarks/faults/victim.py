"""A training run that suffers faults, and the checks that it must pass."""

import contextlib
import os
import random
import re
import signal
import time
from pathlib import Path

from jobs import ENGINE, Job, is_alive, metrics_of, process_state, read_json, wait_for
from runs import results_of

STEPS = 240
TIMEOUT = 3
SHARED_MEMORY = Path("/dev/shm")


class MissedError(Exception):
    """The moment for a fault has passed. It does not count, and is tried again."""


def process_file(pid, name):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def shared_memory():
    """But for named semaphores. Only the model's pools make them, and a kill before their unlink leaves the file."""
    files = [path for path in SHARED_MEMORY.iterdir() if not path.name.startswith("sem.")]
    return [*files, *Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]


class Victim:
    """`disk` is a small file system of its own. With a Ray `cluster`, the workers run there."""

    def __init__(self, config, disk, chance: random.Random, cluster=None):
        self.config, self.disk, self.chance, self.cluster = config, disk, chance, cluster
        self.output, self.job, self.step, self.transcript = disk / "run", None, 0, []
        self.scratch = disk.with_suffix(".scratch")
        self.orders = self.scratch / "orders"
        self.orders.mkdir(parents=True)

    def launch(self, *options, output=None, **variables):
        """With `output`, the job prints into that file, where the campaign cannot read it."""
        workers, sharded = self.chance.randint(1, 3), self.chance.choice(["true", "false"])
        arguments = [f"output={self.output}", f"distributed.shard_optimizer={sharded}", "--workers", workers]
        arguments += [*(self.cluster.options if self.cluster else ()), *options]
        self.transcript.append(f"$ train {' '.join(map(str, arguments))} {variables} {output or ''}")
        redirection = ["sh", "-c", 'exec "$@" > "$0" 2>&1', output] if output else []
        variables["FAULT_ORDERS"] = str(self.orders)
        self.job = Job(*redirection, ENGINE, "train", self.config, *arguments, cwd=self.config.parent, env=variables)

    def relaunch(self, *options, **keywords):
        if self.job is not None:
            self.stop()
        self.launch(*options, **keywords)

    def order(self, name, workers):
        """Have each call that function of the model's file in its next step."""
        for earlier in self.orders.iterdir():
            if not is_alive(int(earlier.name)):
                earlier.unlink()
        for pid in workers:
            (written := self.scratch / "order").write_text(name)
            written.rename(self.orders / str(pid))

    def require_more_steps(self, restarts):
        step = self.last_step()
        self.wait_for(lambda: self.last_step() > step + 2, "more steps")
        assert self.restarts() == restarts, "a healthy job was restarted"

    def require_output(self, text):
        """Workers are listed before their first lines have reached the output."""
        wait_for(lambda: text in self.job.read_output(), f"the job to print {text!r}", 60)

    def end(self, *statuses):
        """Wait for the launcher to exit with one of these, leaving nothing behind. Returns what it printed."""
        listed = self.listed()
        output = self.job.finish(None)
        assert self.job.process.returncode in statuses, f"exit status {self.job.process.returncode}, not {statuses}"
        assert "Traceback" not in output, "a traceback"
        wait_for(lambda: not any(map(is_alive, listed)), "the listed workers to end", 10)
        with contextlib.suppress(AssertionError):  # The kernel may still be taking the last process apart.
            wait_for(lambda: not shared_memory(), "shared memory to go", 10)
        assert not shared_memory(), f"stray shared memory: {shared_memory()}"
        if self.job.process.returncode == 0 and "has already finished" not in output:
            assert read_json(self.output / "summary.json")["restarts"] == self.restarts(), "a wrong count of restarts"
        self.close()
        return output

    def close(self):
        if self.job is not None:
            self.transcript.append(self.job.read_output())
            self.job.__exit__()
            self.job = None

    def wait_for(self, condition, what):
        """Raises MissedError if the run finishes first."""

        def reached():
            if (status := self.job.process.poll()) == 0:
                raise MissedError
            assert status is None, f"exit status {status} while waiting for {what}"
            return condition()

        return wait_for(reached, what)

    def listed(self):
        """The live workers that have begun to train, by rank."""
        with contextlib.suppress(FileNotFoundError):
            pids = [worker["pid"] for worker in read_json(self.output / "workers.json")]
            return pids if all(map(is_alive, pids)) else []
        return []

    def restarts(self):
        return len(re.findall(r"; restart \d+ of", self.job.read_output()))

    def last_step(self):
        return max((line["step"] for line in metrics_of(self.output)), default=0)

    def training(self):
        """Wait for a random moment a little further into the run, and return the workers."""
        if self.job is None:
            self.launch()
        self.step = min(self.step + self.chance.randint(1, 16), STEPS)
        workers = self.wait_for(lambda: self.last_step() >= self.step and self.listed(), f"step {self.step}")
        time.sleep(self.chance.uniform(0, 0.02))
        if self.last_step() == STEPS:
            raise MissedError
        return workers

    def starting(self):
        """Wait for a random moment before training begins, and return a worker.

        Moments are told by what the worker has mapped, as times would depend on the machine's load.
        """
        if self.job is not None and self.listed():
            self.stop()
        if self.job is None:
            self.launch()
        worker = self.chance.choice(self.wait_for(self._worker_processes, "a worker's process"))
        stage = self.chance.choice(["python", "numpy", "llvmlite", "libmpi", "/dev/shm/", "/dev/shm/"])
        if "PMI_SIZE" not in process_file(worker, "environ") and stage in ("libmpi", "/dev/shm/"):
            stage = "llvmlite"  # A lone worker starts no MPI.
        while is_alive(worker) and stage not in process_file(worker, "maps") and not self.listed():
            time.sleep(0.002)
            # After its imports the process forks the worker proper, and stays as its keeper.
            worker = next((pid for pid in self._worker_processes() if process_state(pid)[1] == worker), worker)
        time.sleep(self.chance.choice([0, 0.05]) * self.chance.random())
        if self.listed():
            raise MissedError
        return worker

    def _worker_processes(self):
        commands = {pid: process_file(pid, "cmdline").split("\0") for pid in self.job.live_processes()}
        return sorted(pid for pid, command in commands.items() if command[3:4] == ["dist_engine_launch.worker"])

    def strike(self, pid, number):
        """The supervisor must answer with a restart."""
        before = self.restarts()
        if not is_alive(pid):
            raise MissedError
        os.kill(pid, number)
        self.wait_for(lambda: self.restarts() > before, "a restart")
        wait_for(lambda: not is_alive(pid), "the struck worker to end", 10)

    def stop(self):
        # Before its handlers are in place, a launcher dies of the signal like any program.
        wait_for(
            lambda: self.cluster or self._worker_processes() or self.job.process.poll() is not None, "the launcher"
        )
        self.job.process.send_signal(signal.SIGTERM)
        self.end(0, 75)

    def finish(self, unbroken):
        if self.job is None:
            self.launch()
        self.end(0)
        (weights, metrics), (right_weights, right_metrics) = results_of(self.output), results_of(unbroken)
        assert weights == right_weights, "other weights than the unbroken run's"
        assert metrics == right_metrics, "other metrics than the unbroken run's"
        best, right_best = ((folder / "best.safetensors").read_bytes() for folder in (self.output, unbroken))
        assert best == right_best, "other best weights than the unbroken run's"
        assert read_json(self.output / "summary.json")["status"] == "finished", "a wrong summary"
        assert not (stray := list(self.output.rglob(".*.partial"))), f"half-written files: {stray}"

"""Starting real jobs from tests. Each has a deadline, and none of its processes survives the test."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import safetensors.numpy

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
ENGINE, MPIRUN = BIN / "dist-engine", BIN / "mpirun"
DEADLINE = 240
MARK = "DIST_ENGINE_TEST_JOB"


def wait_for(condition, what, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


class Job:
    """A command in the background. Use it in a `with` block."""

    def __init__(self, *command, cwd, env=None):
        self.mark = uuid.uuid4().hex
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed in __exit__)
        environment = {name: value for name, value in {**os.environ, MARK: self.mark, **(env or {})}.items() if value}
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._output, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([str(part) for part in command], cwd=cwd, env=environment, **streams)

    def read_output(self):
        return Path(self._output.name).read_text(errors="replace")

    def live_processes(self):
        """Those that this job has started, however indirectly: they have inherited its mark."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] * (self.mark.encode() in path.read_bytes())
        return found

    def finish(self, status=0, seconds=DEADLINE):
        """Wait for the end, check the exit status (any if None) and that no process is left; return the output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        assert self.process.returncode is not None, f"still running after {seconds} s:\n{self.read_output()}"
        wait_for(lambda: not self.live_processes(), "the job's processes to end", 10)
        assert status in (None, self.process.returncode), f"exit {self.process.returncode}:\n{self.read_output()}"
        return self.read_output()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._output:
            self.process.kill()
            wait_for(lambda: not self._kill_processes(), "the job's processes to die", 30)
            self.process.wait(30)

    def _kill_processes(self):
        """Returns those that were alive, any of which may have started another meanwhile."""
        alive = self.live_processes()
        for pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return alive


def run(*command, cwd, env=None, status=0):
    """An `env` value of None unsets the variable."""
    with Job(*command, cwd=cwd, env=env) as job:
        return job.finish(status)


def hosts_by_name(folder, letters):
    """Variables with which each MPI rank takes its letter for its host's name. All still run on this one."""
    (site := folder / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        f"import os, socket\nsocket.gethostname = lambda: {letters!r}[int(os.environ.get('PMI_RANK', 0))]"
    )
    return {"PYTHONPATH": str(site)}


def process_state(pid):
    """Its state's letter and its parent. A process that is gone is dead, X, as an orphan."""
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return "X", 0
    return state, int(parent)


def is_alive(pid):
    return process_state(pid)[0] not in "XZ"


def ancestors_of(pid):
    _, parent = process_state(pid)
    return [parent, *ancestors_of(parent)] if parent else []


def files_open_in(pid):
    found = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # It has just been closed.
            found.add(descriptor.readlink())
    return found


def read_json(path):
    return json.loads(Path(path).read_text())


def metrics_of(run_directory):
    """Whole lines only, as the run may be writing."""
    path = Path(run_directory) / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def weights_of(run_directory):
    return safetensors.numpy.load_file(Path(run_directory) / "model.safetensors")


def assert_close_weights(run_directory, reference, tolerance):
    got, expected = weights_of(run_directory), weights_of(reference)
    assert got.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(got[name], expected[name], rtol=0, atol=tolerance, err_msg=name)

"""A Ray cluster for tests, which contacts nothing but loopback. A subprocess runs it, so pytest imports no Ray."""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import sys
import traceback
from pathlib import Path

from dist_engine_launch import processes
from dist_engine_launch.backends.ray import private

CPUS = 4
CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
# A killed node is then noticed in two seconds. A slow one has as long to answer as ever.
HEALTH_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 3}
# The dashboard starts a dozen processes, which takes long on a busy machine.
LONG_TIMEOUTS = {"RAY_DASHBOARD_STARTUP_TIMEOUT_S": "120", "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "120"}


def can_mount():
    return subprocess.run(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL).returncode == 0


class Cluster:
    """One node of `CPUS` CPUs. The quiet settings must be in the environment. Only submitted jobs need a dashboard."""

    def __init__(self, dashboard=False):
        self.home = private.short_folder()
        environment = {**os.environ, **private.quiet_home(self.home), **LONG_TIMEOUTS, "RAY_TMPDIR": str(self.home)}
        environment = {name: value for name, value in environment.items() if not name.endswith("_NUM_THREADS")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], env=environment, cwd=self.home, start_new_session=True, **pipes
        )
        self.address, self.dashboard, self.pid = self._ask("start", dashboard)
        self.options = ["--backend", "ray", "--address", self.address]

    def _ask(self, *command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"the cluster failed at {command}; the cause is on standard error"
        return json.loads(answer)

    @contextlib.contextmanager
    def second_node(self, cpus, hidden=None):
        """To that node, the folder `hidden` looks empty."""
        self._ask("add", cpus, hidden and str(hidden))
        try:
            yield
        finally:
            self.remove_second_node()

    def remove_second_node(self):
        self._ask("remove")

    def close(self):
        self._process.communicate()


@contextlib.contextmanager
def hiding(folder):
    """From the processes that this thread starts meanwhile."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/mnt").open() as before:
        assert libc.unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
        yield
        assert libc.unshare(CLONE_FS) == 0  # From threads that were started meanwhile.
        assert libc.setns(before.fileno(), CLONE_NEWNS) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class ClusterServer:
    def start(self, dashboard):
        from ray import cluster_utils

        ports = {"dashboard_port": free_port(), "dashboard_agent_listen_port": free_port()}
        self.cluster = cluster_utils.Cluster()
        config = private.SYSTEM_CONFIG | HEALTH_CHECKS
        self.cluster.add_node(num_cpus=CPUS, include_dashboard=dashboard, _system_config=config, **ports)
        return self.cluster.address, f"http://127.0.0.1:{ports['dashboard_port']}", os.getpid()

    def add(self, cpus, hidden):
        with hiding(hidden) if hidden else contextlib.nullcontext():
            self.cluster.add_node(num_cpus=cpus)

    def remove(self):
        for node in list(self.cluster.worker_nodes):
            self.cluster.remove_node(node, allow_graceful=False)
        self.cluster.wait_for_nodes()


def serve():
    processes.adopt_orphans()
    server = ClusterServer()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        for name, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(getattr(server, name)(*arguments)), file=answers, flush=True)
    except Exception:
        traceback.print_exc()
    finally:
        processes.end_children()
        shutil.rmtree(os.environ["RAY_TMPDIR"], ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    serve()

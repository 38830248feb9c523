"""Hosts on one machine: network namespaces with their own names and /dev/shm, on cables of a given rate.

It needs root and iproute2. No host has a route beyond its cable. The kernel limits the rate, and adds no delay.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from dist_engine_launch.backends.ray import private

NAMES = ("alpha", "beta", "gamma", "delta")
BIN = Path(sys.executable).parent
RAY_PORT = 6379
SECONDS = 120
# Stands in for ssh. Its first argument that is no option is the host. A file HOST.down makes it refuse.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
[ -e "{folder}/$host.down" ] && exit 255
exec ip netns exec "{prefix}$host" unshare --uts --ipc --mount sh -c \\
  "hostname $host && mount --bind {folder}/hosts /etc/hosts && mount -t tmpfs tmpfs /dev/shm && exec $*"
"""


def can_imitate() -> bool:
    return os.geteuid() == 0 and shutil.which("ip") is not None


def call(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=SECONDS).stdout


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {what}")
        time.sleep(0.05)


class Hosts:
    """Two are joined by one cable, and more by a switch. Closing ends whatever still runs on them."""

    def __init__(self, count: int = 2) -> None:
        self.addresses = {name: f"192.0.2.{number}" for number, name in enumerate(NAMES[:count], 1)}
        self.folder = private.short_folder()
        self.shell = self.folder / "shell"
        self._prefix = f"dist-engine-{uuid.uuid4().hex[:8]}-"
        self._namespaces: list[str] = []
        self._daemons: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> "Hosts":
        try:
            self._build()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _build(self) -> None:
        names = list(self.addresses)
        lines = [f"{address} {name}\n" for name, address in {"localhost": "127.0.0.1", **self.addresses}.items()]
        (self.folder / "hosts").write_text("".join(lines))
        self.shell.write_text(REMOTE_SHELL.format(folder=self.folder, prefix=self._prefix))
        self.shell.chmod(0o755)
        for name in names if len(names) == 2 else [*names, "switch"]:
            call("ip", "netns", "add", self._prefix + name)
            self._namespaces.append(self._prefix + name)
        if len(names) == 2:
            self.ip("alpha", f"link add cable type veth peer name cable netns {self._prefix}beta")
        else:
            self.ip("switch", "link add name switch up type bridge")
            for name in names:
                self.ip(name, f"link add cable type veth peer name {name} netns {self._prefix}switch")
                self.ip("switch", f"link set dev {name} master switch up")
        for name, address in self.addresses.items():
            self.ip(name, f"address add {address}/24 dev cable")
            self.ip(name, "link set cable up")
            self.ip(name, "link set lo up")
        # The kernel reports the carrier up to a second later, and until then MPI passes over the interface.
        wait_until(lambda: all("state UP" in self.ip(name, "link show cable") for name in names), "the carrier")

    def __exit__(self, *_: object) -> None:
        for namespace in self._namespaces:
            wait_until(lambda namespace=namespace: not kill_processes_in(namespace), "the hosts' processes to die")
            call("ip", "netns", "delete", namespace)
        for daemon in self._daemons:
            daemon.wait(SECONDS)
        shutil.rmtree(self.folder)

    def ip(self, host: str, words: str) -> str:
        return call("ip", "-n", self._prefix + host, *words.split())

    def limit(self, megabits: int) -> None:
        """What each host can send in a second."""
        for name in self.addresses:
            shaping = f"qdisc replace dev cable root tbf rate {megabits}mbit burst 256kb limit 16mb"
            call("tc", "-n", self._prefix + name, *shaping.split())

    def bytes_sent(self) -> int:
        """By all hosts, as their cables count them."""
        links = [json.loads(self.ip(name, "-json -stats link show cable"))[0] for name in self.addresses]
        return sum(link["stats64"]["tx"]["bytes"] for link in links)

    def on(self, host: str, *command: object) -> list[str]:
        return [str(self.shell), host, shlex.join(map(str, command))]

    def mpirun(self, places: str) -> list[str]:
        """`places` is as MPICH takes it, such as "alpha:2,beta:1"."""
        return [str(BIN / "mpirun"), "-launcher", "ssh", "-launcher-exec", str(self.shell), "-hosts", places]

    def start_ray(self, cpus: int) -> dict[str, str]:
        """A node on each host. Returns the variables with which a driver on the first host joins."""
        head = f"{self.addresses['alpha']}:{RAY_PORT}"
        variables = private.quiet_settings() | private.quiet_home(self.folder)
        # Without this Ray has only one node. It is given its address, so it does not look for one.
        variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_TMPDIR": str(self.folder)}
        for name, address in self.addresses.items():
            role = [f"--address={head}"]
            if name == "alpha":
                role = ["--head", f"--port={RAY_PORT}", "--include-dashboard=false", "--disable-usage-stats"]
                role.append(f"--system-config={json.dumps(private.SYSTEM_CONFIG)}")
            sizes = f"--num-cpus={cpus}", f"--object-store-memory={private.OBJECT_STORE_BYTES}"
            command = self.on(name, BIN / "ray", "start", "--block", f"--node-ip-address={address}", *sizes, *role)
            with (log := self.folder / f"{name}.log").open("w") as file:
                streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
                environment = os.environ | variables | {"PYTHONUNBUFFERED": "1"}
                self._daemons.append(daemon := subprocess.Popen(command, env=environment, **streams))
            wait_until(lambda daemon=daemon, log=log: has_started(daemon, log), f"Ray on {name}")
        return variables | {"RAY_ADDRESS": head}


def has_started(daemon: subprocess.Popen[bytes], log: Path) -> bool:
    if daemon.poll() is not None:
        raise ChildProcessError(f"Ray did not start:\n{log.read_text()}")
    return "--block" in log.read_text()


def kill_processes_in(namespace: str) -> list[str]:
    """Returns those that were alive, any of which may have started another meanwhile."""
    alive = call("ip", "netns", "pids", namespace).split()
    for pid in alive:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    return alive

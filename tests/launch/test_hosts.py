"""MPI between two hosts: network namespaces with their own names and /dev/shm, joined by a virtual cable."""

import os
import shutil
import subprocess
import uuid

import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, run
from runs import results_of, write_config

pytestmark = pytest.mark.cluster

ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
# Stands in for ssh. Its first argument that is no option is the host.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec "$PREFIX$host" unshare --uts --ipc --mount sh -c \\
  "hostname $host && mount --bind $HOSTS /etc/hosts && mount -t tmpfs tmpfs /dev/shm && exec $*"
"""


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True, timeout=20).stdout


@pytest.fixture
def prefix():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    prefix, made = f"dist-engine-{uuid.uuid4().hex[:8]}-", []
    try:
        for host in ADDRESSES:
            ip("netns", "add", prefix + host)
            made.append(prefix + host)
        ip("-n", made[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", made[1])
        for namespace, address in zip(made, ADDRESSES.values(), strict=True):
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", "cable")
            ip("-n", namespace, "link", "set", "cable", "up")
            ip("-n", namespace, "link", "set", "lo", "up")
        yield prefix
    finally:
        for namespace in made:
            ip("netns", "delete", namespace)


def test_a_run_across_two_hosts_gives_one_workers_bytes(tmp_path, prefix):
    config = write_config(tmp_path, train={"reproducible": True, "micro_batch_size": 4})
    shell, hosts = tmp_path / "remote-shell", tmp_path / "hosts"
    shell.write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    hosts.write_text("127.0.0.1 localhost\n" + "".join(f"{address} {host}\n" for host, address in ADDRESSES.items()))
    launcher = MPIRUN, "-launcher", "ssh", "-launcher-exec", shell, "-hosts", "alpha:2,beta:1", "-n", 3
    variables = {"PREFIX": prefix, "HOSTS": str(hosts)}
    output = run(shell, "alpha", *launcher, ENGINE, "train", config, cwd=tmp_path, env=variables)
    assert "3 workers on 2 hosts" in output
    sent = int(ip("netns", "exec", f"{prefix}beta", "cat", "/sys/class/net/cable/statistics/tx_bytes"))
    assert sent > (tmp_path / "run/model.safetensors").stat().st_size * 12
    de.Trainer(config, [f"output={tmp_path}/one"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "one")

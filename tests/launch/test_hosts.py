"""MPI between two hosts: network namespaces with their own names and /dev/shm, joined by a virtual cable."""

import os
import shutil
import subprocess
import uuid

import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, read_json, run, wait_for
from runs import results_of, write_config

pytestmark = pytest.mark.cluster

ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
# Stands in for ssh. Its first argument that is no option is the host.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
[ "$host" = "$DOWN" ] && [ -e troubled ] && exit 255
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
        # The kernel reports the carrier up to a second later, and until then MPI passes over the interface.
        wait_for(lambda: all("state UP" in ip("-n", end, "link", "show", "cable") for end in made), "the carrier", 30)
        yield prefix
    finally:
        for namespace in made:
            ip("netns", "delete", namespace)


@pytest.fixture
def shell(tmp_path):
    (path := tmp_path / "remote-shell").write_text(REMOTE_SHELL)
    path.chmod(0o755)
    names = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    return path


def test_a_run_across_two_hosts_gives_one_workers_bytes(tmp_path, prefix, shell):
    config = write_config(tmp_path, train={"reproducible": True, "micro_batch_size": 4})
    launcher = MPIRUN, "-launcher", "ssh", "-launcher-exec", shell, "-hosts", "alpha:2,beta:1", "-n", 3
    variables = {"PREFIX": prefix, "HOSTS": str(tmp_path / "hosts")}
    output = run(shell, "alpha", *launcher, ENGINE, "train", config, cwd=tmp_path, env=variables)
    assert "3 workers on 2 hosts" in output
    sent = int(ip("netns", "exec", f"{prefix}beta", "cat", "/sys/class/net/cable/statistics/tx_bytes"))
    assert sent > (tmp_path / "run/model.safetensors").stat().st_size * 12
    de.Trainer(config, [f"output={tmp_path}/one"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "one")


def test_a_lost_host_is_shed_in_one_restart_though_it_had_the_first_ranks(tmp_path, prefix, shell):
    train = {"reproducible": True, "micro_batch_size": 4}
    config = write_config(tmp_path, model={"type": "model.py:Net"}, train=train, checkpoint={"every_steps": 2})
    mpirun = f"{MPIRUN} -launcher ssh -launcher-exec {shell} -hosts beta:2,alpha:2"
    variables = {"PREFIX": prefix, "HOSTS": str(tmp_path / "hosts"), "DIST_ENGINE_MPIRUN": mpirun}
    variables |= {"TROUBLE": "SIGKILL 0 6", "DOWN": "beta"}
    command = ENGINE, "train", config, "distributed.min_workers=1", "--workers", 4
    assert "rank 0 (beta) was killed" in run(shell, "alpha", *command, cwd=tmp_path, env=variables)
    summary = read_json(tmp_path / "run/summary.json")
    assert (summary["workers"], summary["restarts"]) == (2, 1)
    de.Trainer(config, [f"output={tmp_path}/one"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "one")

"""`--backend ray` with no address."""

import ipaddress
import json
import os
import signal
from pathlib import Path

import pytest

from dist_engine_launch.backends.ray.private import quiet_settings
from jobs import ENGINE, Job, run, wait_for
from ray_backend.cluster import can_mount
from runs import write_config

pytestmark = pytest.mark.processes

UNSET = dict.fromkeys([*quiet_settings(), "RAY_ADDRESS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"])
REPORTING = """
import json, os, pathlib, time, ray
import dist_engine as de

context = ray.get_runtime_context()
found = {"raylet": os.getppid(), "home": os.environ["HOME"]}
found |= {"cpus": ray.cluster_resources()["CPU"], "nice": os.nice(0)}
de.distributed.barrier()
print(json.dumps(found | {"actor": context.get_actor_id(), "address": context.gcs_address}))
time.sleep(100)
"""
SUMMING = """
import numpy as np
from dist_engine.comm.job.world import world

world().all_reduce(ones := np.ones(2**20))
print(type(world().transport).__name__, ones.min(), ones.max())
"""


def addresses_of(pids):
    """Both ends of every TCP and UDP socket of these processes. A listener has no far end."""
    links = {path.readlink().name for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir() if path.exists()}
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [row for path in tables for row in map(str.split, path.read_text().splitlines()[1:])]
    ends = [end for row in rows if f"socket:[{row[9]}]" in links for end in row[1:3] if not end.endswith(":0000")]
    words = [bytes.fromhex(end.partition(":")[0]) for end in ends]
    found = [ipaddress.ip_address(b"".join(each[at : at + 4][::-1] for at in range(0, 16, 4))) for each in words]
    return {getattr(address, "ipv4_mapped", None) or address for address in found}


def test_it_is_quiet_and_nothing_outlives_a_killed_launcher(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('not the real one')")
    (tmp_path / "code").mkdir()
    (script := tmp_path / "code" / "script.py").write_text(REPORTING)
    with Job(ENGINE, "run", "--workers", 2, "--backend", "ray", script, cwd=tmp_path, env=UNSET) as job:
        wait_for(lambda: job.read_output().count("}\n") == 2 or job.process.poll() is not None, "the workers")
        banner, *lines = job.read_output().splitlines()
        assert "2 workers on 1 host (Ray" in banner and "cores allowed" in banner
        first, second = map(json.loads, lines)
        assert first["actor"] != second["actor"] and first["cpus"] == 2 and first["home"] == str(Path.home())
        assert first["nice"] == os.nice(0)

        raylet = dict(
            line.partition("=")[::2] for line in Path(f"/proc/{first['raylet']}/environ").read_text().split("\0")
        )
        assert raylet["RAY_USAGE_STATS_ENABLED"] == raylet["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
        assert raylet["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
        assert raylet["RAY_AUTH_MODE"] == "token" and len(raylet["RAY_AUTH_TOKEN"]) >= 32
        assert Path(raylet["HOME"], "ray_bootstrap_config.yaml").read_text().strip() == "{}"
        assert first["address"].startswith("127.0.0.1:")
        assert {address.is_loopback for address in addresses_of(job.live_processes())} == {True}

        job.process.kill()
        job.finish(-signal.SIGKILL)
    assert not Path(raylet["HOME"]).exists()


@pytest.mark.cluster
@pytest.mark.skipif(not can_mount(), reason="a mount namespace needs root")
def test_a_tiny_dev_shm_is_enough(tmp_path):
    (tmp_path / "script.py").write_text(SUMMING)
    shrink = 'mount -t tmpfs -o size=64k tmpfs /dev/shm && "$@" && ls -A /dev/shm'
    command = ENGINE, "run", "--workers", 2, "--backend", "ray", "script.py"
    output = run("unshare", "--mount", "sh", "-c", shrink, "sh", *command, cwd=tmp_path, env=UNSET)
    assert output.splitlines()[1:] == ["SharedMemoryTransport 2.0 2.0"] * 2


@pytest.mark.cluster
@pytest.mark.parametrize("daemon", ["gcs_server", "raylet"])
def test_it_is_started_again_when_a_daemon_dies(tmp_path, daemon):
    config = write_config(tmp_path, train={"epochs": 1000000}, checkpoint={"every_steps": 2})
    with Job(ENGINE, "train", config, "--workers", 2, "--backend", "ray", cwd=tmp_path, env=UNSET) as job:
        wait_for(lambda: any(tmp_path.glob("run/checkpoints/step-*")), "a checkpoint")
        (pid,) = [pid for pid in job.live_processes() if Path(f"/proc/{pid}/comm").read_text().strip() == daemon]
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: "resuming from" in job.read_output() or job.process.poll() is not None, "a restart")
        job.process.terminate()
        assert "a daemon of the private Ray has died" in job.finish(75)


def test_the_tests_own_cluster_is_quiet_too(ray_cluster):
    keeper = Path(f"/proc/{ray_cluster.pid}/environ").read_text().split("\0")
    assert {"RAY_USAGE_STATS_ENABLED=0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0", f"HOME={ray_cluster.home}"} < {*keeper}
    assert "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/" in keeper
    assert (ray_cluster.home / "ray_bootstrap_config.yaml").exists() and ray_cluster.address.startswith("127.0.0.1:")

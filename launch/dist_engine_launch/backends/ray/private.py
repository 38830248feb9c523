"""A Ray of the launcher's own, which contacts nothing but loopback.

A subprocess starts it, in a session of its own so that signals meant for the launcher miss Ray's daemons. When its
input closes, as it does however the launcher ends, the subprocess kills all of them and removes their files.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from dist_engine.base.process_table import process_info
from dist_engine_launch import processes

LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Else Ray finds its address by way of a public resolver.
QUIET = {
    **LOOPBACK_ONLY,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # That reports are off would itself be reported.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
DAEMONS = ("gcs_server", "raylet")
OBJECT_STORE_BYTES = 2**30  # Ray's default, a third of the memory, is refused where /dev/shm is small.
SYSTEM_CONFIG = {"worker_niceness": 0}  # By default any other busy process would starve the workers.


def quiet_settings() -> dict[str, str]:
    """For a new cluster and its drivers, before they import Ray. The token keeps the host's other users out."""
    return QUIET | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


def quiet_home(folder: Path) -> dict[str, str]:
    """For Ray's daemons. Without this file in their home, they probe the clouds' metadata addresses."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(folder)}


def short_folder() -> Path:
    """Ray keeps sockets in it, whose paths may be 107 bytes long. TMPDIR is often too deep for that."""
    return Path(tempfile.mkdtemp(prefix="de-", dir=os.environ.get("RAY_TMPDIR", "/tmp")))


class PrivateRay:
    """`quiet_settings` must be in the environment."""

    def __init__(self, cpus: int) -> None:
        self._daemons: list[int] = []
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed in close)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(cpus)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )

    def address(self) -> str:
        """Waits for Ray to start, and raises ChildProcessError if it does not."""
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            self._process.wait()
            self._errors.seek(0)
            raise ChildProcessError(self._errors.read().strip().rpartition("\n")[2])
        address, self._daemons = json.loads(line)
        return str(address)

    def is_whole(self) -> bool:
        """Whether the daemons live without which it cannot work."""
        return all((info := process_info(pid)) and info.state not in "ZX" for pid in self._daemons)

    def close(self) -> None:
        self._process.communicate()
        self._errors.close()


def exit_when_input_closes() -> None:
    """By raising SystemExit on the main thread, even while that is still starting Ray."""

    def watch(main: int) -> None:
        os.read(0, 1)
        signal.pthread_kill(main, signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
    threading.Thread(target=watch, args=(threading.get_ident(),), daemon=True).start()


def run_ray(cpus: int) -> None:
    processes.adopt_orphans()
    folder = short_folder()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        exit_when_input_closes()
        # A new home must not hide packages that were installed with --user.
        os.environ.setdefault("PYTHONUSERBASE", str(Path.home() / ".local"))
        os.environ.setdefault("RAY_raylet_start_wait_time_s", "120")  # Ray's 30 are too few for a busy host.
        os.environ.update(quiet_home(folder))
        os.chdir(folder)
        import ray

        started = ray.init(
            address="local",
            num_cpus=cpus,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            _system_config=SYSTEM_CONFIG,
            _temp_dir=str(folder),
        )
        daemons = [pid for pid in processes.children() if Path(f"/proc/{pid}/comm").read_text().strip() in DAEMONS]
        print(json.dumps([started.address_info["address"], daemons]), file=answer, flush=True)  # type: ignore[attr-defined]
        threading.Event().wait()
    except Exception as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        processes.end_children()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # Ray's own shutdown would wait for the daemons that have just been killed.


if __name__ == "__main__":
    run_ray(int(sys.argv[1]))

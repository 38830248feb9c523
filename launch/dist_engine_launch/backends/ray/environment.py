"""Which of the launcher's environment variables reach the workers on Ray."""

import json
import os
import shutil
import sys
from pathlib import Path

from dist_engine.comm.job import launchers

JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # Set by `ray job submit`.
# These are read as a process starts. Ray passes them on, and shows them in its logs, so the rest go another way.
EARLY = ("PYTHON", "DIST_ENGINE_", "OPENBLAS_", "MKL_", "NPY_", "NUMBA_", "MALLOC_")
# Ray sets these for each worker, or a node's administrator does.
RAYS_OWN = ("RAY_", "KUBERNETES_", "KUBERAY_")
DEVICES = "_VISIBLE_DEVICES"
# These describe a host, and are wrong on any other.
HOSTS_OWN = ("SLURM_", "SSH_", "XDG_", "LD_", "CONDA_")
HOSTS_OWN_NAMES = {"HOME", "HOSTNAME", "LOGNAME", "PATH", "PWD", "TMPDIR", "USER", "VIRTUAL_ENV"}


def submitted_runtime_env() -> dict[str, object]:
    """Empty unless this is the command of a `ray job submit`."""
    return dict(json.loads(os.environ.get(JOB_CONFIG, "{}")).get("runtime_env", {}))


def forget_rays_thread_count() -> None:
    """Ray sets OMP_NUM_THREADS for a submitted command, and that must not pass for the user's setting."""
    if JOB_CONFIG in os.environ and "OMP_NUM_THREADS" not in submitted_runtime_env().get("env_vars", {}):  # type: ignore[operator]
        os.environ.pop("OMP_NUM_THREADS", None)


def early_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(EARLY)}


def worker_variables(on_this_node: bool) -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(RAYS_OWN) or name.endswith(DEVICES))
        and (on_this_node or not (name.startswith(HOSTS_OWN) or name in HOSTS_OWN_NAMES))
    }
    if on_this_node:
        variables["HOME"] = str(Path.home())  # Even if it is unset here, as a private Ray's own is temporary.
    if sys.stdout.isatty():
        variables[launchers.TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)
    return variables | {launchers.SUPERVISED: "1"}

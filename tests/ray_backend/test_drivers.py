"""`fit` and `spawn` in a Ray driver and in the trials of Ray Tune."""

import os
import sys
from pathlib import Path

import pytest

from dist_engine.distributed.ray_caller import divided
from jobs import ROOT, run

SCRIPT = Path(__file__).with_name("driving.py")


@pytest.mark.cluster
@pytest.mark.parametrize("scenario", ["driver", "search"])
def test_workers_keep_to_the_callers_cluster_and_cpus(scenario, ray_cluster, tmp_path):
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")]))
    environment = {"PYTHONPATH": path, "HOME": str(ray_cluster.home)}
    run(sys.executable, SCRIPT, scenario, ray_cluster.address, cwd=tmp_path, env=environment)


@pytest.mark.parametrize(
    ("cpus", "options", "expected"),
    [
        ({0: 5}, {"workers": 2}, (2, [0, 0])),
        ({0: 1, 1: 4, 2: 4}, {"workers": 2}, (4, [1, 2])),
        ({0: 1, 1: 1, 2: 1}, {"workers": 2}, (1, [0, 1])),
        ({0: 8}, {"workers": 2, "threads": 3}, (3, [0, 0])),
        ({0: 2}, {"workers": 4, "min_workers": 2}, (1, [0, 0])),
    ],
)
def test_reserved_cpus_are_divided_among_the_workers(cpus, options, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")  # As Ray does.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert divided(cpus, {"backend": "ray", **options}) == expected

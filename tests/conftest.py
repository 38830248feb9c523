import contextlib

import pytest

from dist_engine_launch.ray_private import quiet_settings
from ray_backend.cluster import Cluster


@pytest.fixture(scope="session")
def quiet_ray():
    """Clusters and jobs from here on inherit the quiet settings, and with them one token."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        for name, value in quiet_settings().items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def ray_cluster(quiet_ray):
    with contextlib.closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture(params=["mpi", "ray"])
def backend(request):
    """Command-line options that put a job on each backend in turn."""
    return request.getfixturevalue("ray_cluster").options if request.param == "ray" else ["--backend", "mpi"]

import contextlib
import re

import pytest

from dist_engine_launch.backends.ray.private import quiet_settings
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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run one process takes all Ray tests, and so starts the one cluster. Modules stay together."""
    for item in items:
        on_ray = "ray_cluster" in item.fixturenames or re.search(r"\bray\b|TestRay", item.nodeid)
        item.add_marker(pytest.mark.xdist_group("ray" if on_ray else item.path.stem))

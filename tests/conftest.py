import contextlib
import os
import random

import numpy as np
import pytest

import dist_engine as de
from dist_engine_launch.backends.ray.private import quiet_settings
from ray_backend.cluster import Cluster
from stores import new_bucket, s3_server, settings_for
from tiers import is_quick

# Without keys and an endpoint, an S3 client asks a cloud's metadata address. Nothing listens on this port.
os.environ.update(settings_for("http://127.0.0.1:9"))


@pytest.fixture(autouse=True)
def same_draws():
    """A test's random numbers depend neither on chance nor on the tests before it."""
    de.seed(0)
    np.random.seed(0)
    random.seed(0)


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


@pytest.fixture(scope="session")
def s3_endpoint():
    with s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of an empty bucket, which this process and its children can reach."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in settings_for(s3_endpoint).items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()  # An instance keeps the endpoint that it began with.
    return new_bucket(s3_endpoint)


@pytest.fixture(params=["mpi", "ray"])
def backend(request):
    """Command-line options that put a job on each backend in turn."""
    return request.getfixturevalue("ray_cluster").options if request.param == "ray" else ["--backend", "mpi"]


def is_on_ray(item):
    backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    return "ray_cluster" in item.fixturenames or backend == "ray" or "::TestRay" in item.nodeid


def turn_and_group(item):
    """When a parallel run hands this test out, and with which others.

    Quick tests come first, as they fill the kernel cache, which every rank of a job would otherwise fill at once.
    Then comes the longest group: one process takes all Ray tests, and so starts the one cluster.
    """
    if is_quick(item):
        return 0, f"quick {item.path.relative_to(item.config.rootpath)}"
    return (1, "ray") if is_on_ray(item) else (2, item.path.stem)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if is_on_ray(item) or {"backend", "quiet_ray"} & set(item.fixturenames):
            item.add_marker("processes")
        item.add_marker(pytest.mark.xdist_group(turn_and_group(item)[1]))
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: turn_and_group(item)[0])

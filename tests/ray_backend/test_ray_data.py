"""A ray.data.Dataset as data."""

import sys
from pathlib import Path

import pytest

from jobs import run
from ray_backend.cluster import can_mount

pytestmark = pytest.mark.cluster
SCRIPT = Path(__file__).with_name("ray_datasets.py")


def drive(cluster, folder, place):
    run(sys.executable, SCRIPT, cluster.address, place, cwd=folder, env={"HOME": str(cluster.home)})


def test_a_dataset_becomes_shards_that_stay_with_the_run(ray_cluster, tmp_path, bucket):
    """In one driver, as each starts Ray's workers anew."""
    drive(ray_cluster, tmp_path, bucket)


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace")
def test_a_node_that_does_not_share_the_folder_is_named(ray_cluster, tmp_path):
    (hidden := tmp_path / "hidden").mkdir()
    with ray_cluster.second_node(1, hidden):
        drive(ray_cluster, tmp_path, hidden)

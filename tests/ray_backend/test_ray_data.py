"""A ray.data.Dataset as data, and a manifest's images on a node that does not see them."""

import sys
from pathlib import Path

import pytest

from jobs import run
from ray_backend.cluster import can_mount

pytestmark = pytest.mark.cluster
SCRIPT = Path(__file__).with_name("ray_datasets.py")


def drive(cluster, folder, scenario, *arguments):
    run(sys.executable, SCRIPT, scenario, cluster.address, *arguments, cwd=folder, env={"HOME": str(cluster.home)})


@pytest.mark.parametrize("scenario", ["resuming", "kinds"])
def test_a_dataset_becomes_shards_that_stay_with_the_run(scenario, ray_cluster, tmp_path):
    drive(ray_cluster, tmp_path, scenario)


def test_the_shards_go_beside_an_output_in_a_store(ray_cluster, tmp_path, bucket):
    drive(ray_cluster, tmp_path, "in_a_store", bucket)


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace")
def test_a_node_that_does_not_share_the_folder_is_named(ray_cluster, tmp_path):
    (hidden := tmp_path / "hidden").mkdir()
    with ray_cluster.second_node(1, hidden):
        drive(ray_cluster, tmp_path, "unshared", hidden)

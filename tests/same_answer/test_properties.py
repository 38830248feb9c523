"""Random small models: several workers against one, resumed against unbroken, and `predict` against validation."""

from pathlib import Path

import pytest

from jobs import ENGINE, run

SCRIPT = Path(__file__).with_name("properties.py")


def check(folder, first, stop, *options):
    output = run(ENGINE, "run", "--timeout", 60, *options, SCRIPT, first, stop, cwd=folder)
    assert output.count(" agrees") == stop - first
    assert not any(words in output for words in ("no mean, sum", "not saved", "its own state", "does not give"))


@pytest.mark.processes
def test_on_two_workers(tmp_path):
    check(tmp_path, 0, 6, "--workers", 2)


@pytest.mark.cluster
@pytest.mark.parametrize("seed", [121, 229], ids=["a sum", "a maximum"])
def test_a_buffer_after_dropout(tmp_path, seed):
    check(tmp_path, seed, seed + 1, "--workers", 2)


@pytest.mark.cluster
@pytest.mark.parametrize("first", [6, 14, 22])
def test_on_three_workers(tmp_path, first):
    check(tmp_path, first, first + 8, "--workers", 3)


@pytest.mark.cluster
def test_on_ray(tmp_path, ray_cluster):
    check(tmp_path, 40, 46, "--workers", 3, *ray_cluster.options)

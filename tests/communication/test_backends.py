"""The backends' records, and what looks them up."""

import importlib

import pytest

from dist_engine.base.errors import InputError
from dist_engine.comm.job.backends import BACKENDS
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.backends.choice import open_launcher
from dist_engine_launch.launching import require_agreement
from dist_engine_launch.options import BackendName


@pytest.mark.parametrize("name", BACKENDS)
def test_each_is_a_choice_and_has_a_launcher(name):
    assert BackendName(name).value == DistributedSection(backend=name).backend == name
    launcher = importlib.import_module(f"dist_engine_launch.backends.{name}.backend").LAUNCHER
    assert callable(launcher.start) and callable(launcher.close)


def test_mpi_takes_no_address():
    with pytest.raises(InputError, match="an address is for a Ray cluster"):
        open_launcher(DistributedSection(backend="mpi", address="127.0.0.1:9"))


def test_ray_does_not_run_under_an_outside_launcher():
    require_agreement(None, "mpi")
    with pytest.raises(InputError, match="the ray backend starts its own workers"):
        require_agreement(None, "ray")

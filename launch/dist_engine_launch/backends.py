"""Choosing the backend."""

from dist_engine.comm.errors import InputError
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.backend import Backend
from dist_engine_launch.mpi_backend import MpiBackend


def open_backend(options: DistributedSection) -> Backend:
    if options.backend == "ray":
        raise InputError("the Ray backend is not available")
    if options.address is not None:
        raise InputError("an address is for a Ray cluster; add --backend ray")
    return MpiBackend()

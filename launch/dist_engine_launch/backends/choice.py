"""Choosing the backend."""

from dist_engine.base.errors import InputError
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.backends.base import Backend
from dist_engine_launch.backends.mpi import MpiBackend
from dist_engine_launch.backends.ray.backend import RayBackend


def open_backend(options: DistributedSection) -> Backend:
    if options.backend == "ray":
        return RayBackend(options)
    if options.address is not None:
        raise InputError("an address is for a Ray cluster; add --backend ray")
    return MpiBackend()

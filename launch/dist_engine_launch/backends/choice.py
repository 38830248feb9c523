"""Finding a backend's launcher by the backend's name."""

import importlib

from dist_engine.base.errors import InputError
from dist_engine.comm.job.backends import BACKENDS
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch.backends.base import Launcher


def open_launcher(options: DistributedSection) -> Launcher:
    if options.address is not None and not BACKENDS[options.backend].takes_address:
        raise InputError("an address is for a Ray cluster; add --backend ray")
    launcher: Launcher = importlib.import_module(f"{__package__}.{options.backend}.backend").LAUNCHER(options)
    return launcher

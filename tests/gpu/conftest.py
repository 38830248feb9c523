import os
import sys
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine_ops.core import gpu as gpu_arrays
from gpu.imitation import cupy as imitation


@pytest.fixture(params=["imitated", pytest.param("real", marks=pytest.mark.gpu)])
def device(request, monkeypatch, tmp_path):
    """A GPU, for this process and for those that it starts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu_arrays, "cupy", imitation if request.param == "imitated" else None)
    if request.param == "imitated":
        monkeypatch.setitem(sys.modules, "cupyx.scipy.special", imitation)
        monkeypatch.setenv("PYTHONPATH", str(Path(imitation.__file__).parent), prepend=os.pathsep)
    yield de.Place("gpu")
    de.set_device("cpu")

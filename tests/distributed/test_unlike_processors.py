"""Nodes of different processor generations train together."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest

from dist_engine.distributed.replicas import is_rounding_of
from jobs import MPIRUN, run
from runs import write_config


def older_processor():
    """Settings under which each library behaves as on a processor with no AVX or FMA."""
    return [
        "OPENBLAS_CORETYPE=Nehalem",
        "NUMBA_CPU_NAME=generic",
        f"NPY_DISABLE_CPU_FEATURES={','.join(np.show_config('dicts')['SIMD Extensions']['found'])}",
        "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX,-AVX2,-FMA,-FMA4,-AVX512F",
    ]


@pytest.mark.cluster
@pytest.mark.optional
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it imitates an older x86 processor")
def test_a_rank_on_an_older_processor_keeps_the_same_weights(tmp_path):
    program = sys.executable, Path(__file__).with_name("unlike_processors.py"), write_config(tmp_path)
    output = run(MPIRUN, "-n", 1, *program, ":", "-n", 1, "env", *older_processor(), *program, cwd=tmp_path)
    assert output.count("all is alike") == 2


def test_rounding_is_told_from_a_fault():
    weights = np.array([-np.inf, 0, 3], np.float32)
    assert is_rounding_of(weights + 1e-6, weights)
    assert not any(is_rounding_of(weights + np.float32(fault), weights) for fault in (0.01, np.nan))
    assert not is_rounding_of(weights.astype(float) + 1e-6, weights.astype(float))
    assert not is_rounding_of(np.array([10**6 + 1]), np.array([10**6]))

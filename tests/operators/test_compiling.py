"""The first run: what it compiles, what it says, and where it keeps the result."""

import pwd
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import dist_engine_ops
from dist_engine_ops.loops.cache_files import candidate_folders
from jobs import ROOT, Job, run

pytestmark = pytest.mark.processes

UPDATE = """
import sys
import numpy as np
from dist_engine_ops.nn.updates import sgd_update
for dtype in sys.argv[1:]:
    assert sgd_update(np.ones(2, dtype), np.arange(2, dtype=dtype), rate=0.5, l2=0).tolist() == [1, 0.5]
"""
NOTICE = "compiling kernels"


def update_command(*dtypes):
    return sys.executable, "-c", UPDATE, *dtypes


def test_processes_that_fill_one_cache_at_once_leave_it_whole(tmp_path):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path)}
    with ExitStack() as stack:
        dtypes = ["float32", "float64"] * 2
        jobs = [stack.enter_context(Job(*update_command(dtype), cwd=tmp_path, env=variables)) for dtype in dtypes]
        assert NOTICE in "".join(job.finish() for job in jobs)
    assert run(*update_command("float64", "float32"), cwd=tmp_path, env=variables) == ""
    assert [path.name.partition("-")[0] for path in tmp_path.rglob("*.nbc")] == ["updates.sgd"] * 2


def copy_of_the_operators(folder):
    source = Path(dist_engine_ops.__file__).parent
    return Path(shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__")))


def test_a_change_to_a_helper_in_another_file_compiles_again(tmp_path):
    package = copy_of_the_operators(tmp_path)
    assert NOTICE in run(*update_command("float32"), cwd=tmp_path, env={"NUMBA_CACHE_DIR": ""})
    with (package / "loops/exponential.py").open("a") as file:
        file.write("# changed\n")
    assert NOTICE in run(*update_command("float32"), cwd=tmp_path, env={"NUMBA_CACHE_DIR": ""})


def test_a_read_only_install_uses_the_users_cache_or_goes_without(tmp_path):
    # A file where a folder should be stops root too, as permissions would not.
    (blocked := copy_of_the_operators(tmp_path) / "loops/__pycache__").touch()
    variables = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert "will find them in the cache" in run(*update_command("float32"), cwd=tmp_path, env=variables)
    assert list((tmp_path / "cache").rglob("*.nbc"))
    output = run(*update_command("float32"), cwd=tmp_path, env=variables | {"XDG_CACHE_HOME": str(blocked)})
    assert "set NUMBA_CACHE_DIR to a writable folder" in output


def test_a_user_with_no_home_has_no_cache_folder_there(monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert [folder.name for folder in candidate_folders()] == ["__pycache__"]


OTHER_SHAPES = """
import sys
import pytest
from dist_engine_ops.loops import processor
if sys.argv[1] == "neon":
    processor.AVX2 = processor.AVX512 = False
is_wide = sys.argv[1] == "x86" and not processor.AVX512
processor.LANES, processor.TILE_ROWS, processor.PANEL_BYTES = (16, 8, 128) if is_wide else (8, 6, 64)
processor.BFLOAT16 = False
files = [f"tests/operators/test_{name}.py" for name in ("registry", "bfloat16", "fusion", "matrices")]
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *files, "-k", sys.argv[2]]))
"""
# NEON's shapes are AVX2's, but it cannot permute a vector's lanes, which grouped convolutions would.
CHOSEN = {
    "x86": "(float32 and (matches_plain or test_fusion)) or test_bfloat16 or test_matrices",
    "neon": "float32 and matches_plain and conv2d",
}


@pytest.mark.cluster
@pytest.mark.parametrize("kind", CHOSEN)
def test_kernels_are_right_in_the_shapes_of_other_processors(kind, tmp_path):
    """On x86, those of AVX2 if this one has AVX-512, and otherwise those of AVX-512."""
    command = sys.executable, "-c", OTHER_SHAPES, kind, CHOSEN[kind]
    with Job(*command, cwd=ROOT, env={"NUMBA_CACHE_DIR": str(tmp_path)}) as job:
        assert " passed" in job.finish(seconds=340)

"""The wheel, installed outside the checkout."""

import site
import sys
import zipfile
from pathlib import Path

import pytest

from jobs import ROOT, read_json, run

pytestmark = pytest.mark.cluster


def test_an_installed_wheel_trains_beside_a_users_own_modules(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    top_level = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert top_level == {"dist_engine", "dist_engine_ops", "dist_engine_launch"}

    # The new environment borrows this one's dependencies, but not its link to the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    clean = {"PATH": "/usr/bin:/bin", "PYTHONPATH": None, "VIRTUAL_ENV": None}
    install = "--python", "venv/bin/python", "install", "--no-deps", "--no-index", "--no-compile", wheel
    run(sys.executable, "-m", "pip", *install, cwd=tmp_path, env=clean)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    for library in Path(sys.prefix).glob("lib/*mpi*"):
        (tmp_path / "venv/lib" / library.name).symlink_to(library)

    for name in ("ops", "launch", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    output = run("venv/bin/dist-engine", "train", "digits", "--workers", 2, cwd=tmp_path, env=clean)
    assert output.count("compiling kernels") == 1
    summary = read_json(tmp_path / "runs/digits/summary.json")
    assert (summary["workers"], summary["valid"]["accuracy"] >= 0.97) == (2, True)
    assert list(packages.glob("dist_engine_ops/loops/__pycache__/*.nbc")), "the installed copy was not the one that ran"

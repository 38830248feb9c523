"""Unsupported systems, Pythons and versions of packages."""

import importlib.metadata
import runpy
import sys
import tomllib

import pytest

from dist_engine_launch.diagnosis import installation
from dist_engine_launch.diagnosis.findings import Verdict
from jobs import ROOT


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_another_system_is_refused_in_one_line(system, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(ROOT / "launch/dist_engine_launch/__init__.py"))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: dist-engine runs only on Linux")
    with pytest.raises(ImportError, match="runs only on Linux"):
        runpy.run_path(str(ROOT / "dist_engine/__init__.py"))


def test_a_newer_python_is_warned_of(monkeypatch):
    assert installation.check_python().verdict is Verdict.OK
    monkeypatch.setattr(installation, "NEWEST_PYTHON", (3, 10))
    assert installation.check_python().verdict is Verdict.WARN


def test_every_dependency_has_a_bound_that_the_doctor_reads():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert sum(not bound.optional for bound in installation.bounds()) == len(project["dependencies"])


@pytest.mark.parametrize(
    ("package", "version", "verdict"),
    [
        ("numpy", "1.26.4", Verdict.FAIL),
        ("numpy", "2.0.post7", Verdict.FAIL),
        ("numpy", "10.0rc1", Verdict.OK),
        ("pillow", "9.5.0", Verdict.WARN),
        ("pytest", "1.0", Verdict.OK),
    ],
)
def test_a_package_below_its_bound_is_named(package, version, verdict, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: version if name == package else "9999")
    finding = installation.check_packages()
    assert finding.verdict is verdict
    assert (f"{package} {version} is below" in finding.text) == (verdict is not Verdict.OK)

"""The doctor's checks of what is installed. Versions come from the packages' metadata, so Ray is not even imported."""

import importlib.metadata
import platform
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dist_engine_launch.diagnosis.findings import Finding, Verdict

NEWEST_PYTHON = (3, 14)  # pip holds the oldest, by `requires-python`.


class Bound(NamedTuple):
    package: str
    lowest: str
    optional: bool


def check_python() -> Finding:
    text = f"{platform.python_implementation()} {platform.python_version()} on {platform.machine()} Linux"
    if sys.version_info[:2] > NEWEST_PYTHON:
        return Finding(Verdict.WARN, "Python", "{}. The newest that is supported is {}.{}".format(text, *NEWEST_PYTHON))
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return Finding(Verdict.WARN, "Python", f"{text}. A free-threaded build is not supported: use an ordinary one")
    return Finding(Verdict.OK, "Python", text)


def bounds() -> Iterator[Bound]:
    for requirement in importlib.metadata.requires("dist-engine") or ():
        if (found := re.match(r"([\w.-]+)[^;]*>=([\d.]+)", requirement)) and not re.search("extra.*dev", requirement):
            yield Bound(found[1], found[2], "extra" in requirement)


def release_of(version: str) -> list[int]:
    """Its leading numbers, without the zeros at their end."""
    numbers = re.split(r"[^\d.]", version)[0]
    return [int(number) for number in re.findall(r"\d+", re.sub(r"(\.0*)+$", "", numbers))]


def too_old() -> dict[Bound, str]:
    """With the installed version. A missing package is named by the check or the feature that needs it."""
    found = {}
    for bound in bounds():
        with suppress(importlib.metadata.PackageNotFoundError):
            if release_of(version := importlib.metadata.version(bound.package)) < release_of(bound.lowest):
                found[bound] = version
    return found


def check_packages() -> Finding:
    try:
        old = too_old()
    except importlib.metadata.PackageNotFoundError:
        return Finding(Verdict.WARN, "packages", "not compared, as dist-engine is not installed. Run: pip install .")
    if not old:
        return Finding(Verdict.OK, "packages", "none is older than dist-engine needs")
    versions = ", ".join(f"{bound.package} {version} is below {bound.lowest}" for bound, version in old.items())
    wanted = " ".join(f"'{bound.package}>={bound.lowest}'" for bound in old)
    verdict = Verdict.WARN if all(bound.optional for bound in old) else Verdict.FAIL
    return Finding(verdict, "packages", f"{versions}. Run: pip install {wanted}")


def check_ray() -> Finding:
    remedy = "In dist-engine's folder, run: pip install '.[ray]'"
    try:
        version = importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        return Finding(Verdict.WARN, "Ray", f"not installed; only --backend ray needs it. {remedy}")
    with suppress(importlib.metadata.PackageNotFoundError):  # `check_packages` says so.
        if old := [bound for bound in too_old() if bound.package == "ray"]:
            return Finding(Verdict.WARN, "Ray", f"version {version}, and --backend ray needs {old[0].lowest}. {remedy}")
    return Finding(Verdict.OK, "Ray", f"version {version} (not started)")

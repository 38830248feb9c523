"""The rules of tiers.py, seen from a pytest of its own."""

import sys
from xml.etree import ElementTree

import pytest

from jobs import ROOT, run

pytestmark = pytest.mark.processes

SAMPLES = """
import contextlib, ctypes.util, multiprocessing, os, subprocess, time
import pytest

def test_popen():
    subprocess.run(["true"])

def test_fork():
    os.fork() or os._exit(0)

def test_spawn():
    multiprocessing.get_context("spawn").Process().start()

def test_swallowed():
    with contextlib.suppress(BaseException):
        os.system("true")

def test_helper():
    assert ctypes.util.find_library("c")

@pytest.mark.processes
def test_marked():
    subprocess.run(["true"])

@pytest.mark.skipif(True, reason="no root")
def test_skipped():
    pass

@pytest.mark.optional
def test_optional():
    pytest.skip("no hub")

@pytest.mark.gpu
@pytest.mark.optional
def test_gpu():
    pytest.skip("no card")

@pytest.fixture
def stuck():
    yield
    time.sleep(100)

@pytest.mark.timeout(0.5)
def test_teardown(stuck):
    assert False
"""


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """By the value of CI and the sample's name: the kinds of its results, each with its message."""
    folder = tmp_path_factory.mktemp("tiers")
    (folder / "test_samples.py").write_text(SAMPLES)
    (folder / "test_module.py").write_text("import pytest\npytest.importorskip('absent_module')")
    options = "-c", ROOT / "pyproject.toml", "-p", "no:cacheprovider", "-m", ""
    command = sys.executable, "-m", "pytest", *options, "--continue-on-collection-errors", "--junitxml=report.xml", "."
    found = {}
    for ci in ("true", None):
        run(*command, cwd=folder, env={"CI": ci}, status=1)
        for case in ElementTree.parse(folder / "report.xml").iter("testcase"):
            name = case.get("name").rpartition("test_")[2]
            found.setdefault((ci, name), {}).update({result.tag: result.text for result in case})
    return found


@pytest.mark.parametrize("name", ["popen", "fork", "spawn", "swallowed"])
def test_an_unmarked_test_may_start_no_process(verdicts, name):
    assert "mark it with @pytest.mark.processes" in verdicts[None, name]["failure"]


def test_a_marked_test_and_a_librarys_helper_may(verdicts):
    assert verdicts[None, "marked"] == verdicts[None, "helper"] == {}


@pytest.mark.parametrize(("name", "reason"), [("skipped", "no root"), ("module", "absent_module")])
def test_a_skip_fails_in_ci_only_and_gives_its_reason(verdicts, name, reason):
    assert verdicts[None, name].keys() == {"skipped"}
    assert reason in verdicts["true", name]["error"]


def test_an_optional_test_may_be_skipped_in_ci_but_a_gpu_test_nowhere(verdicts):
    assert verdicts["true", "optional"].keys() == {"skipped"}
    assert "no card" in verdicts[None, "gpu"]["failure"]


def test_the_deadline_outlasts_a_failure(verdicts):
    assert "Timeout" in verdicts[None, "teardown"]["error"]

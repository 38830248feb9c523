"""Jobs that spend most of their time waiting for a deadline, and so run side by side."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs import BIN, Job
from runs import write_config

USERS_CODE = """
import ctypes, multiprocessing, os, signal, subprocess, sys, threading, time
import numpy as np
import dist_engine as de


def block():
    open("blocked", "w").close()
    os.read(os.pipe()[0], 1)


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.01)
        np.sort(np.random.default_rng(0).random(300_000))


def double(number):
    return 2 * number


def rank():
    return de.distributed.get_rank()


def data():
{loading}
    pairs = np.random.default_rng(0).random((48, 6)), np.arange(48) % 3
    return {{"train": pairs, "valid": pairs}}


class Hook(de.Callback):
    def after_step(self, run):
        if run.step == 5:
{stepping}

    def after_evaluation(self, run, scores):
        if run.step == 6:
{evaluating}
"""
TRAIN = "dist-engine train config.yaml"


def write_project(folder, loading="pass", stepping="pass", evaluating="pass", **distributed):
    """A run of 9 steps, with statements of the user's as it loads, after step 5, and after evaluating at step 6."""
    parts = {"loading": (loading, 4), "stepping": (stepping, 12), "evaluating": (evaluating, 12)}
    indented = {name: textwrap.indent(textwrap.dedent(code), " " * depth) for name, (code, depth) in parts.items()}
    (folder / "mine.py").write_text(USERS_CODE.format(**indented))
    options = {"checkpoint": {"every_steps": 2}, "distributed": {"max_restarts": 0, **distributed}}
    config = write_config(folder, model={"hidden": [8]}, callbacks=["mine.py:Hook"], **options)
    lines = [line for line in config.read_text().splitlines() if not line.startswith("data:")]
    config.write_text("\n".join([*lines, "data: {type: mine.py:data}"]))
    return config


def start(folder, command):
    return Job("bash", "-c", f"PATH={BIN}:$PATH\n{command}", cwd=folder)


def finish(folder, command, status):
    with start(folder, command) as job:
        return job.finish(status)


def side_by_side(scenarios, at_once=6):
    """One test for each of these functions of a folder. The first to be asked for starts them all."""

    @pytest.fixture(scope="module")
    def outcomes(request, tmp_path_factory):
        chosen = [item.callspec.id for item in request.session.items if item.function is test]
        names = [each.partition("@")[0] for each in chosen]
        with ThreadPoolExecutor(at_once) as pool:
            yield {name: pool.submit(scenarios[name], tmp_path_factory.mktemp("scenario")) for name in names}

    @pytest.mark.parametrize("name", scenarios)
    def test(outcomes, name):
        outcomes[name].result()

    return outcomes, test

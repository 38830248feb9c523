"""`Trainer.fit` on workers that it starts. Its callers are processes of their own, so that each job has a deadline."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from jobs import ENGINE, ROOT, Job, run, wait_for

SCRIPT = Path(__file__).with_name("fitting.py")


def caller(scenario, folder, **options):
    (folder / "tmp").mkdir()
    return Job(sys.executable, SCRIPT, scenario, json.dumps(options), cwd=folder, env={"TMPDIR": str(folder / "tmp")})


def leftovers(folder):
    return list(folder.glob("tmp/dist-engine-*"))


@pytest.mark.processes
def test_two_workers_give_one_workers_bytes_and_the_caller_gets_the_results(tmp_path):
    with caller("same_bytes", tmp_path) as job:
        printed = job.finish()
    assert "2 workers on 1 host" in printed and printed.count("changed on the workers") == 1
    assert "warning: 'last_step' changed on the workers, and not in this process" in printed
    assert not leftovers(tmp_path)


@pytest.mark.cluster
@pytest.mark.parametrize("scenario", ["killed_worker", "failures", "listener_raises", "from_file"])
def test_supervision(scenario, tmp_path):
    with caller(scenario, tmp_path) as job:
        job.finish()
    assert not leftovers(tmp_path)


@pytest.mark.cluster
def test_an_interrupt_saves_and_stops(tmp_path):
    with caller("interrupted", tmp_path) as job:
        wait_for((tmp_path / "training").exists, "the first steps")
        job.process.send_signal(signal.SIGINT)
        assert "Traceback" not in job.finish()


@pytest.mark.cluster
def test_a_second_interrupt_quits(tmp_path):
    with caller("stubborn", tmp_path) as job:
        wait_for((tmp_path / "training").exists, "the first steps")
        job.process.send_signal(signal.SIGINT)
        wait_for(lambda: "Press Ctrl-C again" in job.read_output(), "the first Ctrl-C to arrive")
        job.process.send_signal(signal.SIGINT)
        job.finish()


@pytest.mark.cluster
def test_among_workers_it_starts_none(tmp_path):
    run(ENGINE, "run", "--workers", 2, SCRIPT, "among_workers", "{}", cwd=tmp_path)


NOTEBOOK = """
import sys, nbclient, nbformat
from traitlets.config import Config

notebook = nbformat.read(sys.argv[1], 4)
settings = Config({"KernelManager": {"transport": "ipc", "ip": "kernel"}})
nbclient.NotebookClient(notebook, config=settings, startup_timeout=200).execute()
print("".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())))
"""


@pytest.mark.cluster
def test_the_example_notebook_trains_on_two_workers_and_predicts(tmp_path):
    homes = {name: str(tmp_path / "home") for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")}
    shown = run(sys.executable, "-c", NOTEBOOK, ROOT / "examples/spirals.ipynb", cwd=tmp_path, env=homes)
    assert "2 workers on 1 host" in shown and "finished" in shown and "warning" not in shown
    assert float(re.search(r"right on new points: (\S+)", shown)[1]) > 0.9


def test_the_tutorial_shows_the_notebooks_cells():
    cells = json.loads((ROOT / "examples/spirals.ipynb").read_text())["cells"]
    blocks = re.findall(r"^```py\n(.*?)\n```$", (ROOT / "docs/tutorial-notebook.md").read_text(), re.M | re.S)
    assert blocks == ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]

"""The manual's Python blocks and the examples that need one process."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback gives the page's own line numbers.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), namespace)


def printed_by(example, capsys):
    runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
    return dict(re.findall(r"^([\w ]+): (.*)$", capsys.readouterr().out, re.MULTILINE))


@pytest.mark.slow
def test_custom_op_example(capsys):
    printed = printed_by("custom_op.py", capsys)
    assert float(printed["loss"]) < 0.05 and printed["leaked tensors"] == "0"
    assert re.match(r"custom.snake\(.* at .*custom_op.py:\d+ made a NaN", printed["with a frequency of 0"])


@pytest.mark.processes
def test_saved_program_example(capsys):
    printed = printed_by("saved_program.py", capsys)
    assert printed["same as the model"] == "True" and float(printed["accuracy"]) > 0.95

import re
from pathlib import Path

import pytest

from jobs import ENGINE, ROOT, run

CASES = Path(__file__).with_name("cases.py")


def passed(output):
    return re.findall(r"^passed (\w+)", output, re.MULTILINE)


def test_every_case_on_three_workers(backend, tmp_path):
    output = run(ENGINE, "run", "--workers", 3, "--timeout", 60, *backend, CASES, cwd=tmp_path)
    assert passed(output) == re.findall(r"^def (case_\w+)", CASES.read_text(), re.MULTILINE)


@pytest.mark.parametrize("workers", [2, 5])
def test_dropout_and_sync_batch_norm_on_other_worker_counts(workers, tmp_path):
    name = "case_dropout_and_sync_batch_norm_equal_one_process"
    assert passed(run(ENGINE, "run", "--workers", workers, CASES, name, cwd=tmp_path)) == [name]


def test_the_differential_equation_example_finds_the_exact_solution(tmp_path):
    output = run(ENGINE, "run", "--workers", 2, ROOT / "examples" / "differential_equation.py", cwd=tmp_path)
    assert float(output.split()[-1]) < 5e-3

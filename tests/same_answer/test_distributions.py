from pathlib import Path

import pytest

from jobs import ENGINE, run


@pytest.mark.processes
def test_two_workers_draw_what_one_does(tmp_path):
    script = Path(__file__).with_name("latent_models.py")
    output = run(ENGINE, "run", "--timeout", 60, "--backend", "mpi", "--workers", 2, script, cwd=tmp_path)
    assert "2 workers agree with one" in output

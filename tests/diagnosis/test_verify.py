"""`dist-engine verify`."""

import re

import pytest

from jobs import ENGINE, run
from runs import write_config

pytestmark = pytest.mark.processes

FLAWED_MODEL = """
import dist_engine as de

calls = 0


class Net(de.nn.Layer):
    '''The rank affects the output from the second step on, as told by a counter that no checkpoint holds.'''

    def __init__(self, input_shape, outputs):
        self.first, self.last = de.nn.Linear(input_shape[0], 8), de.nn.Linear(8, outputs)

    def forward(self, x):
        global calls
        calls += self.training
        scale = 1 + 0.05 * (calls >= 3) * (1 + de.distributed.get_rank())
        return self.last(de.nn.functional.relu(self.first(x)) * scale)
"""


def verify(config, *arguments, status=0):
    temporary = config.parent / "temporary"
    temporary.mkdir()
    output = run(ENGINE, "verify", config, *arguments, cwd=config.parent, env={"TMPDIR": str(temporary)}, status=status)
    assert not (config.parent / "run").exists()
    assert not list(temporary.glob("dist-engine*"))
    return output


@pytest.mark.cluster
def test_plain_batch_norm_is_explained_and_a_gradient_of_zero_is_no_alarm(tmp_path):
    config = write_config(tmp_path, model={"type": "model.py:Net"})
    # BatchNorm cancels a bias before it, whose gradient is then nothing but rounding.
    (tmp_path / "model.py").write_text((tmp_path / "model.py").read_text().replace(", bias_attr=False", ""))
    output = verify(config, "--steps", 2)
    assert re.search(r"note  1 and 2 workers differ at step 1, .* as expected\n +body.1 is a plain BatchNorm", output)
    assert "ok    with train.sync_batch_norm, 1 and 2 workers agree up to rounding" in output
    assert "ok    a run killed after step 1 and resumed agrees bit for bit" in output


@pytest.mark.cluster
def test_dependence_on_the_rank_and_state_outside_the_state_dict_are_located(tmp_path):
    config = write_config(tmp_path, model={"type": "model.py:Net"}, train={"reproducible": True, "micro_batch_size": 8})
    (tmp_path / "model.py").write_text(FLAWED_MODEL)
    output = verify(config, "--steps", 4, status=1)
    assert "FAIL  1 and 2 workers differ at step 2, in first.weight" in output
    assert "FAIL  a run killed after step 2 and resumed differs at step 3, in first.weight" in output
    assert "model.py:16 asks for the rank or the number of workers" in output
    assert "'model.py.calls' changed during the run and was not saved" in output

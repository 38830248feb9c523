"""Complex buffers and attributes in the trainer and between workers."""

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, run
from runs import results_of
from same_answer.test_trainer_state import project

SPECTRAL = {
    "init": 'self.register_buffer("mean", de.zeros([4], "complex128")); self.phase = np.exp(1j * np.arange(4)); '
    "self.derivative = 1j * de.fft.rfftfreq(6)",
    "forward": "z = de.fft.rfft(x); self.mean = (self.mean + z.mean(0)) / 2 if self.training else self.mean; "
    "x = de.fft.irfft(z * self.derivative * self.phase)",
    "after_step": "run.model.phase = run.model.phase * 1j",
}
ON_WORKERS = """
import numpy as np
import dist_engine as de


class Net(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([3, 2], default_initializer=de.nn.initializer.Constant(0.5))
        self.register_buffer("mean", de.zeros([3], "complex64"))

    def forward(self, x):
        spectrum = de.fft.rfft(x)
        self.mean = (self.mean + spectrum.mean(0)) / 2
        return spectrum * de.as_complex(self.weight)


de.distributed.init_parallel_env()
rank = de.distributed.get_rank()
x = de.to_tensor(np.random.default_rng(0).normal(size=(8, 4)), "float32")
alone, shared = Net(), Net()
alone(x).abs().mean().backward()
de.DataParallel(shared)(x[4 * rank : 4 * rank + 4]).abs().mean().backward()
np.testing.assert_allclose(shared.weight.grad, alone.weight.grad, atol=1e-6)
np.testing.assert_allclose(shared.mean, alone.mean, atol=1e-6)
for dtype in ("complex64", "complex128"):
    z = de.to_tensor([1 + 1j * rank], dtype)
    de.distributed.all_reduce(z, de.distributed.ReduceOp.AVG)
    assert z.item() == 1 + 0.5j
"""


@pytest.mark.slow
def test_a_complex_buffer_is_combined_and_a_run_with_complex_state_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = project(tmp_path, **SPECTRAL)
    settings = ["train.micro_batch_size=16"]
    de.Trainer(config, settings).fit()
    expected = np.fft.rfft(np.load("train.npz")["x"].astype(float)).mean(0) * (1 - 0.5**6)
    np.testing.assert_allclose(de.load("run/model.safetensors")["mean"], expected)
    assert "updated by no mean" not in capsys.readouterr().err
    for step in (3, None):
        de.Trainer(config, [*settings, "output=resumed"]).fit(stop_after=step)
    assert results_of(tmp_path / "resumed") == results_of(tmp_path / "run")


@pytest.mark.processes
@pytest.mark.cluster
def test_on_two_workers(tmp_path):
    (tmp_path / "script.py").write_text(ON_WORKERS)
    run(ENGINE, "run", "--workers", 2, "script.py", cwd=tmp_path)

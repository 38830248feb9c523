"""The examples with a known answer find it, and the same one on 1 and 2 workers."""

import pytest

from jobs import ENGINE, ROOT, run


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("example", "perfect", "margin"), [("unet_3d", 1, 0.08), ("fourier_operator", 0, 0.03), ("graph_network", 1, 0.01)]
)
def test_an_example_finds_its_known_answer(example, perfect, margin, tmp_path):
    script = ROOT / "examples" / f"{example}.py"
    one, two = (float(run(ENGINE, "run", "--workers", n, script, cwd=tmp_path).split()[-1]) for n in (1, 2))
    assert two == pytest.approx(perfect, abs=margin)
    assert two == pytest.approx(one, abs=margin / 8)

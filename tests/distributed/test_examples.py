"""The examples with a known answer find it on 2 workers."""

import pytest

from jobs import ENGINE, ROOT, run


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("example", "perfect", "margin"), [("unet_3d", 1, 0.1), ("fourier_operator", 0, 0.03), ("graph_network", 1, 0.01)]
)
def test_an_example_finds_its_known_answer(example, perfect, margin, tmp_path):
    output = run(ENGINE, "run", "--workers", 2, ROOT / "examples" / f"{example}.py", cwd=tmp_path)
    assert float(output.split()[-1]) == pytest.approx(perfect, abs=margin)

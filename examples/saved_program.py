"""Train a model, save it as a program, and predict with it in a process that has never seen the model's class.

python examples/saved_program.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import dist_engine as de
from dist_engine import nn

PREDICT = """
import sys
import dist_engine as de

program = de.program.load(sys.argv[1])
de.save(program(de.load(sys.argv[2])), sys.argv[3])
"""


class PeakFinder(nn.Layer):
    """Says in which half of a signal its peak lies."""

    def __init__(self) -> None:
        super().__init__()
        self.filters, self.head = nn.Conv1D(1, 4, 3, padding=1), nn.Linear(4 * 16, 2)

    def forward(self, signals: de.Tensor) -> de.Tensor:
        batch, time = signals.shape
        features = nn.functional.relu(self.filters(signals.reshape([batch, 1, time])))
        return self.head(features.reshape([batch, -1]))


def samples(count: int) -> tuple[de.Tensor, de.Tensor]:
    signals, peaks = de.randn([count, 16]) / 4, de.randint(0, 16, [count])
    signals[de.arange(count), peaks] = 2.0
    return signals, peaks // 8


def main() -> None:
    de.seed(0)
    model = PeakFinder()
    optimizer = de.optimizer.Adam(0.02, parameters=model.parameters())
    for _ in range(60):
        signals, labels = samples(32)
        nn.functional.cross_entropy(model(signals), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    model.eval()
    program = de.program.record(lambda signals: model(signals).argmax(axis=1), signals)
    print(program, program.summary(signals), sep="\n\n")

    signals, labels = samples(500)
    with tempfile.TemporaryDirectory() as folder:
        saved, inputs, outputs = (Path(folder, name) for name in ("peaks.json", "inputs", "outputs"))
        program.save(saved)
        de.save(signals, inputs)
        subprocess.run([sys.executable, "-c", PREDICT, saved, inputs, outputs], check=True)
        predictions = de.load(outputs)
    print(f"\nsame as the model: {predictions.equal_all(model(signals).argmax(axis=1)).item()}")
    print(f"accuracy: {(predictions == labels).mean().item():.3f}")


if __name__ == "__main__":
    main()

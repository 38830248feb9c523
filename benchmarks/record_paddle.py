"""Record PaddlePaddle's results for the parity tests. Run it with a Python that has paddlepaddle.

python benchmarks/record_paddle.py [TOPIC ...]
"""

import importlib
import json
import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    paddle, recording = importlib.import_module("paddle"), importlib.import_module("parity.recording")
    for topic in sys.argv[1:] or recording.topics():
        results = {name: recording.as_json(case(paddle)) for name, case in recording.cases_of(topic).items()}
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
        recording.recording_path(topic).write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()

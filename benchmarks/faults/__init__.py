"""The fault campaign: `python -m benchmarks.faults --help`. It starts jobs and clusters as the tests do."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests"))

"""Published PaddlePaddle models, run unchanged on dist-engine and compared with PaddlePaddle.

    python -m benchmarks.zoo [--only PATTERN] [--keep FOLDER]

The Python needs dist-engine and what docs/porting.md lists. No model's code is part of this project.
"""

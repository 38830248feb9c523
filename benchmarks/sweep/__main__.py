"""Time every operator beside PyTorch. It fails if one takes over 1.5 times as long, or gives another result.

python benchmarks/sweep --torch-python PATH [NAME ...]
"""

import argparse
import sys

from benchmarks.sweep.comparison import sweep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="operators, functions or families; all by default")
    parser.add_argument("--torch-python", required=True, help="a Python that has torch")
    options = parser.parse_args()
    sys.exit(0 if sweep(options.torch_python, options.names) else 1)


main()

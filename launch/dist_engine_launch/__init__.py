"""The command line, and the launchers that start and supervise workers."""

import sys

# Before any module that needs Linux is imported. The status is that of bad input.
if sys.platform != "linux":
    sys.stderr.write("error: dist-engine runs only on Linux, not on macOS or Windows. Use a container or WSL 2.\n")
    sys.exit(2)

"""The command line, and the launchers that start and supervise workers."""

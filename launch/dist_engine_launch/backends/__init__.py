"""The ways to start workers. Each has a folder of its name, whose `backend.py` sets `LAUNCHER` to its class."""

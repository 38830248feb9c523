"""The ways in which arrays travel between ranks: shared memory, MPI, and messages."""

"""The ways to move arrays between ranks: shared memory, MPI, and messages."""

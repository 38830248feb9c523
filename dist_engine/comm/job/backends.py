"""What workers can run on. The config and the command line take their choices from here."""

from typing import NamedTuple


class Backend(NamedTuple):
    name: str  # Also that of its folder in the launch package's `backends`.
    takes_address: bool  # It can join a running cluster.
    joins_outside_launcher: bool  # Its workers may be started by mpirun or srun.


MPI_BACKEND = Backend("mpi", takes_address=False, joins_outside_launcher=True)
RAY_BACKEND = Backend("ray", takes_address=True, joins_outside_launcher=False)
BACKENDS = {backend.name: backend for backend in (MPI_BACKEND, RAY_BACKEND)}

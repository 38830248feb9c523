import pytest


@pytest.fixture(params=["mpi"])
def backend(request):
    """Command-line options that put a job on each backend in turn."""
    return ["--backend", request.param]

"""The one suite, on every kind of communicator. Each class runs it once, as one job."""

import pytest

from communication import suite
from communication.threads import on_threads
from dist_engine.comm.communicator import Communicator
from jobs import ENGINE, hosts_by_name, read_json, run


def run_job(folder, workers, options, *flags, env=None):
    output = run(ENGINE, "run", "--workers", workers, *options, suite.__file__, folder, *flags, cwd=folder, env=env)
    return [read_json(folder / f"{rank}.json") for rank in range(workers)], output


class Suite:
    """A subclass gives `run`, which returns each rank's results."""

    transport = None
    backend = "ray"

    @pytest.fixture(scope="class")
    @classmethod
    def ranks(cls, request, tmp_path_factory):
        return cls.run(request, tmp_path_factory.mktemp("suite"))

    @pytest.mark.parametrize("case", suite.CASES)
    def test_case(self, ranks, case):
        failures = [f"rank {rank}: {results.get(case, 'an earlier case failed')}" for rank, results in enumerate(ranks)]
        assert all(results.get(case, True) is None for results in ranks), "\n".join(failures)

    def test_transport(self, ranks):
        assert {results["transport"] for results in ranks} == {self.transport}

    def test_backend_name(self, ranks):
        assert {results["backend"] for results in ranks} == {self.backend}


class TestOneProcess(Suite):
    transport = "SingleRankTransport"
    backend = "mpi"

    @staticmethod
    def run(request, folder):
        return [suite.run_cases(Communicator.alone())]


@pytest.mark.processes
class TestMpiInSharedMemory(Suite):
    transport = "SharedMemoryTransport"
    backend = "mpi"

    @staticmethod
    def run(request, folder):
        return run_job(folder, 2, ["--backend", "mpi"])[0]


@pytest.mark.processes
class TestMpiOnTwoHosts(Suite):
    transport = "HierarchicalTransport"
    backend = "mpi"

    @staticmethod
    def run(request, folder):
        return run_job(folder, 3, ["--backend", "mpi"], env=hosts_by_name(folder, "aba"))[0]


@pytest.mark.cluster
class TestMpiWithoutSharedMemory(Suite):
    transport = "NetworkTransport"
    backend = "mpi"

    @staticmethod
    def run(request, folder):
        return run_job(folder, 3, ["--backend", "mpi"], "--no-room")[0]


class TestRayInSharedMemory(Suite):
    transport = "SharedMemoryTransport"

    @staticmethod
    def run(request, folder):
        return run_job(folder, 3, request.getfixturevalue("ray_cluster").options)[0]


@pytest.mark.cluster
class TestRayOnTheObjectStore(Suite):
    transport = "NetworkTransport"

    @staticmethod
    def run(request, folder):
        ranks, output = run_job(folder, 3, request.getfixturevalue("ray_cluster").options, "--no-room", "--no-tcp")
        assert "ranks 0, 1 and 2 cannot share memory ([Errno 27] File too large)" in output
        assert "cannot connect to rank 0 at 127.0.0.1: blocked. Gradients go through Ray's object store" in output
        return ranks


@pytest.mark.cluster
class TestRayOnTwoNodes(Suite):
    transport = "HierarchicalTransport"

    @staticmethod
    def run(request, folder):
        cluster = request.getfixturevalue("ray_cluster")
        with cluster.second_node(cpus=2):
            return run_job(folder, 3, cluster.options, env={"OPENBLAS_NUM_THREADS": "2"})[0]

    def test_nodes_of_one_host_are_told_apart(self, ranks):
        first, second, third = ranks[0]["hosts"]
        assert first == second != third


class OnThreads(Suite):
    @classmethod
    def run(cls, request, folder):
        return on_threads(cls.hosts, lambda group, network: suite.run_cases(group))


class TestTwoRanksInSharedMemory(OnThreads):
    transport, hosts = "SharedMemoryTransport", "aa"


@pytest.mark.slow
class TestFiveRanksInSharedMemory(OnThreads):
    transport, hosts = "SharedMemoryTransport", "aaaaa"


@pytest.mark.slow
class TestThreeUnevenNodes(OnThreads):
    transport, hosts = "HierarchicalTransport", "abbbcc"


class TestTwoHostsOfOneRank(OnThreads):
    transport, hosts = "NetworkTransport", "ab"


@pytest.mark.slow
class TestFourHostsOfOneRank(OnThreads):
    transport, hosts = "NetworkTransport", "abcd"


@pytest.mark.slow
class TestTwoLanesWithRanksInTurn(OnThreads):
    transport, hosts = "HierarchicalTransport", "abab"


@pytest.mark.cluster
class TestTwoLanesAndRanksInNone(OnThreads):
    transport, hosts = "HierarchicalTransport", "abbcabbcbc"

import itertools

import pytest

from distributed import cases
from jobs import ENGINE, ROOT, Job, hosts_by_name, run
from tiers import ray_in_cluster_tier

pytestmark = pytest.mark.processes


def outcomes_of(names, options, folder):
    """From one job: None for each case that passed, and the job's output for the case that ended it."""
    with Job(ENGINE, "run", "--timeout", 60, *options, cases.__file__, *names, cwd=folder) as job:
        output = job.finish(None)
    passed = list(itertools.takewhile(lambda name: (folder / f"{name}.passed").exists(), names))
    outcomes = dict.fromkeys(passed)
    if job.process.returncode or passed != names:
        # A job that fails only as it ends counts against its last case.
        culprit = names[min(len(passed), len(names) - 1)]
        outcomes[culprit] = f"exit {job.process.returncode}:\n{output}"
    return outcomes


@pytest.fixture(scope="module")
def outcomes_by_backend():
    return {}


@ray_in_cluster_tier
@pytest.mark.parametrize("case", cases.CASES)
def test_on_three_workers(case, backend, outcomes_by_backend, request, tmp_path):
    """One job serves all cases. A failure leaves the ranks out of step, so the cases after it get a new job."""
    outcomes = outcomes_by_backend.setdefault(tuple(backend), {})
    if case not in outcomes:
        chosen = [item.callspec.params["case"] for item in request.session.items if item.function is request.function]
        others = [name for name in cases.CASES if name in chosen and name != case and name not in outcomes]
        outcomes |= outcomes_of([case, *others], ["--workers", 3, *backend], tmp_path)
    if outcomes[case]:
        pytest.fail(outcomes[case], pytrace=False)


@pytest.mark.cluster
@pytest.mark.parametrize("hosts", ["aba", "abc"])
def test_every_case_on_several_hosts(hosts, tmp_path):
    run(
        ENGINE, "run", "--timeout", 60, "--workers", 3, cases.__file__, cwd=tmp_path, env=hosts_by_name(tmp_path, hosts)
    )
    assert {path.stem for path in tmp_path.glob("*.passed")} == set(cases.CASES)


@pytest.mark.parametrize("workers", [2, pytest.param(5, marks=pytest.mark.cluster)])
def test_dropout_and_sync_batch_norm_on_other_worker_counts(workers, tmp_path):
    name = "dropout_and_sync_batch_norm_equal_one_process"
    run(ENGINE, "run", "--workers", workers, cases.__file__, name, cwd=tmp_path)
    assert (tmp_path / f"{name}.passed").exists()


@pytest.mark.cluster
def test_the_differential_equation_example_finds_the_exact_solution(tmp_path):
    output = run(ENGINE, "run", "--workers", 2, ROOT / "examples" / "differential_equation.py", cwd=tmp_path)
    assert float(output.split()[-1]) < 5e-3

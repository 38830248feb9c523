"""Runs, checkpoints and files in a store. Most are in fsspec's memory, and what only a server shows is on moto's."""

import json
import shutil
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import dist_engine as de
from dist_engine.base import reading, urls
from dist_engine.base.errors import InputError, RunError
from dist_engine.base.urls import Url
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction, scoring
from dist_engine.inference.export import export_run
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.run import Attempt
from dist_engine.train.store import lease
from dist_engine.train.store.checkpoint_files import CheckpointFiles
from dist_engine.train.store.lease import Lease, SupersededError, Writer
from dist_engine.train.store.mirrored_run import MirroredRun
from dist_engine.train.store.stored_checkpoints import StoredCheckpoints
from dist_engine_launch.options import read_settings
from dist_engine_launch.requests import TrainRequest
from dist_engine_launch.worker import command_for
from jobs import run
from runs import results_of, write_config
from stores import FaultyProxy

pytestmark = pytest.mark.usefixtures("own_temporary_folder")


@pytest.fixture
def own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


@pytest.fixture
def url():
    return Url(f"memory://{uuid.uuid4().hex}/run")


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, checkpoint={"every_steps": 4, "keep": 2})


@pytest.fixture
def proxy(bucket, s3_endpoint, monkeypatch):
    with FaultyProxy(s3_endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr(urls, "WRITE_RETRY_SECONDS", 0)
    monkeypatch.setattr(reading, "RETRY_SECONDS", 0)


def fit(config, output, *overrides, callbacks=(), **options):
    return de.Trainer(config, [f"output={output}", *overrides], callbacks=callbacks).fit(**options)


def contents_of(url):
    store, path = url.in_store()
    return {name.removeprefix(f"{path}/"): store.cat_file(name) for name in store.find(path)}


def downloaded(url, folder):
    store, path = url.in_store()
    store.get(path, str(folder), recursive=True)
    return folder


def names_under(folder):
    names = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    return {name.partition("events.out")[0] for name in names if not name.startswith((".lock", ".writers"))}


class At(de.Callback):
    def __init__(self, step, action):
        self.call = lambda run: run.step == step and action()

    def after_step(self, run):
        self.call(run)


def test_a_run_has_the_local_layout_and_resumes_after_a_copy_either_way(config, url, tmp_path):
    fit(config, tmp_path / "run", "report.tensorboard=true")
    fit(config, tmp_path / "begun", "report.tensorboard=true", stop_after=3)
    store, path = url.in_store()
    store.put(str(tmp_path / "begun"), path, recursive=True)
    assert fit(config, url, "report.tensorboard=true", stop_after=7)["resumed_from"] == 3
    assert fit(config, downloaded(url, tmp_path / "back"))["resumed_from"] == 7
    assert fit(config, url, "report.tensorboard=true")["resumed_from"] == 7
    copy = downloaded(url, tmp_path / "copy")
    assert results_of(copy) == results_of(tmp_path / "back") == results_of(tmp_path / "run")
    assert names_under(copy) == names_under(tmp_path / "run") and len(list(copy.glob("tensorboard/*"))) == 1
    assert (copy / "logs" / "rank-0.log").read_text().count("resuming from") == 2
    assert not list((tmp_path / "temporary").iterdir())


def test_a_run_in_a_store_is_refused_or_replaced_as_a_local_one_is(config, url):
    fit(config, url)
    with pytest.raises(ValueError, match=f"{url} holds a run that this config would change"):
        fit(config, url, "seed=1")
    assert fit(config, url, "seed=1", overwrite=True, stop_after=2)["resumed_from"] is None
    assert list((url / "checkpoints").entries()) == ["step-00000002"] and "model.safetensors" not in url.entries()
    with pytest.raises(ValueError, match="is not a run directory, and holds 'run'"):
        fit(config, url.parent)
    with pytest.raises(ValueError, match="lies in this run's own output"):
        fit(config, url, f"start_from={url}/best.safetensors")
    with pytest.raises(ValueError, match="MLflow's database cannot lie beside"):
        fit(config, url, "report.mlflow=true")
    with pytest.raises(ValueError, match="a config must be a local file"):
        de.Trainer(f"{url}/config.yaml")


def test_a_callbacks_file_is_uploaded_and_is_there_again_on_resume(config, url):
    class Notes(de.Callback):
        def on_end(self, run, summary):
            (run.output / "notes").mkdir(exist_ok=True)
            with (run.output / "notes" / "steps.txt").open("a") as file:
                print(run.step, file=file)

    fit(config, url, callbacks=[Notes()], stop_after=2)
    fit(config, url, callbacks=[Notes()])
    assert (url / "notes" / "steps.txt").read_bytes() == b"2\n12\n"


def test_a_run_is_used_from_its_store(config, url, tmp_path):
    fit(config, url)
    x = np.load(tmp_path / "valid.npz")["x"]
    expected = de.load_run(downloaded(url, tmp_path / "copy")).predict(x)
    assert np.array_equal(de.load_run(url).predict(x), expected)
    (data := url.parent / "new.npz").write_bytes((tmp_path / "valid.npz").read_bytes())
    assert scoring.evaluate(SavedRun(url), data, [], world()) == scoring.evaluate(SavedRun(url), None, [], world())
    prediction.predict(SavedRun(url), data, url.parent / "outputs.npy", [], world())
    assert np.array_equal(np.load(urls.opened(url.parent / "outputs.npy")), expected)
    export_run(SavedRun(url), url.parent / "program.json")
    np.testing.assert_allclose(de.program.load(url.parent / "program.json")(de.to_tensor(x)).numpy(), expected, 1e-5)
    with pytest.raises(ValueError, match="is a file of the run itself"):
        export_run(SavedRun(url), url / "model.json")
    de.save(de.load(url / "model.safetensors"), url.parent / "weights.safetensors")
    for start in (url, url.parent / "weights.safetensors"):
        assert np.array_equal(de.Trainer(config, [f"start_from={start}"]).predict(), expected)


def test_a_live_run_refuses_a_second_job_and_a_dead_one_does_not(config, url, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 3600)

    def start_another():
        with pytest.raises(InputError, match=rf"another job is using {url}: process \d+ on "):
            Lease(url, Writer("second")).take()

    fit(config, url, callbacks=[At(2, start_another)], stop_after=3)
    Lease(url, Writer("dying")).take()  # With no wait, as the run has released it.
    Lease(url, Writer("dying", restarts=1)).take()  # Nor for its own supervisor.
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    assert fit(config, url)["resumed_from"] == 3


def test_a_superseded_job_stops_and_changes_nothing(config, url):
    found = {}

    def take_over():
        Lease(url, Writer("newer")).seize()
        found.update(contents_of(url))

    with pytest.raises(RunError, match=f"another job has taken over {url}"):
        fit(config, url, callbacks=[At(2, take_over)])
    assert all(content == found[name] for name, content in contents_of(url).items() if ".writers" not in name)
    assert "run.json" in url.entries()


def test_only_the_holders_supervisor_marks_a_run_as_given_up(config, url):
    fit(config, url, stop_after=4)
    Lease(url, Writer("holder")).take()
    options = read_settings(str(config), [], {}).config.distributed
    for launch, status in (("other", "stopped"), ("holder", "failed")):
        MirroredRun(url, Writer(launch, 1)).mark_given_up(options, 1, "a worker died")
        summary = json.loads((url / "summary.json").read_bytes())
        assert (summary["status"], summary["steps"]) == (status, 4)


def test_the_later_of_two_loops_has_the_folder(url):
    first, second = de.nn.Linear(2, 2), de.nn.Linear(2, 2)
    earlier, later = de.Checkpoints(url, keep=1, model=first), de.Checkpoints(url, keep=1, model=second)
    earlier.save(1)
    assert earlier.wait() and later.restore() == 1 and np.array_equal(first.weight.numpy(), second.weight.numpy())
    (url / "step-00000001.backup" / "notes.txt").write_bytes(b"the user's own")
    later.save(2)
    assert later.wait()
    earlier.save(3)
    with pytest.raises(SupersededError):
        earlier.wait()
    assert sorted(url.entries()) == [".writers", "step-00000001.backup", "step-00000002"]


class DyingLease(Lease):
    """Its process dies after so many changes."""

    changes = 10**6

    def _change(self, action):
        self.changes -= 1
        if self.changes < 0:
            raise SystemExit
        super()._change(action)


@pytest.mark.parametrize("step", [1, 2], ids=["replacing", "adding"])
def test_a_whole_checkpoint_is_left_wherever_a_save_is_cut_short(url, tmp_path, step):
    old, new = {"a": b"old", "b": b"old"}, {"a": b"new", "b": b"new"}
    for changes in range(100):
        dying = DyingLease(folder := url / str(changes), Writer("one"))
        files = StoredCheckpoints(folder, 1, dying, dying.seize)
        files.write(1, old)
        dying.changes = changes
        try:
            files.write(step, new)
            break
        except SystemExit:
            found = files.read_newest()
        assert found in ((1, old), (step, new))
        assert CheckpointFiles(downloaded(folder, tmp_path / str(changes)), 1).read_newest() == found
        dying.changes = 100
        files.write(3, new)
        assert sorted(folder.entries()) == [".writers", "step-00000003"]
    assert changes >= 6 and files.read_newest() == (step, new)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(config, url, capsys):
    fit(config, url, stop_after=8)
    (url / "checkpoints" / "step-00000008" / "state.json").write_bytes(b"{}")
    assert fit(config, url)["resumed_from"] == 4
    assert f"{url}/checkpoints/step-00000008 is damaged" in capsys.readouterr().err


def test_the_copy_of_a_killed_worker_is_removed_and_a_deleted_copy_deletes_nothing(url, tmp_path):
    (left := tmp_path / "temporary" / "dist-engine-run-left").mkdir()
    (left / "temporary").touch()
    with (
        closing(MirroredRun(url, Writer("one"))) as first,
        closing(MirroredRun(url.parent / "b", Writer("two"))) as other,
    ):
        first.take()
        other.take()
        first.write_marker()
        first.flush()
        assert not left.exists()
        shutil.rmtree(first.folder)
        with pytest.raises(OSError, match=r"its local copy .* has been deleted"):
            first.flush()
    assert "run.json" in url.entries()


@pytest.mark.parametrize("secret", ["hunter2", "hun/ter2", "hun@ter2"])
def test_a_password_is_in_no_message_and_no_command_line(config, secret):
    place = f"unknown://me:{secret}@127.0.0.1/run"
    for override in (f"output={place}", f"start_from={place}", f"seed={place}", f"outptu={place}", f"train={place}"):
        with pytest.raises(ValueError) as caught:
            de.Trainer(config, [override]).fit()
        assert "hun" not in str(caught.value) and "ter2" not in str(caught.value)
    with pytest.raises(ValueError, match=r"unknown://127\.0\.0\.1/run is a URL that has lost a slash"):
        de.load_run(Path(place))
    settings = read_settings(str(config), [f"output={place}"], {})
    assert settings.config.output.whole == place
    assert command_for(TrainRequest(settings, Attempt()), 1)[0][4:] == ["1"]


class GuardedStore(MemoryFileSystem):
    """Its URLs hold a password, as those of FTP do."""

    protocol = "guarded"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.rpartition("@")[2])

    @staticmethod
    def _get_kwargs_from_urls(path):
        assert "me:hunter2@" in path
        return {}


def test_a_password_reaches_the_store_and_none_of_the_runs_files(config, url, capsys):
    fsspec.register_implementation("guarded", GuardedStore, clobber=True)
    fit(config, url.replace("memory://", "guarded://me:hunter2@"))
    assert b"output: guarded://" in (url / "config.yaml").read_bytes()
    assert not any(b"hunter2" in content for content in contents_of(url).values())
    assert "hunter2" not in "".join(capsys.readouterr())


@pytest.mark.slow
def test_a_store_that_cannot_be_used_is_never_taken_for_an_empty_one(config, bucket, proxy, no_retries, monkeypatch):
    def refusal(output):
        with pytest.raises(InputError, match=f"cannot read {output}") as caught:
            de.Checkpoints(output).restore()
        with pytest.raises(InputError, match=f"cannot read {output}"):
            de.Trainer(config, [f"output={output}"])
        return str(caught.value)

    assert "there is no bucket missing" in refusal("s3://missing/run")
    proxy.fault = lambda method, path: 403
    assert "Check the keys" in refusal(f"{bucket}/run")
    proxy.fault = lambda method, path: "silence"
    monkeypatch.setattr(urls, "ANSWER_SECONDS", 0.2)
    assert "has not answered" in refusal(f"{bucket}/run")


@pytest.mark.slow
def test_a_listing_shows_what_another_client_has_written(bucket):
    folder = Url(bucket) / "folder"
    (folder / "a").write_bytes(b"")
    assert folder.entries() == {"a": False}
    folder.in_store(skip_instance_cache=True)[0].pipe_file(f"{folder}/b/c", b"")
    assert folder.entries() == {"a": False, "b": True}


def test_no_checkpoint_runs_ahead_of_the_metrics_and_an_unsaved_result_is_an_error(config, url, no_retries, capsys):
    fit(config, url, stop_after=2)
    metrics = url / "metrics.jsonl"
    stored = metrics.read_bytes()

    def refuse():
        """A folder in the file's place makes every upload of it fail."""
        metrics.unlink()
        (metrics / "in the way").write_bytes(b"")

    def mend():
        (metrics / "in the way").unlink()
        metrics.rmdir()
        metrics.write_bytes(stored)

    with pytest.raises(RunError, match=f"stopped at step 6, but its checkpoint could not be written to {url}"):
        fit(config, url, callbacks=[At(3, refuse)], stop_after=6)
    assert f"could not write checkpoint {url}/checkpoints/step-00000004" in capsys.readouterr().err
    mend()
    with pytest.raises(RunError, match=f"cannot write to {url}"):
        fit(config, url, callbacks=[At(3, refuse)])
    kept = capsys.readouterr().err.rpartition("are kept in ")[2].rstrip(".\n")
    mend()
    assert fit(config, url)["resumed_from"] == 2
    assert Path(kept, "model.safetensors").read_bytes() == (url / "model.safetensors").read_bytes()


@pytest.mark.processes
@pytest.mark.cluster
def test_a_loop_that_ends_without_waiting_still_uploads_its_checkpoint(bucket, s3_endpoint, tmp_path):
    """With a host's name the client needs a thread pool, to look it up."""
    named = {"AWS_ENDPOINT_URL": s3_endpoint.replace("127.0.0.1", "localhost"), "no_proxy": "localhost"}
    script = f"import dist_engine as de; de.Checkpoints('{bucket}/loop').save(5)"
    run(sys.executable, "-c", script, cwd=tmp_path, env=named)
    assert de.Checkpoints(f"{bucket}/loop").restore() == 5

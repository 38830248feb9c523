"""`distributed.wire: low_rank` in the trainer."""

import numpy as np
import pytest
import safetensors.numpy

import dist_engine as de
from dist_engine.base.errors import InputError
from jobs import ENGINE, assert_close_weights, hosts_by_name, read_json, run, weights_of
from runs import results_of, write_config

SPOILING = """
import dist_engine as de


def loss(output, y):
    '''In the last step of an epoch, which has 2 samples, the loss is infinite and its gradient is finite.'''
    return de.nn.functional.cross_entropy(output, y, reduction="none") + (float("inf") if len(y) == 2 else 0)
"""


def low_rank_config(folder, **sections):
    settings = {"model": {"hidden": [24, 20], "dropout": 0.1}, "train": {"dtype": "float64"}}
    settings["distributed"] = {"wire": "low_rank", "wire_rank": 3}
    for name, section in sections.items():
        settings[name] = settings.get(name, {}) | section if isinstance(section, dict) else section
    return write_config(folder, **settings)


def fit(config, name, *overrides, **options):
    de.Trainer(config, [f"output={config.parent / name}", *overrides]).fit(**options)
    return config.parent / name


def test_it_takes_effect_and_a_stopped_run_goes_on_with_the_same_bits(tmp_path):
    config = low_rank_config(tmp_path)
    unbroken = fit(config, "unbroken")
    fit(config, "stopped", stop_after=5)
    with pytest.raises(InputError, match=r"distributed\.wire_rank was 3, is 4"):
        fit(config, "stopped", "distributed.wire_rank=4")
    assert results_of(fit(config, "stopped")) == results_of(unbroken)
    assert results_of(fit(config, "other", "distributed.wire_rank=2")) != results_of(unbroken)


def test_a_skipped_step_leaves_its_state_untouched(tmp_path):
    def wire(step):
        return safetensors.numpy.load_file(folder / f"checkpoints/step-{step:08d}/wire.safetensors")

    (tmp_path / "spoiling.py").write_text(SPOILING)
    checkpoint = {"every_steps": 1, "keep": 20}
    folder = fit(
        low_rank_config(tmp_path, loss="spoiling.py:loss", train={"on_non_finite": "skip"}, checkpoint=checkpoint),
        "run",
    )
    for name, array in wire(3).items():
        np.testing.assert_array_equal(wire(4)[name], array)
        assert not np.array_equal(wire(5)[name], array)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"train": {"reproducible": True, "micro_batch_size": 4}}, r"distributed\.wire: a reproducible run needs"),
        ({"optimizer": {"type": "lbfgs"}}, r"distributed\.wire: LBFGS compares losses"),
        ({"distributed": {"wire": "bfloat16"}}, r"distributed\.wire_rank: it goes with distributed\.wire: low_rank"),
        ({"distributed": {"shard_optimizer": True}}, r"distributed\.wire: .* with distributed\.shard_optimizer"),
        ({"distributed": {"wire_rank": 0}}, r"distributed\.wire_rank: "),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_anything_is_written(tmp_path, sections, message):
    with pytest.raises(InputError, match=message):
        fit(low_rank_config(tmp_path, **sections), "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.processes
def test_workers_on_two_hosts_agree_with_one_which_also_finishes_their_run(tmp_path):
    config = low_rank_config(tmp_path, train={"micro_batch_size": 4})
    command = ENGINE, "train", config, "--workers", 3, "--stop-after", 7
    assert "3 workers on 2 hosts" in run(*command, cwd=tmp_path, env=hosts_by_name(tmp_path, "aba"), status=75)
    resumed = fit(config, "run")
    assert read_json(resumed / "summary.json")["resumed_from"] == 7
    assert_close_weights(resumed, fit(config, "one"), 1e-9)
    exact = weights_of(fit(config, "exact", "distributed.wire=exact", "distributed.wire_rank=null"))
    assert max(np.abs(array - exact[name]).max() for name, array in weights_of(resumed).items()) > 1e-3


@pytest.mark.cluster
def test_verify_passes_in_float32(tmp_path):
    output = run(ENGINE, "verify", low_rank_config(tmp_path, train={"dtype": "float32"}), "--workers", 3, cwd=tmp_path)
    assert "agree up to rounding" in output and "agrees bit for bit" in output

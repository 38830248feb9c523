"""A program written against a release keeps working. If this fails, mend the code: a record is never edited."""

import copy
import json

import pytest
import typer

import dist_engine as de
from release import public_surface
from release.compatibility import breaks
from release.public_surface import RECORDS, command_surface, keys_of, parameters_of, present_surface, read_record

RELEASES = sorted(RECORDS.glob("*.json"))
assert RELEASES
# None is the default dtype, which is float32 unless a program calls `set_default_dtype`. The first release lacked that.
SAME_DEFAULT = "the default of dtype was dtype('float32'), is None"


@pytest.fixture(scope="module")
def present():
    return present_surface()


@pytest.mark.parametrize("record", RELEASES, ids=lambda record: record.stem)
def test_all_that_a_release_offered_is_still_offered(record, present):
    found = [each for each in breaks(read_record(record), present) if not each.endswith(SAME_DEFAULT)]
    assert not found, "\n".join([f"programs written against {record.stem} would break:", *found])


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: de.nn.Linear(2, 2), "weight bias training"),
        (lambda: de.nn.Conv2D(1, 1, 1), "weight bias"),
        (lambda: de.nn.Embedding(2, 2), "weight"),
        (lambda: de.nn.LayerNorm(2), "weight bias"),
        (lambda: de.nn.BatchNorm2D(2), "weight bias _mean _variance"),
        (lambda: de.nn.LSTM(2, 2, 2, "bidirect"), "weight_ih_l0 bias_hh_l1_reverse"),
        (lambda: de.LoDTensor.from_sequences([[1]]), "values offsets"),
        (lambda: de.optimizer.lr.StepDecay(0.1, 1), "base_lr last_epoch"),
        (lambda: de.program.Executor(), "seconds"),
        (lambda: de.nn.ReLU().register_forward_pre_hook(print), "remove"),
        (lambda: de.to_tensor(1.0, stop_gradient=False).register_hook(print), "remove"),
    ],
)
def test_attributes_that_only_instances_have(make, names):
    """The manual names these, and a record of classes cannot see them."""
    instance = make()
    assert [name for name in names.split() if not hasattr(instance, name)] == []


def function_breaks(old, new):
    recorded, present = ({"f": {"kind": "function", "parameters": parameters_of(each)}} for each in (old, new))
    return breaks(recorded, present)


def released(x, axis=0, *, keepdim=False):
    pass


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda x, *, keepdim=False: 0, "parameter axis is gone"),
        (lambda x, dim=0, *, keepdim=False: 0, "parameter axis is gone"),
        (lambda x, keepdim=False, axis=0: 0, "parameter axis is no longer at position 2"),
        (lambda x, *, axis=0, keepdim=False: 0, "parameter axis is no longer at position 2"),
        (lambda x, /, axis=0, *, keepdim=False: 0, "parameter x can no longer be given by name"),
        (lambda x, axis=-1, *, keepdim=False: 0, "the default of axis was 0, is -1"),
        (lambda x, axis, *, keepdim=False: 0, "the default of axis was 0, is gone"),
        (lambda x, axis=0, *, keepdim=False, dtype: 0, "new parameter dtype is required"),
    ],
)
def test_a_broken_signature_is_named(later, message):
    assert function_breaks(released, later) == [f"f: {message}"]


@pytest.mark.parametrize(
    "later",
    [
        lambda x, axis=0, dtype=None, *, keepdim=False: 0,
        lambda x, axis=0, *, dtype=None, keepdim=False: 0,
        lambda x=None, axis=0, keepdim=False, **others: 0,
    ],
)
def test_a_signature_may_grow(later):
    assert function_breaks(released, later) == []


def test_variable_arguments_stay_whole():
    assert function_breaks(lambda *layers: 0, lambda *parts: 0) == []
    assert function_breaks(lambda *layers: 0, lambda: 0) == ["f: *args is gone"]
    assert function_breaks(lambda *layers: 0, lambda name=None, *layers: 0) == [
        "f: new parameter name takes a value from *args"
    ]


def test_names_removed_from_the_package_are_named(monkeypatch):
    monkeypatch.delattr(de.nn.functional, "relu")
    monkeypatch.setattr(de.nn.Linear, "train", lambda self, mode: None)
    monkeypatch.setattr(de.io, "TensorDataset", type("TensorDataset", (), {}))
    found = breaks(read_record(RELEASES[0]), public_surface.python_surface())
    assert "dist_engine.nn.functional.relu: is gone" in found
    assert "dist_engine.nn.Linear.train: new parameter mode is required" in found
    assert "dist_engine.io.TensorDataset.__len__: is gone" in found
    assert "dist_engine.io.TensorDataset: no longer derives from dist_engine.io.Dataset" in found


def options_of(function):
    app = typer.Typer(add_completion=False)
    app.callback()(lambda: None)  # Or a lone command would not be in a group.
    app.command("job")(function)
    return command_surface(typer.main.get_command(app))


def test_broken_flags_are_named():
    def old(workers: int = typer.Option(1, "--workers", "-w", min=1), seed: int = 0):
        pass

    def new(workers: int = typer.Option(1, min=2), seed: int = 1, host: str = typer.Option(), quiet: bool = False):
        pass

    assert breaks(options_of(old), options_of(new)) == [
        "dist-engine job --workers: no longer allows {'type': 'integer', 'minimum': 1}",
        "dist-engine job -w: is gone",
        "dist-engine job --seed: default was 0, is 1",
        "dist-engine job --host: is new and required",
    ]


@pytest.fixture(scope="module")
def schema():
    return json.loads(public_surface.run_command("schema"))


@pytest.mark.parametrize(
    ("change", "messages"),
    [
        (lambda section: section["properties"].pop("lr"), ["lr: is gone"]),
        (lambda section: section["properties"]["lr"].update(default=0.1), ["lr: default was 0.001, is 0.1"]),
        (
            lambda section: section["properties"]["type"]["anyOf"][0]["enum"].remove("sgd"),
            ["type: no longer allows 'sgd'"],
        ),
        (
            lambda section: section["properties"]["lr"].update(maximum=1),
            ["lr: no longer allows {'type': 'number', 'exclusiveMinimum': 0}"],
        ),
        (lambda section: section.update(required=["lr"]), ["lr: is now required"]),
        (lambda section: section["properties"]["type"]["anyOf"][0]["enum"].append("newer"), []),
        (lambda section: section["properties"]["lr"].pop("exclusiveMinimum"), []),
        (lambda section: section["properties"].update(newer={"type": "boolean"}), []),
    ],
)
def test_config_keys_may_only_grow(schema, change, messages):
    later = copy.deepcopy(schema)
    change(later["properties"]["optimizer"])
    found = breaks(dict(keys_of(schema, "config")), dict(keys_of(later, "config")))
    assert found == [f"config optimizer {message}" for message in messages]

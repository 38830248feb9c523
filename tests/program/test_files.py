import json
import subprocess
import sys
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.program import load, record
from dist_engine.program.encoding import decoded, encoded
from dist_engine.program.recorder import plain
from operators.sampling import all_samples
from program.replaying import floats

FIXTURES = Path(__file__).with_name("format_1")


@pytest.fixture
def path(tmp_path):
    record(de.nn.Sequential(de.nn.Linear(4, 2), de.nn.Tanh()), floats(4)(2)).save(tmp_path / "net.json")
    return tmp_path / "net.json"


@pytest.mark.processes
def test_a_format_1_program_runs_in_a_process_that_has_no_model():
    """These files are never written again: every later release must run them."""
    script = """
import numpy as np, dist_engine as de
expected = de.load("expected.safetensors")
outputs = de.program.load("program.json")(expected["images"], de.LoDTensor(expected["ids"], expected["offsets"]))
for name in ("logits", "masked"):
    np.testing.assert_allclose(outputs[name].numpy(), expected[name].numpy(), rtol=1e-4, atol=1e-5, strict=True)
"""
    subprocess.run([sys.executable, "-c", script], cwd=FIXTURES, check=True)


def test_every_operators_attributes_survive_strict_json():
    calls = [call for calls in all_samples().values() for call in calls]
    for value in [plain(value) for call in calls for value in call.attributes.values()] + [(float("nan"), -1e999)]:
        assert repr(decoded(json.loads(json.dumps(encoded(value), allow_nan=False)), frozenset())) == repr(value)


def first_op(document):
    return document["blocks"][0]["ops"][0]


DAMAGE = {
    "Upgrade dist-engine": lambda d: d.update(version=2, blocks="laid out anew"),
    "no program": lambda d: d.pop("format"),
    "damaged at blocks": lambda d: d.pop("blocks"),
    "damaged at blocks.0.ops.0.outputs": lambda d: first_op(d).update(outputs=3),
    "unknown operator 'os.system'": lambda d: first_op(d).update(type="os.system"),
    "Import the module that defines it": lambda d: first_op(d).update(type="custom.absent"),
    "nothing has made": lambda d: first_op(d).update(inputs=["absent"]),
    "unexpected keyword argument 'axis'": lambda d: first_op(d).update(attributes={"axis": 1}),
    "no known kind": lambda d: first_op(d).update(attributes={"a": {"formula": [0, [1, "width", 1]]}}),
    "names no later block": lambda d: first_op(d).update(type="go", attributes={"block": 0}),
    "no weight is": lambda d: d["blocks"][0]["vars"][0].update(shape=[9]),
    "outputs disagree": lambda d: d.update(outputs="absent"),
    "is no condition": lambda d: d.update(conditions=[[1, "is", 2]]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_changed_file_is_refused_by_name(path, message):
    document = json.loads(path.read_text())
    DAMAGE[message](document)
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"net.json.*{message}"):
        load(path)


@pytest.mark.parametrize("content", [b"", b'{"format": "dist-engine pro', b"\x80\x04\x95"])
def test_a_file_that_is_no_json_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not JSON"):
        load(path)


def test_changed_or_missing_weights_are_refused(path):
    weights = path.with_name("net.weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(ValueError, match="checksum differs"):
        load(path)
    weights.unlink()
    with pytest.raises(ValueError, match="weights are missing"):
        load(path)

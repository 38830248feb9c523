"""The JSON Schema, and the reference that must agree with it."""

import json
import re

import jsonschema
import pytest

from dist_engine.train.config.comparison import FREE_KEYS
from dist_engine.train.config.document import MAX_BYTES, MAX_DEPTH, MAX_VALUES, parse
from dist_engine.train.config.loading import as_yaml, read_document, shipped_configs
from dist_engine.train.json_schema import json_schema
from dist_engine.train.task.settings import Settings
from dist_engine_launch.commands.schema import schema as command
from jobs import ROOT

SCHEMA = json_schema()
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_the_command_prints_a_valid_schema(capsys):
    command()
    assert json.loads(capsys.readouterr().out) == SCHEMA
    VALIDATOR.check_schema(SCHEMA)


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_valid_as_written_and_as_resolved(name):
    VALIDATOR.validate(parse(shipped_configs()[name].read_text(), name)[0])
    VALIDATOR.validate(parse(as_yaml(Settings.check(read_document(name)).config), name)[0])


@pytest.mark.parametrize(
    ("override", "valid"),
    [
        ("sede=1", False),
        ("optimizer.learning_rate=0.1", False),
        ("optimizer.lr=0", False),
        ("model.hiden=[8]", False),
        ("model.heads=2", False),
        ("model.hidden=[0]", False),
        ("model.type=mpl", False),
        ("data.valid_fracton=0.1", False),
        ("data={type: table, train: table.csv}", False),
        ("train={batch_size: 8}", False),
        ("data={type: table, train: table.csv, target: price, ignore: [id, 2020]}", True),
        ("model={type: 'table.py:Net', anything: 1}", True),
        ("train.time_limit=600", True),
        ("train.time_limit='01:30:00'", True),
        ("name=2030", True),
        ("schedule=null", True),
    ],
)
def test_the_schema_and_the_trainer_agree(tmp_path, override, valid):
    for name in ("table.csv", "table.py"):
        (tmp_path / name).touch()
    document = read_document("digits", [override])
    assert VALIDATOR.is_valid(document.values) == valid
    if valid:
        Settings.check(document)
    else:
        with pytest.raises(ValueError):
            Settings.check(document)


def test_every_key_of_a_built_in_type_is_described():
    for section in ("model", "data"):
        for case in SCHEMA["properties"][section]["allOf"]:
            for name, key in case["then"]["properties"].items():
                assert key is True or key["description"], f"{section}.{name} needs a description"


def reference_rows(section=SCHEMA, prefix="", free=FREE_KEYS):
    for name, key in section["properties"].items():
        assert key["description"], f"{prefix}{name} needs a description"
        is_free = (free is True or name in free) and not f"{prefix}{name}".startswith("distributed.wire")
        if "properties" in key:
            yield from reference_rows(key, f"{name}.", free.get(name, ()))
        else:
            default = "required" if name in section["required"] else ""
            if key.get("default") is not None:
                default = "`{}`".format(json.dumps(key["default"]).strip('"'))
            yield f"| `{prefix}{name}` | {default} | {'yes' * is_free} | {key['description']} |"


def test_the_reference_has_each_key_with_its_default_and_meaning():
    page = (ROOT / "docs/config.md").read_text()
    keys = page[page.index("## Keys") : page.index("## Overrides")]
    assert sorted(re.findall(r"^\| `.*", keys, re.MULTILINE)) == sorted(reference_rows())
    assert f"{MAX_BYTES // 2**10} KB, {MAX_VALUES:,} values and {MAX_DEPTH} levels" in page

"""Every public layer, function and initializer is compared with PaddlePaddle, or tested here for a stated reason."""

import ast
from pathlib import Path

import dist_engine as de
from parity.recording import FOLDER

# PaddlePaddle cannot record these on one CPU process.
TESTED_OTHERWISE = {
    "RMSNorm": "test_definitions.py",
    "SyncBatchNorm": "../distributed/cases.py",
    "rms_norm": "test_definitions.py",
    "sequence_pool": "test_ragged.py",
    "Initializer": "test_layer.py",
}


def attributes_used(*paths):
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text())))
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def test_every_public_name_has_a_case():
    public = {*de.nn.__all__, *de.nn.functional.__all__, *de.nn.initializer.__all__}
    assert public - attributes_used(*FOLDER.glob("cases/*.py")) == set(TESTED_OTHERWISE)


def test_the_exceptions_are_tested_where_they_say():
    for name, file in TESTED_OTHERWISE.items():
        assert name in attributes_used(Path(__file__).parent / file)

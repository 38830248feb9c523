import json

import pytest

import dist_engine as de
from parity.recording import as_json, assert_same, cases_of, recording_path, topics


@pytest.mark.parametrize(("topic", "name"), [(topic, name) for topic in topics() for name in cases_of(topic)])
def test_result_equals_paddles(topic, name):
    expected = json.loads(recording_path(topic).read_text())[name]
    assert_same(as_json(cases_of(topic)[name](de)), expected, name)

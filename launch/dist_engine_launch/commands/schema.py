"""`dist-engine schema`."""

import json


def schema() -> None:
    """Print the config's JSON Schema, with which an editor can complete and check keys."""
    from dist_engine.train.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))

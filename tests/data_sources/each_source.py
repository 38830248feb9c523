"""A rank that trains every config of configs.json. Its arguments are a folder, and the step to stop after."""

import json
import sys
from pathlib import Path

import dist_engine as de
from dist_engine.train.data.table import shards

shards.PART_CHARACTERS = 30_000
folder, stop_after = sys.argv[1], int(sys.argv[2]) or None
for name, config in json.loads(Path("configs.json").read_text()).items():
    de.Trainer(config | {"output": f"{folder}/{name}"}).fit(stop_after=stop_after)

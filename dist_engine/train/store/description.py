"""model.json: all that is needed, beside the config and the weights, to use a run without its training data.

Every later version must open every format, so add fields with defaults and never change one.
The format's number is the revision of the run's encoding rules.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.base.limits import read_json, within_memory
from dist_engine.base.reading import retried
from dist_engine.base.urls import Location
from dist_engine.train.data.encoding import LATEST_REVISION, Encoding, InputDescription
from dist_engine.train.data.splits import Split
from dist_engine.train.store.signature import ModelSignature

DESCRIPTION, TOKENIZER = "model.json", "tokenizer.json"


@dataclass
class Description:
    arguments: dict[str, Any]  # Of the model's constructor, those that came from the data too.
    input: InputDescription
    encoding: Encoding
    usual_loss: str  # The built-in loss that suits the targets. With a loss of the user's, it says what outputs mean.
    # It is empty if a step of the user's leaves that unknown.
    code: dict[str, str] = field(default_factory=dict)  # Checksums of the user's model and loss files.
    signature: ModelSignature | None = None  # With a step of the user's, if the model's forward is known to work.

    def misfit(self, split: Split) -> str | None:
        """Why the model cannot take these inputs, if that shows in their shape or their ids."""
        x, _ = split.first_sample()
        if not isinstance(x, np.ndarray):
            return None
        if (shape := list(x.shape[1:])) != self.input.shape:
            return f"a sample has shape {shape}, and it was trained on {self.input.shape}"
        if self.input.dtype != "int64":
            return None
        if x.dtype.kind == "f":
            return f"it takes integer ids, and x holds {x.dtype}"
        known = self.arguments.get("vocabulary")
        if isinstance(split.x, np.ndarray) and isinstance(known, int) and (largest := int(split.x.max())) >= known:
            return f"x holds the id {largest}, and its vocabulary has {known}"
        return None

    def write(self, folder: Path) -> None:
        fields = asdict(self)
        if self.signature is None:
            del fields["signature"]
        tokenizer = fields["encoding"].pop("tokenizer")
        revision = fields["encoding"].pop("revision")
        if tokenizer is not None:
            write_atomically(folder / TOKENIZER, tokenizer.encode())
        content = {"format": revision, **fields, "tokenizer": tokenizer is not None}
        write_atomically(folder / DESCRIPTION, json.dumps(content, indent=1, default=to_jsonable_python).encode())

    @classmethod
    def read(cls, folder: Location) -> "Description":
        path = folder / DESCRIPTION
        try:
            content = retried(lambda: read_json(path), path, missing_is_final=True)
            if content["format"] > LATEST_REVISION:
                raise InputError(f"{path} has format {content['format']}; upgrade dist-engine to open it")
            description = TypeAdapter(cls).validate_python(content)
            description.encoding.revision = content["format"]
            if content["tokenizer"]:
                with within_memory(file := folder / TOKENIZER):
                    description.encoding.tokenizer = retried(file.read_bytes, file, missing_is_final=True).decode()
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged") from None
        return description

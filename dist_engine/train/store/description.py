"""model.json: all that is needed, beside the config and the weights, to use a run without its training data.

Every later version must open every format, so add fields with defaults and never change one.
The format's number is the revision of the run's encoding rules.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.train.data.encoding import LATEST_REVISION, Encoding, InputDescription

DESCRIPTION, TOKENIZER = "model.json", "tokenizer.json"


@dataclass
class Description:
    arguments: dict[str, Any]  # Of the model's constructor, those that came from the data too.
    input: InputDescription
    encoding: Encoding
    usual_loss: str  # The built-in loss that suits the targets. With a loss of the user's, it says what outputs mean.
    code: dict[str, str] = field(default_factory=dict)  # Checksums of the user's model and loss files.

    def write(self, folder: Path) -> None:
        fields = asdict(self)
        tokenizer = fields["encoding"].pop("tokenizer")
        revision = fields["encoding"].pop("revision")
        if tokenizer is not None:
            write_atomically(folder / TOKENIZER, tokenizer.encode())
        content = {"format": revision, **fields, "tokenizer": tokenizer is not None}
        write_atomically(folder / DESCRIPTION, json.dumps(content, indent=1, default=to_jsonable_python).encode())

    @classmethod
    def read(cls, folder: Path) -> "Description":
        try:
            content = json.loads((folder / DESCRIPTION).read_bytes())
            if content["format"] <= LATEST_REVISION:
                description = TypeAdapter(cls).validate_python(content)
                description.encoding.revision = content["format"]
                if content["tokenizer"]:
                    description.encoding.tokenizer = (folder / TOKENIZER).read_bytes().decode()
                return description
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / DESCRIPTION} is damaged") from None
        raise InputError(f"{folder / DESCRIPTION} has format {content['format']}; upgrade dist-engine to open it")

"""A key that names a built-in thing or the user's code: as text, or as `{type: text, ...}` with arguments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import CoreSchema, core_schema


class Named(str):
    """It compares and prints as the name alone."""

    arguments: dict[str, Any]

    def __new__(cls, name: str, arguments: Mapping[str, Any] | None = None) -> "Named":
        named = super().__new__(cls, name)
        named.arguments = dict(arguments or {})
        return named

    @property
    def short(self) -> str:
        """Without the file's folder."""
        return Path(self).name

    @property
    def bare(self) -> str:
        """Without the file or module."""
        return self.rpartition(":")[2]

    @classmethod
    def of(cls, written: Any) -> "Named":
        if isinstance(written, str):
            return cls(written, getattr(written, "arguments", None))
        if not isinstance(written, dict) or not isinstance(written.get("type"), str):
            raise ValueError("should be a name, or a section with the name under `type` and arguments beside it")
        return cls(written["type"], {key: value for key, value in written.items() if key != "type"})

    def written(self) -> str | dict[str, Any]:
        return {"type": str(self), **self.arguments} if self.arguments else str(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(lambda named: cls.of(named).written())
        return core_schema.no_info_plain_validator_function(cls.of, serialization=serializer)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, {"type": "object", "required": ["type"]}]}

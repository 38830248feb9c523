"""The kinds of value that config keys take."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from dist_engine.base.files import local_path


def setting(default: Any, description: str) -> Any:
    """A key's field. The default is `...` if the key is required, and a class if each config needs its own instance."""
    if isinstance(default, type):
        return Field(default_factory=default, description=description)
    return Field(default, description=description)


def one_of(names: Iterable[str]) -> GetPydanticSchema:
    """A Literal whose values come from a table."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(names)))


def refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Unlike a lookup, this refuses codecs that are not for text.
    except LookupError:
        raise ValueError("should be an encoding, such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name


Number = BeforeValidator(refuse_boolean)
Count = Annotated[int, Number, Field(ge=1)]
Natural = Annotated[int, Number, Field(ge=0)]
Positive = Annotated[float, Number, Field(gt=0)]
NotNegative = Annotated[float, Number, Field(ge=0)]
Fraction = Annotated[float, Number, Field(ge=0, lt=1)]
FilePath = Annotated[Path, BeforeValidator(number_as_text), AfterValidator(local_path)]
TextEncoding = Annotated[str, AfterValidator(known_encoding)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value


class OpenSection(Section):
    """Its `type` decides which other keys there are."""

    model_config = ConfigDict(extra="allow")

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

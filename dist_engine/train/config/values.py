"""The kinds of value that config keys take."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


Number = BeforeValidator(refuse_boolean)
Count = Annotated[int, Number, Field(ge=1)]
Natural = Annotated[int, Number, Field(ge=0)]
Positive = Annotated[float, Number, Field(gt=0)]
NotNegative = Annotated[float, Number, Field(ge=0)]
Fraction = Annotated[float, Number, Field(ge=0, lt=1)]
FilePath = Annotated[Path, BeforeValidator(number_as_text)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value

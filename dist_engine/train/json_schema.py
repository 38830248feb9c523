"""The config as a JSON Schema, for editors. It knows single keys; rules that tie keys together are left to `train`."""

import typing
from collections.abc import Iterable, Mapping
from typing import Any

from annotated_types import DocInfo
from pydantic import BaseModel, create_model

from dist_engine.models.families import FAMILIES
from dist_engine.train.config.optimizers import OPTIMIZERS, OptimizerSection
from dist_engine.train.config.schedules import SCHEDULES, ScheduleSection
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import keyword_parameters, section_in
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.data.source import Source
from dist_engine.train.task.settings import further_arguments

Schema = dict[str, Any]

# Pydantic leaves a bound that follows a validator under its own name.
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
UPDATE_TYPES: dict[type[BaseModel], Iterable[str]] = {OptimizerSection: OPTIMIZERS, ScheduleSection: SCHEDULES}
REFERENCE = {"type": "string", "pattern": r"^.+:[^:\s]+$"}


def as_written(schema: Schema, one_for_list: bool = False) -> Schema:
    """Pydantic describes checked values. This also admits the other ways in which they may be written."""
    if schema.get("format") == "duration":
        return {"type": ["number", "string"], "exclusiveMinimum": 0}
    result = {BOUNDS.get(key, key): value for key, value in schema.items() if key not in ("title", "format")}
    for key in {"anyOf", "prefixItems"} & result.keys():
        result[key] = [as_written(each, one_for_list) for each in result[key]]
    if "items" in result:
        result["items"] = as_written(result["items"])
    if result.get("type") == "string" and "enum" not in result:
        result["type"] = ["string", "number"]
    if one_for_list and result.get("items") == {"type": ["string", "number"]}:
        result["type"] = ["array", "string", "number"]
    return result


def section_schema(section: type[BaseModel]) -> Schema:
    generated = section.model_json_schema()
    properties = {}
    for name, field in section.model_fields.items():
        if inner := section_in(field.annotation):
            schema = section_schema(inner)
            if typing.get_origin(field.annotation) is list:
                schema = {"type": "array", "items": schema}
        else:
            schema = as_written(generated["properties"][name], one_for_list=issubclass(section, Source))
        docs = [each.documentation for each in field.metadata if isinstance(each, DocInfo)]  # A constructor's.
        properties[name] = {**schema, "description": field.description or "".join(docs)}
    schema = {
        "type": "object" if generated.get("required") else ["object", "null"],
        "properties": properties,
        "required": generated.get("required", []),
        "additionalProperties": generated.get("additionalProperties", False),
    }
    if section in UPDATE_TYPES:
        add_types(schema, {kind: further_keys(kind) for kind in UPDATE_TYPES[section]})
    return schema


def further_keys(kind: str) -> Schema:
    return {"properties": dict.fromkeys(further_arguments(kind) or (), True), "additionalProperties": False}


def arguments_of(model: type) -> type[BaseModel]:
    """None is required, as those without a default come from the data."""
    hints = typing.get_type_hints(model.__init__, include_extras=True)  # type: ignore[misc]
    fields: dict[str, Any] = {
        name: (hints[name], None if parameter.default is parameter.empty else parameter.default)
        for name, parameter in keyword_parameters(model)[0].items()
    }
    return create_model(model.__name__, **fields)


def add_types(section: Schema, built_in: Mapping[str, Schema]) -> None:
    """A built-in type allows its own keys and no others. A type of the user's allows any."""
    common = section["properties"]
    told = {key: common["type"][key] for key in ("default", "description") if key in common["type"]}
    common["type"] = {"anyOf": [{"enum": list(built_in)}, REFERENCE], **told}
    section["allOf"] = [
        {
            "if": {"properties": {"type": {"const": name}}, "required": ["type"] * (name != told.get("default"))},
            "then": {**keys, "properties": dict.fromkeys(common, True) | keys["properties"]},
        }
        for name, keys in built_in.items()
    ]


def json_schema() -> Schema:
    schema = section_schema(Config)
    sections = schema["properties"]
    schema["required"].remove("output")
    sections["output"]["type"].append("null")
    sections["train"] |= {"type": "object", "anyOf": [{"required": ["epochs"]}, {"required": ["max_steps"]}]}
    models = {name: section_schema(arguments_of(family.constructor)) for name, family in FAMILIES.items()}
    add_types(sections["model"], models)
    add_types(sections["data"], {name: section_schema(each) for name, each in SOURCES.items()})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "dist-engine config", **schema}

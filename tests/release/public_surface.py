"""Takes the record of what programs may rely on: Python names, the command line and the config keys.

At each release, with that release installed: `python tests/release/public_surface.py NAME` writes surface/NAME.json.
"""

import contextlib
import dataclasses
import enum
import importlib
import importlib.metadata
import inspect
import io
import json
import sys
import typing
from pathlib import Path
from unittest import mock

import typer.core

RECORDS = Path(__file__).with_name("surface")
MODULES = [
    "dist_engine",
    "dist_engine.autograd",
    "dist_engine.distributed",
    "dist_engine.io",
    "dist_engine.models",
    "dist_engine.nn",
    "dist_engine.nn.functional",
    "dist_engine.nn.initializer",
    "dist_engine.optimizer",
    "dist_engine.optimizer.lr",
    "dist_engine.program",
    "dist_engine.tensor",
]
# The engine's own members, here and in subclasses. They have no underscore, but no page of the manual names them.
INTERNAL = {
    "Tensor": "accumulator attach base base_node edge gradient_accumulator node position slot version",
    "BatchNorm1D": "ranks",
    "BatchNorm2D": "ranks",
    "SyncBatchNorm": "number observe ranks",
    "Conv1D": "rank",
    "Conv2D": "rank",
    "GRU": "gates state_parts",
    "LSTM": "gates state_parts",
    "KaimingNormal": "deviation",
    "KaimingUniform": "deviation",
    "XavierNormal": "deviation",
    "XavierUniform": "deviation",
    "Optimizer": "decoupled_decay state_names",
    "DistributedBatchSampler": "shares",
    "SelectedRows": "join merged",
    "Formula": "constant terms",
    "OpDesc": "input_names",
    "Program": "accepts",
    "VarDesc": "fits type_text",
}
# Users are handed these, and never call their constructors.
MADE_BY_THE_ENGINE = {"Block", "Formula", "OpDesc", "Program", "PyLayerContext", "RunState", "VarDesc"}
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor"
OTHER = "neg pos abs invert eq ne lt le gt ge hash bool int float index len iter next contains getitem setitem delitem"
OPERATORS = {f"__{side}{name}__" for name in BINARY.split() for side in ("", "r", "i")}
OPERATORS |= {f"__{name}__" for name in f"{OTHER} enter exit".split()}
PROTOCOLS = {"__call__", "__array__", "__dlpack__", "__dlpack_device__", "__format__"}
LIMITS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "minItems", "maxItems", "pattern")


def parameters_of(function):
    """As they would be written in a `def`, with `/` and `*`."""
    written = []
    signature = inspect.signature(function)
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(each.startswith("*") for each in written):
            written.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={text_of(parameter.default)}"
        written.append(f"{stars}{parameter.name}{default}")
    if unnamed := sum(each.kind is each.POSITIONAL_ONLY for each in signature.parameters.values()):
        written.insert(unnamed, "/")
    return written


def text_of(value):
    if isinstance(value, enum.Enum):
        return value.name
    return value.__name__ if inspect.isroutine(value) else repr(value)


def without_self(parameters):
    rest = parameters if parameters[0].startswith("*") else parameters[1:]
    return rest[1:] if rest[:1] == ["/"] else rest


def is_ours(kind):
    return kind.__module__.startswith("dist_engine")


def members_of(kind):
    names = {name for base in kind.__mro__ if is_ours(base) for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    for name in sorted(names):
        found = inspect.getattr_static(kind, name, None)
        if name.startswith("_") and not (name in OPERATORS | PROTOCOLS and callable(found)):
            continue
        if hasattr(found, "advice"):  # It stands for a name that does not exist.
            continue
        if isinstance(found, staticmethod | classmethod):
            yield name, {"kind": "class method", "parameters": parameters_of(getattr(kind, name))}
        elif name in OPERATORS:  # Python passes the operands by position, so their names are free.
            yield name, {"kind": "operator"}
        elif inspect.isfunction(found):
            yield name, {"kind": "method", "parameters": without_self(parameters_of(found))}
        elif isinstance(found, property) and found.fset is not None:
            yield name, {"kind": "attribute", "assignable": True}
        else:
            yield name, {"kind": "attribute"}


def class_entry(kind, public):
    """`bases` has every other public or built-in name that `isinstance` and `except` would match, nearest first."""
    bases = []
    for base in kind.__mro__[:-1]:
        bases += [base.__name__] if base.__module__ == "builtins" else [n for n, v in public.items() if v is base]
    entry = {"kind": "class", "bases": bases}
    if not issubclass(kind, enum.Enum):
        constructor = kind.__init__
        entry["parameters"] = without_self(parameters_of(constructor)) if inspect.isfunction(constructor) else []
    return entry


def python_surface():
    entries, public = {}, {}
    for path in MODULES:
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            continue  # The comparison names it.
        entries[f"import {path}"] = {"kind": "module"}
        public |= {f"{path}.{name}": getattr(module, name) for name in module.__all__ if hasattr(module, name)}
    for name, value in public.items():
        if inspect.ismodule(value):
            entries[name] = {"kind": "module"}
        elif inspect.isclass(value):
            entries[name] = class_entry(value, {other: each for other, each in public.items() if other != name})
            entries |= {f"{name}.{member}": entry for member, entry in members_of(value)}
        elif callable(value):
            entries[name] = {"kind": "function", "parameters": parameters_of(value)}
        else:
            entries[name] = {"kind": "constant", "value": repr(value)}
    return entries


def entry_point():
    """Whatever the installed `dist-engine` script calls."""
    (script,) = importlib.metadata.entry_points(group="console_scripts", name="dist-engine")
    return script.load()


def run_command(*arguments):
    """`dist-engine ARGUMENTS` in this process. Returns what it printed."""
    with (
        mock.patch.object(sys, "argv", ["dist-engine", *map(str, arguments)]),
        mock.patch.object(sys, "excepthook", sys.excepthook),  # Typer replaces it.
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        try:
            status = entry_point()()
        except SystemExit as ending:
            status = ending.code
    assert not status, f"dist-engine {arguments} exited with {status}"
    return printed.getvalue()


def command_group():
    """The entry point builds the commands and runs them in one go, so they are caught as they are about to run."""
    with mock.patch.object(typer.core.TyperGroup, "main", autospec=True, return_value=None) as main:
        run_command()
    return main.call_args.args[0]


def option_entry(command, parameter):
    # From the annotation, as the objects that Typer makes of it differ between its versions.
    kind = typing.get_type_hints(command.callback)[parameter.name]
    while typing.get_args(kind):  # Down through `list[str] | None`.
        kind = typing.get_args(kind)[0]
    if issubclass(kind, enum.Enum):
        allows = [{"const": choice.value} for choice in kind]
    else:
        form = {"type": {int: "integer", float: "number", bool: "boolean"}.get(kind, "string")}
        bounds = {"minimum": getattr(parameter, "min", None), "maximum": getattr(parameter, "max", None)}
        allows = [form | {name: bound for name, bound in bounds.items() if bound is not None}]
    entry = {"kind": "flag" if getattr(parameter, "is_flag", False) else parameter.param_type_name, "allows": allows}
    if parameter.nargs == -1 or parameter.multiple:
        entry["repeats"] = True
    if parameter.required:
        return entry | {"required": True}
    return entry | {"default": json.loads(json.dumps(parameter.default, default=str))}


def command_surface(group):
    entries = {}
    for name, command in group.commands.items():
        prefix = f"dist-engine {name}"
        interspersed = command.context_settings.get("allow_interspersed_args", True)
        entries[prefix] = {"kind": "command" if interspersed else "command with options first"}
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for position, argument in enumerate(arguments, 1):
            entries[f"{prefix} #{position}"] = option_entry(command, argument)
        for option in (each for each in command.params if each.param_type_name == "option"):
            for flag in option.opts + option.secondary_opts:
                entries[f"{prefix} {flag}"] = option_entry(command, option)
    return entries


def forms_of(schema):
    """The alternatives that a JSON Schema allows, as a flat list."""
    limits = {name: schema[name] for name in LIMITS if name in schema}
    if "anyOf" in schema and "type" not in schema:
        return [form for each in schema["anyOf"] for form in forms_of(limits | each)]
    if "enum" in schema or "const" in schema:
        return [{"const": value} for value in schema.get("enum", [schema.get("const")])]
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    forms = []
    for name in types:
        form = {"type": name} | limits
        if name == "array" and (items := schema.get("items") or schema.get("prefixItems", [None])[0]):
            form["items"] = forms_of(items)
        forms.append(form)
    return forms


def keys_of(section, prefix):
    for name, schema in section["properties"].items():
        if schema is True:  # A key of the whole section, repeated for one of its types.
            continue
        entry = {"kind": "key", "allows": forms_of(schema)}
        if "default" in schema:
            entry["default"] = schema["default"]
        if name in section.get("required", ()):
            entry["required"] = True
        if schema.get("additionalProperties") is True:
            entry["open"] = True
        yield f"{prefix} {name}", entry
        if "properties" in schema:
            yield from keys_of(schema, f"{prefix} {name}")
    for case in section.get("allOf", ()):
        typed = f"{prefix} type={case['if']['properties']['type']['const']}"
        yield typed, {"kind": "type"}
        yield from keys_of(case["then"], typed)


def config_surface():
    return {"config": {"kind": "key"}, **dict(keys_of(json.loads(run_command("schema")), "config"))}


def present_surface():
    return python_surface() | command_surface(command_group()) | config_surface()


def members_in(entries, owner):
    return {name.removeprefix(f"{owner}."): entry for name, entry in entries.items() if name.startswith(f"{owner}.")}


def inherited(entries, name):
    members = {}
    for base in reversed(entries[name]["bases"]):
        members |= members_in(entries, base)
    return {f"{name}.{member}": entry for member, entry in members.items()}


def classes_in(entries):
    return [name for name, entry in entries.items() if entry["kind"] == "class"]


def drop_internals(entries):
    for name in classes_in(entries):
        entry = entries[name]
        family = [each.rpartition(".")[2] for each in (name, *entry["bases"])]
        internal = {member for each in family for member in INTERNAL.get(each, "").split()}
        for member in internal:
            entries.pop(f"{name}.{member}", None)
        if family[0] in MADE_BY_THE_ENGINE:
            del entry["parameters"]
        elif "parameters" in entry and "Tensor" in family:
            entry["parameters"] = [each for each in entry["parameters"] if each.partition("=")[0] not in internal]


def write_record(entries, path):
    """One entry a line. A member that a public base class has in the same form is left to that class."""
    entries = dict(entries)
    for name in reversed(classes_in(entries)):
        for member, entry in inherited(entries, name).items():
            if entries.get(member) == entry:
                del entries[member]
    lines = [f"{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries)]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read_record(path):
    written = json.loads(path.read_text())
    entries = {}
    for name in classes_in(written):
        entries |= inherited(written, name)
    return entries | written


if __name__ == "__main__":
    target = RECORDS / f"{sys.argv[1]}.json"
    if target.exists():
        sys.exit(f"{target} exists, and a release's record is never written again")
    surface = present_surface()
    drop_internals(surface)
    write_record(surface, target)
    assert read_record(target) == surface

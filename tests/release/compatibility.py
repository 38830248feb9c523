"""Whether all that was valid with a recorded surface is valid, and means the same, with a later one."""

import math
from dataclasses import dataclass, field

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@dataclass
class Signature:
    positional: list = field(default_factory=list)
    keywords: set = field(default_factory=set)
    defaults: dict = field(default_factory=dict)  # By name. None for a required parameter.
    stars: set = field(default_factory=set)


def parsed(parameters):
    signature, by_position = Signature(), True
    for parameter in parameters:
        name, _, default = parameter.partition("=")
        if name == "/":
            signature.keywords.clear()
        elif name.startswith("*"):
            by_position = False
            if name != "*":
                signature.stars.add("**kwargs" if name.startswith("**") else "*args")
        else:
            signature.keywords.add(name)
            signature.defaults[name] = default or None
            if by_position:
                signature.positional.append(name)
    return signature


def signature_breaks(old, new):
    kept = set()
    for name, default in old.defaults.items():
        position = old.positional.index(name) if name in old.positional else None
        successor = name
        if name not in old.keywords and position < len(new.positional):  # No caller can have spelled its name.
            successor = new.positional[position]
        if successor not in new.defaults:
            yield f"parameter {name} is gone"
            continue
        kept.add(successor)
        if position is not None and new.positional[position : position + 1] != [successor]:
            yield f"parameter {name} is no longer at position {position + 1}"
        if name in old.keywords and name not in new.keywords:
            yield f"parameter {name} can no longer be given by name"
        if default is not None and new.defaults[successor] != default:
            yield f"the default of {name} was {default}, is {new.defaults[successor] or 'gone'}"
    for name, default in new.defaults.items():
        if name not in kept and default is None:
            yield f"new parameter {name} is required"
        elif name not in kept and name in new.positional and "*args" in old.stars:
            yield f"new parameter {name} takes a value from *args"
    for stars in sorted(old.stars - new.stars):
        yield f"{stars} is gone"


def lowest(form):
    """Ordered so that the stricter bound is the greater."""
    return max((form.get("minimum", -math.inf), False), (form.get("exclusiveMinimum", -math.inf), True))


def highest(form):
    return min((form.get("maximum", math.inf), True), (form.get("exclusiveMaximum", math.inf), False))


def covers(new, old):
    if "const" in new:
        return new == old
    if "const" in old:
        value = old["const"]
        bounds = {"minimum": value, "maximum": value} if isinstance(value, int | float) else {}
        old = {"type": JSON_TYPES[type(value)], **bounds}
    if new["type"] != old["type"] and (old["type"], new["type"]) != ("integer", "number"):
        return False
    in_range = lowest(new) <= lowest(old) and highest(new) >= highest(old)
    not_longer = new.get("minItems", 0) <= old.get("minItems", 0)
    not_shorter = new.get("maxItems", math.inf) >= old.get("maxItems", math.inf)
    same_pattern = new.get("pattern") in (None, old.get("pattern"))
    same_items = "items" not in new or ("items" in old and not refused(old["items"], new["items"]))
    return in_range and not_longer and not_shorter and same_pattern and same_items


def refused(old_forms, new_forms):
    return [old for old in old_forms if not any(covers(new, old) for new in new_forms)]


def entry_breaks(old, new):
    if old["kind"] != new["kind"] and (old["kind"], new["kind"]) != ("method", "class method"):
        yield f"its kind was {old['kind']}, is {new['kind']}"
        return
    if "parameters" in old:
        yield from signature_breaks(parsed(old["parameters"]), parsed(new["parameters"]))
    for base in old.get("bases", ()):
        if base not in new["bases"]:
            yield f"no longer derives from {base}"
    for form in refused(old.get("allows", ()), new.get("allows", ())):
        yield f"no longer allows {form.get('const', form)!r}"
    for aspect in ("default", "value", "assignable", "repeats", "open"):
        if aspect in old and new.get(aspect, "gone") != old[aspect]:
            yield f"{aspect} was {old[aspect]!r}, is {new.get(aspect, 'gone')!r}"
    if new.get("required") and not old.get("required"):
        yield "is now required"


def breaks(recorded, present):
    """A line for each way in which a program written against `recorded` could fail or change with `present`."""
    found = []
    for name, old in recorded.items():
        problems = entry_breaks(old, present[name]) if name in present else ["is gone"]
        found += [f"{name}: {problem}" for problem in problems]
    for name, new in present.items():
        # A new command or section may require what it likes, as no earlier program uses it.
        if name not in recorded and new.get("required") and name.rpartition(" ")[0] in recorded:
            found.append(f"{name}: is new and required")
    return found

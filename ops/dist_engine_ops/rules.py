"""Gradient rules. The names of a rule's parameters declare what it needs from the forward call."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dist_engine_ops.arrays import Array, Shape


@dataclass(slots=True)
class Call:
    """What is kept of one forward call. Values that no rule declared are None."""

    inputs: list[Any]
    outputs: list[Any]
    input_shapes: list[Shape | None]
    attributes: Mapping[str, Any]


class Signature:
    """An operator's names: positional parameters are inputs, keyword-only ones are attributes."""

    def __init__(self, kernel: Callable[..., Any], extras: Sequence[str]) -> None:
        self.inputs: dict[str, int | slice] = {}
        self.input_defaults: tuple[Any, ...] = ()
        self.attributes: dict[str, Any] = {}
        self.outputs = {name: position for position, name in enumerate(("output", *extras))}
        for position, (name, parameter) in enumerate(inspect.signature(kernel).parameters.items()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                self.attributes[name] = parameter.default
            elif parameter.kind is parameter.VAR_POSITIONAL:
                self.inputs[name] = slice(position, None)
            else:
                self.inputs[name] = position
                self.input_defaults += (parameter.default,)

    def positions(self, names: Sequence[str], count: int) -> list[int]:
        """Where the named inputs stand in a call that has `count` inputs."""
        places = [self.inputs[name] for name in names]
        return [index for place in places for index in (range(count)[place] if isinstance(place, slice) else [place])]


class Rule:
    """Computes the gradients of the inputs named in `targets`.

    After `grad`, the function may take any input, `NAME_shape` of any input, `output`, any extra output and any
    attribute. A last parameter `out` receives a buffer to write a single target's gradient into, or None.
    """

    def __init__(self, function: Callable[..., Any], targets: Sequence[str], signature: Signature) -> None:
        if unknown := [name for name in targets if name not in signature.inputs]:
            raise ValueError(f"{function.__name__}: {unknown[0]!r} is none of the inputs {list(signature.inputs)}")
        names = list(inspect.signature(function).parameters)[1:]
        self.function, self.targets = function, targets
        self.takes_buffer = names[-1:] == ["out"]
        self.returns_one = len(targets) == 1 and isinstance(signature.inputs[targets[0]], int)
        self.inputs = [name for name in names if name in signature.inputs]
        self.outputs = [signature.outputs[name] for name in names if name in signature.outputs]
        self._readers = [self._reader(name, signature) for name in names[: len(names) - self.takes_buffer]]

    def _reader(self, name: str, signature: Signature) -> Callable[[Call], Any]:
        if name in signature.inputs:
            place = signature.inputs[name]
            return lambda call: call.inputs[place]
        if name in signature.outputs:
            position = signature.outputs[name]
            return lambda call: call.outputs[position]
        if name in signature.attributes:
            default = signature.attributes[name]
            return lambda call: call.attributes.get(name, default)
        if name.removesuffix("_shape") in signature.inputs:
            place = signature.inputs[name.removesuffix("_shape")]
            return lambda call: call.input_shapes[place]
        raise ValueError(f"{self.function.__name__}: {name!r} names no input, input shape, output or attribute")

    def __call__(self, grad: Any, call: Call, buffer: Array | None = None) -> Sequence[Any]:
        arguments = [read(call) for read in self._readers]
        if self.takes_buffer:
            arguments.append(buffer)
        result = self.function(grad, *arguments)
        return (result,) if self.returns_one else result


class Plan:
    """The rules to run, and so the values to keep, when the inputs flagged in `needs` want gradients."""

    def __init__(
        self, signature: Signature, rules: Sequence[Rule], fast_rules: Sequence[Rule], needs: tuple[bool, ...]
    ) -> None:
        def wanted(candidates: Sequence[Rule]) -> list[tuple[Rule, list[int]]]:
            placed = [(rule, signature.positions(rule.targets, len(needs))) for rule in candidates]
            return [(rule, positions) for rule, positions in placed if any(needs[index] for index in positions)]

        self.traced, fast = wanted(rules), wanted(fast_rules)
        covered = {index for _, positions in fast for index in positions}
        self.fast = fast + [entry for entry in self.traced if not covered.issuperset(entry[1])]
        every_rule = [rule for rule, _ in self.traced + fast]
        self.kept_inputs = sorted({i for rule in every_rule for i in signature.positions(rule.inputs, len(needs))})
        self.kept_outputs = sorted({position for rule in every_rule for position in rule.outputs})
        ruled = {index for _, positions in self.traced for index in positions}
        self.without_rule = [index for index, needed in enumerate(needs) if needed and index not in ruled]

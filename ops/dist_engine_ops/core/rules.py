"""Gradient rules. The names of a rule's parameters declare what it needs from the forward call."""

import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

Place = int | slice  # Where an input stands in a call. A slice is for a *variadic one.
GRAD = ""  # The key of the incoming gradient among the saved values. No parameter can have this name.


class Signature:
    """An operator's names: positional parameters are inputs, keyword-only ones are attributes."""

    def __init__(self, kernel: Callable[..., Any], extras: Sequence[str]) -> None:
        self.inputs: dict[str, Place] = {}
        self.input_defaults: tuple[Any, ...] = ()
        self.attributes: dict[str, Any] = {}
        for position, (name, parameter) in enumerate(inspect.signature(kernel).parameters.items()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                self.attributes[name] = parameter.default
            elif parameter.kind is parameter.VAR_POSITIONAL:
                self.inputs[name] = slice(position, None)
            else:
                self.inputs[name] = position
                self.input_defaults += (parameter.default,)
        shapes = {f"{name}_shape": place for name, place in self.inputs.items()}
        self.shapes = {name: place for name, place in shapes.items() if name not in self.inputs | self.attributes}
        self.outputs = {name: at for at, name in enumerate(("output", *extras)) if name not in self.inputs}

    def positions(self, names: Sequence[str], count: int) -> list[int]:
        """Where the named inputs stand in a call that has `count` inputs."""
        places = [self.inputs[name] for name in names]
        return [index for place in places for index in (range(count)[place] if isinstance(place, slice) else [place])]


class Rule:
    """Computes the gradients of the inputs named in `targets`.

    After `grad`, the function may take any input, `NAME_shape` of any input, `output`, any extra output and any
    attribute. `needs` says of each input whether it wants a gradient; a rule may give None for the others. A last
    parameter `out` receives a buffer to write a single target's gradient into, or None.
    """

    def __init__(self, function: Callable[..., Any], targets: Sequence[str], signature: Signature) -> None:
        if unknown := [name for name in targets if name not in signature.inputs]:
            raise ValueError(f"{function.__name__}: {unknown[0]!r} is none of the inputs {list(signature.inputs)}")
        names = list(inspect.signature(function).parameters)[1:]
        self.function, self.targets = function, targets
        self.takes_buffer = names[-1:] == ["out"]
        self.returns_one = len(targets) == 1 and isinstance(signature.inputs[targets[0]], int)
        self.names = names[: len(names) - self.takes_buffer]
        known = {*signature.inputs, *signature.outputs, *signature.attributes, *signature.shapes, "needs"}
        if unknown := [name for name in self.names if name not in known]:
            raise ValueError(f"{function.__name__}: {unknown[0]!r} names no input, input shape, output or attribute")
        # Picks the arguments from a dict of saved values. With one name, itemgetter would return no tuple.
        self.arguments = itemgetter(GRAD, *self.names) if self.names else lambda saved: (saved[GRAD],)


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
        names = {name for rule, _ in self.traced + fast for name in rule.names}
        self.inputs = [(name, place) for name, place in signature.inputs.items() if name in names]
        self.shapes = [(name, place) for name, place in signature.shapes.items() if name in names]
        self.outputs = [(name, position) for name, position in signature.outputs.items() if name in names]
        self.kept_inputs = signature.positions([name for name, _ in self.inputs], len(needs))
        ruled = {index for _, positions in self.traced for index in positions}
        self.without_rule = [index for index, needed in enumerate(needs) if needed and index not in ruled]

"""The base class of models and their parts."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from dist_engine.imperative.core import aliases
from dist_engine.imperative.core.dtypes import DTypeLike, as_dtype, default_float, require_real_parameter
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.hooks import HookHandle, Hooks
from dist_engine.imperative.core.place import as_place, moved
from dist_engine.imperative.core.variable import update_settings
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.forward_hooks import WithKeywords, add_hook, call_with_hooks
from dist_engine.nn.initializer import Initializer
from dist_engine.nn.members import Members
from dist_engine.nn.parameter import ParamAttr, Parameter, new_parameter, snake_case, unique_name
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import copy_of

# It advances whenever any layer gains or loses a tensor or a sublayer. Whoever has listed those then looks again.
STRUCTURE = Version()


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def replace_arrays(tensors: list[VarBase], change: Callable[[Any], Any], action: str) -> None:
    if any(tensor.slot for tensor in tensors):
        raise RuntimeError(
            f"{action} before giving it to an optimizer, DataParallel or fit(). Later, use a copy.deepcopy of it"
        )
    for tensor in tensors:
        tensor.base = None  # A view's link would keep the larger tensor alive.
    changed: set[int] = set()
    for tensor in sorted(tensors, key=lambda each: -each.size):  # A whole comes before its parts, which follow it.
        if id(tensor) not in changed:
            changed.update(map(id, replace_array(tensor, change(tensor.array), action)))
        tensor.clear_gradient()


def replace_array(tensor: VarBase, array: Array, action: str) -> list[Any]:
    """Returns the aliases that have followed it."""
    found = aliases.aliases_in(tensor.array, tensor.version, tensor)
    followers = [alias for alias, layout in found if layout is not None]
    if len(followers) < len(found):
        warn_user(f"to {action} gives {tensor.name}{tensor.shape} new memory, which ends its tie to another tensor")
    if followers:
        array = copy_of(array, "C")
        aliases.follow(tensor.version, tensor.array, array)
    tensor.array = array
    tensor.version.bump(f"a call to {action}")
    return followers


def parameters_in(value: Any) -> list[Parameter]:
    return value.parameters() if isinstance(value, Layer) else [value] if isinstance(value, Parameter) else []


class Layer:
    """Parameters and sublayers are plain attributes, found in the order in which they were first assigned."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Set here, so that a subclass works whether or not it calls super().__init__().
        layer = super().__new__(cls)
        vars(layer).update(training=True, _dtype=default_float(), _buffers={}, _pre_hooks=Hooks(), _post_hooks=Hooks())
        return layer

    training: bool
    _buffers: dict[str, bool]  # Whether each is saved.
    _pre_hooks: Hooks
    _post_hooks: Hooks
    _full_name = ""  # Such as "linear_0". It leads the names of the parameters that this layer makes.

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = None) -> None:
        self._dtype = as_dtype(dtype or default_float())
        self._full_name = unique_name(name_scope or snake_case(type(self).__name__))

    def full_name(self) -> str:
        self._full_name = self._full_name or unique_name(snake_case(type(self).__name__))
        return self._full_name

    @property
    def _sub_layers(self) -> Members:
        """PaddlePaddle's name for the children. Published models read and write it."""
        return Members(self, lambda: dict(self.named_children()))

    @property
    def _parameters(self) -> Members:
        return Members(self, self._own_parameters)

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        if isinstance(value, VarBase | Layer) or isinstance(held, VarBase | Layer):
            STRUCTURE.count += 1
        if value is not None:
            self._check_assignment(name, held, value)
        if value is not held:
            self._note_replacement(name, held, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        STRUCTURE.count += 1

    def _note_replacement(self, name: str, held: Any, value: Any) -> None:
        """For an optimizer that goes on holding the parameters that leave, and so lacks those that come."""
        if not isinstance(held, Parameter | Layer):
            return
        coming = [parameter.gradient_accumulator() for parameter in parameters_in(value) if parameter.trainable]
        for accumulator in coming:
            accumulator.replacement = None
        for accumulator in (parameter.gradient_accumulator() for parameter in parameters_in(held)):
            if accumulator.has_optimizer:
                accumulator.replacement = f"{type(self).__name__}.{name}", WeakSet(coming)
        update_settings.bump("replacement")

    def _check_assignment(self, name: str, held: Any, value: Any) -> None:
        """State must not leave the model unnoticed. What may be meant, such as a weight made of others, only warns."""
        if isinstance(held, Parameter) and not isinstance(value, Parameter):
            role, may_be_meant = "parameter", isinstance(value, VarBase) and not value.stop_gradient
            advice = f"Change its values with {name}.set_value(...), or `del` it first."
        elif isinstance(held, Layer) and not isinstance(value, Layer) and held.state_dict():
            role, may_be_meant = "sublayer", callable(value)
            advice = "Assign a Layer, or `del` it first."
        elif isinstance(held, VarBase) and name in self._buffers and not isinstance(value, VarBase):
            role, may_be_meant = "buffer", False
            advice = "Assign a tensor, or `del` it first."
        else:
            return
        kind = "plain tensor" if isinstance(value, VarBase) else type(value).__name__
        message = (
            f"{type(self).__name__}.{name} is a {role}, and a {kind} in its place would take it out of training and "
            f"out of state_dict. {advice}"
        )
        if not may_be_meant:
            raise TypeError(message)
        warn_user(message)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if not self._pre_hooks and not self._post_hooks:
            return self.forward(*inputs, **keywords)
        return call_with_hooks(self, self._pre_hooks, self._post_hooks, inputs, keywords)

    def __only_runs__(self, forward: Callable[..., Any]) -> bool:
        """Whether a call of this layer is a call of that method, and nothing else."""
        is_own = getattr(self.forward, "__func__", None) is forward and type(self).__call__ is Layer.__call__
        return is_own and not self._pre_hooks and not self._post_hooks

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs)` may return new inputs."""
        return add_hook(self._pre_hooks, WithKeywords(hook) if with_kwargs else hook, prepend)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs, output)` may return a new output."""
        return add_hook(self._post_hooks, WithKeywords(hook) if with_kwargs else hook, prepend)

    def create_parameter(
        self,
        shape: Any,
        attr: ParamAttr | Initializer | str | bool | None = None,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Parameter:
        return new_parameter(self.full_name(), shape, dtype or self._dtype, attr, is_bias, default_initializer)

    def add_parameter(self, name: str, parameter: Parameter) -> Parameter:
        if parameter is not None and not isinstance(parameter, Parameter):
            raise TypeError(f"parameter {name!r} must come from create_parameter, not be a {type(parameter).__name__}")
        setattr(self, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: "Layer") -> "Layer":
        if sublayer is not None and not isinstance(sublayer, Layer):
            raise TypeError(f"sublayer {name!r} must be a Layer, not {type(sublayer).__name__}")
        setattr(self, name, sublayer)
        return sublayer

    def register_buffer(self, name: str, tensor: VarBase | None, persistable: bool = True) -> None:
        """State that is not trained. It is in `state_dict` if `persistable`."""
        if tensor is not None and not isinstance(tensor, VarBase):
            raise TypeError(f"buffer {name!r} must be a tensor, not {type(tensor).__name__}")
        setattr(self, name, tensor)
        self._buffers[name] = persistable
        if tensor is not None:
            tensor.persistable = persistable

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        return iter([item for item in vars(self).items() if isinstance(item[1], Layer)])

    def children(self) -> Iterator["Layer"]:
        return map(itemgetter(1), self.named_children())

    def named_sublayers(self, prefix: str = "", include_self: bool = False) -> Iterator[tuple[str, "Layer"]]:
        """Depth first. A layer that is used twice comes once."""
        seen: set[int] = set()
        stack: list[tuple[str, Layer]] = [(prefix, self)]
        while stack:
            name, layer = stack.pop()
            if id(layer) in seen:
                continue
            seen.add(id(layer))
            if include_self or layer is not self:
                yield name, layer
            stack += reversed([(layer._child_path(name, key), child) for key, child in layer.named_children()])

    def _child_path(self, prefix: str, name: str) -> str:
        """A wrapper overrides this to keep its own name out of the keys."""
        return joined(prefix, name)

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def _own_parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Parameter)}

    def _own_buffers(self) -> dict[str, VarBase]:
        return {name: value for name in self._buffers if isinstance(value := getattr(self, name, None), VarBase)}

    def _named(self, prefix: str, deep: bool, own: Callable[["Layer"], Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
        seen: set[int] = set()
        for path, layer in self.named_sublayers(prefix, include_self=True) if deep else [(prefix, self)]:
            for name, tensor in own(layer).items():
                if id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield joined(path, name), tensor

    def named_parameters(self, prefix: str = "", include_sublayers: bool = True) -> Iterator[tuple[str, Parameter]]:
        """A tied parameter comes once, under its first name."""
        return self._named(prefix, include_sublayers, Layer._own_parameters)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    def named_buffers(self, prefix: str = "", include_sublayers: bool = True) -> Iterator[tuple[str, VarBase]]:
        return self._named(prefix, include_sublayers, Layer._own_buffers)

    def buffers(self, include_sublayers: bool = True) -> list[VarBase]:
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def state_dict(self) -> dict[str, VarBase]:
        """The parameters and persistable buffers themselves, not copies. A tied one is there under each name."""
        state: dict[str, VarBase] = dict(self._own_parameters())
        state |= {name: buffer for name, buffer in self._own_buffers().items() if self._buffers[name]}
        for name, child in self.named_children():
            state |= {joined(self._child_path("", name), key): value for key, value in child.state_dict().items()}
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Returns the missing and the unexpected keys. A value that does not fit raises, and nothing is changed."""
        own = self.state_dict()
        if not use_structured_name:
            own = {tensor.name: tensor for tensor in own.values()}
        # Tensors are copied here, as they may be this layer's own under other names.
        given = {name: np.asarray(state_dict[name]) for name in own if name in state_dict}
        for name, value in given.items():
            if list(value.shape) != own[name].shape:
                raise ValueError(f"{name} has shape {own[name].shape}, not {list(value.shape)}")
            if not np.can_cast(value.dtype, own[name].dtype, "same_kind"):
                raise TypeError(f"{name} holds {own[name].dtype}, not {value.dtype}")
        for name, value in given.items():
            own[name].set_value(value)
        if missing := [name for name in own if name not in state_dict]:
            warn_user(f"the state dict has no value for {', '.join(missing)}")
        return missing, [name for name in state_dict if name not in own]

    set_dict = load_dict = set_state_dict

    def apply(self, fn: Callable[["Layer"], Any]) -> Self:
        """Call `fn` on each sublayer, children before their parent, and last on this layer."""
        for child in dict.fromkeys(self.children()):
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        return self.apply(lambda layer: setattr(layer, "training", bool(mode)))

    def eval(self) -> Self:
        return self.apply(lambda layer: setattr(layer, "training", False))

    def clear_gradients(self, set_to_zero: bool = False) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def to(self, device: Any = None, dtype: DTypeLike = None, blocking: bool = True) -> Self:
        """Move or convert the parameters and buffers. Do it before making an optimizer or a DataParallel."""
        if isinstance(device, np.dtype | type) or str(device).startswith("float"):
            return self.astype(device).to(None, dtype)
        if device is not None:
            place = as_place(device)
            tensors = [tensor for tensor in (*self.parameters(), *self.buffers()) if tensor.place != place]
            replace_arrays(tensors, lambda array: moved(array, place), "move a layer")
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the floating-point state. Do it before making an optimizer or a DataParallel."""
        require_real_parameter(wanted := as_dtype(dtype))
        tensors = [t for t in (*self.parameters(), *self.buffers()) if t.dtype.kind == "f" and t.dtype != wanted]
        replace_arrays(tensors, lambda array: array.astype(wanted), "convert a layer's dtype")
        return self.apply(lambda layer: setattr(layer, "_dtype", wanted))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={parameter.shape}" for name, parameter in self._own_parameters().items())

    def __repr__(self) -> str:
        children = "".join(f"({name}): {child!r}\n" for name, child in self.named_children())
        return f"{type(self).__name__}({self.extra_repr()}{children and chr(10)}{textwrap.indent(children, '  ')})"

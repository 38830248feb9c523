"""Other spellings of public calls. Those in `keywords` work, and those in `foreign_names` get advice."""

import dis
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from dist_engine.imperative.core import foreign_names, keywords
from dist_engine.imperative.core.errors import user_frame, user_line, warn_user

Value = TypeVar("Value")


def by_name(table: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for names, value in table.items() for name in names.split()}


def sentence(advice: str, name: str) -> str:
    return f"Write {advice.format(name=name)}."


KEYWORDS = by_name(foreign_names.KEYWORDS)
CALLS = {kind: by_name(table) for kind, table in foreign_names.CALLS.items()}
WITH_ADVICE = {parameter for parameter, _ in KEYWORDS.values()} - {"self"}
WITH_ALIASES = {"sublayer", "sublayers", "persistable", "include_sublayers", "label"}  # In layers' methods.

_modules: dict[str, ModuleType] = {}
_classes: set[type] = set()
_advised: dict[Callable[..., Any], Callable[..., Any]] = {}


def advise(module: ModuleType, named: bool = False) -> None:
    """Add the aliases and the advice to a public module, and to its functions and classes.

    With `named` they take `name`, which labels an operation in PaddlePaddle's static graphs and does nothing elsewhere.
    """
    _modules[module.__name__] = module
    for name in module.__all__:
        if inspect.isclass(member := vars(module).get(name)):
            for kind in member.__mro__:
                if kind.__module__.startswith("dist_engine."):
                    advise_class(kind, named)
        elif inspect.isfunction(member) and (named or has_advice(member)):
            setattr(module, name, advised(member, module.__name__, name, [name], named))
    own_lookup = vars(module).get("__getattr__")

    def lookup(name: str) -> Any:
        if advice := advice_in(module, name):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}. {advice}")
        if own_lookup is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return own_lookup(name)

    vars(module)["__getattr__"] = lookup


def advice_in(module: ModuleType, name: str) -> str | None:
    other_case = {each.lower(): each for each in module.__all__ if each[0].isupper() and each != name}
    advice = by_name(foreign_names.MISSING.get(module.__name__, {})).get(name)
    advice = advice or (other_case.get(name.lower()) if name[:1].isupper() else None)
    return advice and sentence(advice, name)


class ImportAdvice:
    """The last of `sys.meta_path`, so it is asked only when an import is about to fail."""

    @staticmethod
    def find_spec(path: str, *_: Any) -> None:
        parent, _dot, name = path.rpartition(".")
        if parent in _modules and (advice := advice_in(_modules[parent], name)):
            raise ModuleNotFoundError(f"{parent} has no {name!r}. {advice}")


class TensorModule(ModuleType):
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("dist_engine.tensor is a module. Write to_tensor(data, dtype, stop_gradient=...).")


def advise_class(kind: type, named: bool) -> None:
    if kind in _classes:
        return
    _classes.add(kind)
    is_tensor = kind.__name__ == "VarBase"
    for name, member in list(vars(kind).items()):
        if not inspect.isfunction(member):
            continue
        path = f"{kind.__qualname__}.{name}"
        if name == "__init__" and kind.__name__ not in ("VarBase", "Layer"):
            family = [base.__name__ for base in kind.__mro__]
            setattr(kind, name, advised(member, kind.__module__, path, family, named))
        elif not name.startswith("_") and (has_advice(member) or (is_tensor and is_tensor_function(member))):
            setattr(kind, name, advised(member, kind.__module__, path, [name], is_tensor))
    for table, stand_in in ((foreign_names.MISSING, MissingAttribute), (foreign_names.WITHOUT_EFFECT, DeadAttribute)):
        for name, advice in by_name(table.get(kind.__name__, {})).items():
            if name not in vars(kind):
                setattr(kind, name, stand_in(kind, name, sentence(advice, name)))


class MissingAttribute:
    """It stands in a class, where `__getattr__` would slow every lookup. Users may still define the name."""

    def __init__(self, owner: type, name: str, advice: str) -> None:
        self.owner, self.name, self.advice = owner, name, advice

    def __get__(self, instance: Any, kind: type) -> Any:
        with suppress(AttributeError):  # A later base class may have it.
            return getattr(super(self.owner, kind if instance is None else instance), self.name)
        raise AttributeError(f"{kind.__name__!r} object has no attribute {self.name!r}. {self.advice}")


class DeadAttribute(MissingAttribute):
    """Only an object's own methods may introduce it, as they may also act on it."""

    def __get__(self, instance: Any, kind: type) -> Any:
        if instance is not None and self.name in vars(instance):
            return vars(instance)[self.name]
        return super().__get__(instance, kind)

    def __set__(self, instance: Any, value: Any) -> None:
        if not hasattr(instance, self.name) and user_frame().f_locals.get("self") is not instance:
            raise AttributeError(f"setting {self.name!r} on a {type(instance).__name__} has no effect. {self.advice}")
        vars(instance)[self.name] = value

    def __delete__(self, instance: Any) -> None:
        self.__get__(instance, type(instance))
        del vars(instance)[self.name]


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    code = inspect.unwrap(function).__code__  # inspect.signature would add to the time that an import takes.
    return tuple(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def is_tensor_function(method: Callable[..., Any]) -> bool:
    """The class's own methods are left bare, as the engine calls them in every step."""
    return not method.__qualname__.startswith("VarBase.")


def has_advice(function: Callable[..., Any]) -> bool:
    return function.__name__ in CALLS[TypeError] or not (WITH_ADVICE | WITH_ALIASES).isdisjoint(parameters_of(function))


def advised(function: Callable[..., Any], module: str, path: str, names: list[str], named: bool) -> Callable[..., Any]:
    """`function`, with aliases and advice. Pickle finds it at `path` in `module`. `names` are its keys in CALLS."""
    if function in _advised:
        return _advised[function]
    parameters = frozenset(parameters_of(function))
    drops_name = named and "name" not in parameters
    bare = inspect.unwrap(function)
    has_surplus = drops_name and not bare.__code__.co_flags & inspect.CO_VARARGS
    count_with_name = bare.__code__.co_argcount + 1 if has_surplus else -1

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not parameters.issuperset(kwargs):
            kwargs = keywords.translated(kwargs, parameters, names)
            if drops_name:
                kwargs.pop("name", None)
        if len(args) == count_with_name and keywords.is_name(args[-1], bare):
            args = args[:-1]
        try:
            return function(*args, **kwargs)
        except (IndexError, TypeError, ValueError) as error:
            if named and bare.__name__ != "__init__":
                add_subject(error, bare.__name__)
            if type(error) in CALLS:
                add_advice(error, function, kwargs, names)
            raise

    call.__module__ = module
    call.__qualname__ = path
    _advised[function] = _advised[call] = call
    return call


def add_subject(error: Exception, name: str) -> None:
    """A function that is composed of others is named before the operator that has refused."""
    if type(error) in (IndexError, TypeError, ValueError) and not re.match(rf"\S*\b{name.rstrip('_')}_?\b", str(error)):
        error.args = (f"{name}: {error}",)


def add_advice(error: Exception, function: Callable[..., Any], given: Mapping[str, Any], names: list[str]) -> None:
    parameters = parameters_of(function)
    foreign = [(name, *KEYWORDS[name]) for name in given if name in KEYWORDS and name not in parameters]
    sentences = [sentence(advice, name) for name, needed, advice in foreign if needed in parameters]
    if "unexpected keyword" in str(error):
        names = [name for name in names if name in foreign_names.OTHER_MEANING]
    sentences += [sentence(CALLS[type(error)][name], name) for name in names if name in CALLS[type(error)]]
    if not sentences and f"{function.__qualname__}()" in str(error):
        sentences = [f"It takes {', '.join(name for name in parameters if name != 'self') or 'no arguments'}."]
    if new := [each for each in dict.fromkeys(sentences) if each not in str(error)]:
        error.args = (" ".join([f"{str(error).rstrip('.')}.", *new]),)


def pair_advice(name: str) -> str:
    values = {"max": "x.amax(axis)", "min": "x.amin(axis)"}.get(name, "x.sort(axis)")
    return (
        f"{name} returns values only, where PyTorch's returns values and indices, so this takes rows of the values. "
        f"Write {values} for values and x.arg{name}(axis) for indices. If rows are meant, unbind() the result."
    )


def user_instructions() -> list[tuple[str, int]]:
    """The bytecode that the user's code is running, and the one after it."""
    frame = user_frame()
    code = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 32]
    found = [(dis.opname[operation], argument) for operation, argument in zip(code[::2], code[1::2], strict=True)]
    return [each for each in found if each[0] not in ("CACHE", "EXTENDED_ARG")][:2]


def check_unpacking(name: str, rows: int) -> None:
    """For `values, indices = x.max(1)`, which runs when the result happens to have two rows."""
    if user_instructions()[0] != ("UNPACK_SEQUENCE", 2):
        return
    if rows != 2:
        raise ValueError(pair_advice(name))
    warn_user(pair_advice(name))


def check_augmented_assignment(is_trained: bool) -> None:
    """For `p -= step`. `self.buffer += x` is in order, as it stores the new tensor in the old one's place."""
    if is_trained or user_instructions()[-1][0].startswith(("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")):
        warn_user(
            "-= and its like make a new tensor, and leave this parameter, buffer or gradient as it was. To change it, "
            "write p.subtract_(y), p.add_(y) or p.multiply_(y). For a new tensor, write p = p - y."
        )


def check_indexing(name: str, line: str, index: Any) -> None:
    """For `x.max(1)[1]`."""
    if type(index) is int and index in (0, 1) and line == user_line():
        warn_user(pair_advice(name))

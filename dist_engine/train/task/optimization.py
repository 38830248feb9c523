"""The optimizer that a config describes."""

from collections.abc import Callable
from typing import Any

from dist_engine import nn
from dist_engine.optimizer import Optimizer
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.optimizers import OPTIMIZERS, SHARED_KEYS, GroupSection, OptimizerSection
from dist_engine.train.config.references import resolve
from dist_engine.train.config.validation import blaming, check_names, keyword_parameters
from dist_engine.train.task.fine_tuning import matching_parameters
from dist_engine.train.task.phases import PhasePlan

OWN_OPTIMIZER = "this must be a subclass of de.optimizer.Optimizer that takes learning_rate and parameters"


def build_optimizer(plan: PhasePlan, model: nn.Layer, document: Document) -> Optimizer:
    section, key = plan.optimizer, plan.keys["optimizer"]
    is_built_in = section.type in OPTIMIZERS
    build = OPTIMIZERS[section.type].build if is_built_in else resolve(section.type, document, (*key, "type"))
    named, takes_any = keyword_parameters(build)
    if not takes_any and not named.keys() >= {"learning_rate", "parameters"}:
        raise document.error((*key, "type"), OWN_OPTIMIZER)
    check_names(build, section.arguments, document, key)
    arguments = shared_arguments(build, section, document, key) | section.arguments
    parameters = dict(model.named_parameters())
    groups = [
        {"params": [parameters[name] for name in names], **group_settings(group, section)}
        for names, group in parameter_groups(plan, model, document)
    ]
    with blaming(document, key):
        built = build(
            learning_rate=section.lr, parameters=groups if section.groups else groups[0]["params"], **arguments
        )
    if not isinstance(built, Optimizer):
        raise document.error((*key, "type"), OWN_OPTIMIZER)
    return built


def shared_arguments(
    build: Callable[..., Any], section: OptimizerSection, document: Document, key: Key
) -> dict[str, Any]:
    """Each under the name that this constructor has for it."""
    named, takes_any = keyword_parameters(build)
    clip = None if section.clip_norm is None else nn.ClipGradByGlobalNorm(section.clip_norm)
    given: dict[str, Any] = {name: (getattr(section, name), spellings) for name, spellings in SHARED_KEYS.items()}
    given["clip_norm"] = clip, ("grad_clip",)
    arguments: dict[str, Any] = {}
    for name, (value, spellings) in given.items():
        if value is None:
            continue
        spelling = next((each for each in spellings if each in named), spellings[0])
        if spelling not in named and not takes_any:
            raise document.error((*key, name), f"the optimizer's constructor takes no {' or '.join(spellings)}")
        arguments |= {"beta1": value[0], "beta2": value[1]} if spelling == "beta1" else {spelling: value}
    return arguments


def parameter_groups(
    plan: PhasePlan, model: nn.Layer, document: Document
) -> list[tuple[list[str], GroupSection | None]]:
    """In the optimizer's order. A parameter belongs to the first group that names it, and those left come last."""
    left = dict.fromkeys(plan.parameters)
    claimed = set[str]()
    groups: list[tuple[list[str], GroupSection | None]] = []
    for index, group in enumerate(plan.optimizer.groups):
        key = (*plan.keys["optimizer"], "groups", index, "parameters")
        found = [name for name in matching_parameters(model, group.parameters, document, key) if name not in claimed]
        claimed.update(found)
        own = [name for name in found if name in left]
        is_shared_by_phases = len(plan.keys["optimizer"]) == 1  # Then a group may be meant for another phase.
        if not (found if is_shared_by_phases else own):
            raise document.error(key, "this names no parameter that the optimizer trains and no earlier group has")
        groups.append((own, group))
    groups.append(([name for name in left if name not in claimed], None))
    return [(names, group) for names, group in groups if names]


def group_settings(group: GroupSection | None, section: OptimizerSection) -> dict[str, float]:
    settings = {}
    if group is not None and group.lr is not None:
        settings["learning_rate"] = group.lr / section.lr  # A factor, so that the schedule moves all groups alike.
    if group is not None and group.weight_decay is not None:
        settings["weight_decay"] = group.weight_decay
    return settings

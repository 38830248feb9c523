"""Trees: values nested in lists, tuples and dicts."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

TreePath: TypeAlias = tuple[Any, ...]  # The keys and positions that lead from the root to a value.


def tree_map_with_path(
    function: Callable[..., Any],
    tree: Any,
    *others: Any,
    is_leaf: Callable[[Any], bool] | None = None,
    as_lists: bool = False,
    any_mapping: bool = False,
    path: TreePath = (),
) -> Any:
    """The same nesting, with `function(path, leaf, *other_leaves)` in place of each leaf.

    others: trees of the same shape.
    is_leaf: picks containers that are not to be entered.
    as_lists: tuples become lists.
    any_mapping: mappings that are not dicts are entered too, and become dicts.
    """
    is_container = isinstance(tree, list | tuple | dict) or (any_mapping and isinstance(tree, Mapping))
    if not is_container or (is_leaf is not None and is_leaf(tree)):
        return function(path, tree, *others)

    def mapped(key: Any, *branches: Any) -> Any:
        return tree_map_with_path(
            function, *branches, is_leaf=is_leaf, as_lists=as_lists, any_mapping=any_mapping, path=(*path, key)
        )

    if isinstance(tree, Mapping):
        return {key: mapped(key, item, *(other[key] for other in others)) for key, item in tree.items()}
    items = [mapped(position, *branches) for position, branches in enumerate(zip(tree, *others, strict=True))]
    return items if as_lists else getattr(tree, "_make", type(tree))(items)  # A named tuple has _make.


def tree_map(function: Callable[..., Any], tree: Any, *others: Any, **options: Any) -> Any:
    """`tree_map_with_path` for a function that takes no path."""
    return tree_map_with_path(lambda _, *leaves: function(*leaves), tree, *others, **options)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    tree_map(leaves.append, tree, as_lists=True)
    return leaves

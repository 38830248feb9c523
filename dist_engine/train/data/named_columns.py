"""The column of a table that a key of the config names, or else one of the names that are usual for it."""

from collections.abc import Sequence

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.train.data.table.files import TableFile, column_key

LABEL_NAMES = ("label", "class", "category", "target", "sentiment")


def column_index(table: TableFile, name: str) -> int:
    found = [index for index, each in enumerate(table.header) if column_key(each) == column_key(name)]
    if not found:
        raise table.no_column(name)
    if len(found) > 1:
        raise InputError(f"{table.path} has {len(found)} columns named {name!r}. Rename all but one.")
    return found[0]


def column_named(table: TableFile, key: str, given: str | None, usual: Sequence[str]) -> int:
    """`given` is the value of the config's `key`."""
    if given is not None:
        return column_index(table, given)
    keys = set(map(column_key, table.header))
    if not (names := [name for name in usual if column_key(name) in keys]):
        raise InputError(f"{table.no_column(usual[0])} Name the right one in data.{key}.")
    if len(names) > 1:
        table.notes.append(
            f"took {names[0]!r} of {table.path} for the {key}, and not {listed(names[1:])}. See data.{key}"
        )
    return column_index(table, names[0])

"""The attributes of some objects that have changed. The others are settings, which a user may edit before resuming."""

from collections.abc import Collection, Mapping
from typing import Any

from dist_engine.base.messages import listed
from dist_engine.imperative.attributes.descriptions import (
    DELETED,
    LOST,
    Describer,
    attributes_of,
    checksum,
    restored,
    set_attribute,
)
from dist_engine.imperative.serialization import split_state

KEPT_BYTES = 2**16  # A larger first value is known by its checksum alone.


def not_restored(names: list[str]) -> str:
    return (
        f"{listed(names)} changed during the run and was not saved. If training depends on that, the result will "
        "differ from an unbroken run's. Keep it in a buffer, or behind state_dict and set_state_dict."
    )


class ChangedAttributes:
    """Since this was made. An attribute's name is its owner's, a dot and its own."""

    def __init__(self, owners: Mapping[str, Any], skipped: Collection[str] = ()) -> None:
        self.owners, self._skipped = owners, skipped
        self._known = {f"({name})": part for name, part in self._saved_elsewhere().items()}
        first = self._described(learn=True)
        self._checksums = {name: checksum(each) for name, each in first.items()}
        sizes = {name: sum(array.nbytes for array in split_state(each)[0].values()) for name, each in first.items()}
        self.first = {name: each for name, each in first.items() if sizes[name] <= KEPT_BYTES}

    def _saved_elsewhere(self) -> Mapping[str, Any]:
        """What the attributes may refer to, and whose own state is no part of theirs."""
        return self.owners

    def _described(self, learn: bool = False) -> dict[str, Any]:
        describer = Describer(self._known, set(map(id, self._saved_elsewhere().values())))
        return {name: describer.describe(value, name if learn else None) for name, value in self._values().items()}

    def _values(self) -> dict[str, Any]:
        return {
            f"{path}.{name}".removeprefix("."): value
            for path, owner in self.owners.items()
            for name, value in attributes_of(owner).items()
            if name not in self._skipped
        }

    def _is_saved(self, name: str, description: Any) -> bool:
        return description is LOST or checksum(description) != self._checksums.get(name)

    def changes(self) -> dict[str, Any]:
        described = self._described()
        missing = (name.rpartition(".") for name in self._checksums if name not in described)
        deleted = ["".join(parts) for parts in missing if parts[2] not in attributes_of(self.owners[parts[0]])]
        changed = {name: each for name, each in described.items() if self._is_saved(name, each)}
        return changed | dict.fromkeys(deleted, DELETED)

    def restore(self, changes: Mapping[str, Any], undo_others: bool = False) -> list[str]:
        """Returns the names that could not be restored."""
        undone = {name: self.first[name] for name in self.changes() if name in self.first} if undo_others else {}
        lost = []
        for name, description in {**undone, **changes}.items():
            path, _, attribute = name.rpartition(".")
            if path in self.owners and isinstance(description, list) and description[0] == DELETED[0]:
                vars(self.owners[path]).pop(attribute, None)
            elif path in self.owners:
                try:
                    set_attribute(self.owners[path], attribute, restored(description, self._known))
                except KeyError:
                    lost.append(name)
        return lost

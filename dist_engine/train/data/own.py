"""Data from the user's own function."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dist_engine.train.config.document import Document
from dist_engine.train.config.validation import check_names
from dist_engine.train.data.arrays import checked_split, require_alike
from dist_engine.train.data.splits import Data, Split

EXPECTED = "{'train': (x, y)} with arrays x and y, and perhaps 'valid' likewise"


def own_data(function: Callable[..., Any], arguments: Mapping[str, Any], document: Document) -> Data:
    check_names(function, arguments, document, ("data",))
    returned, key = function(**arguments), ("data", "type")
    if not isinstance(returned, Mapping) or set(returned) - {"valid"} != {"train"}:
        raise document.error(key, f"the function must return {EXPECTED}")
    splits: dict[str, Split] = {}
    for name, pair in returned.items():
        try:
            splits[name] = checked_split(*map(np.asanyarray, pair))
        except (TypeError, ValueError) as error:
            raise document.error(key, f"the function must return {EXPECTED}; for {name!r}, {error}") from None
        require_alike(splits.get("train", splits[name]), splits[name], document, key)
    return Data(splits["train"], splits.get("valid"))

"""What a function's code refers to."""

import dis
import functools
from types import CodeType


@functools.cache
def global_names(code: CodeType) -> list[str]:
    """Those that it or a function inside it uses, each once."""
    own = [each.argval for each in dis.get_instructions(code) if each.opname.endswith("_GLOBAL")]
    nested = [name for each in code.co_consts if isinstance(each, CodeType) for name in global_names(each)]
    return list(dict.fromkeys(own + nested))

"""Types for constructor arguments. The trainer checks a config's values against them."""

from typing import Annotated

from annotated_types import Ge, Lt

Count = Annotated[int, Ge(1)]
Rate = Annotated[float, Ge(0), Lt(1)]

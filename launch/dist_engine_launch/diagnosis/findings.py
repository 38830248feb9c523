"""What a check of the doctor's says."""

import enum
from typing import NamedTuple


class Verdict(enum.StrEnum):
    OK = "ok"
    WARN = "warn"  # It costs speed or an optional way.
    FAIL = "FAIL"  # It keeps `train --workers N` from working.


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    text: str

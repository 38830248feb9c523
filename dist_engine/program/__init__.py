"""Recorded programs, the scopes that they run in, and work on other threads."""

from dist_engine.program.concurrency import go
from dist_engine.program.scope import Scope, current_scope, root_scope

__all__ = ["Scope", "current_scope", "go", "root_scope"]

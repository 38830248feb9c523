"""Recorded programs, the scopes that they run in, and work on other threads."""

from dist_engine.program.concurrency import go
from dist_engine.program.descriptions import Block, OpDesc, VarDesc
from dist_engine.program.executor import Executor
from dist_engine.program.formulas import Formula
from dist_engine.program.onnx import export_onnx
from dist_engine.program.program import Program, load
from dist_engine.program.recording import record
from dist_engine.program.scope import Scope, current_scope, root_scope

__all__ = [
    "Block",
    "Executor",
    "Formula",
    "OpDesc",
    "Program",
    "Scope",
    "VarDesc",
    "current_scope",
    "export_onnx",
    "go",
    "load",
    "record",
    "root_scope",
]

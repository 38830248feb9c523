"""What the passes over the data have found, so that a resume need not make them again."""

from pathlib import Path

from dist_engine.base.files import write_atomically
from dist_engine.base.reading import exists
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import Location
from dist_engine.imperative.serialization import encode, load
from dist_engine.imperative.varbase import VarBase
from dist_engine.train.data.scanning import Scans

SCANS = "scans.safetensors"


def write_scans(folder: Path, scans: Scans) -> None:
    if scans:
        write_atomically(folder / SCANS, encode(scans))


def read_scans(folder: Location) -> Scans:
    """Empty if the file is missing or damaged, as the data can be scanned again."""
    try:
        stored = load(folder / SCANS) if exists(folder / SCANS) else {}
    except (ValueError, OSError):
        return {}
    scans: Scans = tree_map(lambda leaf: leaf.array if isinstance(leaf, VarBase) else leaf, stored)
    return scans

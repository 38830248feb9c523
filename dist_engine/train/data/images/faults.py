"""Finding all images that cannot be read, to name them at once or to leave them out."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.images.files import BadImageError
from dist_engine.train.data.images.pictures import Pictures, PictureSplit
from dist_engine.train.data.images.survey import ImageFinding

Faults = dict[Path, str]  # The cause for each file.


def faults_of(pictures: Pictures, findings: list[ImageFinding], group: Communicator, decode: bool) -> Faults:
    """Those that a survey has found, and with `decode` those that show only then. Every rank calls it."""
    faults = {pictures.files[each.row]: each.fault for each in findings if each.fault}

    def own_faults() -> Faults:
        found = {}
        for file in pictures.files[group.rank :: group.size]:
            try:
                if file not in faults:
                    pictures.decoded(file)
            except BadImageError as error:
                found[file] = error.cause
        return found

    if decode:
        for share in group.all_gather_object(group.agreeing(own_faults)):
            faults |= share
    return faults


def fault_notes(faults: Faults, skip: bool) -> list[str]:
    """Raises InputError unless they are to be skipped."""
    if not faults:
        return []
    lines = "".join(f"\n  cannot read the image {file}: {faults[file]}" for file in sorted(faults))
    if not skip:
        raise InputError(f"{len(faults):,} bad image(s). Mend or delete them, or set data.skip_bad_images=true.{lines}")
    return [f"skipping {len(faults):,} bad image(s):{lines}"]


def without(split: PictureSplit, faults: Faults) -> PictureSplit:
    if not faults:
        return split
    rows = [row for row in split.all_rows() if split.x.files[row] not in faults]
    if not rows:
        raise InputError(f"no image is left of a split, as none can be read, such as {split.names()[0]}")
    return replace(split, rows=np.array(rows))

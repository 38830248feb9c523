"""`digits`: 1,797 handwritten digits of 8x8 pixels, shipped in this package. See CREDIT.md beside this file."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Fraction, setting
from dist_engine.train.data.holdout import Holdout
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import VALID_FRACTION, ClassOrRandom, UnitPixels, require_held_out
from dist_engine.train.data.splits import Data, Split

DARKEST = 16


class Digits(UnitPixels):
    valid_fraction: Fraction = setting(0.2, VALID_FRACTION)
    images: bool = setting(False, "Give samples of [1, 8, 8], in place of [64].")
    split: ClassOrRandom = None

    @model_validator(mode="after")
    def split_can_be_followed(self) -> Self:
        require_held_out(self.split, self.valid_fraction)
        return self

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        with np.load(Path(__file__).with_name("digits.npz")) as archive:
            pixels = archive["x"].astype(np.float32) / DARKEST
            everything = Split(pixels.reshape(-1, 1, 8, 8) if self.images else pixels, archive["y"])
        notes = list[str]()
        train, valid = Holdout(self.valid_fraction, revision, self.split).divide(everything, True, notes)
        return Data(train, valid, notes=notes)

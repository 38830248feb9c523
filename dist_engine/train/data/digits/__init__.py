"""`digits`: 1,797 handwritten digits of 8x8 pixels, shipped in this package. See CREDIT.md beside this file."""

from pathlib import Path

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Fraction, setting
from dist_engine.train.data.source import VALID_FRACTION, UnitPixels
from dist_engine.train.data.splits import Data, Split

DARKEST = 16


class Digits(UnitPixels):
    valid_fraction: Fraction = setting(0.2, VALID_FRACTION)
    images: bool = setting(False, "Give samples of [1, 8, 8], in place of [64].")

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with np.load(Path(__file__).with_name("digits.npz")) as archive:
            pixels = archive["x"].astype(np.float32) / DARKEST
            everything = Split(pixels.reshape(-1, 1, 8, 8) if self.images else pixels, archive["y"])
        return Data(*everything.divided(self.valid_fraction))

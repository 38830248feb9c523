"""`images`: a folder of image files for each class."""

import math
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.models.published import PixelScaling
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath, setting
from dist_engine.train.data.augmentation import Flip
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.holdout import Holdout
from dist_engine.train.data.images.faults import Faults, fault_notes, faults_of, without
from dist_engine.train.data.images.folders import by_class, folder_numbers, images_in
from dist_engine.train.data.images.pictures import Pictures, PictureSplit
from dist_engine.train.data.images.pixels import Tones
from dist_engine.train.data.images.survey import fitted_tones, survey, survey_notes
from dist_engine.train.data.labels import Spelling, class_names, merge_notes, untrained_notes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import TRAIN, VALID, ClassOrRandom, HeldOut, reading, require_held_out
from dist_engine.train.data.splits import Data, Split

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_DEVIATION = [0.229, 0.224, 0.225]
DECODED_AT_START = 20_000  # For each worker. Of a larger share, only the headers are read before step 1.
MAX_RESIZED_PIXELS = 4096 * 4096


def ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("should be [black, white], with black below white")
    return pair


def both_sides(size: int | tuple[int, int]) -> list[int]:
    return [size, size] if isinstance(size, int) else list(size)


def within_limit(size: int | tuple[int, int] | None) -> int | tuple[int, int] | None:
    if size is not None and math.prod(both_sides(size)) > MAX_RESIZED_PIXELS:
        raise ValueError(f"should give {MAX_RESIZED_PIXELS:,} pixels at most")
    return size


Sides = Annotated[Count | tuple[Count, Count] | None, AfterValidator(within_limit)]


class Images(HeldOut):
    train: FilePath = setting(..., TRAIN)
    valid: FilePath | None = setting(None, VALID)
    resize: Sides = setting(None, "A side, or [height, width], that each image is scaled to cover.")
    crop: Sides = setting(None, "The part of an image that the model sees: a side, or [height, width].")
    flip: Flip = False
    channels: Literal[1, 3] = setting(3, "3 for colour, 1 for greyscale.")
    pixel_range: Annotated[tuple[float, float], AfterValidator(ascending)] | None = setting(
        None, "The values of black and white in images of more than 8 bits."
    )
    skip_bad_images: bool = setting(False, "Leave out images that cannot be read, in place of refusing them.")
    split: ClassOrRandom = None

    @model_validator(mode="after")
    def split_can_be_followed(self) -> Self:
        require_held_out(self.split, self.valid_fraction)
        return self

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        return self.reload(document, scanner, Encoding(inputs=self.options(document), revision=revision))

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        """Classes and tones that `encoding` lacks are fitted."""
        group = scanner.group
        notes = list[str]()
        splits = group.agreeing(lambda: self.listed_splits(document, encoding, notes))
        surveys = {}
        faults: Faults = {}
        for key, split in splits.items():
            if encoding.revision != FIRST_REVISION:
                split.x.tones = asdict(Tones())  # Whether a file can be decoded does not depend on them.
            with reading(document, key):
                surveys[key] = survey(split.x.files, group)
                decode = self.skip_bad_images or len(split) <= DECODED_AT_START * group.size
                faults |= faults_of(split.x, surveys[key], group, decode)
        holdout = Holdout(self.valid_fraction or 0, encoding.revision, self.split)
        with reading(document, "train"):
            # Divided first, so that an image that goes bad moves no other between training and validation.
            train, valid = holdout.divide(splits["train"], True, notes, encoding.classes)
            valid = splits.get("valid", valid)
            notes += fault_notes(faults, self.skip_bad_images)
            train = replace(without(train, faults), is_of_a_run=True)
            valid = valid and replace(without(valid, faults), is_of_a_run=True)
        if encoding.revision != FIRST_REVISION:
            if "tones" not in encoding.inputs:
                rows = set(train.all_rows().tolist())
                in_training = [each for each in surveys["train"] if each.row in rows]
                tones, decisions = fitted_tones(in_training, len(train), self.pixel_range)
                encoding.inputs["tones"] = asdict(tones)
                notes += decisions
            findings = [each for found in surveys.values() for each in found]
            notes += survey_notes(findings, Tones(**encoding.inputs["tones"]))
        for split in splits.values():
            split.x.tones = encoding.inputs.get("tones")
        classes = encoding.classes or []
        (height, width) = encoding.inputs["crop"]
        count = sum(file not in faults for file in splits["train"].x.files)
        notes.append(f"{count:,} images of {height}x{width} in classes {listed(classes)}")
        notes += untrained_notes(train, classes)
        scaling = PixelScaling(encoding.inputs["mean"], encoding.inputs["deviation"])
        return Data(train, valid, encoding=encoding, notes=notes, pixel_scaling=scaling)

    def listed_splits(self, document: Document, encoding: Encoding, notes: list[str]) -> dict[str, PictureSplit]:
        """Sets the classes of `encoding`, if it has none."""
        with reading(document, "train"):
            files, labels = by_class(self.train, notes)
            spelling: Spelling = None if encoding.revision == FIRST_REVISION else "exact"
            classes = encoding.classes = encoding.classes or class_names(Counter(labels).items(), spelling)
            if len(classes) < 2:
                raise InputError(f"{self.train} must hold a folder for each class, and has only {listed(classes)}")
            splits = {"train": labelled_split(files, labels, encoding, notes)}
        if self.valid is not None:
            with reading(document, "valid"):
                splits["valid"] = labelled_split(*by_class(self.valid, notes), encoding, notes)
        return splits

    def options(self, document: Document) -> dict[str, Any]:
        """A pretrained model gets its pixels as it did on ImageNet."""
        pretrained = bool(document.values["model"].get("pretrained"))
        usual_resize, usual_crop = (236, 224) if pretrained else (64, 64)
        resize = both_sides(self.resize or self.crop or usual_resize)
        crop = both_sides(self.crop or self.resize or usual_crop)
        if crop[0] > resize[0] or crop[1] > resize[1]:
            raise document.error(("data", "crop"), f"a crop of {crop} does not fit into images resized to {resize}")
        mean, deviation = (IMAGENET_MEAN, IMAGENET_DEVIATION) if pretrained else ([0.0] * 3, [1.0] * 3)
        scaling = {"mean": mean[: self.channels], "deviation": deviation[: self.channels]}
        return {"resize": resize, "crop": crop, "flip": self.flip, **scaling}

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        if path.suffix.lower() in (".npy", ".npz"):
            return super().read(path, encoding, expected, labelled)
        notes = list[str]()
        if labelled:
            split = labelled_split(*by_class(path, notes), encoding, notes)
        else:
            files = images_in(path, notes) if path.is_dir() else [path]
            split = PictureSplit(Pictures(files, **encoding.inputs), np.zeros(len(files)), notes=notes)
        findings = survey(split.x.files)
        if split.x.tones is not None:
            tones = Tones(**split.x.tones)
            if self.pixel_range:
                tones.fix_range(self.pixel_range)
            split.x.tones = asdict(tones)
            notes += survey_notes(findings, tones)
        elif self.pixel_range:
            raise InputError("data.pixel_range does not apply to this run, which reads the upper 8 of 16 bits")
        decode = self.skip_bad_images or any(each.fault for each in findings)  # Else each is decoded only once.
        faults = faults_of(split.x, findings, Communicator.alone(), decode)
        notes += fault_notes(faults, self.skip_bad_images)
        return without(split, faults)


def labelled_split(files: list[Path], labels: list[str], encoding: Encoding, notes: list[str]) -> PictureSplit:
    classes = encoding.classes or []
    numbers = folder_numbers(sorted(set(labels)), encoding)
    for file, label in zip(files, labels, strict=True):
        if numbers[label] < 0:
            raise InputError(f"{file}: the class {label!r} is not in the training data that the run began with")
    named = [*numbers.items(), *((name, number) for number, name in enumerate(classes))]
    notes += merge_notes("class folders", named, advice="")
    y = np.array([numbers[label] for label in labels])
    return PictureSplit(Pictures(files, **encoding.inputs), y, notes=notes)

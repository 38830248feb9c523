"""`images`: a folder of image files for each class."""

import zlib
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.models.published import PixelScaling
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath, setting
from dist_engine.train.data.augmentation import Flip, flipped
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.images.files import SUFFIXES, is_hidden, visible_files
from dist_engine.train.data.images.pixels import Tones, decode
from dist_engine.train.data.images.survey import fitted_tones, survey, survey_notes
from dist_engine.train.data.labels import Spelling, class_names, class_numbers, merge_notes, untrained_notes
from dist_engine.train.data.source import TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Draw, Split
from dist_engine_ops.core.arrays import Array

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_DEVIATION = [0.229, 0.224, 0.225]
DECODED_AT_START = 20_000  # For each worker. Of a larger share, only the headers are read before step 1.


def ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("should be [black, white], with black below white")
    return pair


@dataclass
class Pictures:
    """Files that become floats a batch at a time. All fields but the first are stored with the run."""

    files: list[Path]
    resize: list[int]
    crop: list[int]
    flip: bool
    mean: list[float]  # For each channel, of pixels from 0 to 1.
    deviation: list[float]
    tones: dict[str, Any] | None = None  # The fields of a Tones. The first revision has none.

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, indices: Array) -> Array:
        return self.varied(indices, np.full((len(indices), 3), 0.5))

    def varied(self, indices: Array, chances: Array) -> Array:
        """A sample's first chance decides its flip, and the next two its crop. At 0.5 it is central and not flipped."""
        (height, width) = self.crop
        channels = len(self.mean)
        corners = (chances[:, 1:3] * (np.subtract(self.resize, self.crop) + 1)).astype(int)
        batch = np.empty((len(indices), channels, height, width), np.float32)
        for target, index, chance, (top, left) in zip(batch, indices, chances[:, 0], corners, strict=True):
            pixels = self.decoded(self.files[index])[:, top : top + height, left : left + width]
            target[...] = flipped(pixels, chance) if self.flip else pixels
        batch -= 255 * np.array(self.mean, np.float32)[:, None, None]
        batch /= 255 * np.array(self.deviation, np.float32)[:, None, None]
        return batch

    def decoded(self, file: Path) -> Array:
        tones = None if self.tones is None else Tones(**self.tones)
        return decode(file, (self.resize[0], self.resize[1]), len(self.mean), tones)

    def check(self, group: Communicator) -> None:
        if len(share := self.files[group.rank :: group.size]) <= DECODED_AT_START:
            for file in share:
                self.decoded(file)


class PictureSplit(Split):
    x: Pictures
    slow = True

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        rows = self.rows_of(indices)
        return self.x.varied(rows, draw.chances()), self.y[rows]

    def names(self) -> list[str]:
        return [str(file) for file in self.x.files]

    def fingerprint(self) -> int:
        """Of names and sizes: decoded pixels may change with the version of Pillow."""
        files = ((self.x.files[row], self.y[row]) for row in self.rows_of(np.arange(len(self))))
        return zlib.crc32(ascii([(file.name, file.stat().st_size, int(label)) for file, label in files]).encode())


class Images(HeldOut):
    train: FilePath = setting(..., TRAIN)
    resize: Count | tuple[Count, Count] | None = setting(
        None, "A side, or [height, width], that each image is scaled to cover."
    )
    crop: Count | tuple[Count, Count] | None = setting(
        None, "The part of an image that the model sees: a side, or [height, width]."
    )
    flip: Flip = False
    channels: Literal[1, 3] = setting(3, "3 for colour, 1 for greyscale.")
    pixel_range: Annotated[tuple[float, float], AfterValidator(ascending)] | None = setting(
        None, "The values of black and white in images of more than 8 bits."
    )

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        encoding = Encoding(inputs=self.options(document), revision=revision)
        notes = list[str]()
        splits = group.agreeing(lambda: self.listed_splits(document, encoding, notes))
        train, valid = splits["train"].divided(self.valid_fraction or 0)
        surveys = {}
        for key, split in splits.items():
            with reading(document, key):
                surveys[key] = survey(split.x.files, group)
        if revision != FIRST_REVISION:
            rows = set(train.rows_of(np.arange(len(train))).tolist())
            in_training = [each for each in surveys["train"] if each.row in rows]
            tones, decisions = fitted_tones(in_training, len(train), self.pixel_range)
            encoding.inputs["tones"] = asdict(tones)
            notes += decisions + survey_notes([each for found in surveys.values() for each in found], tones)
        for key, split in splits.items():
            split.x.tones = encoding.inputs.get("tones")
            with reading(document, key):
                split.x.check(group)  # Only the rank that finds a bad file raises; the caller tells the others.
        classes = encoding.classes or []
        (height, width) = encoding.inputs["crop"]
        notes.append(f"{len(splits['train']):,} images of {height}x{width} in classes {listed(classes)}")
        notes += untrained_notes(train, classes)
        scaling = PixelScaling(encoding.inputs["mean"], encoding.inputs["deviation"])
        return Data(train, splits.get("valid", valid), encoding=encoding, notes=notes, pixel_scaling=scaling)

    def listed_splits(self, document: Document, encoding: Encoding, notes: list[str]) -> dict[str, PictureSplit]:
        """Sets the classes of `encoding`."""
        with reading(document, "train"):
            files, labels = by_class(self.train, notes)
            spelling: Spelling = None if encoding.revision == FIRST_REVISION else "exact"
            classes = encoding.classes = class_names(Counter(labels).items(), spelling)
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
        resize = np.broadcast_to(self.resize or self.crop or usual_resize, 2).tolist()
        crop = np.broadcast_to(self.crop or self.resize or usual_crop, 2).tolist()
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
        if split.x.tones is not None:
            tones = Tones(**split.x.tones)
            if self.pixel_range:
                tones.fix_range(self.pixel_range)
            split.x.tones = asdict(tones)
            notes += survey_notes(survey(split.x.files), tones)
        elif self.pixel_range:
            raise InputError("data.pixel_range does not apply to this run, which reads the upper 8 of 16 bits")
        return split


def images_in(folder: Path, notes: list[str]) -> list[Path]:
    files = visible_files(folder)
    if not (images := [file for file in files if file.suffix.lower() in SUFFIXES]):
        raise InputError(f"{folder} holds no images. These are read: {' '.join(SUFFIXES)}")
    if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]:
        notes.append(f"left out of {folder}, as their names are not those of images: {listed(others, 3)}")
    return images


def by_class(root: Path, notes: list[str]) -> tuple[list[Path], list[str]]:
    """Every image, and the name of its class's folder."""
    try:
        entries = sorted(entry for entry in root.iterdir() if not is_hidden(entry.name))
    except OSError as error:
        raise InputError(f"{root} must be a folder with a folder for each class: {error.strerror}") from None
    if loose := [entry.name for entry in entries if entry.suffix.lower() in SUFFIXES and entry.is_file()]:
        raise InputError(f"{root} holds {listed(loose, 3)} outside any class's folder")
    found = [(file, entry.name) for entry in entries if entry.is_dir() for file in images_in(entry, notes)]
    if not found:
        raise InputError(f"{root} holds no images. It must have a folder of them for each class.")
    labels = [label for _, label in found]
    if {"train"} < {label.lower() for label in labels} <= {"train", "val", "valid", "validation", "test"}:
        raise InputError(
            f"{root} holds splits and not classes. Name the folder of one split, such as {root / 'train'}."
        )
    return [file for file, _ in found], labels


def labelled_split(files: list[Path], labels: list[str], encoding: Encoding, notes: list[str]) -> PictureSplit:
    classes = encoding.classes or []
    numbers = folder_numbers(sorted(set(labels)), encoding)
    for file, label in zip(files, labels, strict=True):
        if numbers[label] < 0:
            raise InputError(f"{file}: the class {label!r} is not in the training data")
    named = [*numbers.items(), *((name, number) for number, name in enumerate(classes))]
    notes += merge_notes("class folders", named, advice="")
    y = np.array([numbers[label] for label in labels])
    return PictureSplit(Pictures(files, **encoding.inputs), y, notes=notes)


def folder_numbers(folders: list[str], encoding: Encoding) -> dict[str, int]:
    """A folder may spell its class in another way only if no other folder or class could be meant."""
    classes = encoding.classes or []
    loose = class_numbers(folders, classes)
    if encoding.revision == FIRST_REVISION:
        return dict(zip(folders, loose, strict=True))
    numbers = dict(zip(folders, class_numbers(folders, classes, "exact"), strict=True))
    rivals = Counter([*loose, *class_numbers(classes, classes)])
    for folder, number in zip(folders, loose, strict=True):
        if numbers[folder] < 0 and rivals[number] == 2:  # The folder itself, and its class.
            numbers[folder] = number
    return numbers

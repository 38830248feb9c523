"""`images`: a folder of image files for each class, or a manifest that lists files and labels."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.urls import Location
from dist_engine.comm.communicator import Communicator
from dist_engine.models.published import PixelScaling
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, TextEncoding, setting
from dist_engine.train.data.augmentation import Flip
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.files import DataFiles, Files, described
from dist_engine.train.data.images.faults import Faults, fault_notes, faults_of, without
from dist_engine.train.data.images.folders import by_class, folder_numbers, images_in
from dist_engine.train.data.images.manifest import ImageManifest, image_folder, open_manifest
from dist_engine.train.data.images.pictures import Pictures, PictureSplit
from dist_engine.train.data.images.pixels import Tones
from dist_engine.train.data.images.survey import fitted_tones, survey, survey_notes
from dist_engine.train.data.labels import Spelling, class_names, class_numbers, merge_notes, untrained_notes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import TRAIN, SplitByColumn, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.split_columns import column_of_texts

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_DEVIATION = [0.229, 0.224, 0.225]
DECODED_AT_START = 20_000  # For each worker. Of a larger share, only the headers are read before step 1.
MAX_RESIZED_PIXELS = 4096 * 4096
MANIFEST_KEYS = ("image", "label", "encoding", "split_by")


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


class Images(SplitByColumn):
    train: DataFiles = setting(..., TRAIN)
    image: str | None = setting(None, "A manifest's column of paths, if it has none of the usual names.")
    label: str | None = setting(None, "A manifest's column of labels, if it has none of the usual names.")
    spelling: Spelling = None
    encoding: TextEncoding | None = setting(None, "The text encoding of a manifest, if it is not UTF-8.")
    resize: Sides = setting(None, "A side, or [height, width], that each image is scaled to cover.")
    crop: Sides = setting(None, "The part of an image that the model sees: a side, or [height, width].")
    flip: Flip = False
    channels: Literal[1, 3] = setting(3, "3 for colour, 1 for greyscale.")
    pixel_range: Annotated[tuple[float, float], AfterValidator(ascending)] | None = setting(
        None, "The values of black and white in images of more than 8 bits."
    )
    skip_bad_images: bool = setting(False, "Leave out images that cannot be read, in place of refusing them.")

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        return self.reload(document, scanner, Encoding(inputs=self.options(document), revision=revision))

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        """Classes and tones that `encoding` lacks are fitted."""
        group = scanner.group
        notes = list[str]()
        splits, parts = group.agreeing(lambda: self.listed_splits(document, encoding, notes))
        surveys = {}
        faults: Faults = {}
        for key, split in splits.items():
            if encoding.revision != FIRST_REVISION:
                split.x.tones = asdict(Tones())  # Whether a file can be decoded does not depend on them.
            with reading(document, key):
                surveys[key] = survey(split.x.files, group)
                decode = self.skip_bad_images or len(split) <= DECODED_AT_START * group.size
                faults |= faults_of(split.x, surveys[key], group, decode)
        train, valid = parts
        with reading(document, "train"):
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

    def listed_splits(
        self, document: Document, encoding: Encoding, notes: list[str]
    ) -> tuple[dict[str, PictureSplit], tuple[PictureSplit, PictureSplit | None]]:
        """The images that each key names, and then those for training and for validation."""
        with reading(document, "train"), self.manifest(self.train, notes) as manifest:
            unused = ("split_by",) if self.valid is not None and not image_folder(self.valid) else MANIFEST_KEYS
            if manifest is None and (keys := [key for key in unused if getattr(self, key) is not None]):
                raise InputError(f"data.{keys[0]} is for a manifest, and {self.train} is a folder of classes")
            splits = {"train": self.labelled(self.train, manifest, encoding, notes)}
            column = None
            if manifest is not None and self.split_by is not None:
                if (texts := manifest.column(self.split_by)) == manifest.labels():
                    raise InputError("data.split_by names the labels. To hold out some of each, set data.split: class")
                column = column_of_texts(self.split_by, texts, self.split, manifest.table.place, self.spelling)
            # Before any is read, so that an image that goes bad moves no other between training and validation.
            train, valid = self.holdout(encoding.revision, column).divide(
                splits["train"], True, notes, encoding.classes
            )
        if self.valid is not None:
            with reading(document, "valid"), self.manifest(self.valid, notes) as manifest:
                valid = splits["valid"] = self.labelled(self.valid, manifest, encoding, notes)
        return splits, (train, valid)

    @contextmanager
    def manifest(self, files: Files, notes: list[str]) -> Iterator[ImageManifest | None]:
        """None for a folder or an image."""
        if image_folder(files):
            yield None
            return
        with open_manifest(files, self.image, self.label, self.encoding or "utf-8") as manifest:
            manifest.require_files(self.skip_bad_images)
            yield manifest
            notes += dict.fromkeys(manifest.table.notes)

    def labelled(
        self, place: Files, manifest: ImageManifest | None, encoding: Encoding, notes: list[str]
    ) -> PictureSplit:
        """Sets the classes of `encoding`, if it has none."""
        files, labels = (manifest.files, manifest.labels()) if manifest else by_class(Path(str(place)), notes)
        if not encoding.classes:
            are_exact = manifest is None and encoding.revision != FIRST_REVISION
            classes = encoding.classes = class_names(Counter(labels).items(), "exact" if are_exact else self.spelling)
            if len(classes) < 2:
                needs = "list several classes" if manifest else "hold a folder for each class"
                raise InputError(f"{described(place)} must {needs}, and has only {listed(classes)}")
            if manifest and len(classes) > max(len(labels) / 2, 20):
                cause = f"has {len(classes):,} labels in {len(labels):,} rows, which are too many to learn as classes"
                raise InputError(f"{described(place)} {cause}")
        numbers = self.label_numbers(labels, encoding) if manifest else folder_numbers(sorted(set(labels)), encoding)
        y = np.array([numbers[label] for label in labels])
        if (y < 0).any():
            row = int((y < 0).argmax())
            cause = f"the class {labels[row]!r} is not in the training data that the run began with"
            raise InputError(f"{manifest.table.place(row) if manifest else files[row]}: {cause}")
        named = [*numbers.items(), *((name, number) for number, name in enumerate(encoding.classes))]
        notes += merge_notes("labels", named) if manifest else merge_notes("class folders", named, advice="")
        return PictureSplit(Pictures(files, **encoding.inputs), y, notes=notes)

    def label_numbers(self, labels: list[str], encoding: Encoding) -> dict[str, int]:
        """The exact spelling comes first, as classes from folders may differ in nothing but letter case."""
        texts = list(set(labels))
        exact, loose = (class_numbers(texts, encoding.classes or [], each) for each in ("exact", self.spelling))
        return {text: first if first >= 0 else second for text, first, second in zip(texts, exact, loose, strict=True)}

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

    def read(self, path: Location, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        if path.suffix.lower() in (".npy", ".npz"):
            return super().read(path, encoding, expected, labelled)
        return self.pictures(path, encoding, labelled)

    def columns(self, path: Location, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        with self.manifest(path, []) as manifest:
            if manifest is None:
                return super().columns(path, encoding, names)
            columns = {name: np.array(manifest.column(name), object) for name in names}
        rows = self.pictures(path, encoding, labelled=False).all_rows() if self.skip_bad_images else slice(None)
        return {name: list(column[rows]) for name, column in columns.items()}

    def pictures(self, place: Location, encoding: Encoding, labelled: bool) -> PictureSplit:
        notes = list[str]()
        with self.manifest(place, notes) as manifest:
            if labelled:
                split = self.labelled(place, manifest, encoding, notes)
            else:
                path = Path(place)
                files = manifest.files if manifest else images_in(path, notes) if path.is_dir() else [path]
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

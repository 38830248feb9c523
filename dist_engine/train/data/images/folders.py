"""Finding image files, and the classes that their folders stand for."""

from collections import Counter
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.reading import entries_of, files_under
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding
from dist_engine.train.data.images.files import SUFFIXES
from dist_engine.train.data.labels import class_numbers


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def images_in(folder: Path, notes: list[str]) -> list[Path]:
    files = files_under(folder, is_hidden)
    if not (images := [file for file in files if file.suffix.lower() in SUFFIXES]):
        raise InputError(f"{folder} holds no images. These are read: {' '.join(SUFFIXES)}")
    if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]:
        notes.append(f"left out of {folder}, as their names are not those of images: {listed(others, 3)}")
    return images


def by_class(root: Path, notes: list[str]) -> tuple[list[Path], list[str]]:
    """Every image, and the name of its class's folder."""
    if root.is_file():
        raise InputError(f"{root} must be a folder with a folder for each class")
    entries = sorted((entry, is_folder) for entry, is_folder in entries_of(root) if not is_hidden(entry))
    if loose := [entry.name for entry, is_folder in entries if entry.suffix.lower() in SUFFIXES and not is_folder]:
        raise InputError(f"{root} holds {listed(loose, 3)} outside any class's folder")
    found = [(file, entry.name) for entry, is_folder in entries if is_folder for file in images_in(entry, notes)]
    if not found:
        raise InputError(f"{root} holds no images. It must have a folder of them for each class.")
    labels = [label for _, label in found]
    if {"train"} < {label.lower() for label in labels} <= {"train", "val", "valid", "validation", "test"}:
        raise InputError(
            f"{root} holds splits and not classes. Name the folder of one split, such as {root / 'train'}."
        )
    return [file for file, _ in found], labels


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

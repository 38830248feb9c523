"""A table that lists image files, each with its label."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.reading import exists
from dist_engine.base.urls import SCHEME, Url, without_secrets
from dist_engine.train.data.files import Files, format_of
from dist_engine.train.data.named_columns import LABEL_NAMES, column_index, column_named
from dist_engine.train.data.table.files import FORMATS, TableFile, TextOptions
from dist_engine.train.data.table.opening import open_table

IMAGE_NAMES = ("path", "image_path", "file_path", "filepath", "file_name", "filename", "file", "image", "img")
ON_A_DISK = "images are read only from a disk. Copy them to one that every worker sees, or mount the store"


def image_folder(files: Files) -> Path | None:
    """A folder or an image, or else None for a manifest."""
    if isinstance(files, list) or (format_of(files) in FORMATS and not (isinstance(files, Path) and files.is_dir())):
        return None
    if isinstance(files, Url):
        raise InputError(f"{files} is no table of images, and {ON_A_DISK}")
    if not exists(files):
        raise InputError(f"{files} is no folder. A pattern can name only tables of images, as *.csv does.")
    return files


class ImageManifest:
    def __init__(self, table: TableFile, image: str | None, label: str | None) -> None:
        self.table = table
        self._label = label
        cells = table.written(column_named(table, "image", image, IMAGE_NAMES))
        self.files = [self._file(row, cell.strip()) for row, cell in enumerate(cells)]

    def _file(self, row: int, written: str) -> Path:
        if not written or "\0" in written:
            raise InputError(f"{self.table.place(row)} names no image")
        path = Path(written.replace("\\", "/"))  # As Windows writes it.
        folder = self.table.file_of(row).parent
        if SCHEME.match(written) or (isinstance(folder, Url) and not path.is_absolute()):
            raise InputError(f"{self.table.place(row)}: {without_secrets(written)} is at a URL, and {ON_A_DISK}")
        return path if isinstance(folder, Url) else folder / path

    def require_files(self, may_skip: bool) -> None:
        """Where none is there, the fault is not the files', and so none may be skipped."""
        if not (absent := [row for row, file in enumerate(self.files) if not exists(file)]):
            return
        cause = f"{self.table.place(absent[0])}: there is no image {str(self.files[absent[0]])[:300]}"
        if len(absent) == len(self.files):
            raise InputError(
                f"{cause}, nor any other that it lists. Paths are relative to the manifest. Its images are not copied "
                "to the nodes of a cluster: every node must see them, and the manifest, at the same path."
            )
        if not may_skip:
            more = f", and {len(absent) - 1:,} more are missing" * (len(absent) > 1)
            raise InputError(f"{cause}{more}. Mend the manifest, or set data.skip_bad_images=true.")

    def labels(self) -> list[str]:
        table = self.table
        labels = [cell.strip() for cell in table.written(column_named(table, "label", self._label, LABEL_NAMES))]
        if "" in labels:
            raise InputError(f"{table.place(labels.index(''))} has no label")
        firsts: dict[Path, int] = {}
        for row, file in enumerate(self.files):
            if (first := firsts.setdefault(file, row)) != row:  # It could be both trained on and held out.
                raise InputError(f"{table.place(first)} and {table.place(row)} both list {file}. An image has one row.")
        return labels

    def column(self, name: str) -> list[str]:
        return self.table.written(column_index(self.table, name))


@contextmanager
def open_manifest(files: Files, image: str | None, label: str | None, encoding: str) -> Iterator[ImageManifest]:
    wanted = [*([image] if image else IMAGE_NAMES), *([label] if label else LABEL_NAMES)]
    with open_table(files, TextOptions(wanted, encoding)) as table:
        yield ImageManifest(table, image, label)

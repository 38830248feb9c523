"""`fashion_mnist`: Zalando Research's pictures of clothing (Xiao, Rasul and Vollgraf, 2017; MIT licence)."""

import gzip
import hashlib
import http.client
import io
import math
import os
import sys
import urllib.request
import zlib
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.base.limits import require_memory
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import FilePath, setting
from dist_engine.train.data.augmentation import AugmentedSource
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import UnitPixels
from dist_engine.train.data.splits import Data, Split
from dist_engine_ops.core.arrays import Array

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
DOWNLOAD_BYTES = 2**26  # More than any of the files, packed or not.
DAMAGE = (OSError, EOFError, ValueError, zlib.error)
# SHA-256 of the unpacked files, as mirrors compress them in different ways.
CHECKSUMS = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


class Pixels:
    """Bytes that become floats from 0 to 1 a batch at a time, which takes a quarter of the memory."""

    def __init__(self, images: Array) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Array) -> Array:
        return self.images[indices] * np.float32(1 / 255)


class FashionMnist(AugmentedSource, UnitPixels):
    root: FilePath | None = setting(None, "A folder with the four IDX files.")
    url: str = setting(
        URL,
        "Where to download the files from.",
    )

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        is_cache = self.root is None and not DEBIAN_FOLDER.is_dir()
        folder = cache_folder() if is_cache else self.root or DEBIAN_FOLDER
        missing = [name for name in CHECKSUMS if is_cache and not (folder / f"{name}.gz").exists()]
        notes = [f"data.url is not used: the files are in {folder}"] * (self.url != URL and not missing)
        scanner.group.agreeing(lambda: self.fetch(missing, scanner.group))
        try:
            train, test = (read_split(folder, part) for part in ("train", "t10k"))
        except DAMAGE as error:
            raise document.error(("data", "root"), f"cannot read Fashion-MNIST in {folder}: {error}") from None
        return Data(train, test, augment=self.augmentation(), notes=notes)

    def fetch(self, names: list[str], group: Communicator) -> None:
        if group.monitor.hosts.index(group.monitor.hosts[group.rank]) == group.rank:  # One rank on each host.
            for name in names:
                download(f"{self.url.rstrip('/')}/{name}.gz", CHECKSUMS[name], cache_folder() / f"{name}.gz")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dist-engine" / "fashion-mnist"


def download(url: str, checksum: str, target: Path) -> None:
    print(f"downloading {url}", file=sys.stderr, flush=True)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(DOWNLOAD_BYTES)
        if hashlib.sha256(gzip.GzipFile(fileobj=io.BytesIO(content)).read(DOWNLOAD_BYTES)).hexdigest() != checksum:
            raise ValueError("its checksum is wrong")
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content)
    except (*DAMAGE, http.client.HTTPException) as error:
        advice = "Set data.root to a folder with the four IDX files, or install Debian's dataset-fashion-mnist."
        raise InputError(f"cannot download {url}: {error}\n{advice}") from None


def read_split(folder: Path, part: str) -> Split:
    images = read_idx(folder / f"{part}-images-idx3-ubyte", 3)
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte", 1)
    if len(images) != len(labels) or not len(labels):
        raise ValueError(f"the {part} files hold {len(images)} images and {len(labels)} labels")
    return Split(Pixels(images[:, None]), labels)


def read_idx(path: Path, rank: int) -> Array:
    """An IDX file of bytes, unpacked or with .gz added to its name."""
    with path.open("rb") if path.is_file() else gzip.open(path.with_suffix(".gz")) as file:
        if file.read(4) != bytes([0, 0, 8, rank]):
            raise ValueError(f"{path.name} is not an IDX file of bytes in {rank} dimension(s)")
        shape = np.frombuffer(file.read(4 * rank), ">u4", rank).tolist()
        require_memory(size := math.prod(shape), path.name)
        content = file.read(size + 1)  # No more than the header says, however much there is to unpack.
    if len(content) != size:
        raise ValueError(f"{path.name} does not hold the {size:,} bytes that its header says")
    return np.frombuffer(content, np.uint8).reshape(shape)

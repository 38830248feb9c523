"""Where Fashion-MNIST comes from. Downloads are from a server on loopback, of small files in the same format."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import InputError
from dist_engine.train.data import fashion_mnist


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("uint8").tobytes()


@pytest.fixture
def files(tmp_path, monkeypatch):
    folder = tmp_path / "files"
    folder.mkdir()
    for name in fashion_mnist.CHECKSUMS:
        count = 12 if name.startswith("train") else 5
        content = idx(np.ones((count, 4, 4)) if "images" in name else np.arange(count) % 3)
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
        monkeypatch.setitem(fashion_mnist.CHECKSUMS, name, hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(fashion_mnist, "DEBIAN_FOLDER", tmp_path / "not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    return folder


@pytest.fixture
def url(files):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=files)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def valid_count(**data):
    config = {"model": {"type": "mlp"}, "data": {"type": "fashion_mnist", **data}, "train": {"epochs": 1}}
    return de.Trainer(config).evaluate()["count"]


def test_it_is_downloaded_once_into_the_cache(url, tmp_path):
    assert valid_count(url=url) == 5
    assert len(list((tmp_path / "cache" / "dist-engine" / "fashion-mnist").iterdir())) == 4
    assert valid_count(url=f"{url}/gone") == 5


@pytest.mark.parametrize(
    ("content", "cause"), [(gzip.compress(b"other", mtime=0), "checksum is wrong"), (b"<html>", "gzip")]
)
def test_a_bad_download_is_not_kept(url, files, tmp_path, content, cause):
    (files / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=f"cannot download .*{cause}"):
        valid_count(url=url)
    assert not (tmp_path / "cache").exists()


def test_a_failed_download_says_what_to_do(url):
    with pytest.raises(InputError, match=r"404.*\nSet data.root"):
        valid_count(url=f"{url}/gone")


def test_root_comes_first_then_debians_package(url, files, tmp_path, monkeypatch):
    packed = files / "t10k-labels-idx1-ubyte.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    monkeypatch.setattr(fashion_mnist, "DEBIAN_FOLDER", files)
    assert valid_count(url=f"{url}/gone") == 5
    with pytest.raises(InputError, match=r"data.root: cannot read Fashion-MNIST in .*train-images-idx3-ubyte.gz"):
        valid_count(url=url, root=str(tmp_path))


@pytest.mark.skipif(not fashion_mnist.DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_checksums_are_those_of_the_real_data():
    for name, checksum in fashion_mnist.CHECKSUMS.items():
        content = gzip.decompress((fashion_mnist.DEBIAN_FOLDER / f"{name}.gz").read_bytes())
        assert hashlib.sha256(content).hexdigest() == checksum

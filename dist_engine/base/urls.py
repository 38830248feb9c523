"""Files in a store, by any URL that fsspec knows."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote, urlsplit

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.files import local_path

SCHEME = re.compile(r"[A-Za-z][\w+.-]+(::|://)")
PASSWORD = re.compile(r"(?<=://)([^\s/:@]*:[^\s/]*|[^\s/:@]{32,})@")  # Or a token in place of the user's name.
QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]*")  # It holds the signature of a signed URL.


def without_secrets(text: str) -> str:
    """For any text that may hold a URL."""
    return QUERY.sub("", PASSWORD.sub("", text)) if SCHEME.search(text) else text


class Url(str):
    """As text it has no password or signature, so neither can reach a file, a log or a message."""

    whole: str

    def __new__(cls, text: str) -> "Url":
        url = super().__new__(cls, without_secrets(text).rstrip("/"))
        url.whole = getattr(text, "whole", text)
        return url

    def __truediv__(self, name: str) -> "Url":
        return self._with_path(lambda path: f"{path}/{name}")

    @property
    def parent(self) -> "Url":
        return self._with_path(posixpath.dirname)

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def _with_path(self, change: Any) -> "Url":
        query = match[0] if (match := QUERY.search(self.whole)) else ""
        return Url(change(self.whole.removesuffix(query).rstrip("/")) + query)

    @property
    def name(self) -> str:
        return posixpath.basename(self)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    def in_store(self) -> tuple[Any, str]:
        """fsspec's file system, and the path within it."""
        core = optional("fsspec.core", "storage")
        try:
            store, path = core.url_to_fs(self.whole)
        except (ValueError, ImportError) as error:
            raise InputError(f"cannot use {self}: {without_secrets(str(error))}") from None
        return store, path

    def open(self, mode: str = "rb", **options: Any) -> IO[bytes]:
        """For use within `reaching`."""
        store, path = self.in_store()
        file: IO[bytes] = store.open(path, mode, **options)
        return file


Location: TypeAlias = Path | Url


def location(given: str | os.PathLike[str]) -> Location:
    if isinstance(given, Url):
        return given
    text = os.fspath(given)
    if text.startswith("file://"):
        return Path(unquote(urlsplit(text).path))
    return Url(text) if SCHEME.match(text) else local_path(text)


@contextmanager
def reaching(place: Location) -> Iterator[None]:
    """Each store's client has errors of its own. They become OSErrors that name `place`, and hold no secret."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if not isinstance(place, Url):
            raise
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(place)) from None
        cause = without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)
        raise OSError(errno.EACCES if isinstance(error, PermissionError) else errno.EIO, cause, str(place)) from None

"""Files in a store, by any URL that fsspec knows."""

import errno
import io
import os
import posixpath
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar
from urllib.parse import unquote, urlsplit

from dist_engine.base import background, progress
from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.files import URL, write_atomically
from dist_engine.base.patience import TICK_SECONDS

Result = TypeVar("Result")

SCHEME = re.compile(r"[A-Za-z][\w+.-]+(::(?=.*://)|://)")  # fsspec chains stores with two colons.
# A password may hold an @ or a slash. A long token may take the place of the user's name.
PASSWORD = re.compile(r"(?<=://)([^\s/:@]*:[^\s/]*|[^\s/:@\[]*:(?!\d*/)[^\s@]{0,999}|[^\s/:@]{32,})@")
QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]*")  # It holds the signature of a signed URL.
SECRET_VARIABLE = re.compile("KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
CLIENT_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "FSSPEC_")
BUCKET = re.compile(r"[^/:]+(?=/|$)")  # Other stores' paths start with a slash, or are whole URLs.
NO_BUCKET = errno.ENXIO
REFUSALS = (errno.EACCES, NO_BUCKET)  # Asking again does not help.
ANSWER_SECONDS = 20.0
WRITE_RETRY_SECONDS = 20.0
SLOWEST_BYTES_A_SECOND = 250_000

_client_variables: dict[type, dict[str, str]] = {}  # With which each kind of file system has made its instances.


def without_secrets(text: str) -> str:
    """For any text that may hold a URL."""
    return QUERY.sub("", PASSWORD.sub("", text)) if "://" in text else text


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
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    def scrubbed(self, message: str) -> str:
        """A client's message may quote a password without its URL, or a key from the environment."""
        secrets = [found.split(":", 1)[-1] for found in PASSWORD.findall(self.whole)]
        secrets += [value for name, value in os.environ.items() if SECRET_VARIABLE.search(name) and len(value) > 7]
        message = without_secrets(message)
        for secret in filter(None, secrets):
            for part in (secret, unquote(secret), secret.partition("/")[0] or secret):
                message = message.replace(part, "***")
        return message

    def in_store(self, **options: Any) -> tuple[Any, str]:
        """fsspec's file system, and the path within it. It has today's keys, and remembers no listing."""
        core = optional("fsspec.core", "storage")
        variables = {name: value for name, value in os.environ.items() if name.startswith(CLIENT_VARIABLES)}
        try:
            store, path = core.url_to_fs(self.whole, **options)
            if _client_variables.setdefault(type(store), variables) != variables:
                _client_variables[type(store)] = variables
                store.clear_instance_cache()
                store, path = core.url_to_fs(self.whole, **options)
        except (ValueError, ImportError) as error:
            raise InputError(f"cannot use {self}: {self.scrubbed(str(error))}") from None
        store.invalidate_cache()
        return store, path

    def open(self, mode: str = "rb", **options: Any) -> IO[bytes]:
        """For use within `reaching`."""
        store, path = self.in_store()
        file: IO[bytes] = store.open(path, mode, **options)
        return file

    # Each of the following makes one attempt, within a deadline, and raises OSError as a Path's method would.

    def stat(self) -> dict[str, Any]:
        """With fsspec's `type` and `size`."""
        return dict(self._ask("info"))

    def is_dir(self) -> bool:
        return bool(self.stat()["type"] == "directory")

    def entries(self) -> dict[str, bool]:
        """A folder's names, each with whether it is a folder. Empty if there is no such folder."""
        found = {}
        with suppress(FileNotFoundError):
            for entry in self._ask("ls", detail=True):
                name = posixpath.basename(entry["name"])  # Some tools store an empty object, `folder/`, for a folder.
                if entry["type"] == "directory":
                    name = posixpath.basename(entry["name"].rstrip("/"))
                if name not in ("", ".", ".."):
                    found[name] = entry["type"] == "directory"
        return found

    def read_bytes(self) -> bytes:
        return bytes(self._ask("cat_file", size=self.stat()["size"] or 0))

    def write_bytes(self, content: bytes) -> None:
        """It makes folders where a store has them, and never a bucket."""
        self._ask("pipe_file", content, size=len(content))

    def unlink(self) -> None:
        with suppress(FileNotFoundError):
            self._ask("rm_file")

    def rmdir(self) -> None:
        """Of an empty folder, which only a store without buckets keeps."""
        with suppress(OSError):
            if not BUCKET.match(self.in_store()[1]):
                self._ask("rmdir")

    def _ask(self, method: str, *arguments: Any, size: int = 0, **keywords: Any) -> Any:
        """On another thread, as not every client has timeouts."""
        seconds = ANSWER_SECONDS + size / SLOWEST_BYTES_A_SECOND
        answer = background.submit(lambda: self._call(method, arguments, keywords, seconds))
        with reaching(self):
            for _ in range(round(seconds / TICK_SECONDS) + 1):
                progress.advance_if_awaited()
                if wait([answer], TICK_SECONDS).done:
                    if not isinstance(error := answer.exception(), TimeoutError) or str(error):
                        return answer.result()
                    break
            raise TimeoutError(errno.ETIMEDOUT, f"the store has not answered in {seconds:.0f} s")

    def _call(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any], seconds: float) -> Any:
        store, path = self.in_store(**few_retries(self))
        bucket = BUCKET.match(path)
        if bucket and QUERY.search(path):  # It would become part of the objects' names.
            raise InputError(f"cannot use {self}: this store takes no query after a ?")
        if store.async_impl:
            keywords["timeout"] = seconds  # It cancels the request, which might else overwrite a later one.
        try:
            if method == "pipe_file" and not bucket:
                store.makedirs(posixpath.dirname(path), exist_ok=True)
            return getattr(store, method)(path, *arguments, **keywords)
        except FileNotFoundError as error:
            cause = error.__cause__  # For HTTP, fsspec reports every failure as a missing file.
            if self.startswith("http") and cause is not None and getattr(cause, "status", None) != 404:
                raise cause from None
            if bucket:
                require_bucket(store, bucket[0])
            raise
        except Exception:
            if not store.async_impl:
                store.clear_instance_cache()  # It may hold a connection that has died.
            raise


def few_retries(url: Url) -> dict[str, Any]:
    """Callers do the retrying. S3's client would take so long over its own that the cause of a failure is lost."""
    if not url.startswith("s3://"):
        return {}
    users = optional("fsspec.config", "storage").conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": {"retries": {"max_attempts": 1}, **users}}


def require_bucket(store: Any, name: str) -> None:
    try:
        with suppress(PermissionError):  # Keys may be good for one folder only.
            store.info(name)
    except FileNotFoundError:
        raise OSError(NO_BUCKET, f"there is no bucket {name}") from None


Location: TypeAlias = Path | Url


def location(given: str | os.PathLike[str]) -> Location:
    if isinstance(given, Url):
        return given
    text = os.fspath(given)
    if text.startswith("file://"):
        return Path(unquote(urlsplit(text).path))
    if SCHEME.match(text):
        return Url(text)
    if URL.match(text):
        shown = without_secrets(text.replace(":/", "://", 1))
        raise InputError(f"{shown} is a URL that has lost a slash, as in a Path. Give it as text.")
    return Path(text)


def resolved(place: Location) -> Location:
    return place if isinstance(place, Url) else place.resolve()


def opened(place: Location) -> IO[bytes]:
    """For a file that fits into memory."""
    return io.BytesIO(place.read_bytes()) if isinstance(place, Url) else place.open("rb")


@contextmanager
def local_copy(place: Location) -> Iterator[Path]:
    """A local file stands for itself."""
    if isinstance(place, Path):
        yield place
        return
    with tempfile.TemporaryDirectory(prefix="dist-engine-") as folder:
        (copy := Path(folder, place.name)).write_bytes(place.read_bytes())
        yield copy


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
        cause = place.scrubbed(getattr(error, "strerror", None) or str(error) or type(error).__name__)
        if isinstance(error, PermissionError):
            hint = ". Check the keys, and what they permit" * (error.filename is None)
            raise OSError(errno.EACCES, cause.rstrip(".") + hint, str(place)) from None
        number = getattr(error, "errno", None)
        raise OSError(number if number in (NO_BUCKET, errno.ETIMEDOUT) else errno.EIO, cause, str(place)) from None


def persistently(action: Callable[[], Result], deadline: float) -> Result:
    """Repeat a change to a store while it fails, until `deadline` on the monotonic clock."""
    pause = 0.05
    while True:
        try:
            return action()
        except OSError as error:
            if error.errno in REFUSALS or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 1.0)


def write_file(place: Location, content: bytes) -> None:
    """With any folders that it needs. Readers see the old file or the whole new one."""
    if isinstance(place, Url):
        persistently(lambda: place.write_bytes(content), time.monotonic() + WRITE_RETRY_SECONDS)
    else:
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, content)

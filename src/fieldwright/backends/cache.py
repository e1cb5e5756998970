"""The cache of compiled kernels, which any number of processes may share.

An entry is its content followed by the SHA-256 of that content; loaders ignore the tail.
"""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write

_DIGEST_BYTES = hashlib.sha256().digest_size
#: No build takes this long, so an older lock or unfinished entry is that of a killed process.
_ABANDONED_SECONDS = 6 * 3600
_LEFTOVER = re.compile(r"\..*-[0-9a-f]{32}\..*(lock|partial)")


def cache_folder() -> Path:
    if chosen := os.environ.get("FIELDWRIGHT_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fieldwright"


def cached(
    name: str, suffix: str, key: Iterable[str], build: Callable[[], bytes], refresh: bool = False
) -> tuple[Path, bytes]:
    """The path and content of an entry, built first if it is missing or damaged."""
    digest = hashlib.sha256("\0".join(key).encode(errors="surrogateescape")).hexdigest()
    path = cache_folder() / f"{name[:80]}-{digest[:32]}{suffix}"
    with ExitStack() as lock:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            content = None if refresh else _read(path)
            if content is None and not refresh:
                lock.enter_context(_alone(path.with_name(f".{path.name}.lock")))
                content = _read(path)
        except OSError as error:
            raise FieldwrightError(
                f"cannot use the kernel cache {path.parent}: {error.strerror}; "
                "set FIELDWRIGHT_CACHE to a folder that you can write"
            ) from error
        if content is None:
            _remove_leftovers(path.parent)
            content = build()
            # Where locks do not reach, another node may have been faster. Its entry must stay,
            # since on NFS a process dies if the library that it has loaded is replaced.
            if not refresh and (theirs := _read(path)) is not None:
                return path, theirs
            with atomic_write(path) as file:
                file.write(content + hashlib.sha256(content).digest())
    return path, content


def _remove_leftovers(folder: Path) -> None:
    for name in os.listdir(folder):
        if _LEFTOVER.fullmatch(name):
            with suppress(OSError):  # It is gone already, or is another user's.
                if (folder / name).stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    (folder / name).unlink()


def _read(path: Path) -> bytes | None:
    entry = path.read_bytes() if path.exists() else b""
    content = entry[:-_DIGEST_BYTES]
    return content if hashlib.sha256(content).digest() == entry[-_DIGEST_BYTES:] else None


@contextmanager
def _alone(lock: Path) -> Iterator[None]:
    """Of the processes that need an entry, one builds it while the others wait here.

    This only saves work. Where a file system has no locks, each builds the entry for itself.
    """
    with lock.open("ab") as file:  # NFS locks only a file that is open for writing.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
            with suppress(OSError):  # Closing is not enough if a forked worker has the file too.
                fcntl.flock(file, fcntl.LOCK_UN)

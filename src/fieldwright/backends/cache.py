"""The cache of compiled kernels, which any number of processes may share.

An entry is its content followed by the SHA-256 of that content; loaders ignore the tail.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write

_DIGEST_BYTES = hashlib.sha256().digest_size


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
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        entry = path.read_bytes() if path.exists() and not refresh else b""
    except OSError as error:
        raise FieldwrightError(
            f"cannot use the kernel cache {path.parent}: {error.strerror}; "
            "set FIELDWRIGHT_CACHE to a folder that you can write"
        ) from error
    content = entry[:-_DIGEST_BYTES]
    if hashlib.sha256(content).digest() != entry[-_DIGEST_BYTES:]:
        content = build()
        with atomic_write(path) as file:
            file.write(content + hashlib.sha256(content).digest())
    return path, content

"""Finding the back ends, and the one that new fields use."""

from __future__ import annotations

import importlib
import os
from functools import cache
from typing import Any

from fieldwright.backends.base import Backend, BackendUnavailable
from fieldwright.errors import FieldwrightError

#: Folders under backends/, each with `create(threads)`. "auto" is cuda if that works, or else cpu.
BACKENDS = ("cuda", "cpu", "opencl", "sycl", "numpy")
MAX_THREADS = 4096

_chosen: list[Backend] = []


@cache
def get_backend(name: str = "auto", threads: int | None = None) -> Backend:
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise FieldwrightError(f"the number of threads is from 1 to {MAX_THREADS}, not {threads}")
    if name == "auto":
        try:
            return get_backend("cuda", threads)
        except BackendUnavailable:
            # The interpreter is so much slower that it must be asked for.
            return get_backend("cpu", threads)
    if name not in BACKENDS:
        choices = ", ".join(("auto", *BACKENDS))
        raise BackendUnavailable(f"there is no {name!r} back end; choose from {choices}")
    return importlib.import_module(f"fieldwright.backends.{name}").create(threads)  # type: ignore[no-any-return]


def current_backend() -> Backend:
    """The back end that new fields use: the last given to `use`, or else FIELDWRIGHT_BACKEND."""
    return _chosen[-1] if _chosen else get_backend(os.environ.get("FIELDWRIGHT_BACKEND", "auto"))


class use:
    """Choose the back end for new fields: from now on or, as a `with` statement, within it."""

    def __init__(self, backend: str | Backend = "auto", threads: int | None = None) -> None:
        self._previous = _chosen[:]
        _chosen[:] = [backend if isinstance(backend, Backend) else get_backend(backend, threads)]

    def __enter__(self) -> Backend:
        return current_backend()

    def __exit__(self, *exception: Any) -> None:
        _chosen[:] = self._previous

"""Finding the back ends, and the one that new fields use."""

from __future__ import annotations

import importlib
import os
import threading
import time
from typing import Any

from fieldwright.backends.base import Backend, BackendUnavailable, Device
from fieldwright.errors import FieldwrightError

#: Folders under backends/, each with `create(threads)`. "auto" is cuda with a GPU, or else cpu.
BACKENDS = ("cuda", "cpu", "opencl", "sycl", "numpy")
MAX_THREADS = 4096
#: A `use` that has not begun a `with` block after this long is a statement of its own.
_SECONDS_TO_ENTER = 0.2

_created: dict[tuple[str, int | None], Device] = {}


def get_backend(name: str = "auto", threads: int | None = None) -> Device:
    """The one back end of this name and number of threads."""
    if (name, threads) not in _created:
        # If two threads create it at once, both get the first.
        _created.setdefault((name, threads), _create(name, threads))
    return _created[name, threads]


def _create(name: str, threads: int | None) -> Device:
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise FieldwrightError(f"the number of threads is from 1 to {MAX_THREADS}, not {threads}")
    if name == "auto":
        return _automatic(threads)
    if name not in BACKENDS:
        choices = ", ".join(("auto", *BACKENDS))
        raise BackendUnavailable(f"there is no {name!r} back end; choose from {choices}")
    return importlib.import_module(f"fieldwright.backends.{name}").create(threads)  # type: ignore[no-any-return]


def _automatic(threads: int | None) -> Device:
    """A job that was meant for a GPU must not spend its hours on the CPU unnoticed."""
    try:
        return get_backend("cuda", threads)
    except BackendUnavailable as error:
        from fieldwright.backends.cuda.presence import sign_of_a_gpu

        if sign := sign_of_a_gpu():
            raise BackendUnavailable(
                f"there is an NVIDIA GPU ({sign}), and it cannot be used: {error}. To run on the "
                'CPU, give --backend cpu, FIELDWRIGHT_BACKEND=cpu or fw.use("cpu")'
            ) from error
    # The interpreter is so much slower that it must be asked for.
    return get_backend("cpu", threads)


class _Latest:
    """The `use` that holds in one thread."""

    latest: use | None = None


_of_main_thread, _thread = _Latest(), threading.local()


def _own_latest() -> _Latest:
    if not hasattr(_thread, "choices"):
        is_main = threading.current_thread() is threading.main_thread()
        _thread.choices = _of_main_thread if is_main else _Latest()
    return _thread.choices  # type: ignore[no-any-return]


def current_backend() -> Device:
    """The back end that new fields use.

    Returns:
        The last that this thread has given to `use`, or else that of the main thread's last `use`
        statement, or else the one that FIELDWRIGHT_BACKEND names.
    """
    if own := _own_latest().latest:
        return own._backend
    choice = _of_main_thread.latest
    while choice and choice._begins_a_block():
        choice = choice._previous
    return choice._backend if choice else get_backend(os.environ.get("FIELDWRIGHT_BACKEND", "auto"))


def device_of(backend: Backend | None) -> Device:
    """The given back end as the core sees it, or else the current one."""
    if backend is not None and not isinstance(backend, Device):
        raise FieldwrightError(f"a back end comes from fw.use, and is not {backend!r:.80}")
    return backend or current_backend()


class use:
    """Choose the back end for new fields: from now on or, as a `with` statement, within it.

    The choice is this thread's. A plain statement in the main thread also holds for threads that
    choose nothing. A `with` statement gives the `Backend`.

    Args:
        backend: A back end or its name. "auto" is "cuda" where there is a GPU, and else "cpu".
        threads: The number of threads of "cpu". The default is OMP_NUM_THREADS, or all cores.
    """

    def __init__(self, backend: str | Backend = "auto", threads: int | None = None) -> None:
        if isinstance(backend, str):
            backend = get_backend(backend, threads)
        self._backend = device_of(backend)
        self._is_entered, self._choices = False, _own_latest()
        self._previous = self._choices.latest
        if self._previous and not self._previous._is_entered:
            self._previous._previous = None  # A statement hides for good what came before it.
        self._deadline = time.monotonic() + _SECONDS_TO_ENTER
        self._choices.latest = self

    def _begins_a_block(self) -> bool:
        """Another thread may ask in the moment between `use(...)` and the start of its block."""
        while not self._is_entered and time.monotonic() < self._deadline:
            time.sleep(1e-3)
        return self._is_entered

    def __enter__(self) -> Backend:
        self._is_entered = True
        return self._backend

    def __exit__(self, *exception: Any) -> None:
        self._choices.latest = self._previous

"""Compiling code on all cores, while the program goes on."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fieldwright.backends.base import Device
from fieldwright.backends.cache import entry_path, read_entry, read_or_build, write_entry
from fieldwright.backends.program import Code, LoadedCode
from fieldwright.comm import usable_cores

_cores = threading.Semaphore(len(usable_cores()))
_threads: set[threading.Thread] = set()
_is_exiting = threading.Event()


class Build:
    """Code that becomes a program. Compiling starts at once, unless the cache has the binary."""

    def __init__(self, device: Device, code: Code) -> None:
        self.device, self.code = device, code
        self._file = _file_of(device, code)
        self._program: LoadedCode | None = None
        self._thread: threading.Thread | None = None
        if device.compiles_in_threads and not os.path.exists(self._file):
            self._thread = threading.Thread(target=self._fill_the_cache, daemon=True)
            self._thread.start()
            _threads.add(self._thread)

    @property
    def is_compiling(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def is_loaded(self) -> bool:
        return self._program is not None

    def program(self) -> LoadedCode:
        """Wait for the compiler, and load what it has made."""
        if self._program is None:
            if self._thread:
                self._thread.join()
            binary = self._binary() if self.device.binary_suffix else b""
            self._program = self.device.load(self.code, self._file, binary)
        return self._program

    def _binary(self) -> bytes:
        if not self.device.can_compile:  # No lock is taken, since the cache may be only read.
            return read_entry(self._file) or self.device.compile(self.code)
        return read_or_build(self._file, lambda: self.device.compile(self.code))

    def _fill_the_cache(self) -> None:
        # If this fails, `program` tries again, and so the thread that needs it gets the error.
        with _cores, suppress(Exception):
            if not _is_exiting.is_set():
                self._binary()
        _threads.difference_update([own for own in list(_threads) if not own.is_alive()])


def store_guided(device: Device, code: Code, train: Callable[[LoadedCode], None]) -> bool:
    """Put a profile-guided binary where a `Build` of this code looks. Gives whether that worked."""
    binary = device.compile_guided(code, train)
    if binary:
        write_entry(_file_of(device, code), binary)
    return bool(binary)


def is_built(device: Device, code: Code) -> bool:
    return _file_of(device, code).exists()


def _file_of(device: Device, code: Code) -> Path:
    return binary_path(code, device.binary_suffix, device.toolchain())


def binary_path(code: Code, suffix: str, toolchain: list[str]) -> Path:
    options = code.schedule.registers, code.schedule.guided
    return entry_path(code.symbol, suffix, [code.source, *toolchain, repr(options)])


def finish_builds() -> None:
    """Wait until the cache has every kernel that has been bound, whether it has run or not."""
    for thread in list(_threads):
        thread.join()


@atexit.register
def _leave() -> None:
    """What is being compiled is finished, so that no compiler and no lock is left behind."""
    _is_exiting.set()
    finish_builds()


os.register_at_fork(before=finish_builds)

"""Keeping compiled kernels between processes, so that a warm one need not trace them.

The key must cover all that the trace could read. It has a hash of the package's source, and a
description of the formula and the kinds of its arguments. Whatever reaches code of a user's has no
such description, and is traced in every process.
"""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from fieldwright.backends.build import is_built
from fieldwright.backends.cache import entry_path, read_entry, write_entry
from fieldwright.comm import world
from fieldwright.compiler.compiled import CompiledKernel, compile_kernel
from fieldwright.compiler.description import NotCovered, description
from fieldwright.compiler.trace import CompileRequest
from fieldwright.errors import FieldwrightError
from fieldwright.version import IMPORTED_AT

_PACKAGE = Path(__file__).parents[1]
#: The choices of a tuner that formulas may ask for.
Options = tuple[tuple[str, str], ...]


def compiled_kernel(request: CompileRequest, options: Options = ()) -> CompiledKernel:
    """From the cache if it is there, and otherwise from the compiler."""
    key = request_key(request, options) if request.device.binary_suffix else None
    if key is None:
        return compile_kernel(request)
    path = entry_path(request.formula.__name__, ".kernel", [key])
    if content := read_entry(path):
        stored = CompiledKernel.from_json(content)
        # Without a compiler, a new trace may find another binary that serves.
        if request.device.can_compile or is_built(request.device, stored.code):
            return stored
    compiled = compile_kernel(request)
    if _is_as_imported():  # The trace may have imported more of the package.
        with suppress(FieldwrightError):  # A cache that is only read still serves its binaries.
            write_entry(path, compiled.to_json().encode())
    return compiled


def request_key(request: CompileRequest, options: Options = ()) -> str | None:
    """A text that differs whenever the trace could, or None if nothing can vouch for that."""
    try:
        call = description(request.formula, request.domain._kind, request.arguments.kinds)
    except NotCovered:
        return None
    if (package := package_digest()) is None:
        return None
    device, split = request.device, request.domain._split
    software = package, sys.version, np.__version__, device.name, device.is_gpu, device.toolchain()
    return repr(
        [call, request.schedule, request.mode, options, split.extents, world.size, software]
    )


@cache
def _sources() -> list[Path]:
    found = []
    for folder, inner, names in os.walk(_PACKAGE):
        inner[:] = [name for name in inner if name not in ("__pycache__", "examples")]
        found += [Path(folder, name) for name in names if name.endswith((".py", ".h"))]
    return sorted(found)


def _is_as_imported() -> bool:
    """Whether no file has changed since the import. Else this process may run older code."""
    try:
        changed = max(os.stat(path).st_ctime_ns for path in _sources())
    except (OSError, ValueError):
        return False
    # A file system's clock ticks every few milliseconds, or on some every second or two.
    tick = 2 * 10**9 if changed % 10**9 == 0 else 10**7
    return changed + tick < IMPORTED_AT


@cache
def source_digest() -> str:
    """A hash of what the package's files hold, wherever they lie."""
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, _sources()))).hexdigest()


@cache
def package_digest() -> str | None:
    """A hash of the package's files, or None if they are not those that this process has loaded.

    Their places count, since kernels name their lines. So do their times, by which Python decides
    whether to use its own compiled files.
    """
    try:
        text = repr([source_digest(), *((path, path.stat().st_mtime_ns) for path in _sources())])
    except OSError:
        return None
    return hashlib.sha256(text.encode()).hexdigest() if _is_as_imported() else None

"""Running an installed compiler, and loading what it makes."""

import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fieldwright.backends.cache import cached, forbids_programs
from fieldwright.errors import FieldwrightError

_LIBM = ctypes.CDLL(None)  # Python is linked to it.
#: Room for the `fenv_t` of any processor.
_FENV_BYTES = 256


def run_compiler(command: Sequence[str]) -> str:
    done = subprocess.run(
        command, input="", capture_output=True, text=True, check=False,
        errors="replace", start_new_session=True,  # Ctrl-C is for the run to handle.
    )  # fmt: skip
    if done.returncode:
        reason = done.stderr.strip()[:2000] or f"exit status {done.returncode}"
        raise FieldwrightError(f"{command[0]} failed: {reason}")
    return done.stdout


def open_library(path: Path) -> ctypes.CDLL:
    """Load a shared library, and keep the processor's floating-point modes as they were.

    Some compilers link in start-up code that makes the whole process flush tiny numbers to zero.
    """
    modes = ctypes.create_string_buffer(_FENV_BYTES)
    _LIBM.fegetenv(modes)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        remedy = (
            f"{path.parent} is on a file system that is mounted `noexec`, so set FIELDWRIGHT_CACHE "
            "to a folder from which programs may run"
            if forbids_programs(path.parent)
            else "the compiler's libraries must be on the loader's path, and FIELDWRIGHT_CACHE on "
            "a file system from which programs may run"
        )
        raise FieldwrightError(f"cannot load compiled code: {error}; {remedy}") from error
    finally:
        _LIBM.fesetenv(modes)


def compile_library(source: str, suffix: str, command: Sequence[str]) -> bytes:
    """A shared library, from source in the language that the suffix names."""
    with tempfile.TemporaryDirectory() as folder:
        file, library = Path(folder, f"kernel{suffix}"), Path(folder, "kernel.so")
        file.write_text(source)
        run_compiler([*command, str(file), "-o", str(library), "-lm"])
        return library.read_bytes()


def library_file(
    name: str, source: str, suffix: str, command: Sequence[str], identity: str
) -> Path:
    """A back end's own helpers, in the cache. `identity` names the compiler and target."""
    key = [source, identity, *command]
    return cached(name, ".so", key, lambda: compile_library(source, suffix, command))[0]

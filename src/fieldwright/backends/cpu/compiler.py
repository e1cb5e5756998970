"""The system's C compiler."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from fieldwright.backends.base import BackendUnavailable
from fieldwright.backends.cache import cached
from fieldwright.errors import FieldwrightError

_FLAGS = (
    "-O2", "-g1", "-shared", "-fPIC", "-w",
    "-ffp-contract=off",  # Multiply-adds are chosen in the graph.
    "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing",
)  # fmt: skip


class Compiler:
    """`CC`, for the CPU that `FIELDWRIGHT_CFLAGS` names, or else for this one."""

    def __init__(self, command: str, target_flags: str | None) -> None:
        x86 = platform.machine() in ("x86_64", "AMD64")
        native = "-march=native -mprefer-vector-width=512" if x86 else "-mcpu=native"
        self.command = shlex.split(command)
        self.flags = [*_FLAGS, *shlex.split(target_flags or native)]
        try:
            # The predefined macros hold the compiler's version and the resolved CPU features.
            self._macros = self._run([*self.flags, "-dM", "-E", "-x", "c", "-"], "")
        except (OSError, FieldwrightError) as error:
            raise BackendUnavailable(
                f"the cpu back end needs a C compiler, and `{command}` does not work "
                f"({getattr(error, 'strerror', error)}); install gcc or clang, or name one in CC"
            ) from error
        macros = dict(
            line.split(" ", 2)[1::] for line in self._macros.splitlines() if line.count(" ") > 1
        )
        family = "" if "__clang__" in macros else "gcc "
        if family and x86:  # The processor orders instructions better than gcc's last pass does.
            self.flags.append("-fno-schedule-insns2")
        self.version = family + macros.get("__VERSION__", "").strip('"')
        self.vector_bytes = 64 if "__AVX512F__" in macros else 32 if "__AVX__" in macros else 16

    def _run(self, arguments: list[str], source: str) -> str:
        done = subprocess.run(
            [*self.command, *arguments], input=source, capture_output=True, text=True, check=False,
            errors="replace", start_new_session=True,  # Ctrl-C is for the run to handle.
        )  # fmt: skip
        if done.returncode:
            reason = done.stderr.strip()[:2000] or f"exit status {done.returncode}"
            raise FieldwrightError(f"{self.command[0]} failed: {reason}")
        return done.stdout

    def load(self, name: str, source: str, openmp: bool) -> ctypes.CDLL:
        flags = self.flags + ["-fopenmp"] * openmp

        def build() -> bytes:
            with tempfile.TemporaryDirectory() as folder:
                library = Path(folder, "kernel.so")
                self._run([*flags, "-x", "c", "-", "-o", str(library), "-lm"], source)
                return library.read_bytes()

        path, _ = cached(name, ".so", [source, self._macros, *self.command, *flags], build)
        return ctypes.CDLL(str(path))


@cache
def _compiler(command: str, target_flags: str | None) -> Compiler:
    return Compiler(command, target_flags)


def system_compiler() -> Compiler:
    return _compiler(os.environ.get("CC") or "cc", os.environ.get("FIELDWRIGHT_CFLAGS"))

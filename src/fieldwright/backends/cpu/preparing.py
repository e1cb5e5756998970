"""The cpu back end while it fills the cache for nodes without a compiler."""

import os
from typing import Any

from fieldwright.backends.build import binary_path
from fieldwright.backends.cache import read_or_build
from fieldwright.backends.cpu import processor
from fieldwright.backends.cpu.compiler import (
    checked,
    installed_compiler,
    leave_record,
    target_flags_for,
)
from fieldwright.backends.cpu.runtime import SHARED, CpuBackend
from fieldwright.backends.program import Code
from fieldwright.backends.toolchain import compile_library


class PreparingBackend(CpuBackend):
    """It runs kernels with the schedules that need no tuning, and compiles them for `cpu`.

    If this processor cannot run that code, each source is compiled a second time to run here, with
    the other's lanes.
    """

    can_tune = False

    def __init__(self, threads: int | None, cpu: str | None) -> None:
        flags = target_flags_for(cpu) if cpu else os.environ.get("FIELDWRIGHT_CFLAGS") or None
        self.target = installed_compiler(flags)
        self._runs_here = not self.target.lacking_here
        own = checked(self.target if self._runs_here else installed_compiler(None))
        super().__init__(threads, own)
        self._vector_bytes = self.target.vector_bytes
        self._vector_registers = self.target.vector_registers

    def toolchain(self) -> list[str]:
        if self._runs_here:
            return super().toolchain()
        return [*super().toolchain(), *self._toolchain_of(self.target)]

    def compile(self, code: Code) -> bytes:
        if not self._runs_here:
            file = binary_path(code, self.binary_suffix, self._toolchain_of(self.target))
            read_or_build(file, lambda: compile_library(code.source, ".c", self.target.line))
        return super().compile(code)

    def publish(self) -> dict[str, Any]:
        """Make these the kernels that a node without a compiler takes first, and describe them."""
        library = self.target.threaded_library("fw_shared", SHARED, must_load=self._runs_here)
        leave_record(self.target, SHARED, library, is_on_purpose=True)
        return {
            "compiler": self.target.version,
            "vector_bits": 8 * self._vector_bytes,
            "needs": " ".join(processor.needs(self.target.defined)),
        }

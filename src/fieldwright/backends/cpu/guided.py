"""The compiler's own profile-guided optimisation, for gcc and clang."""

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from fieldwright.backends.toolchain import open_library, run_compiler
from fieldwright.errors import FieldwrightError

# Neither writes again when the process ends. For clang the variable sees to that.
_GCC_WRITER = "void __gcov_dump(void);\nvoid fw_write_counts(void) { __gcov_dump(); }\n"
_CLANG_WRITER = """\
int __llvm_profile_runtime;
void __llvm_profile_initialize_file(void);
int __llvm_profile_write_file(void);
void fw_write_counts(void) { __llvm_profile_initialize_file(); __llvm_profile_write_file(); }
"""


def guided_library(
    source: str, command: Sequence[str], is_clang: bool, train: Callable[[ctypes.CDLL], None]
) -> bytes:
    """Compile with counters, let `train` run that, and compile again by what it counted."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (code := folder / "kernel.c").write_text(source)
        (writer := folder / "writer.c").write_text(_CLANG_WRITER if is_clang else _GCC_WRITER)

        def build(library: str, *flags: str) -> Path:
            # gcc finds the counts by the name of the object.
            run_compiler([*command, *flags, "-c", str(code), "-o", f"{folder}/kernel.o"])
            parts = [f"{folder}/kernel.o", *[str(writer)] * (library == "counting.so")]
            run_compiler([*command, *flags, *parts, "-o", str(folder / library), "-lm"])
            return folder / library

        generate = f"-fprofile-generate={folder}" if is_clang else "-fprofile-generate"
        counting = open_library(build("counting.so", generate, "-fprofile-update=atomic"))
        train(counting)
        counting.fw_write_counts()
        if not (counts := list(map(str, folder.glob("*.profraw" if is_clang else "*.gcda")))):
            raise FieldwrightError(
                f"{command[0]} wrote no counts; is GCOV_PREFIX or LLVM_PROFILE_FILE set?"
            )
        if not is_clang:
            return build("guided.so", "-fprofile-use").read_bytes()
        merger = run_compiler([*command, "-print-prog-name=llvm-profdata"]).strip()
        try:
            run_compiler([merger, "merge", *counts, "-o", f"{folder}/kernel.profdata"])
        except OSError as error:
            raise FieldwrightError(f"cannot run {merger}: {error.strerror}") from error
        return build("guided.so", f"-fprofile-use={folder}/kernel.profdata").read_bytes()

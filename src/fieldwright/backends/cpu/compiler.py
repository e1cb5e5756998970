"""The system's C compiler, or on a node without one, the record of it that the cache has."""

import ctypes
import json
import os
import platform
import shlex
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property

from fieldwright.backends.base import BackendUnavailable
from fieldwright.backends.cache import cache_folder, entry_path, read_entry, write_entry
from fieldwright.backends.cpu import arithmetic, processor
from fieldwright.backends.toolchain import library_file, open_library, run_compiler
from fieldwright.errors import FieldwrightError

_FLAGS = ("-O2", "-g1", "-shared", "-fPIC", "-w")
#: These fix what the source means. They come last, to prevail over defaults and the user's flags.
_MEANING = (
    "-std=gnu11",  # C23 has more keywords, which a formula may use as names.
    "-fno-fast-math",
    "-ffp-contract=off",  # Multiply-adds are chosen in the graph.
    "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing",
)  # fmt: skip
#: Passes that cost gcc time and gain nothing, since the graph has shared all that is equal.
_GCC_SAVINGS = (
    "-fno-tree-pta", "-fno-gcse", "-fno-rerun-cse-after-loop", "-fno-cse-follow-jumps",
    "-fno-expensive-optimizations",
    "-ftrack-macro-expansion=0",  # No message of gcc's is read.
)  # fmt: skip
#: The ways to ask for OpenMP: the usual one, that of Apple's clang, and doing without.
_OPENMP = (("-fopenmp",), ("-Xpreprocessor", "-fopenmp", "-lomp"), ())
_OLDEST_GCC = 8


@dataclass(frozen=True)
class Compiler:
    """A command with its flags, and all that a cached binary depends on."""

    command: list[str]
    flags: list[str]
    #: The predefined macros hold the compiler's version and the resolved CPU features.
    macros: str
    machine: str
    #: The flags that the user gave for the processor, if any.
    target_flags: str | None
    #: If not, only what it has left in the cache can be loaded.
    is_installed: bool = True

    @cached_property
    def defined(self) -> dict[str, str]:
        lines = self.macros.splitlines()
        return dict(line.split(" ", 2)[1:] for line in lines if line.count(" ") > 1)

    @property
    def is_clang(self) -> bool:
        return "__clang__" in self.defined

    @property
    def version(self) -> str:
        return ("" if self.is_clang else "gcc ") + self.defined.get("__VERSION__", "").strip('"')

    @property
    def vector_bytes(self) -> int:
        return 64 if "__AVX512F__" in self.defined else 32 if "__AVX__" in self.defined else 16

    @property
    def vector_registers(self) -> int:
        return 16 if "__x86_64__" in self.defined and "__AVX512F__" not in self.defined else 32

    @property
    def lacking_here(self) -> list[str]:
        """Without flags the compiler has asked the processor, which an old kernel knows less of."""
        return processor.lacks(self.defined) if self.target_flags else []

    @property
    def line(self) -> list[str]:
        return [*self.command, *self.flags]

    def load(self, name: str, source: str, *flags: str) -> ctypes.CDLL:
        return open_library(library_file(name, source, ".c", [*self.line, *flags], self.macros))

    def threaded_library(self, name: str, source: str, must_load: bool = True) -> str:
        """The name in the cache of a library that has OpenMP, if this compiler can give it that."""
        for flags in _OPENMP:
            try:
                file = library_file(name, source, ".c", [*self.line, *flags], self.macros)
                if must_load:
                    open_library(file)
                break
            except FieldwrightError:
                if not flags:
                    raise
        return file.name


def target_flags_for(cpu: str) -> str:
    """The flags for a processor by the name that compilers have for it, such as "znver3"."""
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    return f"-march={cpu} -mprefer-vector-width=512" if is_x86 else f"-mcpu={cpu}"


def _default_command() -> str:
    return os.environ.get("CC") or next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")


def _asked(command: str, target_flags: str | None) -> Compiler:
    """Run the compiler for its macros."""

    def with_target(target: str) -> Compiler:
        words, flags = shlex.split(command), [*_FLAGS, *shlex.split(target), *_MEANING]
        macros = run_compiler([*words, *flags, "-dM", "-E", "-x", "c", "-"])
        return Compiler(words, flags, macros, platform.machine(), target_flags)

    try:
        compiler = with_target(target_flags or target_flags_for("native"))
    except FieldwrightError:
        # On Arm, an old compiler refuses "native" for a core that it does not know. Its default
        # has NEON all the same, while on x86 that would be a quarter of the speed.
        if target_flags or platform.machine() not in ("aarch64", "arm64"):
            raise
        compiler = with_target("")
    if compiler.is_clang:
        return compiler
    # The processor orders instructions better than gcc's last pass does.
    own = ["-fno-schedule-insns2"] * ("__x86_64__" in compiler.defined)
    return replace(compiler, flags=[*compiler.flags, *own, *_GCC_SAVINGS])


class _NoCompiler(BackendUnavailable):
    """The command does not run at all."""


def installed_compiler(target_flags: str | None) -> Compiler:
    """`CC` for a processor, which need not be this one. Without flags it is."""
    command = _default_command()
    try:
        compiler = _asked(command, target_flags)
    except (OSError, ValueError, FieldwrightError) as error:
        flags = f" with `{target_flags}`" if target_flags else ""
        raise _NoCompiler(
            f"the cpu back end needs a C compiler, and `{command}` does not work{flags} "
            f"({getattr(error, 'strerror', error)}); install gcc (8 or later) or clang, name one "
            "in CC, or fill FIELDWRIGHT_CACHE with `fieldwright compile` on a node that has one"
        ) from error
    if not compiler.is_clang and int(compiler.defined.get("__GNUC__", _OLDEST_GCC)) < _OLDEST_GCC:
        raise BackendUnavailable(
            f"`{command}` is {compiler.version}, and the cpu back end needs gcc {_OLDEST_GCC} or "
            "later, or clang; load a newer one and name it in CC"
        )
    return compiler


def checked(compiler: Compiler) -> Compiler:
    """The compiler, unless its code would not run here or would change results."""
    if lacking := compiler.lacking_here:
        raise BackendUnavailable(
            f"`{compiler.target_flags}` gives code with {', '.join(lacking)}, which this processor "
            "lacks; change FIELDWRIGHT_CFLAGS"
        )
    if taken := arithmetic.liberties(compiler.load("fw_probes", arithmetic.SOURCE)):
        raise BackendUnavailable(
            f"`{' '.join(compiler.line)}` would change results, since it "
            f"{' and '.join(taken)}; remove the flags that relax arithmetic from CC and "
            "FIELDWRIGHT_CFLAGS, or name gcc or clang in CC"
        )
    return compiler


@cache
def _system_compiler(command: str, target_flags: str | None) -> Compiler:
    return checked(installed_compiler(target_flags))


def compiler_and_library(
    name: str, source: str, given: Compiler | None
) -> tuple[Compiler, ctypes.CDLL]:
    """The compiler whose binaries run here, and its build of the library that kernels share."""
    target_flags = os.environ.get("FIELDWRIGHT_CFLAGS") or None
    try:
        compiler = given or _system_compiler(_default_command(), target_flags)
    except _NoCompiler as error:
        compiler, library = _from_the_cache(source, target_flags, error)
    else:
        library = compiler.threaded_library(name, source)
        with suppress(FieldwrightError):  # A cache that is only read still serves its binaries.
            leave_record(compiler, source, library, is_on_purpose=False)
    return compiler, open_library(cache_folder() / library)


def _suffix_of_records(source: str) -> str:
    """Records of a release whose shared library differs are not even read."""
    return entry_path("", ".compiler", [source, "1"]).name


def leave_record(compiler: Compiler, source: str, library: str, is_on_purpose: bool) -> None:
    """Tell nodes without a compiler under which keys the cache has binaries."""
    path = entry_path("cc", _suffix_of_records(source), [compiler.macros, *compiler.line])
    if is_on_purpose or not path.exists():
        record = {"compiler": asdict(compiler), "library": library}
        write_entry(path, json.dumps(record | {"rank": [is_on_purpose, time.time()]}).encode())


def _from_the_cache(
    source: str, target_flags: str | None, absence: _NoCompiler
) -> tuple[Compiler, str]:
    """The latest record whose code runs here. Those of `fieldwright compile` come first."""
    entries = map(read_entry, cache_folder().glob(f"cc-*{_suffix_of_records(source)}"))
    records = sorted(map(json.loads, filter(None, entries)), key=lambda record: record["rank"])
    obstacle = ""
    for record in reversed(records):
        compiler = Compiler(**record["compiler"] | {"is_installed": False})
        is_named = os.environ.get("CC", "") in ("", shlex.join(compiler.command))
        if target_flags not in (None, compiler.target_flags) or not (is_named or record["rank"][0]):
            continue
        is_alike = compiler.machine == platform.machine()
        lacking = processor.lacks(compiler.defined) if is_alike else [compiler.machine]
        if not lacking and read_entry(cache_folder() / record["library"]):
            return compiler, record["library"]
        obstacle = obstacle or ", ".join(lacking)
    if obstacle:
        raise BackendUnavailable(
            f"this node has no C compiler, and the kernels in {cache_folder()} need {obstacle}, "
            "which its processor lacks; name it in `fieldwright compile INPUT --cpu NAME`, such as "
            f"{processor.level()}"
        )
    raise absence

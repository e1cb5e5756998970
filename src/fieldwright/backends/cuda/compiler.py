"""NVRTC of CUDA 12 or 13. It needs no GPU, so kernels can be compiled and inspected anywhere."""

import ctypes
import os
from functools import cache
from typing import Any

from fieldwright.backends.base import BackendUnavailable
from fieldwright.errors import FieldwrightError

OPTIONS = ("--fmad=false", "--generate-line-info", "--disable-warnings", "--ptxas-options=-v")
#: That of the V100. Sums need its synchronising of a warp's threads.
_OLDEST_CAPABILITY = 70
_FIRST_WITH_MAXNREG = (12, 4)


@cache
def _library(path: str | None) -> ctypes.CDLL:
    try:
        if not path:
            from cuda.pathfinder import load_nvidia_dynamic_lib

            path = load_nvidia_dynamic_lib("nvrtc").abs_path
        library = ctypes.CDLL(path)
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise BackendUnavailable(
            f"cannot load NVRTC ({reason}); the extras `cuda12` and `cuda13` have it, and "
            "FIELDWRIGHT_NVRTC may name another copy"
        ) from error
    return library


def _chosen() -> ctypes.CDLL:
    return _library(os.environ.get("FIELDWRIGHT_NVRTC"))


def _nvrtc(function: str, *arguments: Any) -> None:
    if status := _chosen()[f"nvrtc{function}"](*arguments):
        name = _chosen().nvrtcGetErrorString(status).decode()
        raise FieldwrightError(f"nvrtc{function} failed with {name}")


def _release() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _nvrtc("Version", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def version() -> str:
    return "NVRTC {}.{}".format(*_release())


def location() -> str:
    return _chosen()._name


def capabilities() -> list[int]:
    """The cards that it compiles for, such as 90 for compute capability 9.0."""
    count = ctypes.c_int()
    _nvrtc("GetNumSupportedArchs", ctypes.byref(count))
    _nvrtc("GetSupportedArchs", found := (ctypes.c_int * count.value)())
    return [capability for capability in found if capability >= _OLDEST_CAPABILITY]


def refuse_unfit(capability: int, driver: int) -> None:
    """Say what to install if it cannot serve this card, or a driver for this major release."""
    card, major = f"this card (sm_{capability})", _release()[0]
    instead = "in an environment without the other, install the package's `{}` extra".format
    if capability < _OLDEST_CAPABILITY:
        raise BackendUnavailable(f"the cuda back end needs a V100 or later, and not {card}")
    if major > driver:
        raise BackendUnavailable(
            f"a driver for CUDA {driver} cannot run the code of {version()}; {instead('cuda12')}"
        )
    if capability < min(capabilities()):
        raise BackendUnavailable(f"{version()} has dropped {card}; {instead('cuda12')}")
    if capability not in capabilities():
        raise BackendUnavailable(f"{version()} is older than {card}; {instead('cuda13')}")


def compile_cubin(source: str, architecture: str, registers: int = 0) -> tuple[bytes, str]:
    """Machine code, and the log, which reports registers and spills.

    `registers` is the limit that the source states with `__maxnreg__`, if it does.
    """
    options = [f"--gpu-architecture={architecture}", *OPTIONS]
    if registers and _release() < _FIRST_WITH_MAXNREG:
        options += ["-D__maxnreg__(n)=", f"--maxrregcount={registers}"]
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    program = ctypes.c_void_p()
    _nvrtc("CreateProgram", ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        _nvrtc(f"Get{what}Size", program, ctypes.byref(size))
        _nvrtc(f"Get{what}", program, content := ctypes.create_string_buffer(size.value))
        return content.raw

    def log() -> str:
        return fetch("ProgramLog").decode(errors="replace").rstrip("\0")

    try:
        _nvrtc("CompileProgram", program, len(options), words)
        return fetch("CUBIN"), log()
    except FieldwrightError as error:
        raise FieldwrightError(f"{error}: {log()[:2000]}") from error
    finally:
        _nvrtc("DestroyProgram", ctypes.byref(program))

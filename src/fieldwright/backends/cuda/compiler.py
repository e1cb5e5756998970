"""NVRTC. It needs no GPU, so kernels can be compiled and inspected anywhere."""

from typing import Any

from fieldwright.errors import FieldwrightError

OPTIONS = ("--fmad=false", "--generate-line-info", "--disable-warnings", "--ptxas-options=-v")


def _nvrtc(function: str, *arguments: Any) -> Any:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*arguments)
    if status:
        raise FieldwrightError(f"{function} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def version() -> str:
    return "NVRTC {}.{}".format(*_nvrtc("nvrtcVersion"))


def compile_cubin(source: str, architecture: str) -> tuple[bytes, str]:
    """Machine code, and the log, which reports registers and spills."""
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *OPTIONS)]
    program = _nvrtc("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        content = bytes(_nvrtc(f"nvrtcGet{what}Size", program))
        _nvrtc(f"nvrtcGet{what}", program, content)
        return content

    def log() -> str:
        return fetch("ProgramLog").decode(errors="replace").rstrip("\0")

    try:
        _nvrtc("nvrtcCompileProgram", program, len(options), options)
        return fetch("CUBIN"), log()
    except FieldwrightError as error:
        raise FieldwrightError(f"{error}: {log()[:2000]}") from error
    finally:
        _nvrtc("nvrtcDestroyProgram", program)

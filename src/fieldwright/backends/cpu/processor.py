"""What this machine's processor can run, found without a compiler."""

import platform
import re
from collections.abc import Container
from functools import cache
from pathlib import Path

#: Instructions that compilers use unasked: the macro that says so, and their name in Linux.
_X86 = {
    "__SSE4_2__": "sse4_2", "__SSE4A__": "sse4a", "__AVX__": "avx", "__AVX2__": "avx2",
    "__FMA__": "fma", "__FMA4__": "fma4", "__BMI2__": "bmi2", "__GFNI__": "gfni",
    "__AVX512F__": "avx512f", "__AVX512VL__": "avx512vl", "__AVX512DQ__": "avx512dq",
    "__AVX512BW__": "avx512bw", "__AVX512CD__": "avx512cd", "__AVX512VBMI__": "avx512vbmi",
    "__AVX512VBMI2__": "avx512_vbmi2",
}  # fmt: skip
_ARM = {"__ARM_FEATURE_SVE": "sve", "__ARM_FEATURE_SVE2": "sve2"}


@cache
def _told(key: str) -> str | None:
    """A line of Linux's description of the first core."""
    try:
        with Path("/proc/cpuinfo").open() as file:
            found = re.search(rf"^{key}\s*: (.*)", file.read(2**14), re.MULTILINE)
    except OSError:
        return None
    return found and found[1]


def model() -> str:
    return _told("model name") or platform.machine()


def needs(macros: Container[str]) -> list[str]:
    """The instructions that code with these predefined macros may use."""
    return [name for macro, name in (_X86 | _ARM).items() if macro in macros]


def lacks(macros: Container[str]) -> list[str]:
    """Those of them that this processor has not, as far as the system tells."""
    features = _told("flags" if "__x86_64__" in macros else "Features")
    return [name for name in needs(macros) if features and name not in features.split()]


def level() -> str:
    """A name for `--cpu` that gcc 8 and clang know, and whose code has the full width here."""
    if platform.machine() != "x86_64":
        return "generic"
    features = (_told("flags") or "").split()
    widths = {"avx512vl": "skylake-avx512", "avx2": "haswell"}
    return next((name for feature, name in widths.items() if feature in features), "x86-64")

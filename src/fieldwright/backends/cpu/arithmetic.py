"""A test that a C compiler's arithmetic is IEEE's, whatever its defaults and the user's flags."""

import ctypes
import math
from collections.abc import Callable
from typing import NamedTuple


class _Probe(NamedTuple):
    #: What a compiler does if it gives another value than Python.
    liberty: str
    in_c: str
    in_python: Callable[[float, float], float]
    a: float
    b: float


_PROBES = (
    _Probe("reorders sums or keeps extra digits", "(a + b) - a", lambda a, b: a + b - a, 1e16, 1),
    _Probe("fuses products and sums", "a * b - 1", lambda a, b: a * b - 1, 1 + 2**-30, 1 - 2**-30),
    _Probe("multiplies by reciprocals", "a / 10", lambda a, b: a / 10, 3, 0),
    _Probe("shortens constants", "a * 0.1", lambda a, b: a * 0.1, 1, 0),
    _Probe("ignores NaN", "a - a", lambda a, b: a - a, math.inf, 0),
    _Probe("ignores the sign of zero", "a + 0.0", lambda a, b: a + 0.0, -0.0, 0),
)

SOURCE = "#ifdef __cplusplus\n#error CC names a compiler of C++, and not of C\n#endif\n" + "".join(
    f"double fw_probe{number}(double a, double b) {{ return {probe.in_c}; }}\n"
    for number, probe in enumerate(_PROBES)
)


def liberties(library: ctypes.CDLL) -> list[str]:
    """In words, how the `library` that was compiled from SOURCE departs from IEEE arithmetic."""
    taken = []
    for number, probe in enumerate(_PROBES):
        function = library[f"fw_probe{number}"]
        function.restype = ctypes.c_double
        value = function(ctypes.c_double(probe.a), ctypes.c_double(probe.b))
        # As text, NaN equals NaN and the two zeros differ.
        if repr(value) != repr(probe.in_python(probe.a, probe.b)):
            taken.append(probe.liberty)
    return taken

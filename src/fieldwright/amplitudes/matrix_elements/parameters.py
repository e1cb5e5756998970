"""How kernels see a model's parameters: as a buffer, so that a new card compiles nothing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import fieldwright as fw


def lookup(values: Any, names: Sequence[str]) -> Callable[[str | None], fw.Scalar]:
    """A function from a parameter's name to its value in a kernel. None gives an exact zero."""
    return lambda name: values[names.index(name)] if name else 0


def strong_coupling(alpha_s: fw.Scalar) -> fw.Scalar:
    """g_s / sqrt(2), as the colour flows are normalised."""
    return fw.sqrt(2 * math.pi * alpha_s)

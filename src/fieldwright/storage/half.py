"""Sixteen-bit storage: an element's numbers as integer multiples of one unit that they share.

The first 32-bit word is that unit, a float. Each later word holds two integers, offset by 2^15.
An element with NaN or infinity has such a unit, and so reads as NaN or infinity.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fieldwright.ir.functions import maximum, reinterpret
from fieldwright.ir.values import Scalar, cast

_LARGEST = 2**15 - 1
_TINY = 1e-30
#: As a float, the bits of this number plus an integer below 2^23 are their sum.
_MAGIC, _MAGIC_BITS = 2.0**23, 0x4B000000
_ZERO = _MAGIC + 2**15


def words(size: int) -> int:
    return 1 + -(-size // 2)


def encode(numbers: Sequence[Scalar]) -> list[Scalar]:
    numbers = [cast(x, "f32") for x in numbers]
    # As integers, magnitudes keep their order and NaN is the greatest.
    magnitudes = (reinterpret(x, "i32") & 0x7FFFFFFF for x in numbers)
    unit = maximum(reinterpret(reduce(maximum, magnitudes), "f32"), _TINY) * (1 / _LARGEST)
    halves = [reinterpret(x * (1 / unit) + _ZERO, "i32") & 0xFFFF for x in numbers] + [0]
    pairs = (halves[k] | halves[k + 1] << 16 for k in range(0, len(numbers), 2))
    return [reinterpret(unit, "i32"), *pairs]


def decode(stored: Sequence[Scalar], size: int) -> list[Scalar]:
    """No conversion instruction is used, since those are slow on a GPU."""
    unit = reinterpret(stored[0], "f32")
    halves = [word >> shift & 0xFFFF for word in stored[1:] for shift in (0, 16)]
    return [(reinterpret(h | _MAGIC_BITS, "f32") - _ZERO) * unit for h in halves[:size]]


@np.errstate(invalid="ignore")
def encode_array(numbers: Any, xp: Any) -> Any:
    size = numbers.shape[-1]
    unit = xp.maximum(abs(numbers).max(axis=-1, keepdims=True), _TINY) * np.float32(1 / _LARGEST)
    halves = xp.zeros((*numbers.shape[:-1], size + size % 2), np.uint16)
    halves[..., :size] = xp.rint(numbers / unit) + 2**15
    return xp.concatenate([unit.view(np.int32), halves.view(np.int32)], axis=-1)


@np.errstate(invalid="ignore")
def decode_array(stored: Any, size: int, xp: Any) -> Any:
    halves = stored.view(np.uint16)[..., 2 : 2 + size].astype(np.float32)
    return (halves - 2**15) * stored.view(np.float32)[..., :1]

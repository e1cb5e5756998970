"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11), and its words as real numbers.

The logarithm, sine and cosine are written out, so that they vectorise and give the same bits on
every compiled back end.
"""

import math

from fieldwright.ir.control import where
from fieldwright.ir.functions import reinterpret, sqrt
from fieldwright.ir.outline import function
from fieldwright.ir.values import Scalar, cast

Words = tuple[Scalar, ...]
_ONE = 0x3FF << 52  # The bits of 1.0.
_MANTISSA = 2**52 - 1


def _multiply(factor: int, word: Scalar) -> tuple[Scalar, Scalar]:
    product = cast(word, "i64") * factor
    return cast(product >> 32, "u32"), cast(product, "u32")


@function
def philox(counter: Words, key: Words) -> Words:
    for _ in range(10):
        high0, low0 = _multiply(0xD2511F53, counter[0])
        high1, low1 = _multiply(0xCD9E8D57, counter[2])
        counter = high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0
        key = key[0] + 0x9E3779B9, key[1] + 0xBB67AE85
    return counter


def to_uniform(high: Scalar, low: Scalar) -> Scalar:
    """The middle of one of 2^52 equal parts of (0, 1), so never 0 or 1."""
    mantissa = (cast(high, "i64") << 20) | cast(low >> 12, "i64")
    return reinterpret(mantissa | _ONE, "f64") - (1 - 2.0**-53)


def _polynomial(x: Scalar, coefficients: list[float]) -> Scalar:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _log(u: Scalar) -> Scalar:
    """For a normal, positive double."""
    # u = m 2^e with m between 1/sqrt(2) and sqrt(2).
    bits = reinterpret(u, "i64")
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    m = reinterpret(bits - (exponent << 52), "f64")
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(11)])
    return cast(cast(exponent, "i32"), "f64") * math.log(2) + s * series


@function
def box_muller(u: Scalar, v: Scalar) -> tuple[Scalar, Scalar]:
    """Two independent unit Gaussians from two uniform numbers: radius and angle 2 pi v - pi/4."""
    quadrant = cast(4 * v, "i32")
    angle = (4 * v - quadrant - 0.5) * (math.pi / 2)
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(18)]
    cos = _polynomial(angle * angle, terms[0::2])
    sin = angle * _polynomial(angle * angle, terms[1::2])
    cos, sin = where((quadrant & 1) != 0, (-sin, cos), (cos, sin))
    radius = sqrt(-2 * _log(u))
    radius = where(quadrant >= 2, -radius, radius)
    return radius * cos, radius * sin

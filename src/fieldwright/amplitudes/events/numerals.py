"""The text of many numbers at once, byte for byte as Python formats them.

Texts are NumPy arrays of bytes. NumPy pads the shorter ones with zero bytes, which stay within
joined texts until `as_bytes` removes them.
"""

from functools import cache

import numpy as np

#: Magnitudes beyond 10 to this power or its negative are left to Python.
_MAX_EXPONENT = 90
_EXPONENTS = range(-_MAX_EXPONENT - 1, _MAX_EXPONENT + 1)
#: A scaled number has two roundings of 1.2e-16 and at most 11 digits, so its error is below this.
_SCALING_ERROR = 1e-4


def joined(*columns: np.ndarray | bytes) -> np.ndarray:
    """The texts of the columns one after another. Their shapes are broadcast."""
    # An empty text would take a byte of padding, and `as_bytes` is far faster without any.
    filled = (column for column in columns if isinstance(column, np.ndarray) or column)
    arrays = {f"column {k}": np.asarray(column) for k, column in enumerate(filled)}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    records = np.empty(shape, [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        records[name] = array
    return records.view(f"S{records.itemsize}")


def joined_rows(texts: np.ndarray) -> np.ndarray:
    """The texts along the last axis one after another."""
    return np.ascontiguousarray(texts).view(f"S{texts.itemsize * texts.shape[-1]}")[..., 0]


def as_bytes(texts: np.ndarray) -> bytes:
    """All texts one after another, without their padding."""
    return texts.tobytes().replace(b"\0", b"")


@cache
def _digit_tables() -> tuple[np.ndarray, np.ndarray]:
    """The text of each group of four digits, and of each exponent."""
    groups = np.array([b"%04d" % k for k in range(10_000)])
    return groups, np.array([b"e%+03d" % exponent for exponent in _EXPONENTS])


@cache
def _tables(decimals: int, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The text before the last eight digits, and the factor that makes all digits whole.

    The first is for each value of those leading digits, and then for their negatives. The second is
    for each exponent.
    """
    leading = decimals - 8
    digits = [f"{k:0{leading + 1}}" for k in range(10 ** (leading + 1))]
    signs = "+-" if signed else ["", ""]
    heads = np.array([f" {sign}{d[0]}.{d[1:]}" for sign in signs for d in digits], "S")
    return heads, np.array([float(f"1e{decimals - exponent}") for exponent in _EXPONENTS])


def scientific(values: np.ndarray, decimals: int, signed: bool = False) -> np.ndarray:
    """Each value as a space and then `%.Ne`, or `%+.Ne` if `signed`, for N from 8 to 10.

    The digits are those of the value times a power of ten, rounded to an integer. The few values
    for which that could round the wrong way are formatted by Python, as are the unusual ones.
    """
    (heads, factors), (groups, exponents) = _tables(decimals, signed), _digit_tables()
    size, is_negative = np.abs(values), np.signbit(values)
    is_usual = (size > 10.0**-_MAX_EXPONENT) & (size < 10.0**_MAX_EXPONENT)
    is_zero = size == 0
    size[~is_usual] = 1.0
    exponent = np.floor(np.log10(size)).astype(np.intp) - _EXPONENTS.start
    scaled = size * factors.take(exponent)
    rounded = np.rint(scaled)
    is_sure = is_usual & (np.abs(scaled - rounded) < 0.5 - _SCALING_ERROR)
    is_sure &= (scaled >= 10**decimals) & (rounded < 10 ** (decimals + 1))
    rounded[~is_sure] = 0  # This gives the right text for zero itself.
    is_sure |= is_zero
    if not signed:
        is_sure &= ~is_negative

    digits = rounded.astype(np.int64)
    head, upper = digits // 10**8, digits // 10**4
    texts = joined(
        heads.take(head + is_negative * (len(heads) // 2)),
        groups.take(upper - head * 10**4),
        groups.take(digits - upper * 10**4),
        exponents.take(exponent),
    )
    if not is_sure.all():
        form = f" %{'+' if signed else ''}.{decimals}e".encode()
        others = np.array([form % value for value in values[~is_sure].tolist()])
        texts = texts.astype(np.promote_types(texts.dtype, others.dtype), copy=False)
        texts[~is_sure] = others
    return texts

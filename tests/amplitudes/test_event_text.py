"""The text of events is Python's own, and reaches the file in order."""

import gzip
import io
import threading

import numpy as np
import pytest

from fieldwright.amplitudes.events.numerals import as_bytes, joined, joined_rows, scientific
from fieldwright.amplitudes.events.writer import BackgroundWriter


@pytest.mark.parametrize(("decimals", "sign"), [(8, ""), (10, ""), (10, "+")])
def test_numbers_are_formatted_as_by_python(decimals, sign):
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-120, 121)
    halves = rng.integers(10**decimals, 10 ** (decimals + 1), 5000) + 0.5
    ties = np.concatenate([halves, halves * 10.0 ** rng.integers(-20, 20, 5000)])
    edges = np.concatenate([powers, powers * (1 - 0.5 * 10.0 ** -(decimals + 1)), ties])
    values = np.concatenate(
        [
            10 ** rng.uniform(-20, 6, 20000),
            edges,
            np.nextafter(edges, 0),
            np.nextafter(edges, np.inf),
            [0, 5e-324, 1.7e308, np.inf, np.nan],
        ]
    )
    for signed_values in values, -values:
        found = as_bytes(joined(scientific(signed_values, decimals, signed=bool(sign)), b"\n"))
        expected = [f" {x:{sign}.{decimals}e}" for x in signed_values.tolist()]
        assert found.decode().splitlines() == expected


def test_texts_of_unequal_length_are_joined_without_gaps():
    codes = np.array([[b"21", b"1000021"], [b"-6", b"6"]])
    lines = joined(joined_rows(joined(codes, b" ")), scientific(np.array([1e-100, 2.0]), 8), b"\n")
    assert as_bytes(lines) == b"21 1000021  1.00000000e-100\n-6 6  2.00000000e+00\n"


@pytest.mark.parametrize("compressed", [False, True])
def test_the_caller_goes_on_while_texts_are_written_in_order(compressed):
    file, may_finish = io.BytesIO(), threading.Event()

    def slow():
        assert may_finish.wait(60)
        return [b"one ", b"two "]

    with BackgroundWriter(file, compressed) as writer:
        writer.append(slow)
        writer.append_once("three")
        assert not file.getvalue()
        may_finish.set()
        assert writer.flush() == len(file.getvalue())
    assert (gzip.decompress if compressed else bytes)(file.getvalue()) == b"one two three"


def test_an_error_in_writing_reaches_the_caller():
    class FullDisk(io.BytesIO):
        def writelines(self, pieces):
            raise OSError("no space left")

    with BackgroundWriter(FullDisk(), False) as writer, pytest.raises(OSError, match="no space"):
        writer.append_once("events")
        writer.flush()

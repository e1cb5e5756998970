"""A plot shows its numbers where its axes say."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from fieldwright.runs import plot_curves


def drawn(tmp_path, x, y, **options):
    plot_curves(tmp_path / "plot.svg", "x", x, {"<y> & \0": y}, **options)
    return ElementTree.parse(tmp_path / "plot.svg").getroot()


def values_read_off(svg):
    """The heights of the curve's points, by the labels of the vertical axis."""
    labels = [text for text in svg.findall("{*}text") if text.get("text-anchor") == "end"]
    numbers = [float(text.text.replace("\N{MINUS SIGN}", "-")) for text in labels]
    rows = [float(text.get("y")) - 4 for text in labels]
    steps = svg.find("{*}path[@class='data']").get("d")
    points = np.array(re.findall(r" ([\d.]+)", steps), float)
    return np.polyval(np.polyfit(rows, numbers, 1), points)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0.594, 1e-7), (-3e9, 1e9), (0, 1e-30)])
def test_values_can_be_read_off_the_axis(tmp_path, offset, scale):
    y = offset + scale * np.sin(np.arange(20))
    assert np.abs(values_read_off(drawn(tmp_path, np.arange(20), y)) - y).max() < 0.01 * scale


def test_a_long_history_stays_small_and_keeps_its_spikes(tmp_path):
    y = np.random.default_rng(1).uniform(size=200_000)
    y[[777, 778, 150_000]] = 9, np.nan, -4
    found = values_read_off(drawn(tmp_path, np.arange(len(y)), y, shade_until=1000))
    assert (found.min(), found.max()) == pytest.approx((-4, 9), abs=0.05)
    assert (tmp_path / "plot.svg").stat().st_size < 50_000


@pytest.mark.parametrize("y", [[], [0], [2, 2], [np.nan], [1, np.inf, 2], [-1e308, 1e308, 5e-324]])
@pytest.mark.parametrize("error", [None, 0.5, np.nan])
def test_awkward_values_leave_gaps(tmp_path, y, error):
    errors = error and {"<y> & \0": np.full(len(y), error)}
    drawn(tmp_path, np.arange(len(y)), np.array(y), errors=errors, shade_until=1)
    assert not re.search("nan|inf", (tmp_path / "plot.svg").read_text())

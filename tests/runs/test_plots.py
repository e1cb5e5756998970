"""A plot takes whatever a run has measured."""

import re

import numpy as np
import pytest

from fieldwright.runs import plot_curves


@pytest.mark.parametrize("y", [[0], [2, 2], [np.nan], [1, np.inf, 2]])
def test_awkward_values_leave_gaps(tmp_path, y):
    plot_curves(tmp_path / "plot.svg", "x", np.arange(len(y)), {"<y> &": np.array(y)}, "", 1)
    drawing = (tmp_path / "plot.svg").read_text()
    assert "&lt;y&gt; &amp;" in drawing
    assert not re.search(r"\b(nan|inf)\b", drawing)

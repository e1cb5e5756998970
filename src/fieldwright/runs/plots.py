"""Plots of a run's measurements."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright.comm import world
from fieldwright.files import atomic_write

#: Two threads that import matplotlib at once could meet its modules half loaded.
_importing = threading.Lock()


def _figure_type() -> Any:
    with _importing:
        import matplotlib.backends.backend_svg
        import matplotlib.figure

    return matplotlib.figure.Figure


@contextmanager
def preparing_to_plot() -> Iterator[None]:
    """Import matplotlib on a thread while the kernels run, since that takes longer than drawing."""
    with ThreadPoolExecutor(1) as thread:
        if not world.rank:
            thread.submit(_figure_type)
        yield


def new_figure(width: float, height: float) -> Any:
    """Make an empty figure, for a plot of your own.

    Args:
        width: Its width in inches.
        height: Its height in inches.

    Returns:
        A `Figure` of matplotlib, which needs no screen.
    """
    return _figure_type()(figsize=(width, height))


def plot_curves(
    path: Path,
    x_label: str,
    x: np.ndarray,
    curves: Mapping[str, np.ndarray],
    title: str = "",
    shade_until: float = 0,
    errors: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write an SVG file with a panel for each curve.

    Values that are not finite leave a gap. In an MPI job the first rank writes the file.

    Args:
        path: The file to write.
        x_label: The name of the horizontal axis, which all panels share.
        x: The position of each point on that axis.
        curves: The values at those points, by the label of their panel.
        title: The text above the first panel.
        shade_until: The panels are shaded from the first point up to this position, for example
            to mark the thermalisation.
        errors: The error of each value, by the same labels. With them, the values are drawn as
            points with error bars.
    """
    if world.rank:
        return
    height = 1.1 + 1.7 * len(curves)
    figure = new_figure(7, height)
    margins = {"left": 0.14, "right": 0.97, "bottom": 0.6 / height, "top": 1 - 0.45 / height}
    panels = figure.subplots(len(curves), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    for panel, (label, y) in zip(panels, curves.items(), strict=True):
        if errors:
            panel.errorbar(x, y, errors[label], fmt="o", markersize=3, linewidth=0.9, capsize=2)
        else:
            panel.plot(x, y, linewidth=0.9, marker="." if len(x) < 50 else "")
        panel.set_ylabel(label)
        if shade_until:
            panel.axvspan(x[0], shade_until, color="0.9", zorder=0)
    panels[0].set_title(title)
    panels[-1].set_xlabel(x_label)
    with atomic_write(path) as file:
        figure.savefig(file, format="svg")

"""Plots of a run's measurements."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fieldwright.comm import world
from fieldwright.files import atomic_write


def plot_curves(
    path: Path,
    x_label: str,
    x: np.ndarray,
    curves: Mapping[str, np.ndarray],
    title: str = "",
    shade_until: float = 0,
    errors: Mapping[str, np.ndarray] | None = None,
) -> None:
    """An SVG with a panel for each curve. The start is shaded up to `shade_until`."""
    if world.rank:
        return
    from matplotlib.figure import Figure

    height = 1.1 + 1.7 * len(curves)
    figure = Figure(figsize=(7, height))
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

"""Tracks, waveform and constraints as SVG."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright import runs


@contextmanager
def _panels(
    path: Path, rows: int, columns: int, height: float, right: float = 0.97
) -> Iterator[Any]:
    """Yield the axes of a figure, and then save it. Panels in one column share their x axis.

    The margins are fixed and the labels are plain text. Matplotlib's automatic layout and its
    typesetting of formulas would take longer than all the drawing.
    """
    figure = runs.new_figure(8, height)
    figure.subplots_adjust(
        left=0.12, right=right, bottom=0.55 / height, top=1 - 0.35 / height, wspace=0.35, hspace=0.2
    )
    yield figure.subplots(rows, columns, sharex=columns == 1)
    with fw.atomic_write(path) as file:
        figure.savefig(file, format="svg")


def _use_log_scale(panel: Any) -> None:
    """Make the y axis logarithmic. Call it after plotting, since the ticks depend on the range."""
    from matplotlib.ticker import LogFormatter, NullLocator

    panel.set_yscale("log")
    panel.yaxis.set_major_formatter("{x:.0e}")
    low, high = panel.get_ylim()
    if high > 20 * low:
        panel.yaxis.set_minor_locator(NullLocator())
    else:
        panel.yaxis.set_minor_formatter(LogFormatter())


def plot_tracks(path: Path, t: np.ndarray, track: np.ndarray, separation: np.ndarray) -> None:
    """Plot the punctures in the plane in which they move most, and their separation in time."""
    extents = np.ptp(track, axis=(0, 1)).round(6)
    a, b = sorted(np.argsort(-extents, kind="stable")[:2])
    with _panels(path, 1, 2, 3.8) as (plane, distance):
        for n, own in enumerate(track.swapaxes(0, 1), 1):
            plane.plot(
                own[:, a], own[:, b], marker="o", markevery=[0], linewidth=1, label=f"hole {n}"
            )
        plane.set(xlabel="xyz"[a], ylabel="xyz"[b])
        plane.axis("equal")
        plane.legend(frameon=False)
        distance.plot(t, separation, color="0.2", linewidth=1)
        distance.set(xlabel="t", ylabel="separation")


def plot_waveform(
    path: Path, t: np.ndarray, psi4: np.ndarray, strain: np.ndarray, title: str
) -> None:
    """Plot one mode of the strain and of Psi4, and the latter's amplitude."""
    with _panels(path, 3, 1, 5.5) as (top, middle, bottom):
        for panel, wave, label in ((top, strain, "r h"), (middle, psi4, "r Ψ₄")):
            panel.plot(t, wave.real, linewidth=1.1, label="real")
            panel.plot(t, wave.imag, linewidth=0.7, alpha=0.6, label="imaginary")
            panel.ticklabel_format(axis="y", scilimits=(-3, 4))  # Longer labels would not fit.
            panel.set_ylabel(label)
        top.set_title(title)
        top.legend(frameon=False, loc="upper left", ncols=2)
        bottom.plot(t, np.maximum(np.abs(psi4), 1e-12), color="0.2", linewidth=1)
        _use_log_scale(bottom)
        bottom.set(xlabel="t", ylabel="|r Ψ₄|")


def plot_constraints(path: Path, table: np.ndarray) -> None:
    """Plot the last two columns of constraints.csv for each level, if it has any rows."""
    if not len(table):
        return
    with _panels(path, 2, 1, 5, right=0.84) as (hamiltonian, momentum):
        for panel, column in (hamiltonian, -2), (momentum, -1):
            for level in np.unique(table[:, 1]):
                own = table[table[:, 1] == level]
                norm = np.ma.masked_equal(own[:, column], 0)
                panel.plot(own[:, 0], norm, linewidth=1, label=f"level {level:.0f}")
            _use_log_scale(panel)
        hamiltonian.set(title="Outside the holes and the finer levels", ylabel="Hamiltonian")
        hamiltonian.figure.legend(
            *hamiltonian.get_legend_handles_labels(), frameon=False, loc="center right"
        )
        momentum.set(xlabel="t", ylabel="Momentum")

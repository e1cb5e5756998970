"""Tracks, waveform and constraints as SVG."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw


@contextmanager
def _panels(path: Path, rows: int, columns: int, height: float, **options: Any) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, height), layout="constrained")
    yield figure.subplots(rows, columns, **options)
    with fw.atomic_write(path) as file:
        figure.savefig(file, format="svg")


def plot_tracks(path: Path, t: np.ndarray, track: np.ndarray, separation: np.ndarray) -> None:
    # The plane in which they move most.
    a, b = sorted(np.argsort(-np.ptp(track, axis=(0, 1)).round(6), kind="stable")[:2])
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
    with _panels(path, 3, 1, 5.5, sharex=True) as (top, middle, bottom):
        for panel, wave, label in ((top, strain, "$r\\,h$"), (middle, psi4, "$r\\,\\Psi_4$")):
            panel.plot(t, wave.real, linewidth=1.1, label="real")
            panel.plot(t, wave.imag, linewidth=0.7, alpha=0.6, label="imaginary")
            panel.set_ylabel(label)
        top.set_title(title)
        top.legend(frameon=False, loc="upper left", ncols=2)
        bottom.semilogy(t, np.maximum(np.abs(psi4), 1e-12), color="0.2", linewidth=1)
        bottom.set(xlabel="t", ylabel="$|r\\,\\Psi_4|$")


def plot_constraints(path: Path, table: np.ndarray) -> None:
    if not len(table):
        return
    with _panels(path, 2, 1, 5, sharex=True) as (hamiltonian, momentum):
        for level in np.unique(table[:, 1]):
            own = table[table[:, 1] == level]
            for panel, norm in (hamiltonian, own[:, -2]), (momentum, own[:, -1]):
                shown = np.ma.masked_equal(norm, 0)
                panel.semilogy(own[:, 0], shown, linewidth=1, label=f"level {level:.0f}")
        hamiltonian.set(title="Outside the holes and the finer levels", ylabel="Hamiltonian")
        hamiltonian.figure.legend(
            *hamiltonian.get_legend_handles_labels(), frameon=False, loc="outside right"
        )
        momentum.set(xlabel="t", ylabel="Momentum")

"""Benchmarks of matrix elements, per event, with the momenta already in place."""

from functools import partial
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_element import MatrixElement
from fieldwright.amplitudes.momenta import random_momenta

_CHECKED_EVENTS = 2
#: Each process with the schedules that it has.
_PROCESSES = {
    "ee_mumu": ("e+ e- > mu+ mu-", "unrolled tables stages"),
    "gg_tt": ("g g > t t~", "unrolled tables stages"),
    "gg_ttg": ("g g > t t~ g", "unrolled tables stages"),
    "gg_ttgg": ("g g > t t~ g g", "tables stages"),
    "gg_ttggg": ("g g > t t~ g g g", "stages"),
}


def _matrix_element(process: str, schedule: str, lattice: fw.Lattice, precision: str) -> Any:
    """Single precision stands for mixed."""
    mixed = {"double": "double", "single": "mixed"}[precision]
    me2 = MatrixElement(process, schedule=schedule, precision=mixed)
    evaluator, events = me2._evaluator(me2._chunk), me2._chunk
    p = np.resize(random_momenta(me2.masses, 2, min(events, 4099)), evaluator.momenta.array_shape)
    evaluator.momenta.assign(p)
    evaluator.alpha_s.assign(np.full(events, 0.118))

    def error(calls: int) -> float:
        with fw.use("numpy"):
            expected = MatrixElement(process, schedule="stages")(p[-_CHECKED_EVENTS:])
        return float(abs(evaluator.me2.to_numpy()[-_CHECKED_EVENTS:] / expected - 1).max())

    return evaluator, error, events, f"{events} events"


BENCHMARKS = {
    f"me_{name}_{schedule}": partial(_matrix_element, process, schedule)
    for name, (process, schedules) in _PROCESSES.items()
    for schedule in schedules.split()
}

"""Benchmarks of matrix elements, per event, with the momenta already in place."""

from functools import partial
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.evaluator import Evaluator, chunk_size
from fieldwright.amplitudes.matrix_elements.matrix_element import MatrixElement, program_of
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta
from fieldwright.amplitudes.model.standard_model import STANDARD_MODEL, STANDARD_PARAMETERS
from fieldwright.amplitudes.processes.chains import parse_process

_CHECKED_EVENTS = 2
#: Each process with the schedules that it has.
_PROCESSES = {
    "ee_mumu": ("e+ e- > mu+ mu-", "unrolled tables stages"),
    "gg_tt": ("g g > t t~", "unrolled turns tables stages"),
    "gg_ttg": ("g g > t t~ g", "unrolled turns tables stages"),
    "gg_ttgg": ("g g > t t~ g g", "tables stages"),
    "gg_ttggg": ("g g > t t~ g g g", "stages"),
}


def _matrix_element(process: str, schedule: str, lattice: fw.Lattice, precision: str) -> Any:
    """A full chunk of random events, ready to be timed. Single precision stands for mixed."""
    program = program_of(parse_process(process, STANDARD_MODEL))
    parameters = STANDARD_PARAMETERS
    events = chunk_size(program, schedule, fw.current_backend())
    mixed = {"double": "double", "single": "mixed"}[precision]
    evaluator = Evaluator(program, parameters, events, schedule, precision=mixed, only_sum=True)
    masses = [particle.mass_in(parameters) for particle in program.process.particles]
    sample = random_momenta(masses, len(program.process.incoming), min(events, 4099))
    evaluator.momenta.assign(np.resize(sample, evaluator.momenta.array_shape))
    evaluator.alpha_s.assign(np.full(events, parameters["alpha_s"]))
    p = evaluator.momenta.read_sites(events - _CHECKED_EVENTS, events)

    def error(calls: int) -> float:
        with fw.use("numpy"):
            by_helicity = MatrixElement(process, schedule="stages").by_helicity(p)
        expected = by_helicity.sum(axis=1) / program.process.divisor
        return float(abs(evaluator.me2.to_numpy()[-_CHECKED_EVENTS:] / expected - 1).max())

    return evaluator, error, events, f"{events} events"


BENCHMARKS = {
    f"me_{name}_{schedule}": partial(_matrix_element, process, schedule)
    for name, (process, schedules) in _PROCESSES.items()
    for schedule in schedules.split()
}

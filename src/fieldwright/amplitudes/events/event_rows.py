"""Events as the rows of the two tables of an LHEH5 file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.generator import Generator
from fieldwright.amplitudes.events.lheh5 import new_tables
from fieldwright.amplitudes.events.reading import Event, EventFile, EventText
from fieldwright.amplitudes.events.records import SCALES, EventBlock
from fieldwright.amplitudes.events.resonances import colour_tags, mothers_of, resonances_of
from fieldwright.amplitudes.text import number

#: Places in a particle's row.
_CODE, _STATUS, _MOTHERS, _COLOURS = 0, 1, slice(2, 4), slice(4, 6)
_MOMENTUM, _MASS, _HELICITY = slice(6, 10), 10, 12


def _particles(generator: Generator, labels: np.ndarray, momenta: np.ndarray) -> np.ndarray:
    """The particles of one family's events, with room for resonances after the beams."""
    member, helicity, flow, is_turned, _, diagram, on_shell = labels.T
    family, program, masses = generator.family, generator.program, generator.collision.masses
    count, room = len(masses), (len(masses) - 3) * bool(on_shell.any())
    legs = np.zeros((len(labels), count, 13))
    legs[..., _CODE] = np.array([[p.pdg for p in own] for own, _ in family.members])[member]
    flows, places = np.unique(flow, return_inverse=True)
    legs[..., _COLOURS] = np.array([colour_tags(program.flows[k], count) for k in flows])[places]
    legs[..., _MASS], legs[..., _HELICITY] = masses, np.array(list(program.amplitudes))[helicity]
    legs[is_turned > 0, :2] = legs[is_turned > 0, 1::-1]
    legs[:, :2, _STATUS], legs[:, 2:, _STATUS], legs[:, 2:, _MOTHERS] = -1, 1, (1, 2)
    legs[:, :2, 8:10] = momenta[:, :4].reshape(-1, 2, 2)
    legs[:, 2:, _MOMENTUM] = momenta[:, 4 : 4 * count - 4].reshape(-1, count - 2, 4)
    if not room:
        return legs

    between = np.zeros((len(labels), room, 13))
    keys = np.column_stack([member, flow, diagram, on_shell]) * (on_shell[:, None] > 0)
    histories, kinds = np.unique(keys, axis=0, return_inverse=True)
    groups = np.split(np.argsort(kinds), np.bincount(kinds).cumsum()[:-1])
    for (its_member, its_flow, *lines), rows in zip(histories.tolist(), groups, strict=True):
        resonances = resonances_of(family, its_member, program.flows[its_flow], *lines)
        for k, (pdg, products, *colours) in enumerate(resonances):
            p = legs[rows][:, sorted(products), _MOMENTUM].sum(axis=1)
            between[rows, k, :6] = pdg, 2, *mothers_of(products, resonances), *colours
            between[rows, k, _MOMENTUM] = p
            between[rows, k, _MASS] = np.sqrt(np.maximum(p**2 @ [-1, -1, -1, 1], 0))
        for leg in range(2, count):
            legs[rows, leg, _MOTHERS] = mothers_of(frozenset([leg]), resonances)
    return np.concatenate([legs[:, :2], between, legs[:, 2:]], axis=1)


def rows_of(
    block: EventBlock, generators: Sequence[Generator], weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """The events and the particles of a block, whose events have this weight or its negative."""
    tables = {}
    for family in np.unique(block.families).tolist():
        own = block.families == family
        tables[family] = _particles(
            generators[family], block.labels[own], block.numbers[own, SCALES:]
        )
    counts = np.zeros(len(block.families), int)
    for family, table in tables.items():
        counts[block.families == family] = np.count_nonzero(table[..., _STATUS], axis=1)
    particles, starts = np.empty((counts.sum(), 13)), counts.cumsum() - counts
    for family, table in tables.items():
        exists = table[..., _STATUS] != 0
        places = starts[block.families == family, None] + exists.cumsum(axis=1) - 1
        particles[places[exists]] = table[exists]
    process = np.array([generator.family.request.number for generator in generators])
    scale, alpha_s, mu_r = block.numbers[:, :SCALES].T
    alpha_qed = 1 / generators[0].experiment.parameters["inverse_alpha"]
    weights = weight * block.labels[:, 4]
    columns = process[block.families], counts, 0, 1, scale, scale, mu_r, alpha_qed
    events = np.column_stack(np.broadcast_arrays(*columns, alpha_s, weights))
    return np.hstack([events, weights[:, None] * block.ratios]), particles


def _event_row(file: EventFile, text: EventText, event: Event) -> list[float]:
    if event.process not in file.processes or event.weights.keys() != set(file.weight_names):
        raise fw.FieldwrightError(
            "an LHEH5 file needs the same further weights in each event, and a header that "
            "declares those and the event's process; write a .lhe file"
        )
    scales = [
        number(found[1]) if found else event.scale
        for name in ("muf", "mur")
        for found in [re.search(rf"""<scales[^<>]*\s{name}=['"]([^'"]*)""", text.rest)]
    ]
    further = (event.weights[name] for name in file.weight_names)
    summary = event.scale, *scales, event.alpha_qed, event.alpha_s, event.weight, *further
    return [event.process, len(event.codes), 0, 1, *summary]


def convert(source: EventFile, out: BinaryIO) -> None:
    """Write the events of a Les Houches file as LHEH5."""
    start, texts = source.header + source._init(source.processes), source._texts()
    with new_tables(out, start, source.weight_names) as tables:
        while piece := list(itertools.islice(texts, 1024)):
            events = list(map(source._parsed, piece))
            particles = [
                np.column_stack([e.codes, e.statuses, e.mothers, e.colours,
                                 e.momenta[:, [1, 2, 3, 0]], e.masses, e.lifetimes, e.helicities])
                for e in events
            ]  # fmt: skip
            rows = list(map(_event_row, itertools.repeat(source), piece, events))
            tables.append(np.array(rows), np.concatenate(particles))

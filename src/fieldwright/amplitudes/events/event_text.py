"""The text of the events in a Les Houches file (Alwall et al., hep-ph/0609017)."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fieldwright.amplitudes.events.generator import Generator
from fieldwright.amplitudes.events.numerals import as_bytes, joined, joined_rows, scientific
from fieldwright.amplitudes.events.records import SCALES, EventBlock
from fieldwright.amplitudes.events.resonances import colour_tags, mothers_of, resonances_of

#: The text of this many events is made at once, in arrays that stay in the processor's cache.
_PIECE = 4096
_NO_PX_AND_PY = b" %+.10e %+.10e" % (0, 0)


class _LegTexts:
    """A text for each leg, for each value of one label in each family. Missing legs have none."""

    def __init__(
        self, generators: Sequence[Generator], rows_of: Callable[[Generator], list[list[str]]]
    ) -> None:
        tables = [rows_of(generator) for generator in generators]
        self._first_rows = np.cumsum([0, *map(len, tables)])
        legs = max(len(table[0]) for table in tables)
        padded = (row + [""] * (legs - len(row)) for row in itertools.chain(*tables))
        # Each row is followed by itself with the beams exchanged.
        rows = [[[a, b, *rest], [b, a, *rest]] for a, b, *rest in padded]
        self._texts = np.array(rows, "S").reshape(2 * len(rows), -1)

    def of(self, family: np.ndarray, label: Any, is_turned: np.ndarray) -> np.ndarray:
        """The texts as an array of events x legs."""
        rows = 2 * (self._first_rows[family] + label) + is_turned
        return np.asarray(self._texts.take(rows, axis=0))


def _codes(generator: Generator) -> list[list[str]]:
    return [[f"{p.pdg:4}" for p in particles] for particles, _ in generator.family.members]


def _colours(generator: Generator) -> list[list[str]]:
    legs = len(generator.collision.masses)
    return [
        [f" {a:3} {b:3}" for a, b in colour_tags(flow, legs)] for flow in generator.program.flows
    ]


def _masses_and_helicities(generator: Generator) -> list[list[str]]:
    """The end of each leg's line. The number between the two is a lifetime."""
    masses = generator.collision.masses
    return [
        [f" {mass:.10e} 0. {h:2}.\n" for mass, h in zip(masses, helicities, strict=True)]
        for helicities in generator.program.amplitudes
    ]


class _History(NamedTuple):
    """What the resonances of an event add to its text. A block has an array of each."""

    #: The start of the event, with its number of particles and that of its process.
    start: Any
    #: The status and mothers of each outgoing leg.
    origins: Any
    #: For each resonance: its line up to the momentum, and 1 for each outgoing leg that it becomes.
    heads: Any
    products: Any


def _momenta(p: np.ndarray) -> np.ndarray:
    """The text of momenta, whose last axis has spatial components and then E."""
    spatial = joined_rows(scientific(p[..., :-1], 10, signed=True))
    return joined(spatial, scientific(p[..., -1], 10))


class EventFormat:
    """The text of the events of these families, which all have this weight or its negative."""

    def __init__(self, generators: Sequence[Generator], weight: float) -> None:
        self._generators, self._weight = generators, weight
        self._outgoing = np.array([len(g.family.process.outgoing) for g in generators])
        self._weights = np.array([f" {sign * weight:+.10e}" for sign in (1, -1)], "S")
        alpha = 1 / generators[0].experiment.parameters["inverse_alpha"]
        self._alpha = f" {alpha:.8e}".encode()
        self._codes, self._colours, self._ends = (
            _LegTexts(generators, rows_of) for rows_of in (_codes, _colours, _masses_and_helicities)
        )
        self._history = lru_cache(2**14)(self._new_history)

    def text(self, block: EventBlock) -> list[bytes]:
        """The text of a block, in pieces. It runs no kernel, so any thread may call it."""
        return [
            self._piece(*(column[start : start + _PIECE] for column in block))
            for start in range(0, len(block.families), _PIECE)
        ]

    def _new_history(
        self, family: int, member: int, flow: int, diagram: int, mask: int
    ) -> _History:
        """The history of one event, with room for the legs and resonances of any."""
        generator, most = self._generators[family], self._outgoing.max()
        own, lines = generator.family, generator.program.flows[flow]
        resonances = resonances_of(own, member, lines, diagram, mask) if mask else []
        legs = range(2, 2 + most)
        heads, products = [""] * (most - 1), np.zeros((most - 1, most))
        for k, (pdg, its_legs, colour, anticolour) in enumerate(resonances):
            first, last = mothers_of(its_legs, resonances)
            heads[k] = f"{pdg:4}  2 {first} {last} {colour:3} {anticolour:3}"
            products[k] = [leg in its_legs for leg in legs]
        origins = ["  1 {} {}".format(*mothers_of(frozenset([leg]), resonances)) for leg in legs]
        start = f"<event>\n {len(own.process.particles) + len(resonances)} {own.request.number}"
        return _History(start, origins, heads, products)

    def _histories(self, family: np.ndarray, *labels: np.ndarray) -> _History:
        """The histories of events with these members, flows, diagrams and masks."""
        columns = np.array([family, *(label * (labels[-1] > 0) for label in labels)], np.int64)
        keys = np.ravel_multi_index(tuple(columns), tuple(columns.max(axis=1) + 1))
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        *texts, products = zip(
            *itertools.starmap(self._history, columns.T[firsts].tolist()), strict=True
        )
        start, origins, heads = (np.array(text, "S") for text in texts)
        most = (heads != b"").sum(axis=1).max()
        return _History(
            start[kinds], origins[kinds], heads[kinds, :most], np.array(products)[kinds, :most]
        )

    def _resonance_lines(self, history: _History, outgoing: np.ndarray) -> np.ndarray | bytes:
        if not history.heads.size:
            return b""
        p = history.products @ outgoing
        mass = np.sqrt(np.maximum(p[..., 3] ** 2 - (p[..., :3] ** 2).sum(axis=-1), 0))
        lines = joined(history.heads, _momenta(p), scientific(mass, 10), b" 0.  0.\n")
        lines[history.heads == b""] = b""
        return joined_rows(lines)

    def _further_weights(self, sign: np.ndarray, ratios: np.ndarray) -> np.ndarray | bytes:
        if not ratios.size:
            return b""
        tags = np.array([f"<wgt id='{k}'>" for k in range(1, ratios.shape[1] + 1)], "S")
        values = scientific(self._weight * sign[:, None] * ratios, 8, signed=True)
        return joined(b"<rwgt>\n", joined_rows(joined(tags, values, b" </wgt>\n")), b"</rwgt>\n")

    def _piece(
        self, family: np.ndarray, labels: np.ndarray, numbers: np.ndarray, ratios: np.ndarray
    ) -> bytes:
        member, helicity, flow, is_turned, sign, diagram, on_shell = labels.T
        codes = self._codes.of(family, member, is_turned)
        colours = self._colours.of(family, flow, is_turned)
        ends = self._ends.of(family, helicity, is_turned)
        history = self._histories(family, member, flow, diagram, on_shell)

        def lines(legs: slice, origins: Any, p: np.ndarray, *zeros: bytes) -> Any:
            texts = joined(
                codes[:, legs], origins, colours[:, legs], *zeros, _momenta(p), ends[:, legs]
            )
            texts[codes[:, legs] == b""] = b""
            return joined_rows(texts)

        scale, alpha_s = scientific(numbers[:, :2], 8).T
        incoming = numbers[:, SCALES : SCALES + 4].reshape(len(numbers), 2, 2)
        outgoing = numbers[:, SCALES + 4 :].reshape(len(numbers), -1, 4)
        events = joined(
            history.start, self._weights[np.where(sign < 0, 1, 0)], scale, self._alpha, alpha_s,
            b"\n",
            lines(slice(0, 2), b" -1 0 0", incoming, _NO_PX_AND_PY),
            self._resonance_lines(history, outgoing),
            lines(slice(2, None), history.origins, outgoing),
            self._further_weights(sign, ratios),
            b"</event>\n",
        )  # fmt: skip
        return as_bytes(events)

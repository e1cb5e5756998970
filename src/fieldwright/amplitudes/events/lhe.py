"""The text of a Les Houches event file (Alwall et al., hep-ph/0609017), in version 3."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams.beams import CHARGES
from fieldwright.amplitudes.events.generator import Generator
from fieldwright.amplitudes.events.numerals import as_bytes, joined, joined_rows, scientific
from fieldwright.amplitudes.events.records import EventBlock
from fieldwright.amplitudes.model.colour import Lines
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.files import toml_text

FOOTER = "</LesHouchesEvents>\n"
_PROTON, _FIRST_TAG = 2212, 501
#: The text of this many events is made at once, in arrays that stay in the processor's cache.
_PIECE = 4096
_NO_PX_AND_PY = b" %+.10e %+.10e" % (0, 0)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def _element(tag: str, text: str) -> str:
    content = html.escape(_NOT_IN_XML.sub(" ", text.rstrip()), quote=False)
    return f"<{tag}>\n{content}\n</{tag}>\n"


def _provenance(experiment: Experiment) -> str:
    """The input and its cards as XML. They name no path, so the file is the same anywhere."""
    table = experiment.settings.model_dump(exclude_none=True, exclude={"histograms", "param_card"})
    table["beams"].pop("pdf", None)
    if experiment.grid:
        table["beams"]["pdf"] = experiment.pdf_name
    texts = {"fieldwright": toml_text(table)} | experiment.cards
    return "".join(_element(tag, text) for tag, text in texts.items())


def header(experiment: Experiment, cross_section: float, error: float, weight: float) -> str:
    """The start of the file, up to the first event."""
    settings, beams, grid = experiment.settings, experiment.beams, experiment.grid
    codes = [experiment.request.choices(word)[0].pdg for word in experiment.request.incoming]
    sets = [0, 0]
    for beam in beams.hadrons:
        assert grid
        codes[beam] = _PROTON * CHARGES[beams.kinds[beam]]
        if "SetIndex" in grid.metadata:
            sets[beam] = int(grid.metadata.number("SetIndex")) + grid.member
    strategy = -4 if settings.normalisation == "average" else -3
    line = [*codes, *(f"{energy:.10e}" for energy in beams.energies), 0, 0, *sets, strategy, 1]
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n{_provenance(experiment)}</header>\n'
        f"<init>\n{' '.join(map(str, line))}\n"
        f"{cross_section:.10e} {error:.10e} {weight:.10e} 1\n"
        f'<generator name="Fieldwright" version="{fw.__version__}"></generator>\n</init>\n'
    )


def _colour_tags(flow: Lines, legs: int) -> list[str]:
    """The colour and anticolour of each leg. A flow has those of outgoing particles crossed."""
    colours, anticolours = [0] * legs, [0] * legs
    for tag, (source, sink) in enumerate(sorted(flow), _FIRST_TAG):
        (colours if source < 2 else anticolours)[source] = tag
        (anticolours if sink < 2 else colours)[sink] = tag
    return [f" {a:3} {b:3}" for a, b in zip(colours, anticolours, strict=True)]


class _LegTexts:
    """A text for each leg, for each value of one label in each family."""

    def __init__(
        self, generators: Sequence[Generator], rows_of: Callable[[Generator], list[list[str]]]
    ) -> None:
        tables = [rows_of(generator) for generator in generators]
        self._first_rows = np.cumsum([0, *map(len, tables)])
        # Each row is followed by itself with the beams exchanged.
        rows = [[[a, b, *rest], [b, a, *rest]] for a, b, *rest in itertools.chain(*tables)]
        self._texts = np.array(rows, "S").reshape(2 * len(rows), -1)

    def of(self, family: np.ndarray, label: Any, is_turned: np.ndarray) -> np.ndarray:
        """The texts as an array of events x legs."""
        rows = 2 * (self._first_rows[family] + label) + is_turned
        return np.asarray(self._texts.take(rows, axis=0))


def _codes(generator: Generator) -> list[list[str]]:
    return [[f"{p.pdg:4}" for p in particles] for particles, _ in generator.family.members]


def _colours(generator: Generator) -> list[list[str]]:
    legs = len(generator.collision.masses)
    return [_colour_tags(flow, legs) for flow in generator.program.flows]


def _masses_and_helicities(generator: Generator) -> list[list[str]]:
    """The end of each leg's line. The number between the two is a lifetime."""
    masses = generator.collision.masses
    return [
        [f" {mass:.10e} 0. {h:2}.\n" for mass, h in zip(masses, helicities, strict=True)]
        for helicities in generator.program.amplitudes
    ]


class EventFormat:
    """The text of the events of these families, which all have this weight or its negative."""

    def __init__(self, generators: Sequence[Generator], weight: float) -> None:
        legs = len(generators[0].collision.masses)
        starts = [f"<event>\n {legs} 1 {sign * weight:+.10e}" for sign in (1, -1)]
        self._starts = np.array(starts, "S")
        alpha = 1 / generators[0].experiment.parameters["inverse_alpha"]
        self._alpha = f" {alpha:.8e}".encode()
        self._codes, self._colours, self._ends = (
            _LegTexts(generators, rows_of) for rows_of in (_codes, _colours, _masses_and_helicities)
        )

    def text(self, block: EventBlock) -> list[bytes]:
        """The text of a block, in pieces. It runs no kernel, so any thread may call it."""
        return [
            self._piece(*(column[start : start + _PIECE] for column in block))
            for start in range(0, len(block.families), _PIECE)
        ]

    def _piece(self, family: np.ndarray, labels: np.ndarray, numbers: np.ndarray) -> bytes:
        member, helicity, flow, is_turned, sign = labels.T
        codes = self._codes.of(family, member, is_turned)
        colours = self._colours.of(family, flow, is_turned)
        ends = self._ends.of(family, helicity, is_turned)

        def lines(legs: slice, status_and_mothers: bytes, p: np.ndarray, *zeros: bytes) -> Any:
            """The lines of some legs. The last axis of p has spatial components, and then E."""
            spatial = joined_rows(scientific(p[..., :-1], 10, signed=True))
            start = joined(codes[:, legs], status_and_mothers, colours[:, legs], *zeros)
            return joined_rows(joined(start, spatial, scientific(p[..., -1], 10), ends[:, legs]))

        scale, alpha_s = scientific(numbers[:, :2], 8).T
        incoming = numbers[:, 2:6].reshape(len(numbers), 2, 2)
        outgoing = numbers[:, 6:].reshape(len(numbers), -1, 4)
        events = joined(
            self._starts[np.where(sign < 0, 1, 0)], scale, self._alpha, alpha_s, b"\n",
            lines(slice(0, 2), b" -1 0 0", incoming, _NO_PX_AND_PY),
            lines(slice(2, None), b"  1 1 2", outgoing),
            b"</event>\n",
        )  # fmt: skip
        return as_bytes(events)

"""The Les Houches event format (hep-ph/0609017), version 3."""

from __future__ import annotations

import gzip
import re
from collections.abc import Sequence
from typing import Any, BinaryIO
from xml.sax.saxutils import escape

import fieldwright as fw
from fieldwright.amplitudes.beams.beams import CHARGES
from fieldwright.amplitudes.model.colour import Lines
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.files import toml_text

FOOTER = "</LesHouchesEvents>\n"
_PROTON, _FIRST_TAG = 2212, 501
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def _element(tag: str, text: str) -> str:
    return f"<{tag}>\n{escape(_NOT_IN_XML.sub(' ', text.rstrip()))}\n</{tag}>\n"


def _provenance(experiment: Experiment) -> str:
    """The input and its cards. They name no path, so the file is the same wherever it was made."""
    table = experiment.settings.model_dump(exclude_none=True, exclude={"histograms", "param_card"})
    table["beams"].pop("pdf", None)
    if experiment.grid:
        table["beams"]["pdf"] = experiment.pdf_name
    texts = {"fieldwright": toml_text(table)} | experiment.cards
    return "".join(_element(tag, text) for tag, text in texts.items())


def header(experiment: Experiment, cross_section: float, error: float, weight: float) -> str:
    settings, beams, grid = experiment.settings, experiment.beams, experiment.grid
    codes = [
        _PROTON * CHARGES[kind] or experiment.request.choices(word)[0].pdg
        for kind, word in zip(beams.kinds, experiment.request.incoming, strict=True)
    ]
    index = int(grid.metadata.number("SetIndex", -grid.member)) + grid.member if grid else 0
    sets = [index * (beam in beams.hadrons) for beam in (0, 1)]
    strategy = -4 if settings.normalisation == "average" else -3
    line = [*codes, *(f"{energy:.10e}" for energy in beams.energies), 0, 0, *sets, strategy, 1]
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n{_provenance(experiment)}</header>\n'
        f"<init>\n{' '.join(map(str, line))}\n"
        f"{cross_section:.10e} {error:.10e} {weight:.10e} 1\n"
        f'<generator name="Fieldwright" version="{fw.__version__}"></generator>\n</init>\n'
    )


def colour_tags(flow: Lines, legs: int) -> list[list[int]]:
    """The colour and anticolour of each. Those of an outgoing particle are crossed in a flow."""
    tags = [[0, 0] for _ in range(legs)]
    for tag, (source, sink) in enumerate(sorted(flow), _FIRST_TAG):
        tags[source][source > 1], tags[sink][sink < 2] = tag, tag
    return tags


def event_template(legs: Sequence[Any], weight: float, alpha: float) -> str:
    """For the scale, alpha_s, (pz, E) of each incoming and (px, py, pz, E) of each outgoing."""
    lines = [f"<event>\n {len(legs)} 1 {weight:+.10e} %.8e {alpha:.8e} %.8e"]
    for leg, (code, (colour, anticolour), mass, helicity) in enumerate(legs):
        origin, across = ("-1 0 0", f"{0:+.10e}") if leg < 2 else (" 1 1 2", "%+.10e")
        lines.append(
            f"{code:4} {origin} {colour:3} {anticolour:3} {across} {across} %+.10e %.10e "
            f"{mass:.10e} 0. {helicity:2}."
        )
    return "\n".join([*lines, "</event>\n"])


def append(file: BinaryIO, text: str, compressed: bool) -> None:
    """Each rank's text, in their order. A gzip file may consist of many."""
    content = gzip.compress(text.encode(), 3, mtime=0) if compressed and text else text.encode()
    start, lengths = file.tell(), fw.world.gather(len(content))
    file.seek(start + sum(lengths[: fw.world.rank]))
    file.write(content)
    file.seek(start + sum(lengths))

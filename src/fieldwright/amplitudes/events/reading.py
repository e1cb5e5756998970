"""Reading Les Houches event files (Alwall et al., hep-ph/0609017), one event at a time.

They are searched line by line and not parsed as XML, which few generators' files are.
"""

from __future__ import annotations

import gzip
import html
import itertools
import math
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.lheh5 import is_hdf5, lines_of
from fieldwright.amplitudes.text import number
from fieldwright.files import one_line

#: In characters.
MAX_HEADER, MAX_EVENT = 2**26, 2**22
#: The value of a named weight, and the values of those that are only listed.
NAMED_WEIGHT = re.compile(r"""(<wgt\s+id\s*=\s*['"]([^'"<>]*)['"][^<>]*>)([^<>]*)""")
LISTED_WEIGHTS = re.compile(r"(<weights>)([^<>]*)")
_DECLARED_WEIGHT = re.compile(
    r"""<weight(?:info)?\s[^<>]{0,999}?\b(?:id|name)\s*=\s*['"]([^'"<>]*)"""
)
_TAG = re.compile(r"\s*<(/?\w+)")
_COLUMNS = 13


class Event(NamedTuple):
    """An event of a Les Houches file. Each array has a row for each particle.

    Attributes:
        process: The number of its process.
        weight: Its weight, which is in pb unless the file is normalised to 1.
        scale: Its scale in GeV.
        alpha_qed: The electromagnetic coupling.
        alpha_s: The strong coupling.
        codes: The particles' codes, as the Particle Data Group has them.
        statuses: -1 for an incoming particle, 1 for an outgoing one, and 2 for a resonance.
        mothers: The first and last mother, counted from 1.
        colours: The tags of the colour and of the anticolour.
        momenta: (E, px, py, pz) in GeV.
        masses: The masses in GeV.
        lifetimes: The proper lifetimes in mm.
        helicities: The helicities, or 9 where none is known.
        weights: Its further weights, by their names.
    """

    process: int
    weight: float
    scale: float
    alpha_qed: float
    alpha_s: float
    codes: np.ndarray
    statuses: np.ndarray
    mothers: np.ndarray
    colours: np.ndarray
    momenta: np.ndarray
    masses: np.ndarray
    lifetimes: np.ndarray
    helicities: np.ndarray
    weights: dict[str, float]


class EventText(NamedTuple):
    """An event as it is written, from its line `place` on."""

    place: int
    #: The line with its tag, and the words of the line after that.
    tag: str
    summary: list[str]
    particles: list[str]
    #: All that follows the particles, with the closing tag.
    rest: str


def _tag(line: str) -> str:
    found = _TAG.match(line)
    return found[1].lower() if found else ""


def _is_data(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#", "<")


class EventFile:
    """A Les Houches file of any generator, over whose events one can iterate in bounded memory.

    Args:
        path: The file, which is compressed if its name ends in `.gz`, and LHEH5 if in `.hdf5`.

    Attributes:
        path: That file.
        header: The text before `<init>`.
        beams: The particle codes of both beams.
        energies: Their energies in GeV.
        processes: For the number of each process, its cross section and the error in pb.
        weight_names: The names of the further weights that the header declares.

    Raises:
        FieldwrightError: If the file is damaged or incomplete, with the line. That may be while
            iterating.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        header, init, size = list[str](), list[tuple[int, str]](), 0
        with closing(self._lines()) as lines:
            for place, line in lines:
                if (size := size + len(line)) > MAX_HEADER:
                    raise self._error(place, f"a header has at most {MAX_HEADER:,} characters")
                if init or _tag(line) == "init":
                    init.append((place, line))
                else:
                    header.append(line)
                if init and "</init>" in line.lower():
                    break
            else:
                raise fw.FieldwrightError(f"{self.path} is no Les Houches file: it has no <init>")
        self.header, self._end_of_init = "".join(header), init[-1][0]
        rows = [row for row in init if _is_data(row[1])] or init
        #: The words about the beams, and the lines that follow those of the processes.
        self._about_beams = rows[0][1].split()[:10]
        *beams, count = self._numbers(*rows[0], 10)
        if not 0 < count < len(rows):
            raise self._error(rows[0][0], f"expected the lines of {count:g} processes after this")
        self._rest_of_init = "".join(line for k, line in init if k > rows[int(count)][0])
        table = [self._numbers(*row, 4) for row in rows[1 : 1 + int(count)]]
        self.beams, self.energies = (int(beams[0]), int(beams[1])), (beams[2], beams[3])
        self.processes = {int(row[3]): (row[0], row[1]) for row in table}
        self._max_weights = {int(row[3]): row[2] for row in table}
        if len(self.processes) < len(table):
            raise self._error(rows[0][0], "two processes have the same number")
        self.weight_names: list[str] = _DECLARED_WEIGHT.findall(self.header + self._rest_of_init)

    @property
    def cross_section_pb(self) -> float:
        """The sum of the cross sections of all processes."""
        return sum(value for value, _ in self.processes.values())

    @property
    def error_pb(self) -> float:
        """The error of that sum."""
        return math.hypot(*(error for _, error in self.processes.values()))

    def card(self, tag: str) -> str | None:
        """Find a card in the header.

        Args:
            tag: The name of its element in any case, such as `slha`, `MGRunCard` or `MG5ProcCard`.

        Returns:
            Its text, or None if there is none.
        """
        start = re.search(f"<{re.escape(tag)}>", self.header, re.IGNORECASE)
        end = re.search(f"</{re.escape(tag)}>", self.header, re.IGNORECASE)
        if not (start and end):
            return None
        text = self.header[start.end() : end.start()].strip()
        if text.startswith("<![CDATA["):
            return text.removeprefix("<![CDATA[").removesuffix("]]>").strip()
        return html.unescape(text)

    def __iter__(self) -> Iterator[Event]:
        return map(self._parsed, self._texts())

    def _error(self, place: int, problem: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"{self.path}:{place}: {one_line(problem)}")

    def _lines(self) -> Generator[tuple[int, str], None, None]:
        if is_hdf5(self.path):
            yield from enumerate(lines_of(self.path), 1)
            return
        opened = gzip.open if self.path.suffix == ".gz" else open
        try:
            # Bytes that are no UTF-8 come back as they were when the text is written again.
            with opened(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
                for place, line in enumerate(iter(lambda: file.readline(MAX_EVENT), ""), 1):
                    if len(line) == MAX_EVENT:
                        raise self._error(place, f"a line has under {MAX_EVENT:,} characters")
                    yield place, line
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise fw.FieldwrightError(f"cannot read {self.path}: {reason}") from None

    def _numbers(self, place: int, line: str, count: int) -> list[float]:
        words = line.partition("#")[0].split()
        values = list(map(number, words[:count]))
        if len(words) != count or not math.isfinite(sum(values)):
            raise self._error(place, f"expected {count} numbers, not {line.strip()!r:.80}")
        return values

    def _texts(self) -> Iterator[EventText]:
        """The text of each event. It is an error if the file ends before its closing tag."""
        lines, place = itertools.islice(self._lines(), self._end_of_init, None), self._end_of_init
        has_ended = False
        for place, line in lines:
            tag = _tag(line)
            if has_ended and tag in ("event", "leshouchesevents"):
                raise self._error(place, "another file begins here; merge the two instead")
            if tag == "event":
                yield self._event_from(place, line, lines)
            elif tag == "eventgroup":
                raise self._error(place, "groups of events, as at NLO, are not supported")
            elif tag == "/event" or (_is_data(line) and not has_ended):
                raise self._error(place, f"expected <event>, not {line.strip()!r:.80}")
            has_ended |= tag == "/leshouchesevents"
        if not has_ended:
            raise self._error(place, "the file ends before </LesHouchesEvents>, so it is not whole")

    def _event_from(self, start: int, tag: str, lines: Iterator[tuple[int, str]]) -> EventText:
        body, size = [], 0
        for _, line in lines:
            body.append(line)
            size += len(line)
            if "</event>" in line or size > MAX_EVENT or _tag(line) == "event":
                break
        if not body or "</event>" not in body[-1]:
            raise self._error(start, f"this event has no end within {MAX_EVENT:,} characters")
        rows = [k for k, line in enumerate(body) if _is_data(line)] or [0]
        count, *_ = self._numbers(start + 1 + rows[0], body[rows[0]], 6)
        if not 0 < count < len(rows):
            raise self._error(start, f"this event lacks some of its {count:g} particles")
        particles = [body[k] for k in rows[1 : 1 + int(count)]]
        summary, rest = body[rows[0]].split()[:6], "".join(body[rows[int(count)] + 1 :])
        return EventText(start, tag, summary, particles, rest)

    def _parsed(self, text: EventText) -> Event:
        rows = enumerate(text.particles, text.place + 2)
        table = np.array([self._numbers(place, line, _COLUMNS) for place, line in rows])
        if (table[:, :6] % 1).any() or abs(table[:, :6]).max() >= 2**31:
            raise self._error(text.place, "a code, status, mother or colour is no whole number")
        weights = {name: number(x.strip()) for _, name, x in NAMED_WEIGHT.findall(text.rest)}
        if listed := LISTED_WEIGHTS.search(text.rest):
            names = itertools.chain(
                self.weight_names, map(str, itertools.count(len(self.weight_names)))
            )
            weights |= zip(names, map(number, listed[2].split()), strict=False)
        if not math.isfinite(sum(weights.values())):
            raise self._error(text.place, "one of this event's weights is no finite number")
        _, process, weight, scale, alpha_qed, alpha_s = map(number, text.summary)
        whole = table[:, :6].astype(int)
        return Event(
            int(process), weight, scale, alpha_qed, alpha_s, whole[:, 0], whole[:, 1],
            whole[:, 2:4], whole[:, 4:6], table[:, [9, 6, 7, 8]], table[:, 10], table[:, 11],
            table[:, 12], weights,
        )  # fmt: skip

    def _init(self, processes: dict[int, tuple[float, float]], factor: float = 1.0) -> str:
        """The element `<init>` with these cross sections, and weights that have this factor."""
        rows = [
            f"{value:.10e} {error:.10e} {factor * self._max_weights[code]:.10e} {code}\n"
            for code, (value, error) in processes.items()
        ]
        return f"<init>\n{' '.join(self._about_beams)}\n{''.join(rows)}{self._rest_of_init}"

"""LHEH5, the HDF5 form of Les Houches events (Bothmann et al., arXiv:2309.13154), in version 2.

Its tables hold the numbers of a Les Houches file, all as doubles. A file is read by giving it the
lines that it would have as text.
"""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import fieldwright as fw

VERSION = 2, 0, 1
COLUMNS = {
    "init": "beamA beamB energyA energyB PDFgroupA PDFgroupB PDFsetA PDFsetB weightingStrategy "
    "numProcesses",
    "procInfo": "procId npLO npNLO xSection error unitWeight",
    "events": "pid nparticles start trials scale fscale rscale aqed aqcd NOMINAL",
    "particles": "id status mother1 mother2 color1 color2 px py pz e m lifetime spin",
}
#: Places in a row of `events`. The further weights follow the nominal one.
PROCESS, COUNT, START, TRIALS, WEIGHT = 0, 1, 2, 3, 9
MAX_PROCESSES, MAX_WEIGHTS, MAX_PARTICLES, MAX_EVENTS = 10_000, 4000, 1000, 2**32
_MAX_CHUNK_BYTES, _MAX_HEADER = 2**28, 2**26
#: So many events are read at once.
_PIECE = 1024
_PARTICLE = "%.17g " * 6 + "%r " * 6 + "%r\n"


def is_hdf5(path: str | Path) -> bool:
    """Whether this name asks for LHEH5. It is an error if h5py is then missing."""
    if Path(path).suffix.lower() not in (".h5", ".hdf5", ".lheh5"):
        return False
    if importlib.util.find_spec("h5py") is None:
        raise fw.FieldwrightError(f"{path} needs h5py; install it, or take a name in .lhe")
    return True


class Tables:
    """The tables of a new file, which `new_tables` opens."""

    def __init__(self, root: Any, weight_names: Sequence[str], numbers: np.ndarray) -> None:
        if len(weight_names) > MAX_WEIGHTS:
            raise fw.FieldwrightError(f"an LHEH5 file has at most {MAX_WEIGHTS} further weights")
        self.events = _growing(root, "events", weight_names)
        self.particles = _growing(root, "particles")
        #: The most particles in an event of each process.
        self.counts = np.zeros(len(numbers), int)
        self._numbers = numbers

    def append(self, events: np.ndarray, particles: np.ndarray) -> None:
        """Add some events, whose `start` is filled in here, and their particles."""
        # Readers take `pid` for the row of the process, counted from 1.
        order = np.argsort(self._numbers)
        places = order[np.searchsorted(self._numbers, events[:, PROCESS], sorter=order)]
        counts = events[:, COUNT].astype(int)
        np.maximum.at(self.counts, places, counts)
        events[:, PROCESS] = places + 1
        events[:, START] = len(self.particles) + counts.cumsum() - counts
        for table, rows in (self.events, events), (self.particles, particles):
            table.resize(len(table) + len(rows), axis=0)
            table[len(table) - len(rows) :] = rows


def _name_columns(table: Any, further: Sequence[str] = ()) -> Any:
    name = table.name.lstrip("/")
    table.attrs[name] = table.attrs["properties"] = [*COLUMNS[name].split(), *further]
    return table


def _growing(root: Any, name: str, further: Sequence[str] = ()) -> Any:
    width = len(COLUMNS[name].split()) + len(further)
    shapes = {"maxshape": (None, width), "chunks": (max(1, 2**13 // width), width)}
    return _name_columns(root.create_dataset(name, (0, width), "f8", **shapes), further)


@contextmanager
def new_tables(file: BinaryIO, start: str, weight_names: Sequence[str]) -> Iterator[Tables]:
    """Write LHEH5 to a file. `start` is the text of a Les Houches file up to its first event."""
    import h5py

    header, _, init = start.rpartition("<init>\n")
    beams, *lines = (line.split() for line in init.splitlines())
    processes = np.array(lines[: int(float(beams[-1]))], float)
    with h5py.File(file, "w") as root:
        root["version"] = np.array(VERSION, np.int32)
        about = _name_columns(root.create_dataset("init", data=np.array(beams, float)))
        about.attrs.update(generatorName="Fieldwright", generatorVersion=fw.__version__)
        if found := re.search("(?s)<header>.*</header>", header):
            root["xml/header"] = found[0].encode(errors="replace").replace(b"\0", b" ").decode()
        tables = Tables(root, weight_names, processes[:, 3])
        yield tables
        # Readers fetch `npLO` particles for each event, so the table is padded to that.
        tables.particles.resize(len(tables.events) * tables.counts.max(), axis=0)
        places = np.arange(1, len(processes) + 1)
        rows = np.column_stack([places, tables.counts, -np.ones_like(places), processes[:, :3]])
        table = _name_columns(root.create_dataset("procInfo", data=rows))
        table.attrs["userNumbers"] = processes[:, 3].astype(int)


def _dataset(root: Any, name: str) -> Any:
    """A dataset that lies in this very file, and can be read in bounded memory."""
    import h5py

    found = root
    for part in name.split("/"):
        if not isinstance(found.get(part, getlink=True), h5py.HardLink):
            raise ValueError(f"it has no table `{name}`, as version 2 of LHEH5 does")
        found = found[part]
    is_plain = isinstance(found, h5py.Dataset) and not (found.is_virtual or found.external)
    if not is_plain or np.prod(found.chunks or 1) * found.dtype.itemsize > _MAX_CHUNK_BYTES:
        raise ValueError(f"its `{name}` is no plain table, or has chunks of over 256 MiB")
    return found


def _table(root: Any, name: str, most_rows: int, further: int = 0) -> Any:
    table, width = _dataset(root, name), len(COLUMNS[name].split())
    if table.ndim != 2 or table.dtype.kind not in "fiu":
        raise ValueError(f"its `{name}` is no table of numbers")
    if len(table) > most_rows or not width <= table.shape[1] <= width + further:
        raise ValueError(f"its `{name}` needs {width} columns and at most {most_rows:,} rows")
    return table


def _pieces(events: Any) -> Iterator[np.ndarray]:
    """The rows of the events in pieces. Rows without particles are padding, or only trials."""
    for first in range(0, len(events), _PIECE):
        rows = events[first : first + _PIECE].astype(float)
        counts, starts = rows[:, COUNT], rows[:, START]
        is_sound = (counts >= 0) & (counts <= MAX_PARTICLES) & (starts >= 0) & (starts < 2**53)
        if not is_sound.all():
            raise ValueError(f"event {first + is_sound.argmin()} has no valid range of particles")
        rows[:, TRIALS] = np.nan_to_num(rows[:, TRIALS], nan=1.0)
        yield rows


def _is_event(rows: np.ndarray) -> np.ndarray:
    return np.asarray((rows[:, COUNT] > 0) & (rows[:, WEIGHT:] != 0).any(axis=1))


def _start(root: Any, events: Any, processes: np.ndarray, numbers: Sequence[Any]) -> str:
    """The text up to the first event."""
    init = _dataset(root, "init")
    if init.size != 10:
        raise ValueError("its `init` needs 10 numbers")
    header = "<header>\n</header>"
    if "xml" in root and "header" in root["xml"]:
        text = _dataset(root, "xml/header")
        if text.shape or text.dtype.itemsize > _MAX_HEADER:
            raise ValueError("its `xml/header` is no text")
        header = text.asstr(errors="replace")[()]
    names = list(next(iter(events.attrs.values()), []))[WEIGHT + 1 :]
    if len(names) != events.shape[1] - WEIGHT - 1:
        raise ValueError("its `events` does not name its further weights")
    if names and "<initrwgt" not in header:
        weights = "".join(f"<weight id='{_name(name)}'></weight>\n" for name in names)
        header = header.replace("</header>", f"<initrwgt>\n{weights}</initrwgt>\n</header>")
    lines = [np.ravel(init), *np.column_stack([processes[:, 3:], numbers])]
    table = "".join(" ".join(f"{x:.17g}" for x in line) + "\n" for line in lines)
    return f'<LesHouchesEvents version="3.0">\n{header}\n<init>\n{table}</init>\n'


def _name(name: Any) -> str:
    return escape(" ".join((name.decode() if isinstance(name, bytes) else str(name)).split()))


def _lines(root: Any) -> Iterator[str]:
    version = _dataset(root, "version")
    if version.shape != (3,) or version[0] != VERSION[0]:
        raise ValueError(f"only version {VERSION[0]} of LHEH5 is supported")
    if "ctevents" in root:
        raise ValueError("events with the counterterms of NLO are not supported")
    events = _table(root, "events", MAX_EVENTS, MAX_WEIGHTS)
    particles = _table(root, "particles", MAX_EVENTS * MAX_PARTICLES)
    processes = _table(root, "procInfo", MAX_PROCESSES)
    numbers = processes.attrs.get("userNumbers", processes[:, 0]).tolist()
    number_of = {0: numbers[0]} | dict(enumerate(numbers, 1))
    number_of |= zip(processes[:, 0].tolist(), numbers, strict=True)
    yield from _start(root, events, processes[:], numbers).splitlines(keepends=True)

    # The cross section is the sum of the weights over that of the trials, and in text their mean.
    count, trials = sum(
        (np.array([_is_event(rows).sum(), rows[:, TRIALS].sum()]) for rows in _pieces(events)),
        np.zeros(2),
    ).tolist()
    names = list(map(_name, next(iter(events.attrs.values()), [])))[WEIGHT + 1 :]
    for rows in _pieces(events):
        rows = rows[_is_event(rows)]
        rows[:, WEIGHT:] *= count / (trials or count or 1)
        first, table = 0, np.zeros(0)
        for pid, size, start, _, scale, mu_f, mu_r, *rest in rows.tolist():
            alpha_qed, alpha_s, weight, *further = rest
            size, start = int(size), int(start)
            if not first <= start <= first + len(table) - size:
                first, table = start, particles[start : start + 8 * _PIECE].astype(float)
            yield "<event>\n"
            yield f"{size} {number_of.get(pid, pid):.17g} {weight} {scale} {alpha_qed} {alpha_s}\n"
            for row in table[start - first : start - first + size].tolist():
                yield _PARTICLE % tuple(row)
            if np.isfinite(mu_f + mu_r):
                yield f"<scales muf='{mu_f}' mur='{mu_r}'></scales>\n"
            if further:
                yield "<rwgt>\n"
                yield from map("<wgt id='{}'> {} </wgt>\n".format, names, further)
                yield "</rwgt>\n"
            yield "</event>\n"
    yield "</LesHouchesEvents>\n"


def lines_of(path: Path) -> Iterator[str]:
    """The lines that an LHEH5 file would have as a Les Houches file."""
    import h5py

    try:
        with path.open("rb") as file, h5py.File(file) as root:
            yield from _lines(root)
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise fw.FieldwrightError(f"cannot read {path}: {reason}") from None

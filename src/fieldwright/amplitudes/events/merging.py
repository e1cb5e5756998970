"""Joining files of independent events of one sample."""

from __future__ import annotations

import gzip
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.amplitudes.events.event_rows import convert
from fieldwright.amplitudes.events.lhe import FOOTER
from fieldwright.amplitudes.events.lheh5 import is_hdf5
from fieldwright.amplitudes.events.reading import LISTED_WEIGHTS, NAMED_WEIGHT, EventFile, EventText
from fieldwright.amplitudes.text import number
from fieldwright.files import refuse_existing

#: Two files are of different samples if their cross sections differ by more errors than this.
_MOST_SIGMAS = 5


@contextmanager
def new_event_file(path: str | Path, overwrite: bool) -> Iterator[Callable[[str], Any]]:
    """A function that appends text to a file, which appears when it is whole."""
    if fw.world.size > 1:
        raise fw.FieldwrightError("merging and reweighting are jobs for one process, without MPI")
    refuse_existing(path, overwrite)
    with fw.atomic_write(path, overwrite=overwrite) as file:
        if is_hdf5(path):
            with tempfile.TemporaryDirectory() as folder:
                with new_event_file(draft := Path(folder, "events.lhe"), False) as write:
                    yield write
                convert(EventFile(draft), file)
            return
        is_compressed = Path(path).suffix == ".gz"
        with (
            gzip.GzipFile("", "wb", 3, file, mtime=0) if is_compressed else nullcontext(file) as out
        ):
            yield lambda text: out.write(text.encode(errors="surrogateescape"))
            out.write(FOOTER.encode())


def event_text(event: EventText) -> str:
    return f"{event.tag} {' '.join(event.summary)}\n{''.join(event.particles)}{event.rest}"


def _rescaled(event: EventText, factor: float) -> EventText:
    """The event with this factor on all its weights."""

    def scaled(text: str) -> str:
        return " ".join(f"{factor * number(word):+.10e}" for word in text.split())

    rest = NAMED_WEIGHT.sub(lambda found: f"{found[1]} {scaled(found[3])} ", event.rest)
    rest = LISTED_WEIGHTS.sub(lambda found: f"{found[1]} {scaled(found[2])} ", rest)
    count, process, weight, *others = event.summary
    return event._replace(summary=[count, process, scaled(weight), *others], rest=rest)


class Totals(NamedTuple):
    """The number of a file's events, and the sums of their weights and of the sizes of those."""

    events: int
    weight: float
    absolute: float

    def normalisation(self, cross_section: float) -> str:
        """What the weights are, by the names that an input has for that."""
        if self.absolute == self.events:
            return "unity"
        size = abs(self.weight / cross_section) if cross_section else math.inf
        return "average" if size**2 >= self.events else "sum"


def _totals(file: EventFile, firsts: dict[tuple[str, ...], EventFile]) -> Totals:
    """Count a file's events, none of which may be the first of another file."""
    events, total, absolute = 0, 0.0, 0.0
    for event in file._texts():
        if (other := firsts.get(tuple(event.particles), file)) is not file:
            raise fw.FieldwrightError(
                f"{file.path} and {other.path} share events; each batch needs a seed of its own"
            )
        weight = number(event.summary[2])
        events, total, absolute = events + 1, total + weight, absolute + abs(weight)
    if not events:
        raise fw.FieldwrightError(f"{file.path} holds no events")
    return Totals(events, total, absolute)


def _check_alike(first: EventFile, other: EventFile) -> None:
    def differ(what: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"{first.path} and {other.path} differ in {what}")

    if list(map(number, first._about_beams)) != list(map(number, other._about_beams)):
        raise differ("their beams, PDF sets, kinds of weight or numbers of processes")
    if first.weight_names != other.weight_names:
        raise differ("the names of their further weights")
    if first.processes.keys() != other.processes.keys():
        raise differ("the numbers of their processes")
    if _physics(first) != _physics(other):
        raise differ("their inputs or parameters, and not only in the seed and the statistics")
    apart = abs(first.cross_section_pb - other.cross_section_pb)
    if apart > _MOST_SIGMAS * math.hypot(first.error_pb, other.error_pb):
        raise differ(
            f"their cross sections, {first.cross_section_pb:.6g} and {other.cross_section_pb:.6g} "
            "pb; only batches of one sample can be merged"
        )


def _physics(file: EventFile) -> list[str]:
    """The words of a file's input and parameters, without what differs between batches."""
    may_differ = r"(?m)^(seed|events|accuracy|overweight|phase_space) =.*"
    own = re.sub(may_differ, "", file.card("fieldwright") or "")
    return (own + re.sub("#.*", "", file.card("slha") or "")).lower().split()


def _mean_processes(files: Sequence[EventFile], counts: Sequence[int]) -> dict[int, Any]:
    """The cross sections and errors, with each file as weighty as its events.

    Batches from the same grids have the same result, which is only one measurement.
    """
    shares: dict[tuple[Any, ...], float] = {}
    for file, count in zip(files, counts, strict=True):
        result = tuple(file.processes[code] for code in files[0].processes)
        shares[result] = shares.get(result, 0) + count / sum(counts)
    parts = np.array([share * np.array(result) for result, share in shares.items()])
    means = zip(parts[..., 0].sum(axis=0), np.linalg.norm(parts[..., 1], axis=0), strict=True)
    return {
        code: tuple(map(float, mean)) for code, mean in zip(files[0].processes, means, strict=True)
    }


def merge_events(
    paths: Sequence[str | Path], out: str | Path, *, overwrite: bool = False
) -> dict[str, Any]:
    """Merge Les Houches files that hold independent batches of one sample.

    The result has the header of the first file, and the mean of the cross sections. Weights keep
    their normalisation, so unweighted events stay unweighted.

    Args:
        paths: The files, which may be another generator's. A name that ends in `.gz` is compressed.
        out: The new file.
        overwrite: Whether it may replace one that exists.

    Returns:
        A dict with the number of `events`, `cross_section_pb` and `error_pb`.

    Raises:
        FieldwrightError: If two files share events, or are of different samples.
    """
    files = list(map(EventFile, paths))
    if not files:
        raise fw.FieldwrightError("there is no file to merge")
    with new_event_file(out, overwrite) as write:
        for file in files[1:]:
            _check_alike(files[0], file)
        firsts = {tuple(e.particles): f for f in files for e in [next(f._texts(), None)] if e}
        totals = [_totals(file, firsts) for file in files]
        kinds = {
            t.normalisation(f.cross_section_pb)
            for t, f in zip(totals, files, strict=True)
            if t.events > 1
        }
        if len(kinds) > 1:
            raise fw.FieldwrightError(f"the files' weights are of different kinds: {sorted(kinds)}")
        counts = [total.events for total in totals]
        processes, events = _mean_processes(files, counts), sum(counts)
        mean = sum(value for value, _ in processes.values())
        factors = [
            1.0 if kinds == {"unity"} or not file.cross_section_pb
            else mean / file.cross_section_pb * (count / events if kinds == {"sum"} else 1)
            for file, count in zip(files, counts, strict=True)
        ]  # fmt: skip
        note = f"<!-- The header of the first of {len(files)} files, with {events} events -->\n"
        write(files[0].header + note + files[0]._init(processes, factors[0]))
        with runs.Progress("file", len(files)) as progress:
            for done, (file, factor) in enumerate(zip(files, factors, strict=True), 1):
                for event in file._texts():
                    write(
                        event_text(event if abs(factor - 1) < 1e-12 else _rescaled(event, factor))
                    )
                progress.update(done)
    error = math.hypot(*(error for _, error in processes.values()))
    return {"events": events, "cross_section_pb": mean, "error_pb": error}

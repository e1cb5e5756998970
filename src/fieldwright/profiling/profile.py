"""Collecting a profile, and the format of profile.json."""

from __future__ import annotations

import dataclasses
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fieldwright.comm import world
from fieldwright.files import atomic_write
from fieldwright.launch.timing import KernelFacts, Region, state, timed
from fieldwright.profiling.analysis import Analysis
from fieldwright.profiling.best_rates import Work
from fieldwright.profiling.listing import listing
from fieldwright.profiling.roofline import ceilings, rates
from fieldwright.profiling.sections import brief
from fieldwright.profiling.stored import OWN, VERSION, own_costs
from fieldwright.profiling.table import as_text
from fieldwright.version import __version__

#: Measuring the ceilings takes about a second, which only a longer profile spends on a mere chance.
_LONG_SECONDS = 60


def versions() -> dict[str, str]:
    numpy = np.__version__
    return {"fieldwright": __version__, "python": platform.python_version(), "numpy": numpy}


def _summary(root: Region) -> dict[str, Any]:
    """What one rank has done, to set beside the others."""
    regions = list(root.descendants())
    packing = [region for region in regions if region.messages]
    computing = (region for region in regions if not region.messages)
    return {
        "kernel_seconds": sum(t.seconds for region in computing for t in region.kernels.values()),
        "packing_seconds": sum(region.seconds for region in packing),
        "waiting_seconds": sum(region.seconds for region in regions if region.is_waiting),
        "messages": sum(region.messages for region in packing),
        "bytes_sent": sum(region.bytes_sent for region in packing),
    }


def _work(row: dict[str, Any]) -> Work:
    return Work(*(row[key] for key in Work._fields))


def profile_table(content: dict[str, Any]) -> str:
    """The regions and kernels in the content of a profile.json."""
    return as_text(brief(Analysis(own_costs(content))))


class Profile:
    """The regions and kernels of a `with fw.profile()` block."""

    def __init__(self, name: str) -> None:
        self._name, self._root = name, Region()
        self._ranks: list[dict[str, Any]] = []

    def to_dict(self) -> dict[str, Any]:
        """The content of profile.json, which docs/profiling.md describes."""
        return self._content(with_sources=True)

    def _content(self, with_sources: bool) -> dict[str, Any]:
        rows: dict[tuple[Any, ...], dict[str, Any]] = {}
        backends: dict[Any, None] = {}
        spent: dict[KernelFacts, float] = {}

        def row_of(facts: KernelFacts) -> dict[str, Any]:
            """One row for a formula, whatever the sizes that it ran on."""
            backends[facts.backend] = None
            key = facts.name, facts.location, facts.backend, facts.precision, facts.registers
            first = {
                "id": len(rows),
                "name": facts.name,
                "file": facts.location[0],
                "line": facts.location[1],
                "backend": facts.backend.name,
                "precision": facts.precision,
                "registers": facts.registers,
                "local_bytes": facts.local_bytes,
            }
            sums = "calls", "seconds", "flops", "bytes", "waves"
            return rows.setdefault(key, first | dict.fromkeys(sums, 0))

        def describe(name: str, region: Region) -> dict[str, Any]:
            kernels = []
            for facts, tally in region.kernels.items():
                if not tally.calls:
                    continue
                row, spent[facts] = row_of(facts), spent.get(facts, 0) + tally.seconds
                row["waves"] += tally.calls * facts.points / facts.backend.concurrency
                row["calls"] += tally.calls
                row["seconds"] += tally.seconds
                row["flops"] += tally.calls * facts.flops
                row["bytes"] += tally.calls * facts.bytes
                here = {"calls": tally.calls, "seconds": tally.seconds}
                kernels.append({"id": row["id"], "name": facts.name, **here})
            return {
                "name": name,
                "calls": region.calls,
                "seconds": region.seconds,
                **({"is_waiting": True} if region.is_waiting else {}),
                "kernels": kernels,
                "regions": [describe(*child) for child in region.children.items()],
            }

        root = describe(self._name, self._root)
        is_short = root["seconds"] < _LONG_SECONDS
        limits = {
            backend: ceilings(
                backend,
                [_work(row) for key, row in rows.items() if backend in key],
                in_a_hurry=is_short,
            )
            for backend in backends
        }
        for (_, _, backend, _, _), row in rows.items():
            row["share"] = row["seconds"] / root["seconds"] if root["seconds"] else 0.0
            row |= rates(limits[backend], _work(row))
            row["waves"] /= row["calls"]
        for facts in sorted(spent, key=lambda facts: -spent[facts]):
            if with_sources and "source" not in (row := row_of(facts)):
                row["source"] = dataclasses.asdict(listing(facts))
        compiled = {f.name for region in self._root.descendants() for f in region.kernels}
        return {
            "format": OWN,
            "version": VERSION,
            "versions": versions(),
            "backends": [{"name": b.name, **b.describe(), **limits[b]} for b in backends],
            **({"ranks": self._ranks} if len(self._ranks) > 1 else {}),
            "root": root,
            "kernels": sorted(rows.values(), key=lambda row: -row["seconds"]),
            "never_run": sorted(compiled - {facts.name for facts in spent}),
        }

    def save(self, path: str | Path) -> None:
        """In an MPI job, the first rank does."""
        if world.rank:
            return
        content = json.dumps(self.to_dict())
        with atomic_write(path) as file:
            file.write(content.encode())

    def __str__(self) -> str:
        return profile_table(self._content(with_sources=False))


@contextmanager
def profile(name: str = "total") -> Iterator[Profile]:
    """Collect what runs in this block. Print or save the profile after the block has ended."""
    state.refuse_while_recording("start a profile")
    collected = Profile(name)
    with timed(collected._root):
        yield collected
    collected._ranks = world.gather(_summary(collected._root))

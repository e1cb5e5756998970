"""Reduced runs: what they take, what they give, and how well they stand for the whole run."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import io
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fieldwright.profiling.analysis import Analysis
from fieldwright.profiling.comparison import SHIFT, balance
from fieldwright.profiling.costs import ROOT, Costs
from fieldwright.profiling.profile import Profile
from fieldwright.runs.folder import rehearsing
from fieldwright.runs.inputs import Input
from fieldwright.tuning.choices import Choices, following

Simulation = Callable[[Any, Path], Any]
_RESULTS = ("results.json", "checkpoint.zip", "*.csv", "*.lhe")


@dataclass
class Rehearsal:
    profile: Profile
    #: Of its results, histories and last checkpoint.
    digest: bytes
    choices: Choices

    @property
    def kernel_seconds(self) -> float:
        return sum(self.by_name.values())

    @property
    def by_name(self) -> defaultdict[str, float]:
        seconds = defaultdict[str, float](float)
        for region in self.profile._root.descendants():
            for facts, tally in region.kernels.items():
                seconds[facts.name] += tally.seconds
        return seconds

    def gain_over(self, other: Rehearsal) -> float:
        """In seconds. A kernel that both ran alike may lose from the rest, but gains only noise."""
        ours, theirs, new, old = self.choices, other.choices, self.by_name, other.by_name
        total = other.kernel_seconds - self.kernel_seconds
        if ours.options != theirs.options:
            return total
        changed = (name for name in old if ours.schedules.get(name) != theirs.schedules.get(name))
        return min(total, sum(old[name] - new[name] for name in changed))

    @property
    def seconds(self) -> float:
        """Without compiling."""
        root = self.profile._root
        compiling = (r.children["compile"] for r in root.descendants() if "compile" in r.children)
        return root.seconds - sum(region.seconds for region in compiling)


def rehearse(simulate: Simulation, settings: Input, choices: Choices) -> Rehearsal:
    """Quietly, in a folder that is then removed."""
    with (
        tempfile.TemporaryDirectory(prefix="fieldwright-tune-") as folder,
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        following(dataclasses.replace(choices, patience=0)),
        rehearsing() as profiles,
    ):
        simulate(settings, Path(folder))
        digest = hashlib.sha256()
        for path in sorted(path for pattern in _RESULTS for path in Path(folder).glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return Rehearsal(profiles[0], digest.digest(), choices)


def in_kernels(costs: Costs, repeats: Mapping[str, float]) -> Analysis:
    """The kernels' time alone, multiplied as `repeats` says for the innermost region it names."""
    factors, own_costs = {ROOT: 1.0}, []
    for frame, (parent, callee) in enumerate(zip(costs.parents, costs.callees, strict=True)):
        function = costs.functions[callee]
        is_kernel = function.kind == "kernel"
        factors[frame] = (
            factors[parent] if is_kernel else repeats.get(function.symbol, factors[parent])
        )
        own_costs.append(is_kernel * factors[frame] * costs.own_costs[frame])
    return Analysis(dataclasses.replace(costs, own_costs=own_costs))


def shares_by_name(analysis: Analysis) -> dict[str, float]:
    shares = defaultdict[str, float](float)
    for row in analysis.ranking:
        if row.share:
            shares[row.name.folded] += row.share
    return dict(shares)


def likeness(reduced: Analysis, production: Analysis) -> dict[str, Any]:
    """`overlap` is the part of the time that both spend in the same kernels."""
    short, long = shares_by_name(reduced), shares_by_name(production)
    missed = [name for name, share in long.items() if share >= 0.01 and name not in short]
    kernels = balance(short, long)
    overlap = sum(min(kernel["a"], kernel["b"]) for kernel in kernels)
    return {
        "is_representative": not missed and overlap >= 1 - 3 * SHIFT,
        "overlap": overlap,
        "missed": missed,
        "kernels": sorted(kernels, key=lambda kernel: -max(kernel["a"], kernel["b"])),
        "categories": balance(reduced.categories, production.categories),
    }

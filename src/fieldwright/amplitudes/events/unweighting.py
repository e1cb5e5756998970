"""Exactly as many unweighted events as were asked for, in blocks that are independent."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.integration import Integration
from fieldwright.amplitudes.events.records import Records

_LONGEST_BLOCK = 2**16
#: Those before it are rounds of the integration.
_FIRST_SERIES = 2**24
_MOST_TRIALS = 2**31 - 2**26


class Unweighting:
    """`state` says how far it has come."""

    def __init__(self, integration: Integration) -> None:
        self._request, self._settings = (
            integration.experiment.request,
            integration.experiment.settings,
        )
        self._parts = [part for part in integration.parts if part.sums.absolute]
        self._shares = (
            np.array([part.means.absolute for part in self._parts]) / integration.absolute
        )
        self._ceilings = [part.ceiling(self._settings.overweight) for part in self._parts]
        average, events = integration.absolute, self._settings.events
        weights = {"average": average, "sum": average / max(events, 1), "unity": 1.0}
        self.weight = weights[self._settings.normalisation]
        rounds = sum(
            c / average / p.longest_round for c, p in zip(self._ceilings, self._parts, strict=True)
        )
        # A power of two, so that rounding does not decide it.
        self._block = min(_LONGEST_BLOCK, 1 << max(4, int(1 / rounds).bit_length()))
        self._records = cache(self._new_records)
        zeros = {key: [0.0] * len(self._parts) for key in ("weight", "excess")}
        self.state: dict[str, Any] = {"blocks": 0, "events": 0, "trials": 0, **zeros}

    def _new_records(self, k: int) -> Records:
        expected = min(self._block, self._settings.events) * self._shares[k] / fw.world.size
        return Records(self._parts[k].sampler, self.weight, 16 << int(expected / 8).bit_length())

    def _accepted(self, k: int, series: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The first `count` of the series, with their trials, the sum of weights and its excess."""
        part, ceiling = self._parts[k], self._ceilings[k]
        found, start, totals = np.zeros(0, np.int32), 0, np.zeros(2)
        while (missing := count - len(found)) > 0:
            stop = start + int((missing + math.sqrt(missing)) * ceiling / part.means.absolute) + 16
            if stop > _MOST_TRIALS:
                raise self._request.error("hardly a trial is accepted; allow more `overweight`")
            numbers, sums = part.sampler.accepted(series, start, stop, ceiling)
            found, start, totals = np.append(found, numbers), stop, totals + sums
        return found[:count], np.array([found[count - 1] + 1, *totals])

    def next_block(self) -> str:
        """This rank's share of it."""
        block, done = self.state["blocks"], self.state["events"]
        rng, series = np.random.default_rng([self._settings.seed, block]), _FIRST_SERIES + block
        count = min(self._block, self._settings.events - done)
        families = rng.choice(len(self._parts), count, p=self._shares / self._shares.sum())
        numbers, totals = np.zeros(count, np.int32), np.zeros((len(self._parts), 3))
        with fw.region("unweighting"):
            for k in np.unique(families).tolist():
                own = families == k
                numbers[own], totals[k] = self._accepted(k, series, int(own.sum()))
        with fw.region("event records"):
            mine = np.array_split(np.arange(count), fw.world.size)[fw.world.rank]
            texts = np.empty(count, object)
            for k in np.unique(families).tolist():
                own = mine[families[mine] == k]
                texts[own] = self._records(k).texts(series, numbers[own])
        self.state = {
            "blocks": block + 1,
            "events": done + count,
            "trials": self.state["trials"] + int(totals[:, 0].sum()),
            "weight": (totals[:, 1] + self.state["weight"]).tolist(),
            "excess": (totals[:, 2] + self.state["excess"]).tolist(),
        }
        return "".join(texts[mine])

    def results(self) -> dict[str, Any]:
        parts = zip(self._shares.tolist(), self.state["excess"], self.state["weight"], strict=True)
        return {
            "events": self.state["events"],
            "efficiency": self.state["events"] / max(1, self.state["trials"]),
            "overweight": sum(share * excess / weight for share, excess, weight in parts if weight),
        }

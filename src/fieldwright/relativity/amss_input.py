"""AMSS-NCKU's input.par as the tables of an input."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.files import one_line, read_text
from fieldwright.relativity.boxes import MIRRORS
from fieldwright.relativity.inputs import MAX_DETECTORS, MAX_LEVELS, MAX_PUNCTURES
from fieldwright.relativity.variables import CHI_FLOOR

MAX_BYTES = 2**20
_SYMMETRIES = tuple(MIRRORS)


class _Parameters:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: For each key its line and value.
        self._lines: dict[str, tuple[int, str]] = {}
        for number, line in enumerate(read_text(path, MAX_BYTES).splitlines(), 1):
            if not (line := " ".join(line.partition("#")[0].split())):
                continue
            if not (match := re.fullmatch(r"(\w+::[^=]*[^= ]) ?= ?(.*)", line)):
                raise fw.FieldwrightError(f"{path}:{number}: expected `group::key = value`")
            first, value = self._lines.setdefault(match[1].lower(), (number, match[2]))
            if value != match[2]:
                raise fw.FieldwrightError(
                    f"{path}:{number}: line {first} gave `{one_line(match[1])}` another value"
                )

    def refuse(self, key: str, reason: str) -> fw.FieldwrightError:
        number, value = self._lines[key.lower()]
        return fw.FieldwrightError(
            f"{self.path}:{number}: `{key} = {one_line(value):.40}` {reason}"
        )

    def number(self, key: str, default: float | None = None) -> float:
        if key.lower() not in self._lines:
            if default is None:
                raise fw.FieldwrightError(f"{self.path}: `{key}` is missing")
            return default
        try:
            value = float(self._lines[key.lower()][1])
        except ValueError:
            value = math.nan
        if not abs(value) < 1e9:
            raise self.refuse(key, "should be a number below 1e9, with a decimal point")
        return value

    def count(self, key: str, least: int, most: int) -> int:
        if (value := self.number(key)) % 1 or not least <= value <= most:
            raise self.refuse(key, f"should be a whole number from {least} to {most}")
        return int(value)

    def require(self, key: str, value: float, reason: str) -> None:
        if self.number(key, value) != value:
            raise self.refuse(key, reason)


def _grid(par: _Parameters, punctures: int) -> dict[str, Any]:
    symmetry, levels = par.count("ABE::Symmetry", 0, 2), par.count("cgh::levels", 1, MAX_LEVELS)
    static = min(par.count("cgh::moving levels start from", 1, 10**6), levels)
    mirrored, coarsest = np.array(MIRRORS[_SYMMETRIES[symmetry]]), 0.0
    radii: list[list[float]] = []
    for level in range(levels):
        key, moves = f"cgh::grids[{level}]", level >= static
        if par.number(key) != (punctures if moves else 1):
            raise par.refuse(
                key, "should be one box for a static level, and one for each hole for a moving one"
            )
        for box in range(punctures if moves else 1):
            key = f"cgh::bbox[{level}][{box}]"
            low, high = np.reshape([par.number(f"{key}[{k}]") for k in range(6)], (2, 3))
            cells = [par.count(f"cgh::shape[{level}][{box}][{k}]", 1, 10**6) for k in range(3)]
            spacings, own = (high - low) / cells, (high - low) / (2 - mirrored)
            coarsest = coarsest or spacings[0]
            if not (coarsest > 0 and np.allclose(spacings * 2**level, coarsest, 1e-6, 0)):
                raise par.refuse(
                    f"{key}[0]",
                    "starts a box whose cells are not cubes of half the size of the level before",
                )
            centred = np.abs(np.where(mirrored, low, (low + high) * (not moves))) < 1e-6 * coarsest
            if not centred.all() or (box and not np.allclose(own, radii[-1])):
                raise par.refuse(
                    f"{key}[0]",
                    "starts a static box off the origin, or one unlike the others of its level",
                )
            radii += [own.round(10).tolist()] * (not box)
    return {
        "cells": round(2 * radii[0][0] / coarsest),
        "radii": [own[0] if len(set(own)) == 1 else own for own in radii],
        "moving": levels - static,
        "symmetry": _SYMMETRIES[symmetry],
        "buffers": 5,  # It has six, of which the last is frozen.
        "subcycle_after": par.count("BSSN::time refinement start from level", 0, MAX_LEVELS),
    }


def read_amss_input(path: str | Path) -> dict[str, Any]:
    """The tables of an input that does what an input.par does in vacuum BSSN at fourth order."""
    par = _Parameters(Path(path))
    par.require("ABE::ID Type", 0, "asks for other initial data than those of two punctures")
    par.require("ABE::StartTime", 0, "asks for a start at another time than 0")
    par.require("ABE::checkrun", 0, "asks to read a checkpoint of AMSS-NCKU")
    par.require("BSSN::chitiny", CHI_FLOOR, f"asks for another floor than {CHI_FLOOR:g}")
    dissipation = par.number("ABE::small dissipation")
    par.require("ABE::big dissipation", dissipation, "differs from the small dissipation")
    punctures = []
    for n in range(par.count("BSSN::BH_num", 1, MAX_PUNCTURES)):
        par.require(f"BSSN::Qchar[{n}]", 0, "asks for a charge")
        names = {"position": "Porg", "momentum": "Pmom", "spin": "Spin"}
        vectors = {
            key: [par.number(f"BSSN::{name}{a}[{n}]") for a in "xyz"] for key, name in names.items()
        }
        punctures.append({"bare_mass": par.number(f"BSSN::Mass[{n}]"), **vectors})
    farthest, gap = (
        par.number("ABE::farest detector position"),
        par.number("ABE::detector distance"),
    )
    detectors = reversed(range(par.count("ABE::detector number", 0, MAX_DETECTORS)))
    return {
        "simulation": "black_holes",
        "end_time": par.number("ABE::TotalTime"),
        "punctures": punctures,
        "grid": _grid(par, len(punctures)),
        "evolution": {"courant": par.number("ABE::Courant"), "dissipation": dissipation},
        "waves": {
            "radii": [farthest - n * gap for n in detectors],
            "l_max": par.count("ABE::Max mode l", 2, 12),
        },
        "output": {"constraints_every": par.number("ABE::AnalysisTime")},
    }

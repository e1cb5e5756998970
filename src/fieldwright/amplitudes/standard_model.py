"""The Standard Model as MadGraph's `sm` has it: t, b and tau have masses, and quarks do not mix."""

import math
from collections.abc import Iterator

import fieldwright as fw
from fieldwright.amplitudes.cards import ParamCard
from fieldwright.amplitudes.lorentz import (
    ffs,
    ffv,
    ffv_left,
    ffv_right,
    sss,
    ssss,
    vvs,
    vvss,
    vvv,
    vvvv,
)
from fieldwright.amplitudes.model import Model, Particle, Term, Vertex

#: For each input: its block and entry in a card, and its value if there is no card.
_INPUTS = {
    "inverse_alpha": ("sminputs", 1, 132.507),
    "fermi": ("sminputs", 2, 1.16639e-5),
    "alpha_s": ("sminputs", 3, 0.118),
    "MB": ("mass", 5, 4.7),
    "MT": ("mass", 6, 173.0),
    "MTA": ("mass", 15, 1.777),
    "MZ": ("mass", 23, 91.188),
    "MH": ("mass", 25, 125.0),
    "ymb": ("yukawa", 5, 4.7),
    "ymt": ("yukawa", 6, 173.0),
    "ymtau": ("yukawa", 15, 1.777),
    "WT": ("decay", 6, 1.4915),
    "WZ": ("decay", 23, 2.441404),
    "WW": ("decay", 24, 2.0476),
    "WH": ("decay", 25, 6.382339e-3),
}
_POSITIVE = ("inverse_alpha", "fermi", "alpha_s", "MZ")

GLUON, PHOTON = Particle("g", "g", 21, 3, colour=8), Particle("a", "a", 22, 3)
Z, HIGGS = (
    Particle("z", "z", 23, 3, mass="MZ", width="WZ"),
    Particle("h", "h", 25, 1, mass="MH", width="WH"),
)
W = Particle("w+", "w-", 24, 3, charge=3, mass="MW", width="WW")
#: The upper and lower member of each weak doublet.
_DOUBLETS = [
    (Particle("u", "u~", 2, 2, 3, 2), Particle("d", "d~", 1, 2, 3, -1)),
    (Particle("c", "c~", 4, 2, 3, 2), Particle("s", "s~", 3, 2, 3, -1)),
    (Particle("t", "t~", 6, 2, 3, 2, "MT", "WT"), Particle("b", "b~", 5, 2, 3, -1, "MB")),
    (Particle("ve", "ve~", 12, 2), Particle("e-", "e+", 11, 2, 1, -3)),
    (Particle("vm", "vm~", 14, 2), Particle("mu-", "mu+", 13, 2, 1, -3)),
    (Particle("vt", "vt~", 16, 2), Particle("ta-", "ta+", 15, 2, 1, -3, "MTA")),
]
_YUKAWAS = {"t": "ymt", "b": "ymb", "ta-": "ymtau"}


def _parameters(card: ParamCard | None) -> dict[str, float]:
    inputs = {
        name: card.value(block, entry, positive=name in _POSITIVE) if card else default
        for name, (block, entry, default) in _INPUTS.items()
    }
    alpha, MZ, MH = 1 / inputs["inverse_alpha"], inputs["MZ"], inputs["MH"]
    radicand = MZ**4 / 4 - math.pi * alpha * MZ**2 / (math.sqrt(2) * inputs["fermi"])
    if radicand < 0:
        raise fw.FieldwrightError(f"{card}: alpha, G_F and the Z mass give no real W mass")
    MW = math.sqrt(MZ**2 / 2 + math.sqrt(radicand))
    cos, e = MW / MZ, math.sqrt(4 * math.pi * alpha)
    sin2 = 1 - cos**2
    g = e / math.sqrt(sin2)
    v = 2 * MW / g
    couplings = {
        "e": e, "e e": e * e, "g": g, "g g": g * g, "g cos": g * cos, "e g cos": e * g * cos,
        "g g cos cos": (g * cos) ** 2, "g MW": g * MW, "g MZ / cos": g * MZ / cos,
        "g g / cos cos": (g / cos) ** 2, "MH MH / v": MH**2 / v, "MH MH / v v": (MH / v) ** 2,
    }  # fmt: skip
    for doublet in _DOUBLETS:
        for isospin, f in zip((0.5, -0.5), doublet, strict=True):
            couplings[f"Z left {f.charge}"] = g / cos * (isospin - f.charge / 3 * sin2)
            couplings[f"Z right {f.charge}"] = -g / cos * f.charge / 3 * sin2
    return inputs | couplings | {f"{y} / v": inputs[y] / v for y in _YUKAWAS.values()} | {"MW": MW}


def _fermion_vertices(upper: Particle, lower: Particle) -> Iterator[Vertex]:
    colour = "identity" if upper.colour == 3 else "1"
    charged = (Term(ffv_left, "g", math.sqrt(0.5), colour),)
    yield Vertex((upper.anti, lower, W), charged)
    yield Vertex((lower.anti, upper, W.anti), charged)
    for f in upper, lower:
        left = Term(ffv_left, f"Z left {f.charge}", 1, colour)
        right = Term(ffv_right, f"Z right {f.charge}", 1, colour)
        yield Vertex((f.anti, f, Z), (left, right) if f.charge else (left,))
        if f.charge:
            yield Vertex((f.anti, f, PHOTON), (Term(ffv, "e", f.charge / 3, colour),))
        if f.colour == 3:
            yield Vertex((f.anti, f, GLUON), (Term(ffv, colour="T"),), qcd=1)
        if f.name in _YUKAWAS:
            yield Vertex((f.anti, f, HIGGS), (Term(ffs, f"{_YUKAWAS[f.name]} / v", -1, colour),))


def _quartic(coupling: str, sign: int) -> tuple[Term, ...]:
    """2 (a.b)(c.d) - (a.c)(b.d) - (a.d)(b.c)"""
    weights = {(0, 1, 2, 3): 2, (0, 2, 1, 3): -1, (0, 3, 1, 2): -1}
    return tuple(Term(vvvv, coupling, sign * w, lorentz_legs=legs) for legs, w in weights.items())


_FOUR_GLUONS = tuple(
    Term(vvvv, None, sign, "ff", lorentz_legs, (a, b, c, d))
    for a, b, c, d in ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
    for lorentz_legs, sign in (((a, c, b, d), -1), ((a, d, b, c), 1))
)
_BOSON_VERTICES = (
    Vertex((GLUON,) * 3, (Term(vvv, None, -1j, "f"),), qcd=1),
    Vertex((GLUON,) * 4, _FOUR_GLUONS, qcd=2),
    Vertex((W, W.anti, PHOTON), (Term(vvv, "e", -1),)),
    Vertex((W, W.anti, Z), (Term(vvv, "g cos", -1),)),
    Vertex((W, W.anti, PHOTON, PHOTON), _quartic("e e", -1)),
    Vertex((W, W.anti, PHOTON, Z), _quartic("e g cos", -1)),
    Vertex((W, W.anti, Z, Z), _quartic("g g cos cos", -1)),
    Vertex((W, W, W.anti, W.anti), _quartic("g g", 1)),
    Vertex((W, W.anti, HIGGS), (Term(vvs, "g MW"),)),
    Vertex((Z, Z, HIGGS), (Term(vvs, "g MZ / cos"),)),
    Vertex((W, W.anti, HIGGS, HIGGS), (Term(vvss, "g g", 0.5),)),
    Vertex((Z, Z, HIGGS, HIGGS), (Term(vvss, "g g / cos cos", 0.5),)),
    Vertex((HIGGS,) * 3, (Term(sss, "MH MH / v", -3),)),
    Vertex((HIGGS,) * 4, (Term(ssss, "MH MH / v v", -3),)),
)

STANDARD_MODEL = Model(
    (GLUON, PHOTON, Z, W, HIGGS, *(f for doublet in _DOUBLETS for f in doublet)),
    (*_BOSON_VERTICES, *(v for doublet in _DOUBLETS for v in _fermion_vertices(*doublet))),
    _parameters,
)

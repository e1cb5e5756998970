"""The Standard Model as MadGraph's `sm` has it.

As in MadGraph's restrictions, what a card sets to zero is left out of the model: a fermion without
a mass has fewer helicity amplitudes, and a coupling of zero has no vertex. By default t, b and tau
have masses, and quarks do not mix.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from fieldwright.amplitudes.model.colour import DELTA, SINGLET, F, T, two_f
from fieldwright.amplitudes.model.definition import (
    FERMION,
    SCALAR,
    VECTOR,
    Model,
    Particle,
    Term,
    Vertex,
)
from fieldwright.amplitudes.model.inputs import Values
from fieldwright.amplitudes.model.lorentz import (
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
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.model.standard_inputs import DEFAULTS, INPUTS, read_inputs, w_mass

GLUON = Particle("g", "g", 21, VECTOR, colour=8)
PHOTON = Particle("a", "a", 22, VECTOR)
Z = Particle("z", "z", 23, VECTOR, mass="MZ", width="WZ")
HIGGS = Particle("h", "h", 25, SCALAR, mass="MH", width="WH")
W = Particle("w+", "w-", 24, VECTOR, charge=3, mass="MW", width="WW")
#: The upper and lower member of each weak doublet, with every mass and width that a card can set.
_DOUBLETS = [
    (Particle("u", "u~", 2, FERMION, 3, 2), Particle("d", "d~", 1, FERMION, 3, -1)),
    (Particle("c", "c~", 4, FERMION, 3, 2, "MC"), Particle("s", "s~", 3, FERMION, 3, -1)),
    (
        Particle("t", "t~", 6, FERMION, 3, 2, "MT", "WT"),
        Particle("b", "b~", 5, FERMION, 3, -1, "MB"),
    ),
    (Particle("ve", "ve~", 12, FERMION), Particle("e-", "e+", 11, FERMION, 1, -3, "Me")),
    (Particle("vm", "vm~", 14, FERMION), Particle("mu-", "mu+", 13, FERMION, 1, -3, "MM")),
    (Particle("vt", "vt~", 16, FERMION), Particle("ta-", "ta+", 15, FERMION, 1, -3, "MTA", "WTau")),
]
_BOSONS = (GLUON, PHOTON, Z, W, HIGGS)
_PARTICLES = (*_BOSONS, *itertools.chain(*_DOUBLETS))
#: The name of e Q begins so. With Q as a constant, u and d quarks could share no kernel.
OF_PHOTON = "e Q"
_YUKAWAS = {"t": "ymt", "b": "ymb", "ta-": "ymtau", "c": "ymc", "e-": "yme", "mu-": "ymm"}
#: The CKM matrix times g, as sums of real couplings with their factors.
_MIXING: dict[tuple[str, str], dict[str, complex]] = {
    ("u", "d"): {"g Vud": 1},
    ("u", "s"): {"g Vus": 1},
    ("u", "b"): {"g Re Vub": 1, "g Im Vub": 1j},
    ("c", "d"): {"g Vus": -1},
    ("c", "s"): {"g Vud": 1},
    ("c", "b"): {"g Vcb": 1},
    ("t", "d"): {"g Re Vtd": 1, "g Im Vub": 1j},
    ("t", "s"): {"g Vcb": -1},
    ("t", "b"): {"g": 1},
}
_OFF_BY_DEFAULT = {"MC", "Me", "MM", "ymc", "yme", "ymm", "WTau"}
#: The parameters whose vanishing takes a mass, a width or a vertex out of the model.
_SWITCHES = {"MB", "MT", "MTA", "ymb", "ymt", "ymtau"}.union(_OFF_BY_DEFAULT, *_MIXING.values())


def _wolfenstein(inputs: Mapping[str, float]) -> dict[str, float]:
    """The CKM matrix to the third power of lambda (Wolfenstein, PRL 51 (1983) 1945)."""
    lam, A, rho, eta = (inputs.get(name, 0.0) for name in ("lambda", "A", "rho", "eta"))
    return {
        "Vud": 1 - lam**2 / 2,
        "Vus": lam,
        "Vcb": A * lam**2,
        "Re Vub": A * lam**3 * rho,
        "Im Vub": -A * lam**3 * eta,
        "Re Vtd": A * lam**3 * (1 - rho),
    }


def _parameters(inputs: dict[str, float]) -> dict[str, float]:
    """The inputs, and the W mass and all couplings that follow from them."""
    MW, MZ, MH = w_mass(inputs), inputs["MZ"], inputs["MH"]
    alpha = 1 / inputs["inverse_alpha"]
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
            couplings[f"{OF_PHOTON} {f.charge}"] = e * f.charge / 3
    couplings |= {f"{y} / v": inputs[y] / v for y in _YUKAWAS.values() if y in inputs}
    if "lambda" in inputs:
        couplings |= {f"g {name}": g * value for name, value in _wolfenstein(inputs).items()}
    return inputs | couplings | {"MW": MW}


def _vertex(particles: tuple[Particle, ...], terms: tuple[Term, ...], qcd: int = 0) -> Vertex:
    """A vertex has two powers fewer than legs. Those that are not of g_s count as QED."""
    return Vertex(particles, {"QCD": qcd, "QED": len(particles) - 2 - qcd}, qcd, lambda: terms)


def _charged_currents(upper: Particle, lower: Particle, nonzero: frozenset[str]) -> list[Vertex]:
    """The vertices of a W with two quarks or two leptons, of any generations."""
    couplings: dict[str, complex] = {"g": 1} if upper.pdg == lower.pdg + 1 else {}
    if upper.colour == 3 and "g Vus" in nonzero:
        couplings = {c: x for c, x in _MIXING[upper.name, lower.name].items() if c in nonzero}
    colour = DELTA if upper.colour == 3 else SINGLET
    terms = tuple(Term(ffv_left, c, x * math.sqrt(0.5), colour) for c, x in couplings.items())
    conjugates = tuple(replace(term, factor=term.factor.conjugate()) for term in terms)
    if not terms:
        return []
    return [
        _vertex((upper.anti, lower, W), terms),
        _vertex((lower.anti, upper, W.anti), conjugates),
    ]


def _neutral_currents(f: Particle, nonzero: frozenset[str]) -> Iterator[Vertex]:
    """The vertices of a fermion with the Z, the photon, the gluon and the Higgs boson."""
    colour = DELTA if f.colour == 3 else SINGLET
    left = Term(ffv_left, f"Z left {f.charge}", 1, colour)
    right = Term(ffv_right, f"Z right {f.charge}", 1, colour)
    yield _vertex((f.anti, f, Z), (left, right) if f.charge else (left,))
    if f.charge:
        yield _vertex((f.anti, f, PHOTON), (Term(ffv, f"{OF_PHOTON} {f.charge}", 1, colour),))
    if f.colour == 3:
        yield _vertex((f.anti, f, GLUON), (Term(ffv, colour=T),), qcd=1)
    if _YUKAWAS.get(f.name) in nonzero:
        yield _vertex((f.anti, f, HIGGS), (Term(ffs, f"{_YUKAWAS[f.name]} / v", -1, colour),))


def _quartic(coupling: str, sign: int) -> tuple[Term, ...]:
    """The vertex of four electroweak bosons: 2 (a.b)(c.d) - (a.c)(b.d) - (a.d)(b.c)."""
    weights = {(0, 1, 2, 3): 2, (0, 2, 1, 3): -1, (0, 3, 1, 2): -1}
    return tuple(Term(vvvv, coupling, sign * w, lorentz_legs=legs) for legs, w in weights.items())


_FOUR_GLUONS = tuple(
    Term(vvvv, None, sign, two_f(a, b, c, d), lorentz_legs)
    for a, b, c, d in ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
    for lorentz_legs, sign in (((a, c, b, d), -1), ((a, d, b, c), 1))
)
_BOSON_VERTICES = (
    _vertex((GLUON,) * 3, (Term(vvv, None, -1j, F),), qcd=1),
    _vertex((GLUON,) * 4, _FOUR_GLUONS, qcd=2),
    _vertex((W, W.anti, PHOTON), (Term(vvv, "e", -1),)),
    _vertex((W, W.anti, Z), (Term(vvv, "g cos", -1),)),
    _vertex((W, W.anti, PHOTON, PHOTON), _quartic("e e", -1)),
    _vertex((W, W.anti, PHOTON, Z), _quartic("e g cos", -1)),
    _vertex((W, W.anti, Z, Z), _quartic("g g cos cos", -1)),
    _vertex((W, W, W.anti, W.anti), _quartic("g g", 1)),
    _vertex((W, W.anti, HIGGS), (Term(vvs, "g MW"),)),
    _vertex((Z, Z, HIGGS), (Term(vvs, "g MZ / cos"),)),
    _vertex((W, W.anti, HIGGS, HIGGS), (Term(vvss, "g g", 0.5),)),
    _vertex((Z, Z, HIGGS, HIGGS), (Term(vvss, "g g / cos cos", 0.5),)),
    _vertex((HIGGS,) * 3, (Term(sss, "MH MH / v", -3),)),
    _vertex((HIGGS,) * 4, (Term(ssss, "MH MH / v v", -3),)),
)


def _restricted(f: Particle, nonzero: frozenset[str]) -> Particle:
    """The fermion without the mass or the width that is switched off."""
    if f.mass not in nonzero:
        return replace(f, mass=None, width=None)
    return replace(f, width=None) if f.width in _SWITCHES - nonzero else f


@cache
def _model(nonzero: frozenset[str]) -> Model:
    """The model that has, of `_SWITCHES`, only those that are `nonzero`."""
    doublets = [(_restricted(a, nonzero), _restricted(b, nonzero)) for a, b in _DOUBLETS]
    vertices = list(_BOSON_VERTICES)
    for doublet in doublets:
        for _, lower in doublets:
            if lower.colour == doublet[0].colour:
                vertices += _charged_currents(doublet[0], lower, nonzero)
        vertices += [vertex for f in doublet for vertex in _neutral_currents(f, nonzero)]
    # Large enough that no amplitude which these allow could be taken for rounding.
    examples = DEFAULTS | dict.fromkeys(sorted(nonzero & _OFF_BY_DEFAULT), 10.0)
    if "g Vus" in nonzero:
        examples |= {"lambda": 0.5, "A": 0.8, "rho": 0.3, "eta": 0.4}
    particles, orders = (*_BOSONS, *itertools.chain(*doublets)), {"QCD": 1, "QED": 2}
    return Model("sm", particles, tuple(vertices), INPUTS, orders, {}, _parameters(examples))


def standard_model(
    restrict: str | Path, card: ParamCard | None, values: Values
) -> tuple[Model, dict[str, float]]:
    """The model and its parameters, from a restriction, then `card`, and then `values`.

    What `values` set to zero stays in the model, so that a scan through zero compiles nothing.
    """
    before, after = read_inputs(restrict, card, values, _PARTICLES)
    both = _parameters(before), _parameters(after)
    nonzero = frozenset(name for name in _SWITCHES if any(x.get(name) for x in both))
    kept = (name for name in after if name in DEFAULTS or before[name] or after[name])
    inputs = {name: 0.0 if math.isnan(after[name]) else after[name] for name in kept}
    return _model(nonzero), _parameters(inputs)


STANDARD_MODEL, STANDARD_PARAMETERS = standard_model("default", None, {})

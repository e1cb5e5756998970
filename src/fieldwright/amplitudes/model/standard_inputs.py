"""The inputs of MadGraph's model `sm`, from a parameter card of which nothing is passed over."""

import math
from collections.abc import Iterable

import fieldwright as fw
from fieldwright.amplitudes.model.definition import Particle
from fieldwright.amplitudes.model.param_card import Entry, ParamCard

#: For each input: its place in a card, and its value if there is no card.
_USUAL = {
    "inverse_alpha": (Entry("sminputs", 1), 132.507),
    "fermi": (Entry("sminputs", 2), 1.16639e-5),
    "alpha_s": (Entry("sminputs", 3), 0.118),
    "MB": (Entry("mass", 5), 4.7),
    "MT": (Entry("mass", 6), 173.0),
    "MTA": (Entry("mass", 15), 1.777),
    "MZ": (Entry("mass", 23), 91.188),
    "MH": (Entry("mass", 25), 125.0),
    "ymb": (Entry("yukawa", 5), 4.7),
    "ymt": (Entry("yukawa", 6), 173.0),
    "ymtau": (Entry("yukawa", 15), 1.777),
    "WT": (Entry("decay", 6), 1.4915),
    "WZ": (Entry("decay", 23), 2.441404),
    "WW": (Entry("decay", 24), 2.0476),
    "WH": (Entry("decay", 25), 6.382339e-3),
}
#: These are zero unless a card sets them.
_OPTIONAL = {
    "MC": Entry("mass", 4),
    "Me": Entry("mass", 11),
    "MM": Entry("mass", 13),
    "ymc": Entry("yukawa", 4),
    "yme": Entry("yukawa", 11),
    "ymm": Entry("yukawa", 13),
    "WTau": Entry("decay", 15),
    "lambda": Entry("wolfenstein", 1),
    "A": Entry("wolfenstein", 2),
    "rho": Entry("wolfenstein", 3),
    "eta": Entry("wolfenstein", 4),
}
DEFAULTS = {name: value for name, (_, value) in _USUAL.items()}
_ENTRIES = {name: entry for name, (entry, _) in _USUAL.items()} | _OPTIONAL
_POSITIVE = ("inverse_alpha", "fermi", "alpha_s", "MZ")
_BLOCKS = ("sminputs", "mass", "yukawa", "wolfenstein")
#: Goldstone bosons and ghosts, which some cards list, and the boson whose mass and width each has.
_UNPHYSICAL = {250: 23, 251: 24, 9000001: 22, 9000002: 23, 9000003: 24, 9000004: 24, 9000005: 21}
#: The relative error that a dependent entry may have, since it is rounded.
_ROUNDING = 2e-5


def w_mass(inputs: dict[str, float]) -> float:
    """The W mass at tree level, or NaN if the inputs give no real one."""
    alpha, MZ = 1 / inputs["inverse_alpha"], inputs["MZ"]
    radicand = MZ**4 / 4 - math.pi * alpha * MZ**2 / (math.sqrt(2) * inputs["fermi"])
    return math.sqrt(MZ**2 / 2 + math.sqrt(radicand)) if radicand >= 0 else math.nan


def read_inputs(card: ParamCard, particles: Iterable[Particle]) -> dict[str, float]:
    """The inputs by name, without the optional ones that are zero.

    `particles` have the names of all masses and widths that the model can have.
    """
    by_code = {particle.pdg: particle for particle in particles}
    known_blocks = {*_BLOCKS, *(f"qnumbers {code}" for code in (*by_code, *_UNPHYSICAL))}
    for block, line in card.blocks.items():
        if block not in known_blocks:
            raise card.error(
                line,
                f"the block {block.upper()!r:.80} is not one of the Standard Model, which is the "
                f"only model there is and has {', '.join(_BLOCKS).upper()} and DECAY",
            )
    values = {name: _input(card, name) for name in _ENTRIES}
    if not w_mass(values) < values["MZ"]:
        raise fw.FieldwrightError(f"{card}: alpha, G_F and the Z mass give no real W mass")
    for particle in by_code.values():
        if particle.mass in values and not particle.mass_in(values) and particle.width_in(values):
            problem = f"must be 0, since `{particle.name}` has no mass"
            raise card.error(Entry("decay", particle.pdg), problem)
    for entry in card.entries:
        if entry not in _ENTRIES.values():
            _check_dependent(card, entry, by_code, values)
    return {name: value for name, value in values.items() if value or name in _USUAL}


def _input(card: ParamCard, name: str) -> float:
    """The value of one input, which is zero if the card may leave it out and does."""
    entry = _ENTRIES[name]
    if entry.block == "wolfenstein":
        return card.value(entry, signed=True) if entry.block in card.blocks else 0.0
    if entry.block == "yukawa" and entry not in card.entries:
        mass = Entry("mass", entry.code)
        if mass in card.entries and card.value(mass):
            raise card.error(
                mass,
                f"is not zero, and {entry} is missing; give the same mass there, or 0 for no "
                "coupling to the Higgs boson",
            )
        return 0.0
    if name in _OPTIONAL and entry not in card.entries:
        return 0.0
    return card.value(entry, positive=name in _POSITIVE)


def _check_dependent(
    card: ParamCard, entry: Entry, particles: dict[int, Particle], inputs: dict[str, float]
) -> None:
    """Check an entry that follows from the inputs, which MadGraph writes for other programs."""
    if entry.block.startswith("qnumbers"):
        _check_quantum_number(card, entry, particles.get(int(entry.block.split()[1])))
        return
    particle = particles.get(_UNPHYSICAL.get(entry.code, entry.code))
    if not particle or entry.block not in ("mass", "decay", "yukawa"):
        raise card.error(entry, "is not one of MadGraph's Standard Model, `sm`")
    name = {"mass": particle.mass, "decay": particle.width}.get(entry.block)
    given = card.value(entry)
    if name is None:
        if given:
            what = {"mass": "mass", "decay": "width", "yukawa": "Yukawa coupling"}[entry.block]
            raise card.error(entry, f"must be 0, since `{particle.name}` has no {what} in `sm`")
        return
    # Whoever changes an input leaves the lines that depend on it as MadGraph wrote them.
    right, untouched = (w_mass(x) if name == "MW" else x[name] for x in (inputs, DEFAULTS))
    if not any(math.isclose(given, value, rel_tol=_ROUNDING) for value in (right, untouched)):
        source = "1/alpha, G_F and the Z mass" if name == "MW" else str(_ENTRIES[name])
        raise card.error(
            entry,
            f"is {given:.7g}, but it is no input: from {source} it is {right:.7g}; change that "
            "instead, and remove this line",
        )


def _check_quantum_number(card: ParamCard, entry: Entry, particle: Particle | None) -> None:
    """Check an entry of QNUMBERS. Goldstone bosons and ghosts have no `particle` to check."""
    if particle:
        has_antiparticle = int(particle.name != particle.antiname)
        numbers = {1: particle.charge, 2: particle.spin, 3: particle.colour, 4: has_antiparticle}
        if card.value(entry, signed=True) != numbers.get(entry.code):
            raise card.error(entry, f"is not that of `{particle.name}` in the Standard Model")

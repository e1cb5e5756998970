"""Processes in MadGraph's notation, such as `u u~ > e+ e- g / z QED=2`."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.model.definition import Model, Particle
from fieldwright.files import one_line

MAX_LEGS = 7
_MAX_CHARACTERS = 500
_ORDER = re.compile(r"\b(qed|qcd|weighted)\s*(<=|==|=|>)\s*(\d{1,3})\b")
_PARTONS = "g u d c s u~ d~ c~ s~"
LABELS = {
    "p": _PARTONS, "j": _PARTONS, "l+": "e+ mu+", "l-": "e- mu-",
    "vl": "ve vm vt", "vl~": "ve~ vm~ vt~",
}  # fmt: skip
_NOT_SUPPORTED = {
    ",": "decay chains",
    "$": "vetoes of s channels",
    "[": "loops",
    "{": "polarisations",
    "^": "squared orders",
}


@dataclass(frozen=True)
class Process:
    """A process of definite particles in a model, and the diagrams that it may have."""

    text: str
    model: Model
    incoming: tuple[Particle, ...]
    outgoing: tuple[Particle, ...]
    #: Particles that may not propagate.
    forbidden: frozenset[Particle]
    #: The powers of QED that amplitudes may have, or None for the least that gives any.
    qed: frozenset[int] | None
    #: The names of the widths that propagators in the t channel go without.
    dropped_widths: frozenset[str] = frozenset()

    @property
    def particles(self) -> tuple[Particle, ...]:
        return self.incoming + self.outgoing

    @property
    def divisor(self) -> int:
        """What |M|^2 is divided by: initial spins and colours, and n! for identical particles."""
        states = math.prod(len(p.helicities) * abs(p.colour) for p in self.incoming)
        return states * math.prod(map(math.factorial, Counter(self.outgoing).values()))

    def __str__(self) -> str:
        return self.text


def _allows(condition: tuple[str, str, str], qed: int, legs: int) -> bool:
    """Whether a condition such as `QCD<=2` holds for a diagram with this power of QED."""
    name, relation, limit = condition
    order = {"qed": qed, "qcd": legs - 2 - qed, "weighted": legs - 2 + qed}[name]
    if relation == "==":
        return order == int(limit)
    return order > int(limit) if relation == ">" else order <= int(limit)


class Request(NamedTuple):
    """A process as it was written, where a word may be a label for several particles."""

    text: str
    model: Model
    incoming: list[str]
    outgoing: list[str]
    forbidden: frozenset[Particle]
    qed: frozenset[int] | None

    def choices(self, word: str) -> list[Particle]:
        """The particles that a word stands for. As in MadGraph, a massless b is a parton."""
        names = LABELS.get(word, word).split()
        if LABELS.get(word) == _PARTONS and not self.model.by_name["b"].mass:
            names += ["b", "b~"]
        return [self.model.by_name[name] for name in names]

    def error(self, problem: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"the process {self.text!r:.100}: {one_line(problem)}")


def parse_request(text: str, model: Model) -> Request:
    """Read a process that may have labels, such as `p p > t t~ j`."""
    request = Request(" ".join(text.split()), model, [], [], frozenset(), None)
    error = request.error

    def words(names: str) -> list[str]:
        for name in names.split():
            if name not in model.by_name and name not in LABELS:
                close = difflib.get_close_matches(name, model.by_name, n=1)
                known = " ".join(model.by_name)
                hint = f"did you mean `{close[0]}`?" if close else f"there are {known}"
                raise error(f"there is no particle `{name}`; {hint}")
        return names.split()

    if len(text) > _MAX_CHARACTERS:
        raise error(f"it has over {_MAX_CHARACTERS} characters")
    for symbol, feature in _NOT_SUPPORTED.items():
        if symbol in text:
            raise error(f"{feature} (`{symbol}`) are not supported")
    legs, _, forbidden = _ORDER.sub(" ", text.lower()).partition("/")
    if legs.count(">") != 1:
        raise error("it needs one `>` between the incoming and the outgoing particles")
    incoming, outgoing = map(words, legs.split(">"))
    count = len(incoming) + len(outgoing)
    if len(incoming) not in (1, 2) or not outgoing or not 3 <= count <= MAX_LEGS:
        raise error(f"it needs one or two incoming particles, and 3 to {MAX_LEGS} in all")
    if not LABELS.keys() & {*incoming, *outgoing}:
        sides = incoming, outgoing
        before, after = (sum(model.by_name[name].charge for name in side) / 3 for side in sides)
        if before != after:
            raise error(f"it violates charge, which is {before:.3g} before and {after:.3g} after")
    orders = _ORDER.findall(text.lower())
    qed = frozenset(k for k in range(count - 1) if all(_allows(o, k, count) for o in orders))
    named = [p for word in words(forbidden.replace("/", " ")) for p in request.choices(word)]
    banned = frozenset(named + [particle.anti for particle in named])
    return Request(request.text, model, incoming, outgoing, banned, qed if orders else None)


def parse_process(text: str, model: Model) -> Process:
    """Read a process that has no labels."""
    request = parse_request(text, model)
    for word in request.incoming + request.outgoing:
        if word in LABELS:
            raise request.error(f"`{word}` stands for several particles; name one of them")
    incoming, outgoing = (
        tuple(model.by_name[name] for name in side) for side in (request.incoming, request.outgoing)
    )
    return Process(request.text, model, incoming, outgoing, request.forbidden, request.qed)

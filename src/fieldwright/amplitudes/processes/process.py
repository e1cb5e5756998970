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
        """Initial spins and colours, and the orders of identical final particles."""
        states = math.prod(len(p.helicities) * abs(p.colour) for p in self.incoming)
        return states * math.prod(map(math.factorial, Counter(self.outgoing).values()))

    def __str__(self) -> str:
        return self.text


def _allows(name: str, relation: str, limit: str, qed: int, legs: int) -> bool:
    order = {"qed": qed, "qcd": legs - 2 - qed, "weighted": legs - 2 + qed}[name]
    return {"==": order == int(limit), ">": order > int(limit)}.get(relation, order <= int(limit))


class Request(NamedTuple):
    """A process as it was written, where a word may be a label for several particles."""

    text: str
    model: Model
    incoming: list[str]
    outgoing: list[str]
    forbidden: frozenset[Particle]
    qed: frozenset[int] | None

    def choices(self, word: str) -> list[Particle]:
        """As in MadGraph, a b quark without a mass is one of the partons."""
        names = LABELS.get(word, word).split()
        if LABELS.get(word) == _PARTONS and not self.model.by_name["b"].mass:
            names += ["b", "b~"]
        return [self.model.by_name[name] for name in names]

    def error(self, problem: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"the process {self.text!r:.100}: {one_line(problem)}")


def parse_request(text: str, model: Model) -> Request:
    request = Request(" ".join(text.split()), model, [], [], frozenset(), None)
    error = request.error

    def words(names: str) -> list[str]:
        for name in (name for name in names.split() if name not in model.by_name | LABELS):
            close = difflib.get_close_matches(name, model.by_name, n=1)
            hint = (
                f"did you mean `{close[0]}`?" if close else f"there are {' '.join(model.by_name)}"
            )
            raise error(f"there is no particle `{name}`; {hint}")
        return names.split()

    if len(text) > _MAX_CHARACTERS:
        raise error(f"it has over {_MAX_CHARACTERS} characters")
    for symbol in (symbol for symbol in _NOT_SUPPORTED if symbol in text):
        raise error(f"{_NOT_SUPPORTED[symbol]} (`{symbol}`) are not supported")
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
    qed = frozenset(k for k in range(count - 1) if all(_allows(*o, k, count) for o in orders))  # type: ignore[call-arg]
    named = [p for word in words(forbidden.replace("/", " ")) for p in request.choices(word)]
    banned = frozenset(named + [particle.anti for particle in named])
    return Request(request.text, model, incoming, outgoing, banned, qed if orders else None)


def parse_process(text: str, model: Model) -> Process:
    """One without labels."""
    request = parse_request(text, model)
    for word in (word for word in request.incoming + request.outgoing if word in LABELS):
        raise request.error(f"`{word}` stands for several particles; name one of them")
    incoming, outgoing = (
        tuple(model.by_name[name] for name in side) for side in (request.incoming, request.outgoing)
    )
    return Process(request.text, model, incoming, outgoing, request.forbidden, request.qed)

"""Processes in MadGraph's notation, such as `u u~ > e+ e- g / z QED=2`."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from dataclasses import dataclass

import fieldwright as fw
from fieldwright.amplitudes.model import Model, Particle

MAX_LEGS = 7
_MAX_CHARACTERS = 500
_ORDER = re.compile(r"\b(qed|qcd|weighted)\s*(<=|==|=|>)\s*(\d{1,3})\b")
_SEVERAL = ("p", "j", "l+", "l-", "vl", "vl~", "all")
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


def parse_process(text: str, model: Model) -> Process:
    def error(problem: str) -> fw.FieldwrightError:
        return fw.FieldwrightError(f"the process {text!r:.100}: {problem}")

    def particles(names: str) -> tuple[Particle, ...]:
        for name in (name for name in names.split() if name not in model.by_name):
            if name in _SEVERAL:
                raise error(f"`{name}` stands for several particles; name one of them")
            close = difflib.get_close_matches(name, model.by_name, n=1)
            hint = (
                f"did you mean `{close[0]}`?" if close else f"there are {' '.join(model.by_name)}"
            )
            raise error(f"there is no particle `{name}`; {hint}")
        return tuple(model.by_name[name] for name in names.split())

    if len(text) > _MAX_CHARACTERS:
        raise error(f"it has over {_MAX_CHARACTERS} characters")
    for symbol in (symbol for symbol in _NOT_SUPPORTED if symbol in text):
        raise error(f"{_NOT_SUPPORTED[symbol]} (`{symbol}`) are not supported")
    legs, _, forbidden = _ORDER.sub(" ", text.lower()).partition("/")
    if legs.count(">") != 1:
        raise error("it needs one `>` between the incoming and the outgoing particles")
    incoming, outgoing = map(particles, legs.split(">"))
    count = len(incoming) + len(outgoing)
    if len(incoming) not in (1, 2) or not outgoing or not 3 <= count <= MAX_LEGS:
        raise error(f"it needs one or two incoming particles, and 3 to {MAX_LEGS} in all")
    before, after = (sum(p.charge for p in side) / 3 for side in (incoming, outgoing))
    if before != after:
        raise error(f"it violates charge, which is {before:.3g} before and {after:.3g} after")
    orders = _ORDER.findall(text.lower())
    qed = frozenset(k for k in range(count - 1) if all(_allows(*o, k, count) for o in orders))  # type: ignore[call-arg]
    banned = frozenset(
        p for particle in particles(forbidden.replace("/", " ")) for p in (particle, particle.anti)
    )
    return Process(
        " ".join(text.split()), model, incoming, outgoing, banned, qed if orders else None
    )

"""The definite processes that a request stands for: each choice for its labels and its decays."""

from __future__ import annotations

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fieldwright.amplitudes.model.definition import Model, Particle
from fieldwright.amplitudes.processes.notation import (
    MAX_FINAL_LEGS,
    Labels,
    Request,
    parse_request,
)
from fieldwright.amplitudes.processes.orders import Orders, orders_of, weighted_orders
from fieldwright.amplitudes.processes.process import Condition, Decay, Process, Selection
from fieldwright.amplitudes.processes.recursion import diagrams_of

#: The most final states that the labels of one step may stand for, and subprocesses in all.
_MAX_FINAL_STATES, _MAX_SUBPROCESSES = 10**6, 20_000
#: One more would make 5,040 flows, whose colour matrix takes gigabytes to work out.
_MAX_OCTETS = 7
_States = Collection[tuple[Particle, ...]]


@lru_cache(64)
def _conserved(model: Model, orders: Orders) -> dict[Particle, np.ndarray]:
    """The additive quantum numbers of each particle that the vertices of these orders respect."""
    unit = dict(zip(model.particles, np.eye(len(model.particles)), strict=True))
    count = {p: unit.get(p, 0) - unit.get(p.anti, 0) for p in model.by_name.values()}
    changes = np.array([sum(count[p] for p in vertex.particles) for vertex in orders.vertices])
    changes = changes.reshape(-1, len(unit))
    # What no vertex changes is the null space.
    squares, directions = np.linalg.eigh(changes.T @ changes)
    conserved = directions[:, squares < 1e-7].T
    return {particle: conserved @ numbers for particle, numbers in count.items()}


def _final_states(request: Request) -> list[tuple[Particle, ...]]:
    """Each final state that the labels allow, in only one order of its particles."""
    counts = Counter(request.outgoing)
    sizes = (math.comb(len(request.choices(word)) + n - 1, n) for word, n in counts.items())
    if math.prod(sizes) > _MAX_FINAL_STATES:
        raise request.error(f"its labels stand for over {_MAX_FINAL_STATES:,} final states")
    choices = [request.choices(word) for word in request.outgoing]
    states: list[tuple[int, ...]] = [()]
    for k, word in enumerate(request.outgoing):  # The choices for one word never go backwards.
        same = [i for i in range(k) if request.outgoing[i] == word]
        states = [
            (*state, index)
            for state in states
            for index in range(state[same[-1]] if same else 0, len(choices[k]))
        ]
    found: dict[Any, tuple[Particle, ...]] = {}
    for state in states:
        particles = tuple(own[index] for own, index in zip(choices, state, strict=True))
        found.setdefault(tuple(sorted(particle.pdg for particle in particles)), particles)
    return list(found.values())


def _in_standard_order(
    words: Sequence[str], incoming: Sequence[Particle], outgoing: Sequence[Particle]
) -> tuple[Particle, ...]:
    """The outgoing particles sorted within each label, so that alike subprocesses look alike."""

    def rank(p: Particle) -> Any:
        return p.spin, [abs(p.pdg) != abs(q.pdg) for q in incoming], abs(p.pdg), -p.pdg

    by_word = {
        word: iter(sorted((p for w, p in zip(words, outgoing, strict=True) if w == word), key=rank))
        for word in words
    }
    return tuple(next(by_word[word]) for word in words)


def initial_states(request: Request, mirror: bool) -> dict[tuple[Particle, ...], bool]:
    """Each initial state, and whether it also stands for its mirror image."""
    states = list(itertools.product(*map(request.choices, request.incoming)))
    mirrored = {s: mirror and s != s[::-1] and s[::-1] in states for s in states}
    return {s: both for s, both in mirrored.items() if not (both and s[0].pdg < s[1].pdg)}


def _balanced(
    request: Request, selection: Selection, initial: _States, dropped_widths: frozenset[str]
) -> Iterator[Process]:
    """Each process of one step that conserves all quantum numbers."""
    legs = len(request.incoming + request.outgoing)
    numbers = _conserved(request.model, orders_of(request.model, selection.orders, legs))
    finals = _final_states(request)
    after = np.array([sum(numbers[p] for p in state) for state in finals])
    for incoming in initial:
        change = abs(after - sum(numbers[p] for p in incoming)).max(axis=1, initial=0)
        for state in itertools.compress(finals, change < 1e-6):
            outgoing = _in_standard_order(request.outgoing, incoming, state)
            yield Process(
                "", request.model, incoming, outgoing, selection, (), dropped_widths
            ).named()


def _steps(
    request: Request, initial: _States, is_decay: bool, dropped_widths: frozenset[str]
) -> list[Process]:
    """The processes of one step that have a diagram, before its decays.

    As in MadGraph, all take the least weighted order that any has. A decay that stands alone
    takes all orders.
    """
    selections = [request.selection]
    if not request.selection.orders and (is_decay or len(request.incoming) == 2):
        selections = [
            replace(request.selection, orders=(Condition("WEIGHTED", "<=", most),))
            for most in weighted_orders(request.model, len(request.incoming + request.outgoing))
        ]
    for selection in selections:
        balanced = list(_balanced(request, selection, initial, dropped_widths))
        for process in balanced:
            if sum(particle.colour == 8 for particle in process.particles) > _MAX_OCTETS:
                raise request.error(
                    f"`{process}` has over {_MAX_OCTETS} gluons or other octets, and so too many "
                    "colour flows"
                )
        if found := list(filter(diagrams_of, balanced)):
            return found
    step = f"`{request.incoming[0]} > {' '.join(request.outgoing)}`" if is_decay else "it"
    limited = " with those coupling orders" if request.selection.orders else ""
    if request.selection != Selection(request.selection.orders):
        limited += " and those propagators" if limited else " with those propagators"
    raise request.error(f"{step} has no tree diagram{limited}")


def _options(step: Process, decays: Sequence[Sequence[Process]]) -> list[list[Process | None]]:
    """For each outgoing particle of a step: the ways in which it decays, or None if it stays.

    With as many decays as particles that decay, each particle takes its own. Otherwise each takes
    any that is written for it. This is MadGraph's `combine_decay_chain_processes`.
    """
    parents = [{process.incoming[0] for process in decay} for decay in decays]
    legs = [k for k, p in enumerate(step.outgoing) if any(p in own for own in parents)]
    lists = {k: list(itertools.chain(*decays)) for k in legs}
    if len(legs) == len(decays):
        for order in (range(len(decays)), _by_parent(step, legs, parents)):
            if order and all(
                step.outgoing[k] in parents[i] for k, i in zip(legs, order, strict=True)
            ):
                lists = {k: list(decays[i]) for k, i in zip(legs, order, strict=True)}
                break
    return [
        [way for way in lists[k] if way.incoming[0] == p] if k in lists else [None]
        for k, p in enumerate(step.outgoing)
    ]


def _by_parent(step: Process, legs: list[int], parents: list[set[Particle]]) -> list[int]:
    """The decay of each of `legs`, if they are only out of order, and otherwise nothing."""
    left, order = dict(enumerate(parents)), []
    for leg in legs:
        fitting = [k for k, own in left.items() if own == {step.outgoing[leg]}]
        if not fitting:
            return []
        order.append(fitting[0])
        del left[fitting[0]]
    return order


def _with_decays(step: Process, chosen: Sequence[Process | None]) -> Process:
    """The process in which each outgoing particle decays as chosen."""
    outgoing: list[Particle] = []
    decays = []
    for particle, way in zip(step.outgoing, chosen, strict=True):
        if way:
            own = Decay(particle, tuple(range(1, len(way.particles))), way.selection, way.decays)
            decays.append(own.shifted(len(step.incoming) + len(outgoing) - 1))
        outgoing += way.outgoing if way else [particle]
    return replace(step, outgoing=tuple(outgoing), decays=tuple(decays)).named()


def processes_of(
    request: Request,
    initial: _States,
    is_decay: bool = False,
    dropped_widths: frozenset[str] = frozenset(),
) -> list[Process]:
    """All processes of a request with these initial states, each with a diagram and only once."""
    decays = [
        processes_of(decay, initial_states(decay, mirror=False), is_decay=True)
        for decay in request.decays
    ]
    found: dict[Hashable, Process] = {}
    steps = _steps(request, initial, is_decay, dropped_widths)
    if is_decay and (radiating := [s.text for s in steps if s.incoming[0] in s.outgoing]):
        warnings.warn(
            f"as in MadGraph, the decays include {', '.join(radiating):.200}, where a particle "
            "only radiates; name the products if that is not meant",
            stacklevel=1,
        )
    for step in steps:
        for chosen in itertools.product(*_options(step, decays)):
            process = _with_decays(step, chosen)
            if len(process.particles) > MAX_FINAL_LEGS:
                raise request.error(f"it has over {MAX_FINAL_LEGS} particles after its decays")
            # Particles that are alike but for their decays come in several orders.
            found.setdefault((process.incoming, process.final_state), process)
            if len(found) > _MAX_SUBPROCESSES:
                raise request.error(f"it has over {_MAX_SUBPROCESSES:,} subprocesses")
    return list(found.values())


def parse_process(text: str, model: Model) -> Process:
    """Read a process that has no labels, and whose particles each decay in only one way."""
    request = parse_request(text, Labels(model))
    for step in request.steps():
        for word in filter(request.labels.is_label, step.incoming + step.outgoing):
            raise request.error(f"`{word}` stands for several particles; name one of them")
    process, *others = processes_of(request, initial_states(request, mirror=False))
    if others:
        raise request.error(f"it stands for several processes, such as `{process}`; name one")
    return replace(process, text=request.text)

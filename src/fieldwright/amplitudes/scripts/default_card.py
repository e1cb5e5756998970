"""The run card that MadGraph writes for a sample, as far as it differs from that for protons.

The rules are those of `create_default_for_process` in MadGraph 3.5.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from fieldwright.amplitudes.model.definition import Vertex
from fieldwright.amplitudes.phase_space.cuts import OFF, TABLES
from fieldwright.amplitudes.processes.chains import initial_states, processes_of
from fieldwright.amplitudes.processes.notation import Request
from fieldwright.amplitudes.processes.process import Condition
from fieldwright.amplitudes.processes.trees import Trees

_PARTONS = {21, *range(-5, 0), *range(1, 6)}
_CHARGED, _NEUTRINOS = {11, -11, 13, -13}, {12, -12, 14, -14, 16, -16}
#: What `set no_parton_cut` does.
NO_CUTS = {name: f"{off:g}" for name, off in OFF.items()} | dict.fromkeys(TABLES, "{}")


def _codes(request: Request, word: str) -> frozenset[int]:
    return frozenset(particle.pdg for particle in request.choices(word))


def differ_by_jets(requests: Sequence[Request]) -> bool:
    """Whether a process is another with more jets, for which MadGraph turns on jet matching."""
    finals = [Counter(_codes(r, word) for word in r.outgoing) for r in requests]
    sizes = [state.total() for state in finals]
    return any(
        few.total() == min(sizes) < many.total() == max(sizes)
        and all(codes & _PARTONS for codes in many - few)
        for few, many in itertools.permutations(finals, 2)
    )


def _vertices(trees: Trees) -> Iterator[Vertex]:
    meetings = itertools.chain(trees.top, *trees.grown.values(), *trees.central.values())
    yield from (meeting.vertex for meeting in meetings)
    for branch in trees.branches:
        if isinstance(branch, Trees):
            yield from _vertices(branch)


def _has_gluon_outside_qcd(request: Request) -> bool:
    """Whether a diagram has a vertex of a gluon and other colours whose orders lack QCD.

    Chromomagnetic operators are often written so. MadGraph does not trust its clustering then.
    """
    suspects = {
        vertex
        for vertex in request.model.vertices
        if not vertex.orders.get("QCD") and all(p.colour != 1 for p in vertex.particles)
        if any(p.pdg == 21 for p in vertex.particles)
    }
    processes = processes_of(request, initial_states(request, mirror=True)) if suspects else []
    return any(not suspects.isdisjoint(_vertices(Trees(process))) for process in processes)


def _has_channels_by_propagators(requests: Sequence[Request]) -> bool:
    """Whether all have `QCD=0` and no `$`, unless they only make leptons from partons."""

    def only_makes_leptons(request: Request) -> bool:
        before, after = (
            frozenset().union(*(_codes(request, word) for word in words))
            for words in (request.incoming, request.outgoing)
        )
        return before <= _PARTONS and {abs(code) for code in after} <= {*range(11, 17), 22}

    return not all(map(only_makes_leptons, requests)) and all(
        {Condition("QCD", "<=", 0), Condition("QCD", "==", 0)} & {*request.selection.orders}
        and not request.selection.off_shell
        for request in requests
    )


def default_card(requests: Sequence[Request]) -> dict[str, str]:
    """The text of each value that MadGraph's default card has for these processes."""
    if len(requests[0].incoming) == 1:
        return {"use_syst": "False"} | NO_CUTS
    beams = [frozenset().union(*(_codes(r, r.incoming[k]) for r in requests)) for k in (0, -1)]
    both = beams[0] | beams[1]
    card = {"nevents": "10000", "iseed": "0", "use_syst": "True"}
    if both & {22, *_PARTONS}:
        card["maxjetflavor"] = "5" if both & {5, -5} else "4"
        if both & _CHARGED:
            k = 1 if beams[0] & _CHARGED else 2
            card |= {f"lpp{k}": "0", f"ebeam{k}": "1000"}
    elif both & _CHARGED:
        card |= {"lpp1": "0", "lpp2": "0", "ebeam1": "500", "ebeam2": "500", "use_syst": "False"}
    for k, codes in enumerate(beams, 1):
        if codes & _NEUTRINOS:
            card |= {f"lpp{k}": "0", f"ebeam{k}": "1000"}
        if codes & {23, 24, -24}:  # It asks for the densities of W and Z, which are refused.
            card |= {f"lpp{k}": "3", f"ebeam{k}": "15000"}
    if differ_by_jets(requests):
        card |= {"ickkw": "1", "xqcut": "30", "drjj": "0", "drjl": "0"}
    steps = (step for request in requests for step in request.steps())
    if any(order.is_squared for step in steps for order in step.selection.orders):
        card |= {"use_syst": "False", "dynamical_scale_choice": "3"}
    elif any(map(_has_gluon_outside_qcd, requests)):
        card["dynamical_scale_choice"] = "3"
    if _has_channels_by_propagators(requests):
        card["sde_strategy"] = "2"
    return card

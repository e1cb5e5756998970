"""All that an input stands for, read and checked before anything is compiled."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Literal

import fieldwright as fw
from fieldwright.amplitudes.beams import running
from fieldwright.amplitudes.beams.beams import CHARGES, NEUTRINOS, Beams
from fieldwright.amplitudes.beams.lhapdf import DEFAULT_SET, PdfGrid, find_set, read_grid
from fieldwright.amplitudes.decays.total_widths import load_physics
from fieldwright.amplitudes.model.definition import Particle
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.phase_space.cuts import OFF, Cut, cuts_on, kinds_of, least_masses
from fieldwright.amplitudes.phase_space.divergences import refuse_divergence
from fieldwright.amplitudes.phase_space.kinematics import CLUSTERED
from fieldwright.amplitudes.phase_space.windows import can_decay, check_widths, from_decays, windows
from fieldwright.amplitudes.processes.notation import Labels, Request, parse_requests
from fieldwright.amplitudes.processes.process import BWCUTOFF, Process, all_decays
from fieldwright.amplitudes.processes.recursion import Current, diagrams_of
from fieldwright.amplitudes.processes.subprocesses import Family, families, refuse_duplicates
from fieldwright.amplitudes.settings.histograms import Histogram, histograms_of
from fieldwright.amplitudes.settings.inputs import EventInput
from fieldwright.amplitudes.settings.run_card import in_folder
from fieldwright.amplitudes.settings.variations import Member, Variation, Variations

#: In GeV, as MadGraph has it. It matters for a target at rest.
_PROTON_MASS = 0.938
#: The least width, as a part of the mass, with which a particle of a decay chain is sampled.
_NARROWEST = 1e-6


def _usual_kind(choices: list[Particle], pdf: str | None) -> Literal["proton", "fixed"]:
    """A beam is a proton if it is a label for partons, or one parton while a set is given."""
    is_coloured, is_photon = choices[0].colour != 1, choices[0].pdg == 22
    if is_coloured and len(choices) > 1:
        return "proton"
    return "proton" if pdf and (is_coloured or is_photon) else "fixed"


def _zero_couplings(process: Process, parameters: Mapping[str, float]) -> set[str]:
    """Couplings of 0 that leave a process no diagram, or none if it has one."""

    def of_sum(terms: Iterable[set[str]]) -> set[str]:
        found = list(terms)
        return set().union(*found) if all(found) else set()

    @cache
    def of_current(current: Current) -> set[str]:
        return of_sum(
            {name} if name and not parameters[name] else set().union(*map(of_current, inputs))
            for (_, name, inputs), _ in current.terms
        )

    products = (product for terms in diagrams_of(process).values() for product, _ in terms)
    return of_sum(of_current(product.small) | of_current(product.rest) for product in products)


class Experiment:
    """The model, beams, coupling and families of subprocesses that an input stands for.

    `settings` are the given ones, with the defaults that depend on the process filled in. With
    `sqrt_s`, the beams share that energy in their rest frame, whatever `settings` say.
    """

    def __init__(self, settings: EventInput, sqrt_s: float | None = None) -> None:
        card = ParamCard(settings.param_card) if settings.param_card else None
        self.physics = load_physics(settings.model, settings.restrict, card, settings.parameters)
        self.settings, self.model = settings, self.physics.model
        self.parameters = dict(self.physics.parameters)
        self.requests = parse_requests(settings.processes, Labels(self.model, settings.define))
        #: The first process, with the text of all.
        self.request = replace(self.requests[0], text="; ".join(r.text for r in self.requests))
        for request in self.requests:
            if len(request.incoming) != 2:
                raise request.error(
                    "a cross section needs two incoming particles; for a decay, use `width`"
                )
        self.bwcutoff = float(settings.cuts.get("bwcutoff", BWCUTOFF))
        #: For the widths that are too small to resolve: the true one over that which is used.
        self._narrow: dict[str | None, float] = {}
        cards: dict[str, Any] = {"param_card": card, "run_card": settings.card}
        #: The text of each card that was read.
        self.cards = {name: card.text for name, card in cards.items() if card}
        if settings.script:
            self.cards["proc_card"] = settings.script
        #: The fields that its families share, since they take turns.
        self.scratch: dict[Any, fw.Field] = {}
        self._choose_jet_flavours()
        self.polarisation_factor = self._polarise_beams()
        self.beams = self._beams(sqrt_s)
        pdf = in_folder(settings.beams.pdf, DEFAULT_SET) if settings.beams.pdf else DEFAULT_SET
        self.grid = read_grid(*find_set(pdf)) if self.beams.has_partons else None
        self.running, self.scales = self._running(), settings.scales.all_three
        self.families = self._families()
        self._cluster_only_if_needed()
        if self.is_clustered and any(family.process.is_large for family in self.families):
            raise self.request.error(
                "it has too many diagrams for the clustered scale; set `dynamical_scale_choice` to "
                '3 in a run card, or `scales.renormalisation` to "ht/2"'
            )
        #: The further weights of the events, if there are any.
        self.variations = None
        if settings.systematics and settings.events:
            self.variations = Variations(settings.systematics, self.nominal, bool(settings.alpha_s))
            for member in self.variations.members[1:]:
                self._check_partons(member.grid)

    @property
    def pdf_name(self) -> str:
        assert self.grid
        return self.grid.name

    @property
    def is_clustered(self) -> bool:
        return CLUSTERED in self.scales

    @property
    def depends_on_alpha_s(self) -> bool:
        return any(family.has_qcd for family in self.families)

    @cached_property
    def has_b_in_labels(self) -> bool:
        """Whether the process has a `p` or a `j`, and those stand for the b quark too."""
        words = [word for request in self.requests for word in request.incoming + request.outgoing]
        labels = [choices for choices in map(self.request.choices, words) if len(choices) > 1]
        return any(particle.pdg == 5 for choices in labels for particle in choices)

    def mass(self, particle: Particle) -> float:
        return particle.mass_in(self.parameters)

    def cuts(self, process: Process) -> tuple[Cut, ...]:
        codes = [particle.pdg for particle in process.outgoing]
        masses = list(map(self.mass, process.outgoing))
        asked = cuts_on(self.settings.cuts, codes, masses, from_decays(process))
        return asked + windows(process, self.parameters, self.bwcutoff)

    def histograms(self, process: Process, request: Request) -> tuple[Histogram, ...]:
        return histograms_of(self.settings.histograms, request, process)

    def narrow_width_factor(self, process: Process) -> float:
        """What restores the cross section of a decay chain whose smallest widths were raised."""
        decays = all_decays(process.decays)
        return math.prod(1 / self._narrow.get(decay.particle.width, 1.0) for decay in decays)

    def incoming(self, beam: int) -> list[Particle]:
        """The particles that a beam brings to any of the processes."""
        return self.request.labels.all_of(" ".join(r.incoming[beam] for r in self.requests))

    def threshold(self, process: Process) -> float:
        """The least energy at which an event of a subprocess can pass its cuts."""
        outgoing = least_masses(self.cuts(process), list(map(self.mass, process.outgoing)))[-1]
        return max(outgoing, sum(map(self.mass, process.incoming)))

    def place_in_grid(self, beam: int, parton: Particle, grid: PdfGrid | None) -> int:
        """The index among the PDF set's flavours of a parton from this beam."""
        assert grid
        code = (parton if CHARGES[self.beams.kinds[beam]] > 0 else parton.anti).pdg
        if code not in grid.flavours:
            raise self.request.error(
                f"beam {beam + 1} is a hadron, and {grid.metadata.path.stem} has no "
                f"`{parton.name}`; set `lpp{beam + 1}` to 0 in a run card, or `beams.kinds`"
            )
        return grid.flavours.index(code)

    def _check_partons(self, grid: PdfGrid | None) -> None:
        for beam in self.beams.hadrons:
            for parton in self.incoming(beam):
                self.place_in_grid(beam, parton, grid)  # It refuses a parton that the set lacks.

    @cached_property
    def nominal(self) -> Member:
        """The running coupling and the parton densities, as kernels see them."""
        return Member(self.grid, running.Coupling.of(self.running))

    @property
    def band(self) -> list[Variation]:
        """The variations of the scales for which histograms are filled too."""
        section = self.settings.systematics
        return list(map(Variation, section.band)) if section and self.settings.histograms else []

    def _running(self) -> running.CouplingTable:
        if own := self.settings.alpha_s:
            return running.solved(own.at_mz, running.Z_MASS, own.loops, running.MADGRAPH_THRESHOLDS)
        if self.grid:
            return running.of_set(self.grid.metadata)
        return running.of_param_card(self.parameters["alpha_s"])

    def _cluster_only_if_needed(self) -> None:
        """Replace a card's clustered scale by the partons' energy if it would only label events."""
        card, section = self.settings.card, self.settings.scales
        if not (card and self.is_clustered):
            return
        in_use = [self.scales[1 + beam] for beam in self.beams.hadrons]
        if CLUSTERED in in_use + [self.scales[0]] * self.depends_on_alpha_s:
            card.check_clustering()
            return
        self.scales = tuple("sqrt_s" if scale == CLUSTERED else scale for scale in self.scales)
        first, *others = self.scales
        labels = {"renormalisation": first, "factorisation": others, "channels": "amplitudes"}
        self.settings = self.settings.model_copy(
            update={"scales": section.model_copy(update=labels)}
        )

    def _choose_jet_flavours(self) -> None:
        """Make a b quark a jet if it is in `p` and `j`, as MadGraph does with five flavours."""
        cuts = self.settings.cuts
        if "maxjetflavor" in cuts or not self.has_b_in_labels:
            return
        for name, value in cuts.items():
            if name in OFF and "b" in name and value != OFF[name]:
                raise self.request.error(
                    f"with a massless b, `{name}` would cut nothing, as b quarks are jets; set "
                    "`maxjetflavor` to 4 for the cuts on b quarks, or to 5 for those on jets"
                )
        self.settings = self.settings.model_copy(update={"cuts": cuts | {"maxjetflavor": 5}})

    def _polarise_beams(self) -> float:
        """Settle the polarisations, and return their factor on the unpolarised cross section.

        Only left-handed neutrinos interact, and their beams are left-handed unless said otherwise.
        """
        section, card = self.settings.beams, self.settings.card
        factor, degrees = 1.0, []
        codes = [self.request.choices(word)[0].pdg for word in self.request.incoming]
        naturals = [-math.copysign(100, code) if abs(code) in NEUTRINOS else 0.0 for code in codes]
        for beam, natural in enumerate(naturals, 1):
            if section.polarisations:
                degree = section.polarisations[beam - 1]
            else:
                degree = card.polarisation(beam, natural) if card else natural
            particle, *others = self.request.choices(self.request.incoming[beam - 1])
            is_hadron = section.kinds and section.kinds[beam - 1] != "fixed"
            if degree and (
                others or is_hadron or particle.colour != 1 or len(particle.helicities) != 2
            ):
                problem = (
                    "is not supported, as only leptons and photons may be polarised; set it to 0"
                )
                if card and not section.polarisations:
                    raise card.error(f"polbeam{beam}", problem)
                raise fw.FieldwrightError(f"`beams.polarisations` of beam {beam} {problem}")
            factor *= 1 + degree * natural / 100**2
            degrees.append(degree)
        if any(naturals) or any(degrees):
            beams = section.model_copy(update={"polarisations": degrees})
            self.settings = self.settings.model_copy(update={"beams": beams})
        return factor

    def _beams(self, sqrt_s: float | None) -> Beams:
        """The beams, whose kinds follow from the process unless the settings give them."""
        section = self.settings.beams
        choices = [self.incoming(0), self.incoming(1)]
        kinds = section.kinds or [_usual_kind(particles, section.pdf) for particles in choices]
        for beam, (kind, particles) in enumerate(zip(kinds, choices, strict=True), 1):
            if kind == "fixed" and len(particles) > 1:
                raise self.request.error(
                    f"beam {beam} has no parton densities (`lpp{beam}` is 0), so it must be one "
                    "particle"
                )
        if section.pdf and set(kinds) == {"fixed"}:
            warnings.warn(
                f"no beam has partons, so the PDF set {section.pdf} is not used", stacklevel=1
            )
        masses = [
            self.mass(p[0]) if kind == "fixed" else _PROTON_MASS
            for kind, p in zip(kinds, choices, strict=True)
        ]
        fixed_masses = [mass for mass, kind in zip(masses, kinds, strict=True) if kind == "fixed"]
        if sqrt_s and any(fixed_masses):
            excess = (masses[0] ** 2 - masses[1] ** 2) / (2 * sqrt_s)
            energies = [sqrt_s / 2 + excess, sqrt_s / 2 - excess]
            section = section.model_copy(update={"energies": energies})
            self.settings = self.settings.model_copy(update={"beams": section})
        return Beams.of(section.energies, kinds, masses)

    def _families(self) -> list[Family]:
        """The families that the beams can make, each checked for divergences."""
        beams = self.beams
        self._check_partons(self.grid)
        pairs = beams.kinds, beams.energies, self.scales[1:]
        are_alike = beams.has_partons and all(a == b for a, b in pairs)
        found = self._subprocesses(are_alike)
        self._widen(found)
        thresholds = [self.threshold(family.process) for family in found]
        for family, least in zip(found, thresholds, strict=True):
            is_single = len(family.process.outgoing) == 1
            if is_single and not (beams.has_partons and least):
                raise family.request.error(
                    "a single outgoing particle needs a mass, and beams with partons"
                )
        if min(thresholds) >= beams.energy:
            raise self.request.error(
                f"its masses and cuts need over {min(thresholds):.6g} GeV, "
                f"and the beams have {beams.energy:.6g}"
            )
        found = [f for f, least in zip(found, thresholds, strict=True) if least < beams.energy]
        for family in found:
            kinds = kinds_of(self.settings.cuts, [p.pdg for p in family.process.outgoing])
            refuse_divergence(family, self.cuts(family.process), kinds, self.parameters, beams)
        return found

    def _subprocesses(self, are_alike: bool) -> list[Family]:
        """The families of all processes, without those whose decays are closed."""

        def is_open(process: Process) -> bool:
            if problem := check_widths(process, self.parameters):
                raise self.request.error(problem)
            return can_decay(process, self.parameters, self.cuts(process))

        found: list[Family] = []
        for request in self.requests:

            def seen(process: Process, request: Request = request) -> Hashable:
                return self.cuts(process), self.histograms(process, request)

            found += families(request, are_alike, seen, self.bwcutoff, is_open)
        if not found:
            raise self.request.error(
                f"the products of a decay, with their cuts, need more than its particle's mass "
                f"and {self.bwcutoff:g} widths (`bwcutoff`)"
            )
        refuse_duplicates(found)
        if all(_zero_couplings(family.process, self.parameters) for family in found):
            name = min(_zero_couplings(found[0].process, self.parameters))
            raise self.request.error(
                f"each diagram has a coupling that is 0 with these parameters, such as `{name}`; "
                "set those that it depends on, with a parameter card or `--set`"
            )
        return found

    def _widen(self, found: list[Family]) -> None:
        """Raise the smallest widths, as MadEvent's `small_width_treatment` does.

        That is right only for a particle that is an s channel in decay chains alone.
        """
        decayed, elsewhere = set(), set()
        for family in found:
            decays = {frozenset(d.legs): d.particle for d in all_decays(family.process.decays)}
            decayed |= set(decays.values())
            for legs, particles in family.propagators.items():
                if 1 not in legs and legs not in decays:
                    elsewhere |= {particle.width for particle in particles}
        for particle in decayed:
            width, least = particle.width_in(self.parameters), _NARROWEST * self.mass(particle)
            if particle.width and width < least and particle.width not in elsewhere:
                self._narrow[particle.width], self.parameters[particle.width] = width / least, least

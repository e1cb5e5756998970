"""All that an input stands for, read and checked before anything is compiled."""

from __future__ import annotations

import warnings
from functools import cached_property

from fieldwright.amplitudes.cards import ParamCard
from fieldwright.amplitudes.events import running
from fieldwright.amplitudes.events.beams import CHARGES, Beams, Densities
from fieldwright.amplitudes.events.cuts import Cut, cuts_on, kinds_of, least_masses
from fieldwright.amplitudes.events.divergences import refuse_divergence
from fieldwright.amplitudes.events.histograms import Histogram, histograms_of
from fieldwright.amplitudes.events.inputs import EventInput
from fieldwright.amplitudes.events.lhapdf import DEFAULT_SET, find_set, read_grid
from fieldwright.amplitudes.events.run_card import in_folder
from fieldwright.amplitudes.events.subprocesses import Family, families
from fieldwright.amplitudes.model import Particle
from fieldwright.amplitudes.process import Process, parse_request
from fieldwright.amplitudes.standard_model import standard_model


class Experiment:
    def __init__(self, settings: EventInput) -> None:
        card = ParamCard(settings.param_card) if settings.param_card else None
        model = standard_model(card)
        self.settings, self.request = settings, parse_request(settings.process, model)
        if len(self.request.incoming) != 2:
            raise self.request.error("a cross section needs two incoming particles")
        self.parameters = model.parameters(card)
        self.beams = self._beams()
        pdf = in_folder(settings.beams.pdf, DEFAULT_SET) if settings.beams.pdf else DEFAULT_SET
        self.grid = read_grid(*find_set(pdf)) if self.beams.has_partons else None
        self.running = (
            running.of_set(self.grid.metadata)
            if self.grid
            else running.of_param_card(self.parameters["alpha_s"])
        )
        scales = settings.scales
        self.scales = (
            scales.renormalisation,
            *(scales.factorisation or [scales.renormalisation] * 2),
        )
        self.families = self._families()

    def mass(self, particle: Particle) -> float:
        return self.parameters[particle.mass] if particle.mass else 0.0

    def cuts(self, process: Process) -> tuple[Cut, ...]:
        codes = [particle.pdg for particle in process.outgoing]
        return cuts_on(self.settings.cuts, codes, list(map(self.mass, process.outgoing)))

    def histograms(self, process: Process) -> tuple[Histogram, ...]:
        return histograms_of(self.settings.histograms, self.request, process)

    def threshold(self, process: Process) -> float:
        outgoing = least_masses(self.cuts(process), list(map(self.mass, process.outgoing)))[-1]
        return max(outgoing, sum(map(self.mass, process.incoming)))

    def place_in_grid(self, beam: int, parton: Particle) -> int:
        assert self.grid
        code = (parton if CHARGES[self.beams.kinds[beam]] > 0 else parton.anti).pdg
        if code not in self.grid.flavours:
            raise self.request.error(
                f"beam {beam + 1} is a hadron, and {self.grid.metadata.path.stem} has no "
                f"`{parton.name}`; set `lpp{beam + 1}` to 0 in a run card, or `beams.kinds`"
            )
        return self.grid.flavours.index(code)

    @cached_property
    def on_device(self) -> tuple[running.Coupling, Densities | None]:
        return running.Coupling.of(self.running), Densities.of(self.grid) if self.grid else None

    def _beams(self) -> Beams:
        section, choices = (
            self.settings.beams,
            list(map(self.request.choices, self.request.incoming)),
        )
        has_partons = [
            bool(first.colour != 1 and (others or section.pdf))
            or (first.pdg == 22 and bool(section.pdf))
            for first, *others in choices
        ]
        kinds = section.kinds or ["proton" if has else "fixed" for has in has_partons]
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
            self.mass(p[0]) * (kind == "fixed") for kind, p in zip(kinds, choices, strict=True)
        ]
        return Beams.of(section.energies, kinds, masses)

    def _families(self) -> list[Family]:
        beams, pairs = self.beams, (self.beams.kinds, self.beams.energies, self.scales[1:])
        for beam in beams.hadrons:
            for parton in self.request.choices(self.request.incoming[beam]):
                self.place_in_grid(beam, parton)
        are_alike = beams.has_partons and all(a == b for a, b in pairs)
        found = families(self.request, are_alike, lambda p: (self.cuts(p), self.histograms(p)))
        thresholds = [self.threshold(family.process) for family in found]
        if len(self.request.outgoing) == 1 and not (beams.has_partons and min(thresholds)):
            raise self.request.error(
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

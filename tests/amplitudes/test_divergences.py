"""Infinite cross sections are refused before they are integrated, and finite ones are not."""

import numpy as np
import pytest
from helpers import write_card

import fieldwright as fw
from fieldwright.amplitudes.beams.beams import Beams
from fieldwright.amplitudes.matrix_elements.momenta import check_momenta
from fieldwright.amplitudes.phase_space.limits import SingularLimits
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.amplitudes.settings.inputs import EventInput

LEPTONS = "Block mass\n11 0.000511\n13 0.10566\nBlock yukawa\n11 0\n13 0\nDECAY 15 2.27e-12\n"
CARDS = {
    "usual": lambda text: text,
    "no widths": lambda text: text.replace("2.441404e+00", "0").replace("2.047600e+00", "0"),
    "massless b": lambda text: text.replace("4.700000e+00", "0"),
    "leptons": lambda text: text + LEPTONS,
}


@pytest.fixture
def experiment(toy, tmp_path):
    def make(process, sqrt_s, cuts, card):
        path = write_card(tmp_path / "card.dat")
        path.write_text(CARDS[card](path.read_text()))
        energies = sqrt_s if isinstance(sqrt_s, list) else [sqrt_s / 2] * 2
        beams = {"energies": energies} | ({"pdf": str(toy)} if "p p" in process else {})
        table = {"process": process, "beams": beams, "cuts": cuts, "param_card": str(path)}
        return Experiment(EventInput.from_dict(table))

    return make


@pytest.mark.parametrize(
    ("process", "sqrt_s", "cuts", "card", "where"),
    [
        # The exchanged electron is real from s = 2 MZ^2 on. A pair is the energies of the beams.
        ("z e- > e- z", [91.188, 45.7], {}, "usual", "incoming `z` decays into `e-`"),
        ("e- z > z e-", 500, {"ptl": 5}, "usual", "incoming `z` decays"),
        ("w+ e- > e- w+ z", 500, {"ptl": 10}, "usual", None),
        ("w+ ve > ve w+", 500, {}, "usual", "incoming `w.` decays into `ve`"),
        ("h b > b h", 1000, {}, "usual", "incoming `h` decays into `b`"),
        ("t z > b w+ z", 1000, {}, "usual", "incoming `.` decays"),
        ("t h > b w+", 1000, {}, "usual", None),
        ("ta+ ta- > w+ e- ve~", 200, {}, "usual", "incoming `ta-` decays into `e- ve~`"),
        ("ta+ ta- > w+ e- ve~", 200, {"ptl": 1}, "usual", None),
        ("mu+ mu- > w+ e- ve~", 200, {"el": 10}, "leptons", "incoming `mu-` decays"),
        ("mu+ mu- > w+ e- ve~", 200, {}, "usual", None),
        ("z e- > e- z", [91.188, 45.5], {}, "usual", None),
        ("z e- > e- z", 500, {"ptl": 46}, "usual", None),
        ("z z > e+ e-", 500, {}, "usual", None),
        ("t t~ > w+ w-", 500, {}, "usual", None),
        # The tau is not deflected where the W decays on shell.
        ("ta- w+ > ta- u d~ / u d", 500, {}, "usual", "`ta-` goes along the beam;"),
        ("ta- w+ > ta- u d~ / u d", 500, {"mmjj": 100}, "usual", None),
        ("ta+ ta- > ta+ ta- a", 100, {"pta": 5, "etaa": 2}, "usual", None),
        ("b g > b g", 500, {"etaj": 5, "ej": 1}, "usual", None),
        ("e+ e- > b b~ g", 100, {"ej": 1}, "massless b", "are collinear"),
        # Resonances.
        ("e+ e- > mu+ mu-", 91.188, {}, "no widths", "`z` is on shell, since it has no width"),
        ("e+ e- > mu+ mu-", 91, {}, "no widths", None),
        ("p p > e+ e-", 1000, {"mmll": 50}, "no widths", "`z` is on shell"),
        ("p p > e+ e-", 1000, {"mmll": 50, "mmllmax": 80}, "no widths", None),
        ("p p > e+ ve", 1000, {"ptl": 41}, "no widths", None),
        ("e+ e- > ta+ mu- vm~ vt", 100, {}, "leptons", "`ta.` is on shell, since its width is too"),
        # Windows that few events fall into.
        ("p p > e+ e- j", 1e5, {"mmll": 91, "mmllmax": 91.01}, "usual", "along the beam"),
        ("e+ e- > ve ve~ b b~ g", 1000, {"mmbbmax": 9.5}, "usual", "`g` is soft"),
        ("p p > t t~ j", 1e5, {"pt_min_pdg": {"6": 50}, "pt_max_pdg": {"6": 51}}, "usual", "soft"),
        # Masses that make it finite, unless they are lost in rounding.
        ("e+ e- > a a", 100, {}, "leptons", None),
        ("e+ e- > a a", 10000, {}, "leptons", "along the beam, but for a mass"),
        ("e+ e- > e+ e-", 100, {}, "leptons", "along the beam;"),
        ("e+ e- > e+ e- mu+ mu-", 100, {}, "leptons", "along the beam, but for a mass"),
        ("mu+ mu- > mu+ mu- z", 500, {}, "leptons", None),
        # A W with a width and one without do not conserve the photon's current.
        ("ta- e+ > ta- ve~ w+", 500, {}, "usual", None),
        ("ta- e+ > ta- ve~ w+ h", 500, {}, "usual", "both external and internal"),
        ("ta- e+ > ta- ve~ w+ h", 500, {"ptl": 10}, "usual", None),
    ],
)
def test_where_a_cross_section_diverges(experiment, process, sqrt_s, cuts, card, where):
    if where is None:
        assert experiment(process, sqrt_s, cuts, card).families
    else:
        with pytest.raises(fw.FieldwrightError, match=f"diverges where .*{where}"):
            experiment(process, sqrt_s, cuts, card)


@pytest.mark.parametrize("beam", [0, 1])
@np.errstate(all="ignore")
def test_the_sample_events_are_physical_and_on_the_pole(beam):
    incoming, outgoing = [173.0, 173.0], [4.7, 0.0, 80.0, 91.0]
    limits = SingularLimits(incoming, outgoing, Beams.of([500, 500], ["fixed"] * 2, incoming))
    p = np.sqrt(500**2 - 173**2)
    beams = np.array([[500, 0, 0, p], [500, 0, 0, -p]])

    def squared(events, legs, beam=0):
        momenta = np.array([list(events[k]) for k in range(4)]).transpose(2, 0, 1)
        whole = np.concatenate([np.tile(beams, (len(momenta), 1, 1)), momenta], axis=1)
        check_momenta(whole[momenta[:, 1, 0] > 1e-3], incoming + outgoing, range(6), 2, 0)
        return (momenta[:, legs].sum(axis=1) - beam) ** 2 @ [1, -1, -1, -1]

    assert squared(limits.decay_of_beam(beam, [0, 1], 80), [0, 1], beams[beam]) == pytest.approx(
        6400
    )
    assert squared(limits.resonance([0, 2], 173), [0, 2]) == pytest.approx(173**2)


def test_a_w_keeps_its_width_in_the_t_channel_where_the_current_needs_it(experiment):
    """Without it, the cross section of the second is four times too large."""
    processes = "e- mu+ > ve vm~ z z", "ta- e+ > ta- ve~ u d~", "ta- e+ > ta- ve~ w+"
    found = [experiment(p, 500, {"mmjj": 45, "ptj": 10}, "usual").families[0] for p in processes]
    assert ["WW" in family.process.dropped_widths for family in found] == [True, False, True]

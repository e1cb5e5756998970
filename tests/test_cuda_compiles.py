"""Every kernel compiles for an H100, and the hot ones keep to registers. It needs no GPU."""

import tomllib

import numpy as np
import pytest
from event_jobs import JOBS, job_named
from hadron_kernels import every_contraction
from helpers import DATA
from offline_cuda import OfflineCuda

import fieldwright as fw
from fieldwright import lattice
from fieldwright.amplitudes.events import sampled_helicities
from fieldwright.amplitudes.events.event_text import EventFormat
from fieldwright.amplitudes.events.generator import Generator
from fieldwright.amplitudes.events.records import Records
from fieldwright.amplitudes.events.reweighting import to_rest_frame
from fieldwright.amplitudes.events.sampler import Sampler
from fieldwright.amplitudes.matrix_elements.evaluator import Evaluator
from fieldwright.amplitudes.matrix_elements.matrix_element import program_of
from fieldwright.amplitudes.model.standard_model import STANDARD_MODEL, STANDARD_PARAMETERS
from fieldwright.amplitudes.phase_space.learnt_map import LearntMap
from fieldwright.amplitudes.phase_space.weight_moment import MomentInKernels, Sample
from fieldwright.amplitudes.processes.chains import parse_process
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.amplitudes.settings.inputs import EventInput
from fieldwright.linalg.eigen.span import Span
from fieldwright.mesh import Mesh
from fieldwright.relativity.diagnostics.detectors import Detectors
from fieldwright.relativity.inputs import BlackHoleInput


@pytest.fixture
def kernels():
    with fw.use(OfflineCuda()) as backend:
        yield backend.kernels


@pytest.mark.parametrize(
    ("group", "precision"), [("SU(3)", "double"), ("Sp(4)", "double"), ("SU(2)", "single")]
)
def test_gauge_kernels(kernels, group, precision):
    U = lattice.GaugeField(fw.Lattice((4, 4, 4, 4)), group, precision=precision).randomise(1)
    actions = [lattice.GaugeAction.named(name, 6.0) for name in ("wilson", "iwasaki")]
    hmc = lattice.HMC(U, [lattice.Level(actions, 1)])
    hmc.refresh_momenta()
    hmc.energy()
    lattice.HeatBath(U, 6.0).sweep()
    lattice.measure(U.copy())
    list(lattice.wilson_flow(U, 0.02))
    assert {"heat_bath", "improved_gauge_kick", "clover_sums"} < kernels.keys()
    for name in ("gauge_kick", "link_update", "flow_force"):
        assert kernels[name].local_bytes == 0, name
        assert name.encode() in kernels[name].cubin


@pytest.mark.parametrize(("element", "precision"), [((3,), "single"), ((4, 3), "double")])
def test_the_kernels_of_many_vectors(kernels, element, precision):
    block = fw.Field(
        fw.Lattice((4, 4, 4, 4)).even, fw.Element(element), batch={"rhs": 8}, precision=precision
    )
    span = Span(block.like(batch={"basis": 100}))
    span.put(block, 8, 8)
    span.combine(block, span.overlaps(block, 0, 16))
    span.take(block, 8)
    assert not any(kernels[f"span_{n}"].local_bytes for n in ("put", "combine", "overlaps", "take"))


def test_gauge_fixing_and_loops(kernels):
    U = lattice.GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(3)")
    lattice.fix_gauge(U)
    lattice.wilson_loops(lattice.ape_smear(U, 0.5))
    lattice.glueball_operators(U, "A1-+", levels=2)
    assert {"spatial_ape_step", "block_links"} < kernels.keys()
    for name in ("relax_parity", "heighten_loops", "loop_by_slice"):
        assert kernels[name].local_bytes == 0, name


@pytest.mark.parametrize(("precision", "reals"), [("double", None), ("half", 13)])
def test_dirac_operators(kernels, precision, reals):
    U = lattice.GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(3)")
    wilson = lattice.Wilson(U, 0.1, csw=1.0, exponential=True)
    for D in (wilson, lattice.HISQ(U, 0.1), lattice.DomainWall(U, 0.1, extent=4)):
        A = D.schur().in_precision(precision, reals)
        A.apply(A.field(), A.field())
    for name in ("deo", "doe", "schur_odd", "schur_even", "staggered_hop", "staggered_schur"):
        assert kernels[name].local_bytes == 0, name


def test_solver_iterations(kernels):
    A = lattice.Staggered(lattice.GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(3)"), 0.1).schur()
    for solver in (lattice.CG(), lattice.BiCGStab()):
        solver._method(A, A.field())
    lattice.MultiShiftCG(lattice.CG()).solve(A, A.field(), [0.1, 0.2])
    for name in ("cg_update", "bicgstab_update", "shifted_update"):
        assert kernels[name].local_bytes == 0, name


def test_contractions_and_smearing(kernels):
    every_contraction(fw.Lattice((4, 4, 4, 8)))
    for name in ("meson_contraction", "baryon_contraction", "own_contraction", "smear_sink"):
        assert kernels[name].local_bytes <= 64, name


def test_the_kernels_of_a_maps_fit(kernels):
    sample = Sample(*np.ones((3, 1, 6)), np.ones(1), np.ones(1))
    MomentInKernels(LearntMap(6), sample, [1] * 6, 2.5)
    for name in ("densities_of_sample", "gradient_of_moment"):
        assert kernels[name].local_bytes == 0, name


@pytest.mark.parametrize("phase_space", ["automatic", "branchings"])
def test_event_kernels(kernels, toy, phase_space):
    histogram = {"observable": "delta_r", "particles": ["j", "j"], "range": [0, 5]}
    table = {"process": "g g > z j j", "cuts": {"ptj": 20, "drjj": 0.4}, "histograms": [histogram]}
    table |= {"beams": {"energies": [500, 500], "pdf": str(toy)}, "phase_space": phase_space}
    experiment = Experiment(EventInput.from_dict(table))
    sampler = Sampler(Generator(experiment, experiment.families[0]), lambda: None)
    sampler.survey(0, 1)
    sampler.integrate(0, 1, 1.0)
    sampler.accepted(0, 0, 1, 1.0)
    Records(sampler, usual=16, expected=1e9)  # So many are completed on the device.
    EventFormat([sampler.generator], 1.0, events=1e9)
    assert {"fill_histograms", "hit_or_miss", "complete_events", "write_numerals"} < kernels.keys()
    making = "make_points" if phase_space == "branchings" else "make_recoil"
    for name in (making, "apply_cuts", "queue_points", "gather_kept"):
        assert kernels[name].local_bytes <= 64, name  # sin and cos have a little of their own.


@pytest.mark.parametrize(
    "name",
    [
        name if name == "photon" else pytest.param(name, marks=pytest.mark.validation)
        for name in JOBS
    ],
)
def test_the_kernels_of_madgraphs_jobs(kernels, toy, name):
    experiment = Experiment(EventInput.from_dict(job_named(name, toy)))
    sampler = Sampler(Generator(experiment, *experiment.families), lambda: None)
    Records(sampler, usual=16, expected=1e9)
    EventFormat([sampler.generator], 1.0, events=1e9)
    momenta = sampler.chunk.points.momenta
    to_rest_frame(momenta.lattice, momenta)
    # A GPU sets local memory aside for each of the threads that it can hold, such as 270,000.
    assert all(kernels[kernel].local_bytes < 4096 for kernel in JOBS[name].kernels)


@pytest.mark.validation
def test_the_kernels_of_sampled_helicities(kernels, monkeypatch):
    monkeypatch.setattr(sampled_helicities, "sampled_chunk_size", lambda *_: 64)
    table = {"process": "g g > t t~", "beams": {"energies": [500, 500]}, "helicities": "sampled"}
    experiment = Experiment(EventInput.from_dict(table))
    sampler = Sampler(
        sampled_helicities.generator_of(experiment, *experiment.families), lambda: None
    )
    sampler.survey(0, 1)
    Records(sampler, usual=16, expected=16)
    for name in ("choose_helicities", "external_states", "berends_giele", "squared_amplitudes"):
        assert kernels[name].local_bytes == 0, name


def test_a_middling_matrix_element_spills_only_what_the_first_cache_holds(kernels):
    program = program_of(parse_process("g g > t t~ g", STANDARD_MODEL))
    Evaluator(program, STANDARD_PARAMETERS, 64, "turns")()
    assert kernels["matrix_element_of_turn"].local_bytes < 900


@pytest.mark.parametrize("formulation", ["bssn", pytest.param("z4c", marks=pytest.mark.validation)])
def test_black_hole_kernels(kernels, formulation):
    table = tomllib.loads((DATA / "small_binary.toml").read_text())
    table["evolution"]["formulation"] = formulation
    settings = BlackHoleInput.from_dict(table)
    plans, positions = settings.plans, [hole.position for hole in settings.holes]
    spacetime = Mesh(settings.system, plans, positions)
    spacetime._advance(0, 0.0, [0, 0, 3])
    list(Detectors([7], spacetime.levels[1], 2).measure())
    print({name: (k.registers, k.local_bytes) for name, k in kernels.items()})
    for name in (
        "right_hand_side",
        "advect_and_step",
        "prolong_and_move",
        "restrict",
        "retime_ghosts",
    ):
        assert kernels[name].local_bytes == 0, name


def test_the_kernels_of_matter(kernels):
    settings = BlackHoleInput.from_dict(tomllib.loads((DATA / "small_matter.toml").read_text()))
    Mesh(settings.system, settings.plans, [(0, 0, 0)])._advance(0, 0.0, [0, 0, 0])
    assert kernels["right_hand_side"].local_bytes <= 128
    assert kernels["advect_and_step"].local_bytes == 0

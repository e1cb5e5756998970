"""Multigrid, against the Galerkin identity, residuals worked out here, and CG."""

import pickle
from unittest import mock

import numpy as np
import pytest
from helpers import (
    CONFIGURATIONS,
    assert_close,
    error_of,
    json_of,
    noise,
    reference_file,
    residuals,
    source,
)

import fieldwright as fw
from fieldwright.lattice import (
    CG,
    HMC,
    AutomaticSolver,
    BySlices,
    ConvergenceError,
    EvenOdd,
    GaugeAction,
    GaugeField,
    Level,
    Multigrid,
    Staggered,
    Wilson,
    fermion_actions,
    point_source,
    read_configuration,
)
from fieldwright.lattice.fermions import automatic
from fieldwright.lattice.simulations.solver_input import SolverSection
from fieldwright.linalg.multigrid import hierarchy
from fieldwright.linalg.multigrid.blocks import default_blockings

FILE = CONFIGURATIONS / "su3_4x4x4x8.nersc"
THREE_LEVELS = [(2, 2, 2, 2), (2, 1, 1, 2)]
#: CG takes over a hundred iterations at this mass.
LIGHT = -0.45


@pytest.fixture
def U(compiled):
    return read_configuration(FILE)


def three_levels(*limits):
    return Multigrid(*limits, blocks=THREE_LEVELS, vectors=12)


@pytest.fixture
def adaptations(monkeypatch):
    """The passes of each change of the test vectors."""
    passes, adapt = [], hierarchy.Hierarchy._adapt

    def counted(self, D, start, count):
        passes.append(count)
        adapt(self, D, start, count)

    monkeypatch.setattr(hierarchy.Hierarchy, "_adapt", counted)
    return passes


def test_each_coarse_operator_is_the_projected_one(U):
    boundary = [1, 1j, 1, -1]
    D = Wilson(U, LIGHT, csw=1.0, twisted_mass=0.05, boundary=boundary).in_precision("single")
    (solver := three_levels()).set_up(D)
    level = solver._hierarchy.finest
    while level:
        P, coarse, v = level.aggregates, level.coarse, D.field(rhs=12)
        e, blocked = source(coarse, rhs=12), P.blocked_field(v)
        P.prolong(v, e, blocked)
        P.restrict(found := e.like(), v, blocked)
        assert_close(found.to_numpy(), e.to_numpy(), 3e-6)  # P^H P = 1
        D.apply(Dv := v.like(), v)
        P.restrict(found, Dv, blocked)
        coarse.apply(image := e.like(), e)
        assert_close(image.to_numpy(), found.to_numpy(), 3e-6)
        D, level = coarse, level.below


def test_light_quarks_take_few_iterations_and_masses_share_the_set_up(U, adaptations):
    solver = three_levels(1e-12)
    for mass in LIGHT, LIGHT + 0.1:
        D = Wilson(U, mass, csw=1.0)
        b = source(D, rhs=12)
        b.member(rhs=5).assign(D.field())
        x, iterations, reported = solver.solve(D, b)
        exact = EvenOdd(CG(1e-12)).solve(D, b)
        assert iterations.max() <= 20 < exact.iterations.max() / 4
        assert reported.max() <= 1e-12
        assert iterations[5] == 0
        assert_close(x.to_numpy(), exact.field.to_numpy(), 1e-10)
    assert adaptations == [3]
    assert solver.setup_seconds > 0 == pickle.loads(pickle.dumps(solver)).setup_seconds


def test_the_set_up_follows_the_links(U, adaptations):
    D, solver = Wilson(U, LIGHT, csw=1.0), three_levels()
    b, links = source(D, rhs=12), U.to_numpy()
    first = solver.solve(D, b)
    for size, expected in (0.001, [3]), (0.05, [3, 0]), (2.0, [3, 0, 3]):
        U.assign(links + size * noise(links.shape)).project()
        D.update()
        x, iterations, _ = solver.solve(D, b)
        assert residuals(D, x, b).max() <= 1e-10
        assert iterations.max() <= first.iterations.max() + 3
        assert adaptations == expected


def test_the_rounds_of_one_solve_probe_the_operator_once(U, monkeypatch):
    D, solver = Wilson(U, 2.0, csw=1.0), three_levels(1e-12)
    solver.set_up(D)
    follow = mock.create_autospec(
        hierarchy.Hierarchy.follow, side_effect=hierarchy.Hierarchy.follow
    )
    monkeypatch.setattr(hierarchy.Hierarchy, "follow", follow)
    monkeypatch.setattr(hierarchy, "_change", change := mock.Mock(wraps=hierarchy._change))
    BySlices(solver).solve(D, point_source(D))
    assert follow.call_count > 1
    assert change.call_count == 2  # Of the hops, and of the whole operator.


@pytest.mark.validation
@pytest.mark.parametrize("links", ["unit", "open"])
def test_degenerate_modes_and_open_boundaries(compiled, links):
    if links == "unit":
        D = Wilson(GaugeField(fw.Lattice((4, 4, 4, 8)), "SU(3)"), 0.001, boundary="periodic")
    else:
        U = read_configuration(reference_file("public/open_8x8x8x8.openqcd"))
        D = Wilson(U, -0.3, csw=1.0, cf=1.1)
    b = source(D, rhs=12)
    x, iterations, _ = Multigrid().solve(D, b)
    assert residuals(D, x, b).max() <= 1e-10
    assert iterations.max() <= 30


def test_a_stall_says_how_far_it_got(U):
    D = Wilson(U, LIGHT, csw=1.0)
    with pytest.raises(ConvergenceError, match=r"after 2 iterations the true residual .* is 0\.0"):
        three_levels(1e-10, 2).solve(D, source(D, rhs=12))


def test_the_profile_has_a_region_for_each_level(U):
    D = Wilson(U, LIGHT, csw=1.0)
    with fw.profile() as profile:
        three_levels().solve(D, source(D, rhs=12))
    region = profile.to_dict()["root"]
    for name in "solve", "level 2", "level 3":
        (region,) = (inner for inner in region["regions"] if inner["name"] == name)
        assert region["seconds"] > 0


@pytest.mark.validation
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("su3_4x4x4x8", {"csw": 1.0, "twisted_mass": 0.01}),
        ("su3_4x4x4x8", {"csw": 1.0, "exponential": True}),
        ("su2_4x4x4x8", {"representation": "adjoint"}),
        ("sp4_4x4x4x8", {}),
        ("sp4_4x4x4x8", {"representation": "antisymmetric"}),
    ],
    ids=str,
)
def test_defaults_solve_any_group_and_representation(compiled, file, options):
    D = Wilson(read_configuration(CONFIGURATIONS / f"{file}.nersc"), -0.6, **options)
    b = source(D, rhs=2)
    x, iterations, _ = Multigrid().solve(D, b)
    assert residuals(D, x, b).max() <= 1e-10
    assert iterations.max() <= 30


@pytest.mark.parametrize(
    ("shape", "blocks"),
    [
        ((16, 16, 16, 16), [(4, 4, 4, 4), (2, 2, 2, 2)]),
        ((24, 24, 24, 48), [(4, 4, 4, 4), (2, 2, 2, 2)]),
        ((8, 8, 8, 16), [(4, 4, 4, 4)]),
        ((20, 20, 20, 40), [(5, 5, 5, 2), (2, 2, 2, 2)]),
        ((5, 4, 4, 4), []),
    ],
)
def test_default_blocks(shape, blocks):
    assert [blocking.block for blocking in default_blockings(fw.Lattice(shape))] == blocks


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 4, 5, 7), {}, "cannot cut 4x4x5x7 into blocks .*; 4x4x6x8 would work"),
        ((4, 4, 4, 8), {"blocks": [(4, 4, 4, 3)]}, "do not fill 4x4x4x8; 4x4x4x2 would"),
        (
            (4, 4, 4, 8),
            {"blocks": [(1, 1, 1, 1)]},
            r"needs an even extent.*\[\[4, 4, 4, 4\]\] would",
        ),
        ((4, 4, 4, 8), {"blocks": [(4, 4, 4, 4)] * 2}, "1x1x1x2 has no even and odd sites"),
        ((4, 4, 4, 8), {"blocks": [(2, 1, 1, 1)], "vectors": 8}, "room for 4 test vectors"),
        ((4, 4, 4, 8), {"blocks": (4, 4, 4, 4)}, r"as in \[\[4, 4, 4, 4\]\]"),
        ((4, 4, 4, 8), {"vectors": 10}, "a multiple of 4"),
    ],
)
def test_what_cannot_be_blocked_is_refused(uncompiled, shape, options, message):
    D = Wilson(GaugeField(fw.Lattice(shape), "SU(2)"), 0.1)
    with pytest.raises(fw.FieldwrightError, match=message):
        Multigrid(**options).set_up(D)


def test_other_operators_are_refused(U):
    for D, message in (
        (Staggered(U, 0.1), "use CG for a Staggered"),
        (Wilson(U, [0, 1]), "one mass"),
    ):
        with pytest.raises(fw.FieldwrightError, match=message):
            Multigrid().solve(D, source(D))


@pytest.mark.parametrize(
    ("mass", "sources", "expected"), [(LIGHT, 1, False), (LIGHT, 1000, True), (1.0, 1000, False)]
)
def test_multigrid_is_chosen_when_it_pays(U, monkeypatch, mass, sources, expected):
    monkeypatch.setattr(automatic, "_LARGE_FROM_SITES", 0)
    monkeypatch.setattr(automatic, "_SOLVE_COST", 20)  # No mass is hard on so small a lattice.
    solver, D = AutomaticSolver(sources=sources), Wilson(U, mass, csw=1.0)
    solver._multigrid, b = three_levels(), source(D, rhs=12)
    assert residuals(D, solver.solve(D, b).field, b).max() <= 1e-10
    assert (solver.setup_seconds > 0) == expected


@pytest.mark.parametrize("method", ["auto", "bicgstab"])
def test_a_breakdown_of_bicgstab_ends_no_solve(U, capsys, method):
    D = Wilson(U, -2.5, csw=1.0)  # Its spectrum surrounds zero.
    b = source(D, rhs=2)
    solver = SolverSection(method=method, tolerance=1e-10, by_slices=False).for_lattice(U.lattice)
    assert residuals(D, solver.solve(D, b).field, b).max() <= 1e-10
    assert "going on with EvenOdd(CG(" in capsys.readouterr().err
    assert solver.solve(D, b).iterations.max() < 1000  # It does not try BiCGStab again.


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"vectors": 24}, "only for multigrid"),
        ({"method": "multigrid", "precision": "half"}, "no other `precision`"),
        ({"method": "multigrid", "blocks": []}, "one or two levels"),
    ],
)
def test_keys_that_a_method_would_ignore_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        SolverSection(**table)


def test_the_pion_command_gives_the_same_by_every_solver():
    line = "lattice", "pion", FILE, "--action", "wilson", "--mass", LIGHT, "--csw", 1.0, "--solver"
    cg, multigrid = json_of(*line, "cg"), json_of(*line, "multigrid")
    assert np.allclose(multigrid["correlator"], cg["correlator"], rtol=1e-10, atol=0)
    assert multigrid["iterations"] <= 30 < cg["iterations"]
    assert multigrid["setup_seconds"] > 0 == cg["setup_seconds"] < cg["solve_seconds"]
    assert "solver.method" in error_of(*line, "gmres")


def _hmc(U, multigrid):
    quarks = fermion_actions(
        Wilson(U, LIGHT, csw=1.0),
        2,
        hasenbusch=[0.02, 0.04],
        tolerance=1e-12,
        force_tolerance=1e-12,
        multigrid=multigrid,
    )
    quarks.reverse()  # The lightest factor need not be the first to solve.
    levels = [Level(quarks, 1, "force_gradient"), Level([GaugeAction(5.6)], 2)]
    return HMC(U, levels, length=0.2)


@pytest.mark.parametrize("levels", [2, pytest.param(3, marks=pytest.mark.validation)])
def test_a_trajectory_is_that_of_cg_and_is_reversible_and_repeatable(U, adaptations, levels):
    multigrid = three_levels()
    if levels == 2:  # These links share their kernels with the tests of the forces.
        U = GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(2)").randomise(1)
        multigrid = Multigrid(blocks=[(2, 2, 2, 2)], vectors=4)
    start, by_cg = U.copy(), U.copy()
    expected, hmc = _hmc(by_cg, None).trajectory(metropolis=False), _hmc(U, multigrid)
    first, links = hmc.trajectory(metropolis=False), U.to_numpy()
    assert abs(first.dh - expected.dh) < 1e-8
    assert_close(links, by_cg.to_numpy(), 1e-10)
    assert adaptations[0] == 3
    assert 0 in adaptations  # The set-up was refreshed on the way.

    hmc.momenta.assign(-hmc.momenta.to_numpy())
    hmc.evolve()
    assert_close(U.to_numpy(), start.to_numpy(), 1e-10)

    # A resumed run has no set-up, so what is left of one must not matter.
    U.assign(start)
    hmc.random.counter = 0
    assert hmc.trajectory(metropolis=False).dh == first.dh
    assert np.array_equal(U.to_numpy(), links)

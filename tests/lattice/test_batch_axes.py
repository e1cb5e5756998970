"""Masses, shifts, and a source's spins and colours each keep an axis of their own."""

import numpy as np
import pytest
from helpers import assert_close

import fieldwright as fw
from fieldwright.lattice import (
    CG,
    BySlices,
    DomainWall,
    EvenOdd,
    GaugeField,
    MultiShiftCG,
    Staggered,
    Wilson,
    norm,
    point_source,
    propagator,
    random_source,
    wall_source,
)

SOLVER = CG(1e-12)
SOURCES = {
    "point": lambda D: point_source(D, colour=0 if len(D.element.shape) == 2 else None),
    "wall": lambda D: wall_source(D, 1, colour=1),
    "random": lambda D: random_source(D, fw.Random(1)),
}


@pytest.fixture
def U():
    return GaugeField(fw.Lattice((4, 4, 4, 4)), "SU(2)").randomise(1)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("make", "masses"),
    [
        (Staggered, [0.2, 0.6]),
        (Staggered, [0.2, 0.4, 0.6]),
        (Wilson, [0.1, 0.2, 0.3, 0.4]),
        (lambda U, mass: DomainWall(U, mass, extent=4, m5=1.0), [0.1, 0.2, 0.3, 0.4]),
    ],
    ids=["as many as colours", "more", "as many as spins", "and as walls"],
)
def test_each_mass_gets_the_whole_source(U, make, masses, source):
    D = make(U, masses)
    together = propagator(D, EvenOdd(SOLVER), SOURCES[source](D)).field
    assert list(together.batch) == ["rhs", "source"]
    for mass, found in zip(masses, together.to_numpy(), strict=True):
        D = make(U, mass)
        assert_close(found, propagator(D, SOLVER, SOURCES[source](D)).field.to_numpy(), 1e-10)


def test_every_solver_keeps_masses_and_colours_apart(U):
    D, b = Staggered(U, [0.2, 0.6]), point_source(Staggered(U, 1.0))
    expected = [SOLVER.solve(Staggered(U, m), b).field.to_numpy() for m in (0.2, 0.6)]
    assert_close(SOLVER.solve(D, b.like().assign(b)).field.to_numpy(), expected, 1e-10)
    assert_close(BySlices(SOLVER).solve(D, b).field.to_numpy(), expected, 1e-10)
    shifted = MultiShiftCG(SOLVER).solve(D.normal(), b, [0.0, 1.0]).field
    assert shifted.batch == {"shift": 2, "rhs": 2, "source": 2}
    assert_close(shifted.to_numpy()[0], SOLVER.solve(D.normal(), b).field.to_numpy(), 1e-10)


def test_right_hand_sides_of_ones_own_go_with_one_mass_each(U):
    D, arrays = Staggered(U, [0.2, 0.6]), point_source(Staggered(U, 1.0)).to_numpy()
    paired = SOLVER.solve(D, D.pack(arrays)).field.to_numpy()
    both = SOLVER.solve(D, point_source(D)).field.to_numpy()
    assert_close(paired, [both[0, 0], both[1, 1]], 1e-10)


def test_slices_judge_each_member_by_its_own_source(U):
    D = Staggered(U, [0.2, 0.6])
    arrays = point_source(D).to_numpy() * np.reshape([1, 1e8], (2, 1, 1, 1, 1, 1))
    b = fw.Field(U.lattice, D.element, batch={"smearing": 2}).assign(arrays)
    found = BySlices(CG(1e-8)).solve(D, b)
    D.apply(r := found.field.like(), found.field)
    r.assign(r.to_numpy() - arrays[:, None])
    assert np.allclose(found.true_residual, norm(r) / [[1], [1e8]], rtol=1e-4, atol=0)


def test_two_lists_of_shifts_are_refused(U):
    A = Staggered(U, 0.2).normal()
    solver, shifts = MultiShiftCG(SOLVER), [0.1, 0.2]
    x = solver.solve(A, point_source(Staggered(U, 0.2)), shifts).field
    with pytest.raises(fw.FieldwrightError, match='"shift" already'):
        solver.solve(A, x, shifts)
    with pytest.raises(fw.FieldwrightError, match="shifts already"):
        A.shifted(shifts).shifted(shifts)


def test_only_masses_may_be_lists(U):
    with pytest.raises(fw.FieldwrightError, match="`csw` is one finite number"):
        Wilson(U, 0.1, csw=[1.0, 2.0])
    with pytest.raises(fw.FieldwrightError, match="`m5` is one finite number"):
        DomainWall(U, 0.1, extent=2, m5=[1.0, 1.8])

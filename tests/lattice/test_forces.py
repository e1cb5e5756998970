"""Derived forces against finite differences, and the heat baths that go with them."""

import numpy as np
import pytest
from helpers import assert_close, assert_force_is_the_slope, dagger, gauge_transformed

import fieldwright as fw
from fieldwright.lattice import (
    HISQ,
    Action,
    DomainWall,
    GaugeAction,
    GaugeField,
    Staggered,
    StoutLinks,
    Wilson,
    fermion_actions,
    plaquette,
    rational_approximation,
)
from fieldwright.lattice.benchmarks import DerivedWilsonAction

LATTICE = fw.Lattice((4, 4, 4, 4))
EXACT = {"tolerance": 1e-13, "force_tolerance": 1e-13, "rational_error": 1e-12}
RANGE = {"spectrum": (1e-3, 300)}
slow = pytest.mark.validation


def case(name, group, make, flavours, *marks, **options):
    return pytest.param(group, make, flavours, options, id=name, marks=marks)


QUARKS = [
    case("wilson", "SU(2)", lambda U: Wilson(U, 0.1), 3, hasenbusch=[0.5], **RANGE),
    case("sp4", "Sp(4)", lambda U: Wilson(U, 0.1), 2),
    case("sp4-two-index", "Sp(4)", lambda U: Wilson(U, 0.1, representation="antisymmetric"), 1),
    case("clover", "SU(2)", lambda U: Wilson(U, 0.2, csw=1.3), 2),
    case("stout-staggered", "SU(2)", lambda U: Staggered(StoutLinks(U, 0.15, 2), 0.2), 6),
    case("hisq", "SU(2)", lambda U: HISQ(U, 0.2, naik_epsilon=-0.1), 1),
    case("su3-clover", "SU(3)", lambda U: Wilson(U, 0.2, csw=1.3), 3, slow, hasenbusch=[0.3, 1]),
    case("su3-hisq", "SU(3)", lambda U: HISQ(U, 0.1), 2, slow, hasenbusch=[0.5]),
    case("su3-stout", "SU(3)", lambda U: Wilson(StoutLinks(U, 0.1, 3), 0.1, csw=1.0), 2, slow),
    case("exponential", "SU(2)", lambda U: Wilson(U, 0.2, csw=1.3, exponential=True), 3, slow),
    case("twisted", "SU(2)", lambda U: Wilson(U, 0.1, csw=1.0, twisted_mass=0.3), 2, slow),
    case("phases", "Sp(4)", lambda U: Wilson(U, 0.1, boundary=[1j, 1, -1, 0.6 + 0.8j]), 2, slow),
    case("sp4-stout", "Sp(4)", lambda U: Wilson(StoutLinks(U, 0.1), 0.1), 2, slow),
    case("sp6-hisq", "Sp(6)", lambda U: HISQ(U, 0.2), 4, slow),
    case("sextet", "SU(3)", lambda U: Wilson(U, 0.1, representation="symmetric"), 2, slow),
    case("adjoint", "SU(2)", lambda U: Wilson(U, 0.2, csw=1, representation="adjoint"), 1, slow),
    case("su4", "SU(4)", lambda U: Wilson(U, 0.1, representation="antisymmetric"), 2, slow),
    case("octet", "SU(3)", lambda U: Staggered(U, 0.2, representation="adjoint"), 2, slow),
    case(
        "sp4-two-index-clover",
        "Sp(4)",
        lambda U: Wilson(U, 0.2, csw=1.0, representation="antisymmetric"),
        2,
        slow,
    ),
]


def assert_forces_on_unit_and_rough_links(U, actions):
    for _ in range(2):
        for action in actions:
            action.refresh(U, fw.Random(3))
            assert_force_is_the_slope(action, U)
        U.randomise(5)


@pytest.mark.parametrize(("group", "make", "flavours", "options"), QUARKS)
def test_quark_forces(compiled, group, make, flavours, options):
    U = GaugeField(LATTICE, group)
    assert_forces_on_unit_and_rough_links(U, fermion_actions(make(U), flavours, **EXACT, **options))


@pytest.mark.parametrize("csw", [0.0, pytest.param(1.2, marks=slow)])
def test_odd_extents_go_without_preconditioning(compiled, csw):
    U = GaugeField(fw.Lattice((3, 4, 2, 5)), "SU(2)")
    assert_forces_on_unit_and_rough_links(U, fermion_actions(Wilson(U, 0.3, csw=csw), 2, **EXACT))


@slow
def test_mixed_precision_solves_and_single_precision_links_give_the_force(compiled):
    def force(links, inner):
        U = GaugeField(LATTICE, "SU(2)", precision=links).randomise(5)
        (action,) = fermion_actions(Wilson(StoutLinks(U, 0.1), 0.2, csw=1), 2, precision=inner)
        action.refresh(U, fw.Random(3))
        return action.force(U).to_numpy()

    assert_close(force("double", "single"), force("double", "double"), 1e-6)
    assert_close(force("single", "half"), force("double", "double"), 1e-4)


@pytest.mark.parametrize("group", ["SU(3)", "Sp(4)"])
def test_the_derived_wilson_force_is_the_hand_written_one(compiled, group):
    U = GaugeField(LATTICE, group).randomise(5)
    derived, by_hand = DerivedWilsonAction(5.0), GaugeAction(5.0)
    assert_close(derived.force(U).to_numpy(), by_hand.force(U).to_numpy())


def test_a_gauge_action_on_smeared_links(compiled):
    U = GaugeField(LATTICE, "SU(2)").randomise(5)
    V = StoutLinks(U, 0.15, 2)

    class Smeared(Action):
        def value(self, U):
            V.update()
            return 1000 * plaquette(V)

    assert_force_is_the_slope(Smeared(), U)


def test_stout_smearing_is_a_covariant_euler_step_of_the_flow(compiled):
    U = GaugeField(LATTICE, "SU(2)").randomise(5)
    links, rho = U.to_numpy(), 0.12
    Z = 2 * 2 * rho * GaugeAction(1.0).force(U).to_numpy()
    angles, vectors = np.linalg.eigh(-1j * Z)
    expected = vectors * np.exp(1j * angles)[..., None, :] @ dagger(vectors) @ links
    assert_close(StoutLinks(U, rho).to_numpy(), expected)
    smooth = plaquette(StoutLinks(U, rho, 3))
    assert smooth > plaquette(U) + 0.2
    assert plaquette(StoutLinks(gauge_transformed(U)[0], rho, 3)) == pytest.approx(smooth)


@pytest.mark.parametrize(
    ("make", "flavours", "numbers"),
    [(lambda U: Wilson(U, 0.1), 3, 128 * 8), (lambda U: Staggered(U, 0.2), 5, 128 * 2)],
)
def test_each_heat_bath_samples_its_action(make, flavours, numbers):
    """After it, S is a sum of |eta|^2 over complex Gaussian numbers, each with mean 1."""
    U, random, draws = GaugeField(LATTICE, "SU(2)").randomise(5), fw.Random(2), 30
    for action in fermion_actions(make(U), flavours, hasenbusch=[2.0], **RANGE):
        values = []
        for _ in range(draws):
            action.refresh(U, random)
            values.append(action.value(U))
        assert abs(np.mean(values) - numbers) < 4 * np.sqrt(numbers / draws), action.name


def dense(D):
    size = D.field().to_numpy().size
    columns = D.field(rhs=size)
    columns.assign(np.eye(size).reshape(columns.to_numpy().shape))
    D.apply(image := columns.like(), columns)
    return image.to_numpy().reshape(size, size).T


@pytest.mark.parametrize(
    ("make", "flavours", "power"),
    [(lambda U: Wilson(U, 0.2, csw=1.3), 3, 3), (lambda U: Staggered(U, 0.2), 5, 5 / 4)],
)
def test_the_factors_multiply_to_the_determinant(make, flavours, power):
    """Integrating over phi leaves 1 / det r(K), here from the dense matrices."""

    def log_weight_less_log_det(seed):
        U = GaugeField(fw.Lattice((2, 2, 2, 4)), "SU(2)").randomise(seed)
        D = make(U)
        actions = fermion_actions(D, flavours, hasenbusch=[0.4, 1.5], **RANGE)
        K = actions[0]._K
        even = np.flatnonzero(K.field().assign(np.ones(D.field().to_numpy().shape)).to_numpy())
        eigenvalues = np.linalg.eigvalsh(dense(K)[np.ix_(even, even)])
        total = -power * np.linalg.slogdet(dense(D))[1]
        for action in actions:  # Before a refresh phi is 0, so the value is the site term's.
            total -= action.value(U) + np.log(action._energy.r(eigenvalues)).sum()
        return total

    assert log_weight_less_log_det(1) == pytest.approx(log_weight_less_log_det(2), abs=1e-7)


@pytest.mark.parametrize("power", [-0.5, -0.25, -0.75, 0.125, 0.375, -0.99])
@pytest.mark.parametrize(
    ("low", "high", "error"), [(1e-6, 64, 1e-10), (0.9, 1, 1e-14), (1e-12, 1e3, 1e-13), (3, 9, 0.1)]
)
def test_rational_approximations_keep_their_stated_error(power, low, high, error):
    r = rational_approximation(power, low, high, error)
    x = np.geomspace(low, high, 20_001)
    assert abs(r(x) * x**-power - 1).max() <= r.error + 3e-15
    assert r.error <= error
    assert min(r.poles) > 0
    fractions = r.constant + (r.residues / np.add.outer(x, r.poles)).sum(axis=1)
    assert abs(fractions - r(x)).max() < 1e-13 * r(x).max()


def test_the_degree_is_zolotarevs():
    """His approximation of degree n has the error 4 exp(-pi^2 (2 n + 1) / log(16 high / low))."""
    r = rational_approximation(-0.5, 1e-5, 10, 1e-8)
    best = 4 * np.exp(-(np.pi**2) * (2 * len(r.poles) + 1) / np.log(16e6))
    assert r.error == pytest.approx(best, rel=0.01)
    assert r.error > 1e-8 * np.exp(-2 * np.pi**2 / np.log(16e6))


def test_the_spectrum_that_is_seen_is_the_operators():
    U = GaugeField(fw.Lattice((2, 2, 2, 4)), "SU(2)").randomise(1)
    D = Staggered(U, 0.2)
    (action,) = fermion_actions(D, 1, tolerance=1e-13)
    action.refresh(U, fw.Random(1))
    singular, seen = np.linalg.svd(dense(D), compute_uv=False), action._statistics()
    assert [seen["highest"], seen["lowest"]] == pytest.approx(singular[[0, -1]] ** 2, rel=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda U: fermion_actions(Wilson(U, 0.1), 0), "`flavours` is from 1"),
        (lambda U: fermion_actions(Wilson(U, [0.1, 0.2]), 2), "one mass for each operator"),
        (lambda U: fermion_actions(DomainWall(U, 0.1, extent=4), 2), "Wilson, staggered or HISQ"),
        (lambda U: fermion_actions(Wilson(U, 0.1), 2, hasenbusch=[1, 0.5]), "rising order"),
        (lambda U: fermion_actions(Wilson(U, 0.1), 1, spectrum=(0, 9)), "0 < low < high"),
        (lambda U: fermion_actions(Wilson(U, 0.1), 1, spectrum=(1e-30, 9)), "a range needs"),
        (lambda U: fermion_actions(Wilson(U, 0.1), 2)[0].value(U.copy()), "not the links"),
        (lambda U: rational_approximation(1.5, 1, 2, 1e-6), "between -1 and 1"),
        (lambda U: rational_approximation(0.5, 1, 2, 1e-20), "the error is from"),
        (lambda U: StoutLinks(U, 0.1, 0), "1 to 100 steps"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(fw.FieldwrightError, match=message):
        call(GaugeField(LATTICE, "SU(2)"))

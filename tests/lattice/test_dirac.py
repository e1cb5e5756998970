"""Identities that every Dirac operator must satisfy."""

import cmath
from functools import partial

import numpy as np
import pytest
from helpers import assert_close, dagger, gauge_transformed, noise

import fieldwright as fw
from fieldwright.lattice import (
    GAMMA,
    GAMMA5,
    HISQ,
    DomainWall,
    GaugeField,
    Representation,
    Staggered,
    Wilson,
    inner,
)

SHAPE = (4, 4, 4, 8)
ANGLES = np.array([0.3, 0.0, -1.1, np.pi])
PHASES = [cmath.exp(1j * angle) for angle in ANGLES]
OPERATORS = {
    "wilson": partial(Wilson, mass=0.1),
    "twisted": partial(Wilson, mass=0.1, twisted_mass=0.3),
    "clover": partial(Wilson, mass=-0.2, csw=1.3),
    "twisted_clover": partial(Wilson, mass=-0.2, csw=1.3, twisted_mass=0.3),
    "exponential_clover": partial(Wilson, mass=-0.2, csw=1.3, exponential=True),
    "staggered": partial(Staggered, mass=0.1),
    "hisq": partial(HISQ, mass=0.1, naik_epsilon=-0.2),
    "shamir": partial(DomainWall, mass=0.1, extent=4),
    "moebius": partial(DomainWall, mass=0.1, extent=4, b=1.5, c=0.5),
}
every_operator = pytest.mark.parametrize("name", OPERATORS)


def links(group="SU(3)", shape=SHAPE):
    return GaugeField(fw.Lattice(shape), group).randomise(1)


def applied(A, array, method="apply", domains=None, **options):
    """The destination starts as NaN, which must leave no trace."""
    out, psi = (A.field().like(domain=domain) for domain in domains or [A.domain] * 2)
    out.assign(np.full(out.array_shape, np.nan))
    getattr(A, method)(out, psi.assign(array), **options)
    return out.to_numpy()


def vector(A, seed=0):
    return A.field().assign(noise(A.field().array_shape, seed)).to_numpy()


def represented(matrices, group, representation):
    R = Representation(group, representation)
    flat = [np.asarray(R.matrix(fw.Matrix(g))) for g in matrices.reshape(-1, *group.shape)]
    return np.reshape(flat, (*matrices.shape[:-2], R.dimension, R.dimension))


def check_covariance_and_adjoint(make, U, representation="fundamental"):
    V, g = gauge_transformed(U)
    D, g = make(U), represented(g, U.group, representation)
    psi, chi = vector(D), vector(D, 1)

    def rotated(v):
        return v @ g.swapaxes(-1, -2) if len(D.element.shape) == 2 else (g @ v[..., None])[..., 0]

    result = applied(D, psi)
    assert_close(applied(make(V), rotated(psi)), rotated(result), 1e-12)
    assert_close(np.vdot(applied(D, chi, adjoint=True), psi), np.vdot(chi, result), 1e-12)


@every_operator
def test_covariance_and_adjoint(compiled, name):
    check_covariance_and_adjoint(partial(OPERATORS[name], boundary=PHASES), links())


@pytest.mark.parametrize(
    ("name", "group", "representation"),
    [
        ("clover", "Sp(4)", "antisymmetric"),
        ("clover", "SU(2)", "adjoint"),
        ("staggered", "SU(3)", "symmetric"),
        ("moebius", "SU(2)", "fundamental"),
        pytest.param("hisq", "Sp(4)", "fundamental", marks=pytest.mark.validation),
        pytest.param("hisq", "SU(5)", "fundamental", marks=pytest.mark.validation),
        pytest.param("clover", "SU(6)", "fundamental", marks=pytest.mark.validation),
        pytest.param("clover", "SU(3)", "adjoint", marks=pytest.mark.validation),
        pytest.param("twisted_clover", "SU(4)", "symmetric", marks=pytest.mark.validation),
        pytest.param("wilson", "Sp(8)", "antisymmetric", marks=pytest.mark.validation),
    ],
)
def test_other_groups_and_representations(compiled, name, group, representation):
    options = {} if name == "hisq" else {"representation": representation}
    check_covariance_and_adjoint(partial(OPERATORS[name], **options), links(group), representation)


@pytest.mark.parametrize("name", ["clover", "moebius"])
def test_odd_extents(name):
    check_covariance_and_adjoint(OPERATORS[name], links("SU(2)", (3, 2, 5, 4)))


@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "moebius"])
def test_hermiticity(compiled, name):
    """D^H = S D S, where S is gamma_5, the parity's sign, or gamma_5 with s reflected."""
    U = links()
    D = mirrored = OPERATORS[name](U, boundary=PHASES)
    if "twisted" in name:
        mirrored = OPERATORS[name](U, boundary=PHASES, twisted_mass=-0.3)

    def S(v):
        if name in ("staggered", "hisq"):
            return v * (-1) ** np.indices(SHAPE).sum(axis=0)[..., None]
        return np.asarray(GAMMA5) @ (v[::-1] if name == "shamir" else v)

    psi = vector(D)
    assert_close(S(applied(mirrored, S(psi))), applied(D, psi, adjoint=True))


@every_operator
def test_plane_waves(compiled, name):
    """On unit links D is a small matrix for each momentum."""
    D = OPERATORS[name](GaugeField(fw.Lattice(SHAPE), "SU(3)"), boundary=PHASES)
    p = (2 * np.pi * np.array([1, 3, 0, 2]) + ANGLES) / SHAPE
    wave, given = np.exp(1j * np.indices(SHAPE).T @ p).T, OPERATORS[name].keywords
    if name in ("staggered", "hisq"):
        naik = (1 + given["naik_epsilon"]) / 24 if name == "hisq" else 0
        momenta = 2 * ((1 + 3 * naik) * np.sin(p) - naik * np.sin(3 * p))
        psi = wave[..., None] * noise(3)
        eigenvalue = 4 * given["mass"] ** 2 + momenta @ momenta
        assert_close(applied(D, applied(D, psi), adjoint=True), eigenvalue * psi)
        return
    slash = sum(1j * np.sin(p[mu]) * np.asarray(GAMMA[mu]) for mu in range(4))
    massless, gamma5 = slash + np.sum(1 - np.cos(p)) * np.eye(4), np.asarray(GAMMA5)
    if isinstance(D, Wilson):
        u = noise((4, 3))
        v = (massless + 1j * given.get("twisted_mass", 0) * gamma5) @ u + given["mass"] * u
    else:
        u = noise((4, 4, 3))
        above, below = np.roll(u, -1, 0), np.roll(u, 1, 0)
        above[-1] *= -given["mass"]
        below[0] *= -given["mass"]
        Lu = (above + below + gamma5 @ (below - above)) / 2
        v = (massless - 1.8 * np.eye(4)) @ (given.get("b", 1) * u + given.get("c", 0) * Lu) + u - Lu
    psi, expected = (wave[..., None, None] * w[..., None, None, None, None, :, :] for w in (u, v))
    assert_close(applied(D, psi), expected)


@pytest.mark.parametrize("adjoint", [False, True])
@every_operator
def test_blocks_and_schur_form(compiled, name, adjoint):
    U = links()
    D, even, odd = OPERATORS[name](U, boundary=PHASES), U.lattice.even, U.lattice.odd
    psi, block = vector(D), partial(applied, D, adjoint=adjoint)
    hops = block(psi, "hop", (even, odd)) + block(psi, "hop", (odd, even))
    diagonal = block(psi, "diagonal", (even, even)) + block(psi, "diagonal", (odd, odd))
    assert_close(hops + diagonal, block(psi))

    inverted = block(block(psi, "hop", (odd, even)), "diagonal", (odd, odd), inverse=True)
    assert_close(block(inverted, "diagonal", (odd, odd)), block(psi, "hop", (odd, even)))
    schur = block(psi, "diagonal", (even, even)) - block(inverted, "hop", (even, odd))
    factor = 0.2 if name in ("staggered", "hisq") else 1
    assert_close(applied(D.schur(), psi, adjoint=adjoint), factor * schur)


@pytest.mark.parametrize(
    ("name", "precision", "reals", "tolerance"),
    [
        ("clover", "double", 12, 1e-13),
        ("clover", "single", None, 1e-6),
        ("twisted_clover", "half", 12, 3e-4),
        ("staggered", "double", 13, 1e-13),
        ("hisq", "single", None, 1e-6),
        ("hisq", "half", 13, 3e-4),
        ("moebius", "single", None, 1e-6),
    ],
)
def test_precisions_and_compressed_links(compiled, name, precision, reals, tolerance):
    A = OPERATORS[name](links(), boundary=PHASES).schur()
    small, psi = A.in_precision(precision, reals), vector(A)
    assert_close(applied(small, psi), applied(A, psi), tolerance)
    assert (small.field().nbytes < A.field().nbytes) == (precision != "double")


def test_links_that_cannot_be_compressed_are_refused():
    U = links()
    U.assign(1.01 * U.to_numpy())
    D = Wilson(U, 0.1).in_precision("double", 12)
    with pytest.raises(fw.FieldwrightError, match="unitary to be compressed"):
        applied(D, vector(D))


def test_the_interpreter_agrees():
    results = []
    for backend in ("numpy", "cpu"):
        with fw.use(backend):
            operators = [OPERATORS[name](links()).schur() for name in ("clover", "hisq")]
            results.append([applied(A, vector(A)) for A in operators])
    for ours, oracle in zip(*results, strict=True):
        assert_close(ours, oracle)


def test_one_member_is_a_view(compiled):
    D, arrays = Staggered(links(), 0.1), list(noise((3, *SHAPE, 3)))
    packed = D.pack(arrays)
    D.apply(packed.member(rhs=0), packed.member(rhs=2))
    first, *others = list(packed.to_numpy())
    assert_close(first, applied(D, arrays[2]), 0)
    assert_close(others, arrays[1:], 0)
    assert_close(inner(packed, packed)[1], np.vdot(arrays[1], arrays[1]))


@pytest.mark.parametrize(
    ("group", "dimensions"),
    [
        ("SU(2)", (1, 3, 3)),
        ("SU(3)", (3, 6, 8)),
        ("SU(4)", (6, 10, 15)),
        ("Sp(4)", (5, 10, 10)),
        ("Sp(6)", (14, 21, 21)),
    ],
)
def test_dimensions_and_characters(group, dimensions):
    U = links(group, (2, 2, 2, 2))
    a, b = U.to_numpy()[0, 0, 0, 0, :2]
    plus, minus = ((np.trace(a) ** 2 + sign * np.trace(a @ a)) / 2 for sign in (1, -1))
    characters = (
        (minus - 1, plus, plus) if "Sp" in group else (minus, plus, abs(a.trace()) ** 2 - 1)
    )
    names = ("antisymmetric", "symmetric", "adjoint")
    for name, dimension, character in zip(names, dimensions, characters, strict=True):
        Ra, Rb, Rab = represented(np.array([a, b, a @ b]), U.group, name)
        assert Representation(U.group, name).dimension == dimension
        assert abs(np.trace(Ra) - character) < 1e-13
        assert_close(Ra @ Rb, Rab)
        assert_close(Ra @ dagger(Ra), np.eye(dimension))

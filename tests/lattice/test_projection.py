"""The projection onto the group."""

import numpy as np
import pytest
from helpers import assert_close, dagger, gauge_transformed, noise

import fieldwright as fw
from fieldwright.lattice import GaugeField, Group

LATTICE = fw.Lattice((4, 4, 4, 4))


def polar(matrices):
    left, _, right = np.linalg.svd(matrices)
    W = left @ right
    return W / np.linalg.det(W)[..., None, None] ** (1 / W.shape[-1])


def smeared(group, weight, **options):
    a, b = (GaugeField(LATTICE, group).randomise(seed).to_numpy() for seed in (1, 2))
    return GaugeField(LATTICE, group, **options).assign(7 * (a + weight * b))


@pytest.mark.parametrize("group", ["SU(2)", "SU(3)", "SU(4)", "Sp(4)"])
@pytest.mark.parametrize("weight", [0.0, 0.3, 0.99])
def test_it_is_the_polar_factor_and_commutes_with_a_gauge_transformation(group, weight):
    U = smeared(group, weight)
    before, (V, _) = U.to_numpy(), gauge_transformed(U)
    assert U.project() == pytest.approx(np.linalg.norm(polar(before) - before))
    assert_close(U.to_numpy(), polar(before), 1e-12)
    V.project()
    assert_close(V.to_numpy(), gauge_transformed(U)[0].to_numpy(), 1e-12)


def test_single_precision():
    U = smeared("SU(3)", 0.5, precision="single")
    expected = polar(U.to_numpy().astype(complex))
    U.project()
    assert_close(U.to_numpy(), expected, 2e-6)


@pytest.mark.parametrize("name", ["SU(2)", "SU(3)", "Sp(4)"])
def test_a_matrix_without_any_structure(name):
    group = Group(name)
    g, h = GaugeField(LATTICE, group).randomise(1).to_numpy()[0, 0, 0, 0, :2]
    M = noise(group.shape)
    W, moved = (np.asarray(group.project(fw.Matrix(m.tolist()))) for m in (M, g @ M @ h))
    assert_close(moved, g @ W @ h)
    assert_close(W @ dagger(W), np.eye(group.n))
    assert np.linalg.det(W) == pytest.approx(1)


def test_singular_links_are_refused_and_kept():
    links = (U := smeared("SU(3)", 0.3)).to_numpy()
    links[0, 0, 0, 0, 0], links[1, 0, 0, 0, 0] = 0, np.ones((3, 3))
    with pytest.raises(fw.FieldwrightError, match="2 links are singular"):
        U.assign(links).project()
    assert_close(U.to_numpy()[:2, 0, 0, 0, 0], links[:2, 0, 0, 0, 0], 0)


def test_its_gradient():
    @fw.kernel
    def projected_trace(x, mu, U):
        return U.element.project(U[mu, x]).trace().real

    U = smeared("SU(3)", 0.3)
    gradient = fw.Gradient(lambda U: projected_trace(U.domain, U), U)().to_numpy()
    links, change = U.to_numpy(), 1e-5 * noise(U.array_shape)
    up, down = (np.einsum("...ii", polar(links + s * change)).real.sum() for s in (1, -1))
    assert np.vdot(gradient, change).real == pytest.approx((up - down) / 2, rel=1e-6)

"""Neighbours, parities, boxes and batches in every layout, against np.roll."""

import numpy as np
import pytest
from helpers import assert_close, noise, noisy_field

import fieldwright as fw

SPINOR = fw.Element((2,))
LAYOUTS = ["aosoa", "soa", "aos", "aosoa4"]
SHAPES = [(4, 4, 4, 4), (6, 6, 6, 10), (4, 6, 8, 12), (3, 5, 2, 7), (16, 2), (32, 1, 3), (13,)]


def parities(shape):
    return np.indices(shape).sum(axis=0) % 2


@fw.kernel
def stencil(x, out, f):
    first, last = x.directions[0], x.directions[-1]
    unrolled = sum((int(mu) + 1) * f[x + mu] - f[x - 3 * mu] for mu in x.directions)
    looped = fw.sum_over(x.directions, lambda mu: f[x + 2 * mu - last] * (mu.index + 1))
    out[x] = unrolled + looped + f[x + first - last + 11 * first]


def stencil_of(f, ndim):
    def at(*steps):
        return np.roll(f, [-n for _, n in steps], [axis for axis, _ in steps])

    last = ndim - 1
    return at((0, 12), (last, -1)) + sum(
        (mu + 1) * (at((mu, 1)) + at((mu, 2), (last, -1))) - at((mu, -3)) for mu in range(ndim)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_neighbours(backend, shape, layout):
    lattice = fw.Lattice(shape)
    f, values = noisy_field(lattice, SPINOR, layout=layout)
    assert_close(values, noise(f.array_shape), 0)
    out = f.like()
    stencil(lattice, out, f)
    assert_close(out.to_numpy(), stencil_of(values, len(shape)))


@pytest.mark.parametrize("shape", SHAPES[:4])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ({"precision": "single"}, {"precision": "single"}),
        ({"storage": "single"}, {"layout": "aos"}),
        ({"precision": "single", "layout": "soa"}, {}),
        ({}, {"precision": "single"}),
    ],
)
def test_mixed_precisions_and_layouts(backend, shape, source, target):
    lattice = fw.Lattice(shape)
    (f, values), out = noisy_field(lattice, SPINOR, **source), fw.Field(lattice, SPINOR, **target)
    stencil(lattice, out, f)
    assert_close(out.to_numpy(), stencil_of(values.astype(complex), 4), 1e-6)


@fw.kernel
def hop(x, out, U, f):
    out[x] = sum(U[mu, x] * f[x + mu] - U[mu, x - mu] * f[x - mu] for mu in x.directions)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("shape", [(4, 4, 4, 4), (6, 6, 6, 10), (4, 6, 8, 12), (2, 2, 2, 2)])
def test_fields_on_one_parity(backend, shape, precision):
    lattice = fw.Lattice(shape)
    U, links = noisy_field(lattice.links, precision=precision)
    for parity, here, there in [(0, lattice.even, lattice.odd), (1, lattice.odd, lattice.even)]:
        f, values = noisy_field(there, fw.COMPLEX, precision=precision)
        assert ((values != 0) == (parities(shape) != parity)).all()
        out = f.like(domain=here)
        hop(here, out, U, f)
        expected = sum(
            links[..., mu] * np.roll(values, -1, mu) - np.roll(links[..., mu] * values, 1, mu)
            for mu in range(4)
        )
        assert_close(out.to_numpy(), expected, 1e-6)
        assert_close(f.like(domain=lattice).assign(values).to_numpy(), values, 0)


def test_one_parity_of_a_whole_field_is_updated_in_place(backend):
    @fw.kernel
    def relax(x, f):
        f[x] = sum(f[x + mu] for mu in x.directions)

    lattice = fw.Lattice((8, 4, 4, 4))
    f, values = noisy_field(lattice)
    relax(lattice.odd, f)
    neighbours = sum(np.roll(values, -1, mu) for mu in range(4))
    assert_close(f.to_numpy(), np.where(parities(lattice.shape), neighbours, values))


def test_a_box_changes_only_its_own_sites(backend):
    lattice = fw.Lattice((8, 4, 6))
    (f, values), (out, expected) = (noisy_field(lattice, SPINOR, seed) for seed in (0, 1))
    stencil(lattice.box((1, 0, 2), (6, 4, 5)), out, f)
    expected[1:6, :, 2:5] = stencil_of(values, 3)[1:6, :, 2:5]
    assert_close(out.to_numpy(), expected)


def test_another_lattice_is_read_through_coordinates_or_a_table(backend):
    coarse, fine = fw.Lattice((4, 4)), fw.Lattice((8, 8))

    @fw.kernel
    def prolong(x, out, f, rows):
        i, j = x.coordinates
        out[x] = f[f.domain.lattice.site(rows[i], j // 2 - 1)]

    rows = np.array([3, 1, 0, 2, 2, 0, 1, 3])
    (f, values), out = noisy_field(coarse), fw.Field(fine)
    prolong(fine, out, f, fw.Buffer(8, fw.INTEGER).assign(rows))
    assert_close(out.to_numpy(), values[np.ix_(rows, np.arange(8) // 2 - 1)], 0)


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_two_batch_axes_and_views(backend, layout):
    @fw.kernel
    def shift_fifth(x, out, psi, weight, mass):
        s = x.member("s")
        out[x] = mass[...] * psi[x.at(s=(s + 1) % 4) + x.directions[1]] + weight[x] * s

    lattice, batch = fw.Lattice((4, 4, 6)), {"rhs": 3, "s": 4}
    psi, values = noisy_field(lattice, batch=batch, layout=layout)
    weight, weights = noisy_field(lattice, seed=1)
    masses = np.array([0.5, 2.0, -1.0])
    out, mass = psi.like(), fw.Buffer(batch={"rhs": 3}).assign(masses)
    shift_fifth(lattice, out, psi, weight, mass)
    expected = np.einsum("r,r...->r...", masses, np.roll(values, (-1, -1), (1, 3)))
    expected += np.multiply.outer(np.arange(4), weights)
    assert_close(out.to_numpy(), expected)

    out.member(s=2).assign(psi.member(s=0))
    out.member(rhs=1).member(s=3).assign(weights)
    expected[:, 2], expected[1, 3] = values[:, 0], weights
    assert_close(out.to_numpy(), expected)


def test_cupy_arrays(compiled):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    field, values = noisy_field(fw.Lattice((4, 3, 2)).links, SPINOR)
    array = field.to_cupy()
    assert isinstance(array, cupy.ndarray)
    assert_close(field.assign(2 * array).to_numpy(), 2 * values, 0)


def test_addresses_past_two_to_the_31(compiled):
    """Only the touched pages of the 8.6 GB are ever mapped on a CPU."""

    @fw.kernel
    def mark(x, f):
        f[127, x] = f[127, x] + x.coordinates[0] % 1000

    sites = 2**24 + 2**16
    lattice = fw.Lattice([sites])
    try:
        f = fw.Field(lattice, fw.INTEGER, indices=128)
    except (fw.FieldwrightError, MemoryError) as error:
        pytest.skip(str(error))
    mark(lattice.box([sites - 5], [sites]), f)
    assert f.read_sites(sites - 5, sites)[:, 127].tolist() == [n % 1000 for n in range(sites)[-5:]]


@pytest.mark.parametrize("element", [SPINOR, fw.Element((13,), "real")], ids=["even", "odd"])
def test_sixteen_bit_storage_is_relative_to_each_element(backend, element):
    lattice = fw.Lattice((8, 4, 4, 4))
    f, _ = noisy_field(lattice, element, precision="single")
    values = f.to_numpy() * np.logspace(-20, 20, 8).reshape(8, 1, 1, 1, 1)
    values[1], values[2, 0, 0, 0, 1] = 0, np.nan
    for source in (values, f.assign(values)):
        half = f.like(storage="half").assign(source)
        assert half.nbytes < 0.8 * f.nbytes
        for found in (half.to_numpy(), f.like().assign(half).to_numpy()):
            wrong = ~(abs(found - values) <= 2.2e-5 * abs(values).max(axis=-1, keepdims=True))
            assert np.argwhere(wrong.any(axis=-1)).tolist() == [[2, 0, 0, 0]]
            assert np.isnan(found[2, 0, 0, 0]).all()


def test_each_site_may_step_its_own_way(backend):
    @fw.kernel
    def wander(x, out, f):
        mu = x.directions.at_run_time(fw.where(f[x] > 1, 0, 3))
        out[x] = f[x + fw.where(f[x] > 0, 1, -2) * mu + x.directions[1]]

    f, values = noisy_field(fw.Lattice((4, 4, 4, 8)))
    wander(f.lattice, out := f.like(), f)
    cases = [np.roll(values, (-step, -1), (axis, 1)) for step, axis in ((1, 0), (1, 3), (-2, 3))]
    assert_close(out.to_numpy(), np.select([values > 1, values > 0, values <= 0], cases), 0)


def test_each_row_of_a_table_has_its_own_points_and_length(backend):
    @fw.kernel
    def sparse_product(x, row, out, f, starts, columns):
        start = starts[row]
        out[row, x] = fw.sum_over(starts[row + 1] - start, lambda k: f[columns[start + k], x])

    starts, columns = [0, 2, 2, 5], [1, 3, 0, 1, 2]
    f, values = noisy_field(fw.Lattice([37]), indices=4)
    tables = (fw.Buffer(len(t), fw.INTEGER).assign(t) for t in (starts, columns))
    sparse_product(f.lattice.times(3), out := f.like(indices=3), f, *tables)
    assert_close(out.to_numpy(), values @ np.array([[0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 0]]).T)


@fw.kernel
def read_one_site(x, out, f, lattice, i):
    out[x] = f[lattice.site(i)] + 100 * f[lattice.site(2)]


def test_all_sites_may_read_the_same_one(backend):
    lattice = fw.Lattice([19])
    f = fw.Field(lattice).assign(np.arange(19.0))
    read_one_site(lattice, out := f.like(), f, lattice, 17)
    assert out.to_numpy().tolist() == [217] * 19


def test_one_number_fills_a_field_of_scalars_but_not_of_matrices(backend):
    lattice = fw.Lattice((3, 4))
    filled = fw.Field(lattice, fw.COMPLEX, indices=2, batch={"rhs": 3}).assign(1.5 - 2j)
    assert (filled.to_numpy() == 1.5 - 2j).all()
    with pytest.raises(fw.FieldwrightError, match="takes an array of shape"):
        fw.Field(lattice, fw.Element((3, 3))).assign(1.0)

import numpy as np
import pytest

import fieldwright as fw

SHAPE = (21, 7, 9)


def noise(grid, seed=0, **options):
    field = fw.Field(grid, **options)
    values = np.random.default_rng(seed).normal(size=field.array_shape)
    return field.assign(values), values


@fw.kernel
def star(x, out, f):
    last = x.directions[-1]
    out[x] = value = sum(f[1, x + 2 * mu] - 3 * f[0, x - mu + last] for mu in x.directions)
    return value


@pytest.mark.parametrize("shape", [SHAPE, (37, 6), (19,)])
@pytest.mark.parametrize(("precision", "ghosts"), [("double", 0), ("single", 0), ("double", 3)])
def test_a_stencil_writes_its_box_and_nothing_else(backend, shape, precision, ghosts):
    grid, axes = fw.Grid(shape), range(1, len(shape) + 1)
    f, a = noise(grid, indices=2, batch={"box": 2}, precision=precision, ghosts=ghosts)
    out, expected = noise(grid, 1, batch={"box": 2}, precision=precision)
    total = star(grid.box([1] * len(shape), [n - 2 for n in shape]), out, f)
    full = sum(np.roll(a[..., 1], -2, k) - 3 * np.roll(a[..., 0], (1, -1), (k, -1)) for k in axes)
    inside = (slice(None), *[slice(1, -2)] * len(shape))
    expected[inside] = full[inside]
    tolerance = 1e-12 if precision == "double" else 1e-4
    assert np.allclose(out.to_numpy(), expected, rtol=0, atol=tolerance)
    assert np.allclose(total, full[inside].reshape(2, -1).sum(1), rtol=0, atol=10 * tolerance)


MAPS = {
    "moved": lambda i, shift: i + shift,
    "halved": lambda i, shift: (i + shift) // 2 + 1,
    "doubled": lambda i, shift: 2 * i - shift,
    "reversed": lambda i, shift: 30 - i + shift,
    "fixed": lambda i, shift: shift,
}


def resampled(x, out, source, index, shift):
    i, j, k = x.coordinates
    i, j = index(i, shift), j + shift
    inside = (i >= 0) & (i < 35) & (j >= 0) & (j < 12)
    out[x] = fw.where(inside, source[source.domain.site(i, j, k // 2)], 0.0)


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("name", MAPS)
def test_another_grid_is_read_at_computed_coordinates(backend, name, checked):
    resample = fw.kernel(resampled, checked=checked)
    (source, a), out = noise(fw.Grid((35, 12, 5))), fw.Field(fw.Grid(SHAPE))
    for shift in (-3, 0, 5, 10**6, -(10**6)):
        resample(out.domain, out, source, MAPS[name], shift)
        i, j, k = np.indices(SHAPE)
        i, j = MAPS[name](i, shift) + 0 * i, j + shift
        inside = (i >= 0) & (i < 35) & (j >= 0) & (j < 12)
        assert np.array_equal(out.to_numpy()[inside], a[i[inside], j[inside], k[inside] // 2])


def test_neighbours_beyond_the_edge_do_not_leave_the_field(backend):
    @fw.kernel(checked=False)
    def far(x, out, f):
        ahead = [x + 1000 * mu for mu in x.directions]
        out[x] = f[x + x.directions[0]] + sum(fw.where(x.parity > 1, f[y], 0) for y in ahead)

    f, a = noise(fw.Grid(SHAPE))
    far(f.domain, out := f.like(), f)
    assert np.array_equal(out.to_numpy()[:-1], a[1:])


@pytest.mark.parametrize("axis", range(3))
def test_ghosts_are_mirrored_and_wrapped(backend, axis):
    f, a = noise(fw.Grid(SHAPE), indices=2)
    a = np.moveaxis(a, axis, 0)
    fw.reflect(f, axis, 3, (1, -1))
    a[:3] = a[5:2:-1] * [1, -1]
    assert np.array_equal(np.moveaxis(f.to_numpy(), axis, 0), a)
    fw.wrap(f, axis, 2)
    a[:2], a[-2:] = a[-4:-2], a[2:4]
    assert np.array_equal(np.moveaxis(f.to_numpy(), axis, 0), a)


def test_when_stores_only_where_its_condition_holds(backend):
    @fw.kernel
    def clip(x, f):
        def store():
            f[x] = 1.0

        fw.when(f[x] > 1, store)

    for domain in (fw.Grid(SHAPE), fw.Lattice((8, 8))):
        f, a = noise(domain)
        clip(domain, f)
        assert np.array_equal(f.to_numpy(), np.minimum(a, 1))


def test_misuse_is_refused(uncompiled):
    @fw.kernel
    def shift(x, out, f):
        out[x] = f[x + x.directions[0]]

    grid = fw.Grid(SHAPE)
    f, out = fw.Field(grid), fw.Field(grid)
    with pytest.raises(fw.KernelError, match="race"):
        shift(grid, f, f)
    with pytest.raises(fw.KernelError, match="give coordinates"):
        shift(grid, f, fw.Field(fw.Lattice(SHAPE)))
    with pytest.raises(fw.KernelError, match="give coordinates"):
        shift(fw.Lattice(SHAPE), f.like(), f)
    with pytest.raises(fw.FieldwrightError, match="too thin"):
        fw.reflect(f, 1, 4)
    with pytest.raises(fw.FieldwrightError, match="no other layout"):
        fw.Field(grid, layout="aos")
    with pytest.raises(fw.FieldwrightError, match="no derivatives"):
        fw.Gradient(lambda f: star(grid, out, f), fw.Field(grid, indices=2))()

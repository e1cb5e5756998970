"""Whole arrays go in and out by strided copies. Pieces go site by site, and are their oracle."""

import numpy as np
import pytest
from helpers import noise

import fieldwright as fw
from fieldwright import commands

SU2 = fw.Element((2, 2), structure=["antihermitian", "traceless"])
FIELDS = {
    "complex": lambda lattice, **options: fw.Field(lattice, fw.COMPLEX, **options),
    "single": lambda lattice, **options: fw.Field(lattice, precision="single", **options),
    "links": lambda lattice, **options: fw.Field(lattice.links, fw.Element((3,)), **options),
    "structure": lambda lattice, **options: fw.Field(lattice, SU2, indices=(2, 3), **options),
    "integers": lambda lattice, **options: fw.Field(lattice, fw.INTEGER, indices=3, **options),
    "view": lambda lattice, **options: fw.Field(
        lattice, fw.COMPLEX, batch={"a": 2, "b": 3, "c": 2}, **options
    ).member(b=1),
}
DOMAINS = [
    fw.Lattice((8, 4, 4, 16)),
    fw.Lattice((8, 4, 4, 16)).odd,
    fw.Lattice((6, 10, 6, 6)).even,
    fw.Lattice((13, 7, 31)),
    fw.Lattice((48, 64)),
    fw.Lattice((2053,)),
    fw.Lattice((1,)),
    fw.Grid((19, 10, 12)),
]


def values_for(field, seed=0):
    """Small whole numbers, which each precision stores exactly."""
    values = np.round(1000 * noise(field.array_shape, seed, field.element.kind))
    if field.element == SU2:
        values -= values.conj().swapaxes(-1, -2)
        values[..., 1, 1] = -values[..., 0, 0]
    return values.astype(int) if field.element == fw.INTEGER else values


def by_site(field, values):
    first, ndim = len(field.batch), len(field.domain.shape)
    values = np.moveaxis(values, range(first, first + ndim), range(first + ndim - 1, first - 1, -1))
    return values.reshape(*values.shape[:first], -1, *values.shape[first + ndim :])


def read_in_pieces(field):
    volume = field.lattice.volume
    pieces = [field.read_sites(0, volume // 2), field.read_sites(volume // 2, volume)]
    return np.concatenate(pieces, axis=len(field.batch))


@pytest.mark.parametrize("kind", FIELDS)
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
def test_whole_arrays_agree_with_pieces(backend, domain, kind):
    layouts = ["aosoa", "soa", "aos", "aosoa4", "aosoa64"]
    for layout in layouts[:1] if isinstance(domain, fw.Grid) else layouts:
        field = FIELDS[kind](domain, layout=layout)
        values = values_for(field)
        field.assign(values)
        if domain.parity is not None:
            others = np.indices(domain.shape).sum(axis=0) % 2 != domain.parity
            values[(*[slice(None)] * len(field.batch), others)] = 0
        assert np.array_equal(read_in_pieces(field), by_site(field, values))
        assert np.array_equal(field.to_numpy(), values)
        assert field.to_numpy().flags.c_contiguous
        assert np.array_equal(field.read_sites(0, domain.lattice.volume), by_site(field, values))
        field.write_sites(0, by_site(field, 2 * values))
        assert np.array_equal(field.to_numpy(), 2 * values)
        start, stop = domain.lattice.volume // 3, domain.lattice.volume - 1
        expected, some = by_site(field, 2 * values), field._index_of(start, stop)
        expected[some] = by_site(field, values)[some]
        field.write_sites(start, expected[some])
        assert np.array_equal(by_site(field, field.to_numpy()), expected)


def test_a_view_leaves_the_other_members_alone(backend):
    whole = fw.Field(DOMAINS[0], fw.COMPLEX, batch={"a": 2, "b": 3}).assign(7)
    whole.member(b=1).assign(values := values_for(whole.member(b=1)))
    assert np.array_equal(whole.to_numpy()[:, 1], values)
    assert (whole.to_numpy()[:, ::2] == 7).all()


@pytest.mark.parametrize("kind", ["complex", "single", "links"])
def test_sources_with_any_strides_and_types(backend, kind):
    field = FIELDS[kind](DOMAINS[0])
    values = values_for(field)
    unaligned = np.frombuffer(b"x" + values.tobytes(), values.dtype, offset=1)
    for source in [
        np.asfortranarray(values),
        values[::-1, :, ::-1],
        np.repeat(values, 3, axis=-1)[..., ::3],
        np.broadcast_to(values[:, :1], values.shape),
        values.astype(values.dtype.newbyteorder()),
        unaligned.reshape(values.shape),
        values.real.astype(np.int16),
    ]:
        assert np.array_equal(field.assign(source).to_numpy(), source)


def test_threads_share_a_large_transfer():
    with fw.use("cpu", threads=2):
        field = fw.Field(fw.Lattice((48, 40, 36)), fw.COMPLEX)
    values = values_for(field)
    assert np.array_equal(read_in_pieces(field.assign(values)), by_site(field, values))
    assert np.array_equal(field.to_numpy(), values)


def test_a_device_without_room_for_a_second_copy_takes_pieces(backend, monkeypatch):
    def no_room(*_):
        raise MemoryError

    field = FIELDS["links"](DOMAINS[0])
    monkeypatch.setattr(type(field._array), "write_block", no_room)
    monkeypatch.setattr(fw.Field, "_piece_sites", 300)
    assert np.array_equal(field.assign(values := values_for(field)).to_numpy(), values)


def test_the_benchmarks_count_plain_copies(compiled):
    results = list(commands.bench(["assign", "to_numpy"]))
    assert [result["name"] for result in results] == ["assign", "to_numpy"]
    assert all(result["size"] == "96x64x48" and result["plain_copies"] > 0 for result in results)

"""Sources for quark propagators. Their members along "rhs" are columns, with spin slowest."""

import hashlib
import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.representations import Representation
from fieldwright.lattice.gauge.field import is_open
from fieldwright.lattice.measurements.plane_waves import (
    Origin,
    checked_momentum,
    plane_wave,
    wave_at,
)
from fieldwright.linalg.vectors import Sources, complex_pairs

DILUTIONS = ("spin", "colour", "even_odd")


class Source(Sources):
    """A source that knows its origin."""

    origin: Origin


def new_source(like: Dirac | fw.Field, columns: int, origin: Origin) -> Source:
    source = Source(like.domain, like.element, batch={"rhs": columns}, backend=like.backend)
    source.origin = origin
    return source


def origin_of(source: fw.Field) -> Origin:
    """Where a source is. A field of the user's own counts as a point source at x = 0."""
    if not isinstance(source, fw.Field):
        raise fw.FieldwrightError(f"a source is a field, not a {type(source).__name__}")
    if list(source.batch) != ["rhs"] or source.domain != source.lattice or source.indices:
        raise fw.FieldwrightError(
            f'a source has its columns along the batch axis "rhs", on all sites; this is a {source}'
        )
    return source.origin if isinstance(source, Source) else Origin()


def spins_of(element: fw.Element) -> int:
    """Four, or one for staggered quarks."""
    return element.shape[0] if len(element.shape) == 2 else 1


@fw.kernel
def fill_source(x: fw.Site, out: Any, values: Any) -> None:
    out[x] = values[...]


@fw.kernel
def rotate_colours(x: fw.Site, psi: Any, g: Any, R: Representation) -> None:
    """psi = R(g)^H psi"""
    rotation = R.matrix(g[x]).H
    psi[x] = rotation @ psi[x] if spins_of(psi.element) == 1 else psi[x] @ rotation.T


@fw.kernel
def fill_noise(x: fw.Site, out: Any, random: Any) -> None:
    parts = [fw.where(u < 0.5, -(0.5**0.5), 0.5**0.5) for u in random.uniform(out.element.size)]
    out[x] = fw.Vector(complex_pairs(parts))


@fw.kernel
def dilute(x: fw.Site, out: Any, noise: Any, masks: Any) -> None:
    """Each column keeps the entries that its mask has, for the parity of the site."""
    mask, numbers = masks[x.parity], noise[x]
    entries = [numbers[k % len(numbers)] * kept for k, kept in enumerate(mask)]
    if spins_of(out.element) == 1:
        out[x] = fw.Vector(entries)
    else:
        out[x] = fw.Matrix.build(out.element.shape, lambda i, j: entries[i * len(mask) // 4 + j])


@fw.kernel
def multiply_by_wave(x: fw.Site, out: Any, psi: Any, wave: Any) -> None:
    out[x] = wave_at(x, wave) * psi[x]


def checked_position(lattice: fw.Domain, position: Sequence[int]) -> tuple[int, ...]:
    shape = lattice.shape
    if len(position) != 4 or not all(c in range(n) for c, n in zip(position, shape, strict=True)):
        raise fw.FieldwrightError(f"the source at {list(position)} is not within {list(shape)}")
    time_slice(lattice, position[3])
    return tuple(map(int, position))


def quark_times(lattice: fw.Domain) -> range:
    """The slices on which quarks live. They vanish on an open boundary."""
    return range(1, lattice.shape[3] - 1) if is_open(lattice) else range(lattice.shape[3])


def default_position(lattice: fw.Domain) -> tuple[int, ...]:
    """The origin, or with open boundaries t = T / 4, which leaves the longest way in the bulk."""
    return 0, 0, 0, lattice.shape[3] // 4 if is_open(lattice) else 0


def time_slice(lattice: fw.Domain, time: int | None) -> fw.Domain:
    """One slice, or for None all those on which quarks live."""
    times = quark_times(lattice)
    if time is not None and time not in times:
        reason = "; quarks vanish on open boundaries" if is_open(lattice) else ""
        raise fw.FieldwrightError(
            f"the source's time {time} is not from {times[0]} to {times[-1]}{reason}"
        )
    start, stop = (times.start, times.stop) if time is None else (time, time + 1)
    return lattice.lattice.box((0, 0, 0, start), (*lattice.shape[:3], stop))


def _whole_slice(D: Dirac, time: int) -> Origin:
    return Origin((0, 0, 0, int(time)), D.domain.volume // D.domain.shape[3])


def _unit_vectors(D: Dirac, where: fw.Domain, colour: int | None, origin: Origin) -> fw.Field:
    shape = D.element.shape
    units = np.eye(D.element.size // 2).reshape(-1, *shape)
    if colour is not None:
        if not 0 <= colour < shape[-1]:
            raise fw.FieldwrightError(f"the colour {colour} is not from 0 to {shape[-1] - 1}")
        units = units[colour :: shape[-1]]
    source = new_source(D, len(units), origin)
    values = fw.Buffer((), D.element, batch=source.batch, backend=D.backend).assign(units)
    fill_source(where, source, values)
    return source


def point_source(
    D: Dirac, position: Sequence[int] = (0, 0, 0, 0), colour: int | None = None
) -> fw.Field:
    """Make a source that is 1 on one site, for each spin and colour.

    Args:
        D: The operator that it is for. It serves every other of the same representation too.
        position: The site's x, y, z and t.
        colour: The only colour to make, or None for all.

    Returns:
        A field with a member of the axis "rhs" for each spin and colour, colour fastest.
    """
    position = checked_position(D.domain, position)
    site = D.domain.lattice.box(position, [c + 1 for c in position])
    return _unit_vectors(D, site, colour, Origin(position))


def wall_source(
    D: Dirac, time: int = 0, colour: int | None = None, *, gauge: fw.Field | None = None
) -> fw.Field:
    """Make a source that is 1 on every site of a time slice, for each spin and colour.

    Args:
        D: The operator that it is for.
        time: The slice.
        colour: The only colour to make, or None for all.
        gauge: The transformation g to the gauge in which the source is 1, such as
            `fix_gauge(U, "coulomb").transformation`. The source is then g^H, and D keeps the links
            that are not fixed. Without it, the gauge is that of D's links.

    Returns:
        A field with a member of the axis "rhs" for each spin and colour, colour fastest.
    """
    where, R = time_slice(D.domain, time), D._representation
    source = _unit_vectors(D, where, colour, _whole_slice(D, time))
    if gauge is not None:
        if not isinstance(gauge, fw.Field) or (gauge.domain, gauge.element) != (D.domain, R.group):
            raise fw.FieldwrightError(
                f"`gauge` is a field with an element of {R.group} on each site, such as "
                f'fix_gauge(U, "coulomb").transformation, not {gauge!r}'
            )
        rotate_colours(where, source, gauge, R)
    return source


def random_source(
    D: Dirac, random: fw.Random, time: int | None = 0, dilution: str | Collection[str] = "spin"
) -> fw.Field:
    """Make a source of Z2 x Z2 noise, (+-1 +- i) / sqrt(2) for each site and colour.

    Dilution splits the noise into columns, as in Foley and others, hep-lat/0505023. With the
    defaults it is the stochastic wall of Boyle, Juettner, Kelly and Kenway, arXiv:0804.1501.

    Args:
        D: The operator that it is for.
        random: The stream to draw from.
        time: The slice that gets noise, or None for all.
        dilution: Any of "spin", "colour" and "even_odd". With "spin" all spins get the same noise,
            which mesons need. Staggered quarks have no spin to dilute.

    Returns:
        A field with a member of the axis "rhs" for each diluted spin, colour and parity.
    """
    diluted, where = checked_dilution(dilution), time_slice(D.domain, time)
    spins, colours = spins_of(D.element), D.element.shape[-1]
    by_spin, by_colour, by_parity = (
        np.eye(size) if name in diluted else np.ones((1, size))
        for name, size in zip(DILUTIONS, (spins, colours, 2), strict=True)
    )
    kept = np.einsum("as,bc,dp->abdpsc", by_spin, by_colour, by_parity)
    kept = kept.reshape(-1, 2, spins * colours)
    origin = _whole_slice(D, time or 0)._replace(
        noise=(random.seed, random.stream, random.counter, *sorted(diluted))
    )
    if time is None or len(by_spin) < spins:
        origin = origin._replace(flaw="noise must be on one time slice, and diluted in spin")
    source = new_source(D, len(kept), origin)
    masks = fw.Buffer(2, fw.Element(kept.shape[2:], "real"), batch=source.batch, backend=D.backend)
    numbers = colours if len(by_spin) == spins else spins * colours
    noise = fw.Field(D.domain, fw.Element((numbers,)), backend=D.backend)
    fill_noise(where, noise, random)
    dilute(where, source, noise, masks.assign(kept))
    return source


def checked_dilution(dilution: str | Collection[str], known: Sequence[str] = DILUTIONS) -> set[str]:
    names = {dilution} if isinstance(dilution, str) else set(dilution)
    if unknown := sorted(names - set(known)):
        raise fw.FieldwrightError(f"no dilution {unknown[0]!r}; choose any of {', '.join(known)}")
    return names


def momentum_source(source: fw.Field, momentum: Sequence[int]) -> fw.Field:
    """Give a source momentum, by multiplying it by exp(i p (x - x0)), where x0 is its position.

    Args:
        source: Any source. It is left unchanged.
        momentum: The three integers n in p = 2 pi n / L.

    Returns:
        A new source. A meson of its quark, and of an antiquark from `source`, has the momentum p.
    """
    origin, momentum = origin_of(source), checked_momentum(momentum)
    total = tuple(map(operator.add, origin.momentum, momentum))
    moving = new_source(source, source.batch["rhs"], origin._replace(momentum=total))
    multiply_by_wave(source.domain, moving, source, plane_wave(source, origin.position, momentum))
    return moving


def source_position(
    lattice: fw.Lattice, number: int, seed: int, stream: str = ""
) -> tuple[int, ...]:
    """Choose where to put one of several sources on a configuration.

    The first is at a random site. The others are at random places in space, and at the times that
    are furthest from the earlier ones: T/2 later, then T/4, 3T/4 and so on. With open boundaries
    they keep to the middle half of the lattice.

    Args:
        lattice: The lattice.
        number: Which source it is, from 0. Its place does not depend on how many there are.
        seed: The seed of the random numbers.
        stream: A name for the configuration, so that each gets other places.

    Returns:
        The site's x, y, z and t.
    """
    if operator.index(number) < 0:
        raise fw.FieldwrightError(f"sources are numbered from 0, not {number}")

    def draw(name: str, count: int) -> int:
        digest = hashlib.sha256(f"{seed} {stream} source {name}".encode()).digest()
        return int.from_bytes(digest[:8], "little") % count

    *space, extent = lattice.shape
    margin = extent // 4 if is_open(lattice) else 0
    span = extent - 2 * margin
    # Van der Corput's sequence mirrors the bits of its counter. Repeated times are left out.
    bits = (span - 1).bit_length()
    mirrored = (int(f"{k:0{bits}b}"[::-1], 2) for k in range(2**bits))
    delays = list(dict.fromkeys(k * span >> bits for k in mirrored))
    time = margin + (draw("time", span) + delays[number % span]) % span
    return *(draw(f"{number} {axis}", size) for axis, size in enumerate(space)), time

"""Gauge observables. The loops are 1 on unit links."""

import math
from typing import Any

import fieldwright as fw
from fieldwright.lattice.gauge.field import GaugeField, require_periodic
from fieldwright.lattice.gauge.paths import field_strength, loop_trace


def _planes(x: fw.Site, k: fw.Direction) -> tuple[Any, Any]:
    """(i, j) and (k, t), for i, j, k a cyclic order of x, y, z."""
    space, t = x.directions[3].others, x.directions[3]
    i, j = (space.at_run_time(fw.pick(k.index, order)) for order in ((1, 2, 0), (2, 0, 1)))
    return (i, j), (k, t)


@fw.kernel
def plaquette_sum(x: fw.Site, U: Any) -> Any:
    return fw.sum_over(
        x.directions[3].others, lambda k: [loop_trace(U, x, *plane) for plane in _planes(x, k)]
    )


@fw.kernel
def rectangle_sum(x: fw.Site, mu: fw.Direction, U: Any) -> fw.Scalar:
    return fw.sum_over(mu.others, lambda nu: loop_trace(U, x, 2 * mu, nu))


@fw.kernel
def link_trace_sum(x: fw.Site, mu: fw.Direction, U: Any) -> fw.Scalar:
    return U[mu, x].trace().real


@fw.kernel
def polyakov_step(x: fw.Site, longer: Any, U: Any, line: Any, first: int) -> Any:
    t = x.directions[3]
    longer[x] = product = fw.where(first > 0, U[t, x], U[t, x] @ line[x + t])
    return product.trace()


@fw.kernel
def clover_sums(x: fw.Site, U: Any, traceless: bool) -> Any:
    def terms(k: fw.Direction) -> tuple[fw.Scalar, fw.Scalar]:
        B, E = (field_strength(U, x, *plane) for plane in _planes(x, k))
        if traceless:
            B, E = B.traceless(), E.traceless()
        return fw.norm2(B) + fw.norm2(E), B.inner(E).real

    return fw.sum_over(x.directions[3].others, terms)


def _plaquettes(U: GaugeField) -> tuple[float, float]:
    require_periodic(U)
    spatial, temporal = plaquette_sum(U.lattice, U)
    return spatial / (3 * U.lattice.volume), temporal / (3 * U.lattice.volume)


def plaquette(U: GaugeField) -> float:
    """The mean plaquette: Re tr / N, averaged over the sites and the six planes.

    Args:
        U: The links.
    """
    return sum(_plaquettes(U)) / 2


def header_plaquette(U: GaugeField) -> float:
    """The plaquette as files state it: the mean of all 6 V, whatever the boundaries."""
    return float(sum(plaquette_sum(U.lattice, U)) / (6 * U.lattice.volume))


def header_link_trace(U: GaugeField) -> float:
    """The link trace as files state it: the mean over all 4 V links."""
    return float(link_trace_sum(U.domain, U) / (4 * U.group.n * U.lattice.volume))


def rectangle(U: GaugeField) -> float:
    """The mean 2x1 loop: Re tr / N, averaged over the sites and the twelve orientations.

    Args:
        U: The links.
    """
    require_periodic(U)
    return float(rectangle_sum(U.domain, U) / (12 * U.lattice.volume))


def link_trace(U: GaugeField) -> float:
    """The mean of Re tr / N over the links.

    Args:
        U: The links.
    """
    require_periodic(U)
    return header_link_trace(U)


def polyakov_loop(U: GaugeField) -> complex:
    """The Polyakov loop: tr / N of the line around the time direction, averaged over space.

    Args:
        U: The links.
    """
    require_periodic(U)
    *space, extent = U.lattice.shape
    lines = [U.like(domain=U.lattice) for _ in range(2)]
    for t in reversed(range(extent)):  # Slice by slice, since they may be on different ranks.
        sites = U.lattice.box((0, 0, 0, t), (*space, t + 1))
        total = polyakov_step(sites, lines[t % 2], U, lines[1 - t % 2], int(t == extent - 1))
    return complex(total / (U.group.n * sites.volume))


def energy_and_charge(U: GaugeField, traceless: bool = False) -> tuple[float, float]:
    """The clover energy density E and topological charge Q.

    Args:
        U: The links.
        traceless: Whether to remove the trace of the field strength, as openQCD does and Grid
            does not.

    Returns:
        E and Q, as docs/lattice.md defines them.
    """
    require_periodic(U)
    energy, charge = clover_sums(U.lattice, U, traceless)
    return energy / U.lattice.volume, charge / (4 * math.pi**2)


def measure(U: GaugeField) -> dict[str, Any]:
    """Measure all the gauge observables of one configuration.

    Args:
        U: The links.

    Returns:
        The group, the shape, and the observables under the keys that docs/lattice.md lists.
    """
    spatial, temporal = _plaquettes(U)
    polyakov, (energy, charge) = polyakov_loop(U), energy_and_charge(U)
    return {
        "group": U.group.name,
        "shape": list(U.lattice.shape),
        "plaquette": (spatial + temporal) / 2,
        "plaquette_spatial": spatial,
        "plaquette_temporal": temporal,
        "link_trace": link_trace(U),
        "rectangle": rectangle(U),
        "polyakov_re": polyakov.real,
        "polyakov_im": polyakov.imag,
        "energy_density": energy,
        "topological_charge": charge,
    }

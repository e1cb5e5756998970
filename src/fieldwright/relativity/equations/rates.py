"""Vacuum BSSN and Z4c with the moving-puncture gauge, for d0 = d_t - beta^j d_j.

BSSN is due to Shibata and Nakamura, Phys. Rev. D 52, 5428 (1995), and Baumgarte and Shapiro,
Phys. Rev. D 59, 024007 (1998). The variable chi is that of Campanelli et al., Phys. Rev. Lett. 96,
111101 (2006). Z4c is that of Hilditch et al., Phys. Rev. D 88, 084057 (2013), with kappa_2 = 0.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import fieldwright as fw
from fieldwright.relativity.equations.curvature import SliceGeometry
from fieldwright.relativity.equations.tensors import symmetric, tensor
from fieldwright.relativity.equations.variables import Values, Variable, Variables, by_slot


class Coefficients(NamedTuple):
    """The free numbers of the equations. The defaults give 1 + log slicing and the Gamma driver."""

    #: d0 alpha = -(one_plus_log + harmonic alpha) alpha K
    one_plus_log: fw.Scalar = 2.0
    harmonic: fw.Scalar = 0.0
    #: d0 beta = driver B, and d0 B = d0 Gamma - eta B
    driver: fw.Scalar = 0.75
    eta: fw.Scalar = 2.0
    #: How fast Z4c damps its constraints.
    kappa: fw.Scalar = 0.02
    #: The strength sigma of Kreiss-Oliger dissipation.
    dissipation: fw.Scalar = 0.15


def rates(u: Variables, c: Coefficients) -> Iterator[Values]:
    """Yield d0 of all variables but the gauge.

    They come a few at a time, so that a kernel can store them and free their registers.
    """
    geometry = SliceGeometry(u)
    gUU, Ricci = geometry.gUU, geometry.ricci
    chi, alpha, K, Theta = u.chi(), u.alpha(), geometry.K, u.Theta()
    g, A, beta = u.g, u.A, u.beta

    DDalpha = geometry.physical_hessian(u.alpha)
    laplacian = geometry.physical_trace(DDalpha)
    source = symmetric("ij", chi * (alpha * Ricci["ij"] - DDalpha["ij"]))
    AUL, A_squared = geometry.AUL, geometry.A_squared
    d0_K = alpha * (A_squared + K**2 * (1 / 3)) - laplacian
    if u.is_z4c:
        trace = gUU["ij"] * source["ij"]
        d0_K += alpha * c.kappa * Theta
        yield by_slot(Theta=alpha * (geometry.hamiltonian / 2 - 2 * c.kappa * Theta))
    else:  # The Hamiltonian constraint stands in for the Ricci scalar.
        trace = alpha * (A_squared - 2 / 3 * K**2) - laplacian
    source = symmetric(
        "ij",
        source["ij"]
        - trace * (1 / 3) * g["ij"]
        + alpha * (K * A["ij"] - 2 * (A["ik"] * AUL["kj"])),
    )

    AUU = symmetric("ij", AUL["ik"] * gUU["kj"])
    steepness = tensor("j", u.alpha[",j"] + 1.5 * alpha * geometry.per_chi * u.chi[",j"])
    from_curvature = tensor(
        "i", 2 * (alpha * (geometry.GammaULL["ijk"] * AUU["jk"]) - AUU["ij"] * steepness["j"])
    )
    gradient = 1 / 3 * beta["k,kj"] - 2 / 3 * alpha * (2 * u.K[",j"] + u.Theta[",j"])
    divergence = beta["k,k"]
    d0_Gamma = (
        from_curvature["i"]
        + gUU["jk"] * beta["i,jk"]
        + gUU["ij"] * gradient
        - geometry.GammaU["j"] * beta["i,j"]
        + 2 / 3 * divergence * geometry.GammaU["i"]
    )
    if u.is_z4c:
        d0_Gamma -= 2 * alpha * c.kappa * (u.Gamma["i"] - geometry.GammaU["i"])
    yield by_slot(chi=2 / 3 * chi * (alpha * K - divergence), K=d0_K, Gamma=tensor("i", d0_Gamma))

    def dragged(T: fw.Scalar) -> fw.Scalar:
        """Return the Lie derivative along the shift, less advection, for a weight of -2/3."""
        return T["ik"] * beta["k,j"] + T["jk"] * beta["k,i"] - 2 / 3 * divergence * T["ij"]

    yield by_slot(g=symmetric("ij", dragged(g) - 2 * alpha * A["ij"]))
    yield by_slot(A=symmetric("ij", dragged(A) + source["ij"]))


def gauge_rates(u: Variables, d0: Callable[[int], fw.Scalar], c: Coefficients) -> Values:
    """Return d0 of alpha, beta and B, given that of the other slots. This takes no derivative."""
    alpha, d0_Gamma = u.alpha(), Variable("Gamma", d0)
    return by_slot(
        alpha=-(c.one_plus_log + c.harmonic * alpha) * alpha * u.K(),
        beta=tensor("i", c.driver * u.B["i"]),
        B=tensor("i", d0_Gamma["i"] - c.eta * u.B["i"]),
    )


def all_rates(u: Variables, c: Coefficients) -> Values:
    """Return d0 of every slot."""
    d0 = {slot: rate for some in rates(u, c) for slot, rate in some.items()}
    return d0 | gauge_rates(u, d0.__getitem__, c)

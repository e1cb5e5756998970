"""Baryons of SU(3), and chimera baryons of Sp(2N).

An operator is O = T_abc (q1_a^T G q2_b) q3_c, with a singlet T of colours and a diquark's spin
matrix G. A kernel contracts the sink's operator and the source's colours, and leaves the source's
three spins open. All of Wick's contractions are then permutations of those, done on the host.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.lattice.fermions.gamma import CHARGE_CONJUGATION, GAMMA, GAMMA5
from fieldwright.lattice.fermions.representations import Representation
from fieldwright.lattice.gauge.groups import symplectic_form
from fieldwright.lattice.measurements.mesons import one_gamma
from fieldwright.lattice.measurements.plane_waves import add_to_slice, sum_by_slice
from fieldwright.lattice.measurements.propagators import Propagator, hadron_origin, shared_origin
from fieldwright.lattice.measurements.sources import spins_of

_GAMMA = np.array([np.asarray(gamma) for gamma in GAMMA])
_SCALAR_DIQUARK = np.asarray(CHARGE_CONJUGATION @ GAMMA5)
_VECTOR_DIQUARKS = [np.asarray(CHARGE_CONJUGATION @ gamma) for gamma in GAMMA[:3]]
#: The projectors P_ij onto the spin of an operator with a vector diquark.
_SPIN_HALF = _GAMMA[:3, None] @ _GAMMA[:3] / 3
_SPIN_THREE_HALVES = np.multiply.outer(np.eye(3), np.eye(4)) - _SPIN_HALF


class Baryon(NamedTuple):
    #: For each order of the flavours q1, q2 and q3, its coefficient.
    flavours: Mapping[str, float]
    #: The projector for a vector diquark, or None for a scalar one.
    spin: np.ndarray | None = None


_ROOT3, _ROOT6 = math.sqrt(3), math.sqrt(6)
#: With three equal masses, the members of the octet are equal, and so are those of the decuplet.
BARYONS = {
    "nucleon": Baryon({"udu": 1}),
    "lambda": Baryon({"uds": 2 / _ROOT6, "usd": 1 / _ROOT6, "dsu": -1 / _ROOT6}),
    "sigma": Baryon({"usu": 1}),
    "xi": Baryon({"sus": 1}),
    "delta": Baryon({"uuu": 1}, _SPIN_THREE_HALVES),
    "sigma_star": Baryon({"usu": 2 / _ROOT3, "uus": 1 / _ROOT3}, _SPIN_THREE_HALVES),
    "xi_star": Baryon({"sus": 2 / _ROOT3, "ssu": 1 / _ROOT3}, _SPIN_THREE_HALVES),
    "omega": Baryon({"sss": 1}, _SPIN_THREE_HALVES),
}
#: The quarks u and d are fundamental, and a is antisymmetric.
CHIMERAS = {
    "lambda": Baryon({"uda": 1}),
    "sigma": Baryon({"uda": 1}, _SPIN_HALF),
    "sigma_star": Baryon({"uda": 1}, _SPIN_THREE_HALVES),
}

#: For each colour c, the a, b and T_abc of the entries that are not zero.
Singlet = tuple[tuple[tuple[int, int, complex], ...], ...]


@cache
def colour_singlet(third: Representation) -> Singlet:
    """epsilon_abc, or (J e_c J^T)_ab for a third quark in the antisymmetric representation."""
    if third.name == "fundamental":
        T = np.cross(np.eye(3)[:, None], np.eye(3))
    else:
        J = symplectic_form(third.group)
        T = np.array([np.asarray(J @ e @ J.T) for e in third.basis])
    return tuple(
        tuple((a, b, complex(M[a, b])) for a, b in np.argwhere(abs(M) > 1e-12).tolist()) for M in T
    )


@fw.kernel(static="singlet", checked=False)
def baryon_contraction(
    x: fw.Site, sums: Any, quarks: Any, G: Any, singlet: Singlet, pairs: Any, weights: Any
) -> None:
    """A matrix in the third quark's two spins, for the source spins of the other two.

    `pairs` and `weights` list the conjugate of the singlet again, for loops over the source.
    """
    S1, S2, S3 = quarks

    def column(S: Any, spin: fw.Scalar, colour: fw.Scalar) -> Any:
        return S[spin * S.element.shape[1] + colour, x]

    def diquark(c: fw.Scalar, k: fw.Scalar) -> Any:
        q1 = column(S1, x.member("first"), pairs[c, k, 0])
        q2 = G[...] @ column(S2, x.member("second"), pairs[c, k, 1])
        return weights[c, k] * fw.Vector(
            sum(T * q1[spin, a] * q2[spin, b] for a, b, T in entries for spin in range(4))
            for entries in singlet
        )

    def with_third_quark(c: fw.Scalar) -> fw.Matrix:
        pair = fw.sum_over(pairs.indices[1], lambda k: diquark(c, k))
        return fw.Matrix(column(S3, spin, c) @ pair for spin in range(4)).T

    add_to_slice(x, sums, fw.sum_over(len(singlet), with_third_quark))


class ThreeQuarks:
    """Wick's contractions of three quarks. Its subclasses choose the colours and the operators."""

    def __init__(
        self,
        quarks: Mapping[str, Propagator],
        third: Representation,
        operators: Mapping[str, Baryon],
        momentum: Sequence[int] | None,
    ) -> None:
        for S in quarks.values():
            element, (columns,) = S.field.element, S.field.indices
            if S._origin.noise or spins_of(element) == 1 or columns != element.size // 2:
                raise fw.FieldwrightError(
                    "baryons need point or wall sources with all spins and colours, and quarks "
                    "that are not staggered"
                )
        self._quarks, self._momentum, self._singlet = quarks, momentum, colour_singlet(third)
        self._operators = {
            name: operator
            for name, operator in operators.items()
            if set("".join(operator.flavours)) <= set(quarks)
        }
        self._sinks: dict[Any, np.ndarray] = {}
        table = np.zeros((len(self._singlet), max(map(len, self._singlet)), 3), complex)
        for row, entries in zip(table, self._singlet, strict=True):
            row[: len(entries)] = entries
        pairs, weights = table[..., :2].real.astype(int), table[..., 2].conj()
        backend = quarks["u"].field.backend
        self._pairs = fw.Buffer(pairs.shape, fw.INTEGER, backend=backend).assign(pairs)
        self._weights = fw.Buffer(weights.shape, fw.COMPLEX, backend=backend).assign(weights)

    @property
    def names(self) -> list[str]:
        """The baryons that these quarks can make."""
        return list(self._operators)

    def correlator(self, name: str, parity: int = 1) -> np.ndarray:
        """Give C(t) = tr[(1 + parity gamma_t) / 2 <O(t) O-bar(0)>], projected onto its spin.

        Args:
            name: One of `names`.
            parity: 1 or -1, that of the states that go forwards in time.

        Returns:
            A complex number for each time since the source. It is summed over the sink's slice
            and the baryon's polarisations, for one site of the source.
        """
        if name not in self._operators:
            raise fw.FieldwrightError(
                f"these quarks make no baryon {name!r}; choose {', '.join(self.names)}"
            )
        if parity not in (1, -1):
            raise fw.FieldwrightError(f"a parity is 1 or -1, not {parity!r}")
        flavours, spin = self._operators[name]
        C: Any
        if spin is None:
            C = self.spin_matrix(flavours, _SCALAR_DIQUARK)
        else:
            C = sum(
                spin[i, j] @ self.spin_matrix(flavours, _VECTOR_DIQUARKS[j], _VECTOR_DIQUARKS[i])
                for i, j in itertools.product(range(3), repeat=2)
            )
        return np.asarray(np.einsum("ab,tba->t", (np.eye(4) + parity * _GAMMA[3]) / 2, C))

    def spin_matrix(
        self, flavours: str | Mapping[str, float], sink: ArrayLike, source: ArrayLike | None = None
    ) -> np.ndarray:
        """Give <O(t) O-bar(0)> with its spins open, for any operator O = (q1^T G q2) q3.

        Args:
            flavours: The letters of q1, q2 and q3, such as "udu", or a coefficient for each of
                several orders.
            sink: The diquark's 4 x 4 matrix G, such as `CHARGE_CONJUGATION @ GAMMA5`.
            source: That in the source's operator, if it is another.

        Returns:
            A 4 x 4 matrix for each time since the source.
        """
        terms = {flavours: 1.0} if isinstance(flavours, str) else flavours
        G, at_source = (one_gamma(g) for g in (sink, sink if source is None else source))
        G_bar = _GAMMA[3] @ at_source.conj() @ _GAMMA[3].T
        total: Any = 0
        for (here, weight), (there, other) in itertools.product(terms.items(), repeat=2):
            sums = self._at_sink(here, G)
            # The sign of each exchange of two quarks cancels that of their colours.
            for order in itertools.permutations(range(3)):
                if all(here[k] == there[place] for k, place in enumerate(order)):
                    first, second, third = ("abd"[place] for place in order)
                    wick = np.einsum(f"t{first}{second}c{third},ab->tcd", sums, G_bar)
                    total += weight * np.conj(other) * wick
        return np.asarray(total)

    def _at_sink(self, flavours: str, G: np.ndarray) -> np.ndarray:
        """The sums of `baryon_contraction`. Flavours that share a propagator share them too."""
        lines = [self._quarks[letter] for letter in flavours if letter in self._quarks]
        colours = [S.field.element.shape[1] for S in lines]
        n = self._quarks["u"].field.element.shape[1]
        if len(flavours) != 3 or colours != [n, n, len(self._singlet)]:
            raise fw.FieldwrightError(
                f"{flavours!r} is no singlet of three of the flavours {', '.join(self._quarks)}"
            )
        key = *lines, G.tobytes()
        if key not in self._sinks:
            origin, fields = hadron_origin(lines, (), self._momentum), [S.field for S in lines]
            spins = fw.Element((4, 4))
            diquark = fw.Buffer((), spins, backend=fields[0].backend).assign(G)
            arguments = fields, diquark, self._singlet, self._pairs, self._weights
            self._sinks[key] = sum_by_slice(
                baryon_contraction,
                arguments,
                fields[0],
                origin,
                spins,
                batch={"first": 4, "second": 4},
            )
        return self._sinks[key]


def has_baryons(R: Representation) -> bool:
    return (R.group.name, R.name) == ("SU(3)", "fundamental")


class Baryons(ThreeQuarks):
    """The octet and the decuplet of SU(3), from quarks of the flavours u, d and s.

    The octet has the diquark C gamma_5. The decuplet has C gamma_k, and is projected onto spin 3/2.
    Each contraction is made when it is first needed, and is then kept.

    Args:
        light: The propagator of the u quark, from a point or a wall.
        strange: That of the s quark, if there is one.
        momentum: As in `Mesons`. Spin and parity are exact only at rest.
        down: That of the d quark, if it is not the u quark's, as with a twisted mass.

    Example:
        nucleon = Baryons(S).correlator("nucleon").real
    """

    def __init__(
        self,
        light: Propagator,
        strange: Propagator | None = None,
        momentum: Sequence[int] | None = None,
        *,
        down: Propagator | None = None,
    ) -> None:
        quarks = {"u": light, "d": down or light} | ({"s": strange} if strange else {})
        shared_origin(list(quarks.values()))
        if not all(has_baryons(S._representation) for S in quarks.values()):
            raise fw.FieldwrightError("the octet and the decuplet need fundamental quarks of SU(3)")
        super().__init__(quarks, light._representation, BARYONS, momentum)


class ChimeraBaryons(ThreeQuarks):
    """The baryons of two fundamental quarks, u and d, and an antisymmetric one, a, in Sp(2N).

    They are those of Bennett and others, arXiv:2311.14663. The diquark is C gamma_5 in "lambda",
    and C gamma_k in "sigma" and "sigma_star", which are projected onto spin 1/2 and 3/2.

    Args:
        fundamental: The propagator of the u quark, from a point or a wall.
        antisymmetric: That of the antisymmetric quark, from the same place.
        momentum: As in `Mesons`. Spin and parity are exact only at rest.
        down: That of the d quark, if it is not the u quark's.
    """

    def __init__(
        self,
        fundamental: Propagator,
        antisymmetric: Propagator,
        momentum: Sequence[int] | None = None,
        *,
        down: Propagator | None = None,
    ) -> None:
        quarks = {"u": fundamental, "d": down or fundamental, "a": antisymmetric}
        shared_origin(list(quarks.values()))
        group = fundamental._representation.group
        found = [(S._representation.group, S._representation.name) for S in quarks.values()]
        wanted = [(group, name) for name in ("fundamental", "fundamental", "antisymmetric")]
        if found != wanted or group.family != "Sp":
            raise fw.FieldwrightError(
                "chimera baryons need a fundamental and an antisymmetric quark of Sp(2N)"
            )
        super().__init__(quarks, antisymmetric._representation, CHIMERAS, momentum)

"""Meson correlators, with any Dirac matrices at the source and at the sink."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.gamma import GAMMA, GAMMA5
from fieldwright.lattice.measurements.plane_waves import add_to_slice, sum_by_slice
from fieldwright.lattice.measurements.propagators import (
    Propagator,
    columns_at_once,
    default_solver,
    hadron_origin,
)
from fieldwright.lattice.measurements.sources import (
    point_source,
    random_source,
    spins_of,
    wall_source,
)

#: The name of a channel, or a 4 x 4 matrix.
Gamma = str | ArrayLike

_X, _Y, _Z, _T = GAMMA
#: The matrices Gamma of the operators q-bar Gamma q. A channel is the mean over its list.
CHANNELS = {
    "pseudoscalar": [GAMMA5],
    "scalar": [fw.Matrix.identity(4)],
    "vector": [_X, _Y, _Z],
    "axial": [g @ GAMMA5 for g in (_X, _Y, _Z)],
    "axial_time": [_T @ GAMMA5],
    "tensor": [_Y @ _Z, _Z @ _X, _X @ _Y],
    "tensor_time": [g @ _T for g in (_X, _Y, _Z)],
}
_COMPONENTS = {
    f"{name}_{axis}": [matrix]
    for name, matrices in CHANNELS.items()
    if len(matrices) == 3
    for axis, matrix in zip("xyz", matrices, strict=True)
}
#: Local staggered mesons: the axes whose coordinates give the sign.
STAGGERED_CHANNELS: dict[str, list[tuple[int, ...]]] = {
    "pseudoscalar": [()],
    "scalar": [(0, 1, 2)],
    "vector": [(0,), (1,), (2,)],
    "axial": [(1, 2), (2, 0), (0, 1)],
}
#: The two states in each of them: the plain one, and that of the other parity, which has (-1)^t.
STAGGERED_STATES = {
    "pseudoscalar": ("pseudoscalar", None),
    "scalar": ("axial_time", "scalar"),
    "vector": ("vector", "tensor"),
    "axial": ("tensor_time", "axial"),
}


def gamma_matrices(gamma: Gamma) -> np.ndarray:
    """A list of the matrices that a name stands for, or of the one that is given."""
    if isinstance(gamma, str):
        matrices = CHANNELS.get(gamma) or _COMPONENTS.get(gamma)
        if matrices is None:
            raise fw.FieldwrightError(
                f"no channel {gamma!r}; choose {', '.join(CHANNELS)}, or a part such as vector_x"
            )
        return np.array([np.asarray(matrix) for matrix in matrices], complex)
    matrix = np.asarray(gamma)
    if matrix.shape != (4, 4):
        raise fw.FieldwrightError(f"a Gamma is a channel's name or a 4 x 4 matrix, not {gamma!r}")
    return matrix.astype(complex)[None]


def one_gamma(gamma: Gamma) -> np.ndarray:
    matrices = gamma_matrices(gamma)
    if len(matrices) > 1:
        raise fw.FieldwrightError(f"{gamma!r} has three components; name one, as in vector_x")
    return np.asarray(matrices[0])


def gamma_pairs(sink: Gamma, source: Gamma | None) -> tuple[np.ndarray, np.ndarray]:
    """The sink's matrices, and those of the source's adjoint operator: gamma_t Gamma^H gamma_t."""
    at_sink, at_source = gamma_matrices(sink), gamma_matrices(sink if source is None else source)
    if len(at_sink) != len(at_source):
        raise fw.FieldwrightError(
            "a channel of three components goes only with another; name one, as in vector_x"
        )
    gamma_t = np.asarray(_T)
    return at_sink, gamma_t @ at_source.conj().swapaxes(1, 2) @ gamma_t


def check_channels(channels: Iterable[str], staggered: bool, source: str) -> None:
    known = list(STAGGERED_CHANNELS if staggered else CHANNELS)
    if staggered and source != "point":
        known = ["pseudoscalar"]
    for channel in channels:
        if channel not in known:
            raise fw.FieldwrightError(
                f"no channel {channel!r} for these quarks and source; choose {', '.join(known)}"
            )


@fw.kernel
def meson_contraction(x: fw.Site, sums: Any, S1: Any, S2: Any) -> None:
    """S1_ab S2_cd^* as a matrix in the sink's spins a and c, summed over all colours."""
    b, d, colours = x.member("b"), x.member("d"), S1.indices[0] // 4

    def term(j: fw.Scalar) -> fw.Matrix:
        quark, antiquark = S1[b * colours + j, x], S2[d * colours + j, x]
        return fw.Matrix.build((4, 4), lambda a, c: antiquark.row(c).inner(quark.row(a)))

    add_to_slice(x, sums, fw.sum_over(colours, term))


@fw.kernel
def staggered_contraction(x: fw.Site, sums: Any, S1: Any, S2: Any, position: Any) -> None:
    """S1 S2^*, with a sum for each corner of the cube of 2 x 2 x 2 sites."""
    corner = [(x.coordinates[axis] - position[axis]) & 1 for axis in range(3)]
    add_to_slice(x, sums, fw.sum_over(S1.indices[0], lambda k: S2[k, x].inner(S1[k, x])), *corner)


class Mesons:
    """All connected meson correlators of a quark and an antiquark, at one momentum.

    One pass over the propagators leaves their spins open, so a further channel costs nothing. The
    antiquark's line is gamma_5 S^H gamma_5. With a twisted mass that is the flavour of the opposite
    twist, so `Mesons(S)` are the charged mesons, in the twisted basis.

    Args:
        quark: The quark's propagator.
        antiquark: That of the other flavour, from the same source. The default is the quark's.
        momentum: The three integers n of the sink's momentum p = 2 pi n / L. The default is the
            source's, and a wall or random source allows no other.

    Example:
        kaon = Mesons(light, strange).correlator("pseudoscalar").real
    """

    def __init__(
        self,
        quark: Propagator,
        antiquark: Propagator | None = None,
        momentum: Sequence[int] | None = None,
    ) -> None:
        antiquark = antiquark or quark
        origin = hadron_origin([quark], [antiquark], momentum)
        S1, S2 = quark.field, antiquark.field
        if (S1.element, S1.indices, quark._representation) != (
            S2.element,
            S2.indices,
            antiquark._representation,
        ):
            raise fw.FieldwrightError(
                "the two quarks of a meson need the same representation, spins and columns"
            )
        self._is_staggered, self._is_from_point = spins_of(S1.element) == 1, origin.sites == 1
        if self._is_staggered:
            arguments = S1, S2, origin.position
            self._sums = sum_by_slice(
                staggered_contraction, arguments, S1, origin, indices=(2, 2, 2)
            )
        else:
            spins, batch = fw.Element((4, 4)), {"b": 4, "d": 4}
            self._sums = sum_by_slice(meson_contraction, (S1, S2), S1, origin, spins, batch=batch)

    def correlator(self, sink: Gamma = "pseudoscalar", source: Gamma | None = None) -> np.ndarray:
        """Give C(t) = <O_sink(t) O_source(0)^H>, for the operators O = q2-bar Gamma q1.

        Args:
            sink: The sink's Gamma: a 4 x 4 matrix, or a name from the table in docs/hadrons.md.
                Staggered quarks take only a name.
            source: The source's Gamma, if it is another.

        Returns:
            A complex number for each time since the source. It is summed over the sink's slice,
            for one site of the source.
        """
        if self._is_staggered:
            return self._staggered(sink, source)
        at_sink, at_source = gamma_pairs(sink, source)
        gamma5 = np.asarray(GAMMA5)
        # -tr[Gamma S1 Gamma-bar gamma_5 S2^H gamma_5]
        traces = np.einsum("kca,tbdac,kbd->tk", gamma5 @ at_sink, self._sums, at_source @ gamma5)
        return np.asarray(-traces.mean(axis=1))

    def _staggered(self, sink: Gamma, source: Gamma | None) -> np.ndarray:
        if (
            not isinstance(sink, str)
            or not isinstance(source, str | None)
            or source not in (None, sink)
        ):
            raise fw.FieldwrightError("a staggered meson takes one channel's name for both ends")
        check_channels([sink], True, "point" if self._is_from_point else "wall")
        corners = np.indices((2, 2, 2))
        signs = [(-1) ** corners[list(axes)].sum(axis=0) for axes in STAGGERED_CHANNELS[sink]]
        return np.tensordot(self._sums, np.mean(signs, axis=0), 3)


class Correlators(NamedTuple):
    """Meson correlators on one configuration.

    Attributes:
        channels: C(t) for each channel, with t counted from the source.
        iterations: The solver's iterations, summed over all right-hand sides.
        true_residual: The largest true residual among them.
    """

    channels: dict[str, np.ndarray]
    iterations: int
    true_residual: float


class _PlainPropagator(Propagator):
    """A propagator that keeps the boundary's phases, which cancel in a meson of one flavour.

    A wall source is then 1 on every site, even with a twist.
    """

    def _phases_to_take_out(self, D: Dirac) -> list[complex]:
        return [1, 1, 1, 1]


def _sources(
    D: Dirac, kind: str, position: Sequence[int], random: fw.Random | None, samples: int
) -> Iterator[fw.Field]:
    """The sources to solve in turn. If memory is short, they go one colour at a time."""
    if len(position) != 4:
        raise fw.FieldwrightError(f"a position is x, y, z and t, not {list(position)}")
    if kind in ("point", "wall") and (random is not None or samples != 1):
        raise fw.FieldwrightError(f'`random` and `samples` are for source="random", not "{kind}"')
    columns = D.element.size // 2
    colours = [None] if columns_at_once(D, columns) == columns else range(D.element.shape[-1])
    if kind == "point":
        return (point_source(D, position, colour) for colour in colours)
    if kind == "wall":
        return (wall_source(D, position[3], colour) for colour in colours)
    if kind == "random" and random and samples >= 1:
        return (random_source(D, random, position[3]) for _ in range(samples))
    raise fw.FieldwrightError("a source is point, wall, or random with a stream and some samples")


def meson_correlators(
    D: Dirac,
    solver: Any = None,
    channels: str | Sequence[str] = ("pseudoscalar",),
    *,
    source: str = "point",
    position: Sequence[int] = (0, 0, 0, 0),
    random: fw.Random | None = None,
    samples: int = 1,
) -> Correlators:
    """Measure the connected correlators of two quarks of one mass, at zero momentum.

    Args:
        D: The Dirac operator, with one mass.
        solver: A `Solver`, or `BySlices`. The default is that of `Propagator`.
        channels: One or more names from the table in docs/hadrons.md, such as "vector".
        source: "point", "wall" or "random".
        position: Where the source is. Only a point source uses the spatial part.
        random: The stream for a random source.
        samples: How many random sources are averaged.

    Returns:
        C(t) for each channel, summed over the sink's time slice. A wall or random source is not
        divided by its number of sites, as it is in `Mesons`.

    Example:
        pion = meson_correlators(D).channels["pseudoscalar"]
    """
    names = [channels] if isinstance(channels, str) else channels
    check_channels(names, spins_of(D.element) == 1, source)
    solver = solver or default_solver(
        samples * (spins_of(D.element) if random else D.element.size // 2)
    )
    sums = {name: np.zeros(D.domain.shape[3]) for name in names}
    iterations, residual = 0, 0.0
    for quarks in _sources(D, source, position, random, samples):
        S = _PlainPropagator(D, quarks, solver)
        iterations, residual = iterations + S.iterations, max(residual, S.true_residual)
        mesons = Mesons(S)
        for name, total in sums.items():
            total += mesons.correlator(name).real * S._origin.sites / samples
        del S, quarks  # Free their memory for the next solve.
    return Correlators(sums, iterations, residual)

"""The evolved variables: their places in a field, their parities, and what they must satisfy.

A field holds one number for each independent component, and the index of that number is its slot.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import fieldwright as fw
from fieldwright.relativity.equations.tensors import AXES, Tensor, adjugate

#: chi is psi^-4, g the conformal metric and A trace-free. Only Z4c has Theta.
RANKS = {"chi": 0, "K": 0, "g": 2, "A": 2, "Gamma": 1, "alpha": 0, "beta": 1, "B": 1, "Theta": 0}
#: For each slot, the variable and the axes of its component.
COMPONENTS = [
    (name, axes)
    for name, rank in RANKS.items()
    for axes in itertools.combinations_with_replacement(AXES, rank)
]
SLOTS = {component: slot for slot, component in enumerate(COMPONENTS)}
NAMES = [name + "".join("xyz"[axis] for axis in axes) for name, axes in COMPONENTS]
#: The number of slots in each formulation.
COUNTS = {"bssn": len(COMPONENTS) - 1, "z4c": len(COMPONENTS)}
#: The value of each slot in flat space.
FLAT = [float(name in ("chi", "gxx", "gyy", "gzz", "alpha")) for name in NAMES]
CHI_FLOOR = 1e-5
#: The values of some slots.
Values = dict[int, fw.Scalar]


def slots(name: str) -> list[int]:
    """Return the slots of a variable's components."""
    return [slot for (own, _), slot in SLOTS.items() if own == name]


GAUGE = slots("alpha") + slots("beta") + slots("B")


def parities(axis: int, count: int) -> tuple[int, ...]:
    """Return the sign that each of the first `count` slots takes in a mirror across an axis."""
    return tuple((-1) ** axes.count(axis) for _, axes in COMPONENTS[:count])


class Variable(Tensor):
    """One variable at one point, with its partial derivatives.

    Indices after a comma are derivatives, as in `g["ij,k"]`. The value of a scalar is `chi()`.
    """

    def __init__(self, name: str, read: Callable[..., fw.Scalar]) -> None:
        def component(*axes: int) -> fw.Scalar:
            own, derivatives = sorted(axes[: RANKS[name]]), sorted(axes[RANKS[name] :])
            return read(SLOTS[name, tuple(own)], *derivatives)

        super().__init__(component)

    def __getitem__(self, names: str) -> Any:
        return super().__getitem__(names.replace(",", ""))


class Variables:
    """All variables at one point, where `read(slot, *axes)` gives a value or a derivative."""

    def __init__(self, read: Callable[..., fw.Scalar], count: int) -> None:
        self.is_z4c = count == COUNTS["z4c"]
        # BSSN stores no Theta, which then reads as zero.
        once = cache(lambda slot, *axes: read(slot, *axes) if slot < count else 0.0)
        self.chi, self.K, self.g, self.A, self.Gamma, self.alpha, self.beta, self.B, self.Theta = (
            Variable(name, once) for name in RANKS
        )


def by_slot(**tensors: Any) -> Values:
    """Put the components of some variables, given by name, into their slots."""
    return {
        slot: value(*COMPONENTS[slot][1]) if RANKS[name] else value
        for name, value in tensors.items()
        for slot in slots(name)
    }


def groups(count: int) -> list[list[int]]:
    """Split the slots into those of g and A, which `enforced` couples, and the rest.

    A kernel that finishes one group before it starts the other needs half the registers.
    """
    coupled = slots("g") + slots("A")
    return [coupled, [slot for slot in range(count) if slot not in coupled]]


def _inverse_cube_root(x: fw.Scalar) -> fw.Scalar:
    """Find x^(-1/3) by Newton's method, which ends at once for x near 1.

    A CPU would take a general power lane by lane, which is far slower.
    """

    def improved(root: fw.Scalar) -> fw.Scalar:
        return root + root * (1 - x * root**3) * (1 / 3)

    x = fw.where(x > 1e-300, x, math.nan)  # Otherwise the loop would never end.
    start = improved(3 / (2 + x))
    return improved(fw.while_loop(lambda root: abs(1 - x * root**3) > 1e-8, improved, start))


def enforced(values: Mapping[int, fw.Scalar]) -> Values:
    """Impose det g = 1, tr A = 0 and the floor of chi on one of the `groups`."""
    values = dict(values)
    chi = slots("chi")[0]
    if chi in values:
        values[chi] = fw.maximum(values[chi], CHI_FLOOR)
    if slots("g")[0] not in values:
        return values
    g, A = (Variable(name, values.__getitem__) for name in ("g", "A"))
    cofactors, determinant = adjugate(g)
    scale = _inverse_cube_root(determinant)
    third_of_trace = cofactors["ij"] * A["ij"] * scale**3 * (1 / 3)
    return values | by_slot(
        g=lambda i, j: scale * g(i, j), A=lambda i, j: A(i, j) - third_of_trace * g(i, j)
    )


def write(field: Any, x: fw.Site, values: Mapping[int, fw.Scalar]) -> None:
    for slot, value in values.items():
        field[slot, x] = value


def write_enforced(field: Any, x: fw.Site, value: Callable[[int], fw.Scalar]) -> None:
    """Store `value(slot)` in every slot, after imposing the algebraic constraints."""
    for group in groups(field.indices[0]):
        write(field, x, enforced({slot: value(slot) for slot in group}))


def copy(targets: Sequence[Any], x: fw.Site, source: Any, site: fw.Site) -> None:
    """Store all variables of `source` at `site` in each of the targets at `x`."""
    values = {slot: source[slot, site] for slot in range(source.indices[0])}
    for target in targets:
        write(target, x, values)

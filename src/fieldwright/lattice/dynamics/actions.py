"""What the HMC needs of an action, and the gauge actions made of plaquettes and rectangles.

With H = S - sum tr P^2 and dU/dt = P U, the force dP/dt is the algebra part of -G U^H / 2, where G
is the gradient of S. For a loop coupling b that is the algebra part of -(b / 2N) U (staples).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import fieldwright as fw
from fieldwright.lattice.gauge import observables
from fieldwright.lattice.gauge.field import GaugeField, require_periodic
from fieldwright.lattice.gauge.paths import InGroup, rectangle_staple, staple, staples

#: c1, the weight of the rectangles. That of the plaquettes is 1 - 8 c1.
RECTANGLE_WEIGHTS = {"wilson": 0.0, "symanzik": -1 / 12, "iwasaki": -0.331, "dbw2": -1.4067}


@fw.kernel
def gradient_kick(x: fw.Site, mu: fw.Direction, P: Any, U: Any, G: Any, step: float) -> None:
    P[mu, x] -= step / 2 * U.element.algebra_part(G[mu, x] @ U[mu, x].H)


class Action(ABC):
    """A term of the action. Write `value` with kernels, and the force is derived from it."""

    #: What profiles and records call it.
    name = "action"
    #: The keys of `_statistics`.
    _told: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if cls.name == "action":
            cls.name = cls.__name__

    @abstractmethod
    def value(self, U: GaugeField) -> float:
        """Sums from kernels, added and scaled as `fw.Gradient` allows."""

    def refresh(self, U: GaugeField, random: fw.Random) -> None:  # noqa: B027
        """Draw any auxiliary fields, before a trajectory."""

    def kick(self, P: fw.Field, U: GaugeField, step: float) -> None:
        """Add `step` times the force to the momenta."""
        # Through `vars`, so that a subclass need not call an `__init__` and may be frozen.
        links, gradient = vars(self).get("_gradient", (None, None))
        if links is not U:
            gradient = fw.Gradient(self._variation, U)
            vars(self)["_gradient"] = U, gradient
        with fw.region(self.name):
            gradient_kick(U.domain, P, U, gradient(), step)

    def force(self, U: GaugeField) -> fw.Field:
        """dP/dt, in the algebra."""
        require_periodic(U)
        self.kick(force := U.like(U.group.algebra), U, 1.0)
        return force

    def _variation(self, U: GaugeField) -> Any:
        """A function with the same gradient as `value`."""
        return self.value(U)

    def _statistics(self) -> dict[str, float]:
        """What there is to tell since the last call."""
        return {}


@fw.kernel
def gauge_kick(x: fw.Site, mu: fw.Direction, P: Any, U: Any, step: float, two_rows: bool) -> None:
    group, U = U.element, InGroup(U, two_rows)
    V = staples(U, x, mu)
    P[mu, x] -= step * group.algebra_part(U[mu, x] @ V)


@fw.kernel
def improved_gauge_kick(
    x: fw.Site,
    mu: fw.Direction,
    P: Any,
    U: Any,
    plaquette_step: float,
    rectangle_step: float,
    two_rows: bool,
) -> None:
    group, U = U.element, InGroup(U, two_rows)
    V = fw.sum_over(
        mu.others,
        lambda nu: (
            plaquette_step * staple(U, x, mu, nu) + rectangle_step * rectangle_staple(U, x, mu, nu)
        ),
    )
    P[mu, x] -= group.algebra_part(U[mu, x] @ V)


@dataclass(frozen=True)
class GaugeAction(Action):
    """S = plaquette * sum (1 - Re tr P / N) + rectangle * sum (1 - Re tr R / N)"""

    plaquette: float
    rectangle: float = 0.0

    @property
    def name(self) -> str:  # type: ignore[override]
        return "rectangles" if self.rectangle and not self.plaquette else "gauge"

    @staticmethod
    def named(name: str, beta: float) -> GaugeAction:
        """The "wilson", "symanzik", "iwasaki" or "dbw2" action."""
        if name not in RECTANGLE_WEIGHTS:
            raise fw.FieldwrightError(
                f"unknown action {name!r}; choose {', '.join(RECTANGLE_WEIGHTS)}"
            )
        c1 = RECTANGLE_WEIGHTS[name]
        return GaugeAction(beta * (1 - 8 * c1), beta * c1)

    def value(self, U: GaugeField) -> float:
        per_site = 6 * self.plaquette * (1 - observables.plaquette(U))
        if self.rectangle:
            per_site += 12 * self.rectangle * (1 - observables.rectangle(U))
        return U.lattice.volume * per_site

    def kick(self, P: fw.Field, U: GaugeField, step: float) -> None:
        """Written by hand, since a derived force needs a second pass over the links."""
        scale, two_rows = step / (2 * U.group.n), U.backend.is_gpu
        with fw.region("gauge force"):
            if self.rectangle:
                steps = scale * self.plaquette, scale * self.rectangle
                improved_gauge_kick(U.domain, P, U, *steps, two_rows)
            else:
                gauge_kick(U.domain, P, U, scale * self.plaquette, two_rows)

"""Gauge actions made of plaquettes and rectangles, with their forces.

With H = S - sum tr P^2 and dU/dt = P U, a loop coupling b contributes to dP/dt the algebra part of
-(b / 2N) U (staples).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import fieldwright as fw
from fieldwright.lattice import observables
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.paths import rectangle_staple, staple, staples

#: c1, the weight of the rectangles. That of the plaquettes is 1 - 8 c1.
RECTANGLE_WEIGHTS = {"wilson": 0.0, "symanzik": -1 / 12, "iwasaki": -0.331, "dbw2": -1.4067}


@fw.kernel
def gauge_kick(x: fw.Site, mu: fw.Direction, P: Any, U: Any, step: float) -> None:
    V = staples(U, x, mu)
    P[mu, x] -= step * U.element.algebra_part(U[mu, x] @ V)


@fw.kernel
def improved_gauge_kick(
    x: fw.Site, mu: fw.Direction, P: Any, U: Any, plaquette_step: float, rectangle_step: float
) -> None:
    V = fw.sum_over(
        mu.others,
        lambda nu: (
            plaquette_step * staple(U, x, mu, nu) + rectangle_step * rectangle_staple(U, x, mu, nu)
        ),
    )
    P[mu, x] -= U.element.algebra_part(U[mu, x] @ V)


@dataclass(frozen=True)
class GaugeAction:
    """S = plaquette * sum (1 - Re tr P / N) + rectangle * sum (1 - Re tr R / N)"""

    plaquette: float
    rectangle: float = 0.0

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
        """Add `step` times the force to the momenta."""
        scale = step / (2 * U.group.n)
        with fw.region("gauge force"):
            if self.rectangle:
                improved_gauge_kick(U.domain, P, U, scale * self.plaquette, scale * self.rectangle)
            else:
                gauge_kick(U.domain, P, U, scale * self.plaquette)

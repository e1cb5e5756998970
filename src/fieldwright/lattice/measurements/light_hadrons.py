"""The first correlators to look at on a configuration: those of `fieldwright lattice hadrons`."""

from collections.abc import Sequence
from typing import Any

from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.measurements.baryons import Baryons, has_baryons
from fieldwright.lattice.measurements.mesons import Mesons
from fieldwright.lattice.measurements.propagators import Propagator
from fieldwright.lattice.measurements.sources import point_source, spins_of


def light_hadrons(
    operators: Sequence[Dirac], solver: Any, position: Sequence[int], momentum: Sequence[int]
) -> dict[str, Any]:
    """Measure with the `operators` of the light quarks and, if there are two, the strange one."""
    D = operators[0]
    source = point_source(D, position)
    quarks = [Propagator(operator, source, solver) for operator in operators]
    light, mesons = quarks[0], Mesons(quarks[0], momentum=momentum)
    found = {"pion": mesons.correlator("pseudoscalar")}
    for strange in quarks[1:]:
        found["kaon"] = Mesons(light, strange, momentum).correlator("pseudoscalar")
    found["rho"] = mesons.correlator("vector")
    if spins_of(D.element) == 4:
        found["axial_pseudoscalar"] = mesons.correlator("axial_time", "pseudoscalar")
        if has_baryons(D._representation):
            found["nucleon"] = Baryons(light, momentum=momentum).correlator("nucleon")
    return {
        "correlators": {name: values.real.tolist() for name, values in found.items()},
        "position": list(position),
        "momentum": list(momentum),
        "iterations": sum(S.iterations for S in quarks),
        "true_residual": max(S.true_residual for S in quarks),
    }

"""Measuring, converting and gauge fixing one stored configuration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fieldwright import runs
from fieldwright.files import refuse_existing
from fieldwright.notebook import as_results

Shape = str | Sequence[int] | None


def extents_of(shape: Shape) -> list[int] | None:
    """The extents in a shape such as "8x8x8x16", if one is given."""
    if shape is None:
        return None
    from fieldwright.lattice.simulations.gauge_input import parse_shape

    return parse_shape(shape if isinstance(shape, str) else list(shape))


@as_results
def measure_file(
    path: str | Path,
    *,
    group: str | None = None,
    flow_time: float = 0.0,
    flow_step: float = 0.02,
    shape: Shape = None,
    flow_action: str = "wilson",
    traceless: bool = False,
    slices: bool = False,
) -> dict[str, Any]:
    """Measure the gauge observables of a stored configuration.

    Args:
        path: The configuration, in any known format.
        flow_time: If it is not 0, the observables are also measured after this much flow.
        flow_step: The step of that flow.
        flow_action: Its action, "wilson" or "symanzik".
        traceless: Whether to remove the trace of the field strength, as openQCD does.
        slices: Whether to add the action and the charge by time slice.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        The result of `lattice.measure`, and under "flow" that after the flow, with t0 and w0.
    """
    from fieldwright import lattice
    from fieldwright.lattice.gauge.flow import flow_stepper, flow_steps
    from fieldwright.lattice.gauge.observables import flow_observables

    steps = flow_steps(flow_time, flow_step, flow_action)
    U = lattice.read_configuration(path, group, shape=extents_of(shape))
    results = lattice.measure(U, traceless=traceless, slices=slices)
    if steps:
        advance = flow_stepper(U, flow_time, steps, flow_action)
        energies = [flow_observables(U, traceless)[0]]
        with runs.Progress("flow step", steps) as progress:
            for done in range(1, steps + 1):
                advance()
                energies.append(flow_observables(U, traceless)[0])
                progress.update(done)
        scales = lattice.flow_scales([flow_time * k / steps for k in range(steps + 1)], energies)
        flowed = lattice.measure(U, traceless=traceless, slices=slices)
        del flowed["group"], flowed["shape"]
        means = {name: None if scale is None else scale.mean for name, scale in scales.items()}
        results["flow"] = {"time": flow_time, **flowed, **means}
    return results


def convert_file(
    path: str | Path,
    out: str | Path,
    format: str,
    *,
    group: str | None = None,
    overwrite: bool = False,
    shape: Shape = None,
) -> dict[str, Any]:
    """Write the links of a stored configuration in another format.

    Args:
        path: The configuration, in any known format.
        out: The file to write.
        format: "nersc", "ildg", "scidac", "openqcd" or "milc".
        overwrite: Whether `out` may replace a file.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        The `group`, `shape` and `plaquette` of the links.
    """
    from fieldwright import lattice
    from fieldwright.lattice.gauge.observables import header_plaquette

    refuse_existing(out, overwrite)
    U = lattice.read_configuration(path, group, shape=extents_of(shape))
    lattice.write_configuration(U, out, format, overwrite=overwrite)
    return {
        "group": U.group.name,
        "shape": list(U.lattice.shape),
        "plaquette": header_plaquette(U) if U._other_boundaries else lattice.plaquette(U),
    }


@as_results
def gaugefix_file(
    path: str | Path,
    out: str | Path,
    gauge: str = "landau",
    *,
    tolerance: float = 1e-14,
    max_iterations: int = 100_000,
    group: str | None = None,
    overwrite: bool = False,
    shape: Shape = None,
) -> dict[str, Any]:
    """Write the links of a stored configuration in Landau or Coulomb gauge.

    Args:
        path: The configuration, in any known format.
        out: The NERSC file to write.
        gauge: "landau" or "coulomb".
        tolerance: The squared divergence to reach, as in `lattice.fix_gauge`.
        max_iterations: The most sweeps. If they do not suffice, nothing is written.
        overwrite: Whether `out` may replace a file.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        The `gauge`, the `functional`, the squared `divergence`, the `iterations` and the
        `plaquette` of the new links.
    """
    from fieldwright import lattice
    from fieldwright.lattice.gauge.fixing import check_fixing
    from fieldwright.launch.timing import compiling_ahead

    check_fixing(gauge, tolerance, max_iterations)
    refuse_existing(out, overwrite)
    digits = math.ceil(-math.log10(tolerance))
    with compiling_ahead(), runs.Progress("digit", digits) as progress:

        def report(sweeps: int, divergence: float) -> None:
            reached = sum(divergence <= max(0.1**k, tolerance) for k in range(1, digits + 1))
            progress.update(reached, f"sweep {sweeps}, squared divergence {divergence:.1e}")

        U = lattice.read_configuration(path, group, shape=extents_of(shape))
        fixed = lattice.fix_gauge(
            U, gauge, tolerance=tolerance, max_iterations=max_iterations, report=report
        )
        lattice.write_nersc(fixed.links, out, overwrite=overwrite)
    return {
        "gauge": gauge,
        "functional": fixed.functional,
        "divergence": fixed.divergence,
        "iterations": fixed.iterations,
        "plaquette": lattice.plaquette(fixed.links),
    }

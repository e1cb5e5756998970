"""`fieldwright lattice ...`"""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from fieldwright import commands
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    OutOption,
    OverridesOption,
    OverwriteOption,
    RanksOption,
    ResumeOption,
    ThreadsOption,
    new_app,
    run_on,
    show,
    show_run,
)

app = new_app("Lattice gauge theory.")
FileArgument = Annotated[Path, typer.Argument(help="A gauge configuration in any format.")]
ActionOption = Annotated[str, typer.Option(help="wilson, staggered, hisq or domain_wall.")]
MassOption = Annotated[float, typer.Option(help="The bare quark mass.")]
CswOption = Annotated[float | None, typer.Option(help="The clover coefficient.")]
CfOption = Annotated[
    float | None, typer.Option(help="The coefficient of open boundaries. Default: 1.")
]
PositionOption = Annotated[
    str | None,
    typer.Option(help="The source's x,y,z,t. Default: 0,0,0,0, or t = T/4 if time is open."),
]
ExponentialOption = Annotated[
    bool, typer.Option("--exponential", help="Use the exponential clover term.")
]
TimeBoundaryOption = Annotated[str, typer.Option(help="periodic or antiperiodic.")]
ToleranceOption = Annotated[float, typer.Option(help="Of the residual on each time slice.")]
GroupOption = Annotated[str | None, typer.Option(help="Default: recognised from the links.")]
SolverOption = Annotated[str, typer.Option(help="auto, cg, bicgstab, multigrid or deflated.")]
ShapeOption = Annotated[
    str | None, typer.Option(help="Such as 8x8x8x16, for an ILDG file that does not state it.")
]


@app.command()
def measure(
    file: FileArgument,
    group: GroupOption = None,
    shape: ShapeOption = None,
    flow_time: Annotated[
        float | None, typer.Option(help="Also measure after a gradient flow.")
    ] = None,
    flow_step: Annotated[float | None, typer.Option(help="Its step. Default: 0.02.")] = None,
    flow_action: Annotated[
        str | None, typer.Option(help="wilson, the default, or symanzik.")
    ] = None,
    traceless: Annotated[
        bool, typer.Option("--traceless", help="Remove the trace of F, as openQCD does.")
    ] = False,
    slices: Annotated[
        bool, typer.Option("--slices", help="Add the action and charge by time slice.")
    ] = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the gauge observables of a configuration."""
    run_on(backend, threads, ranks)
    given = {"time": flow_time, "step": flow_step, "action": flow_action}
    flow: dict[str, Any] = {f"flow_{key}": x for key, x in given.items() if x is not None}
    if flow and flow_time is None:
        raise typer.BadParameter(f"--{min(flow).replace('_', '-')} needs --flow-time")
    results = commands.measure_file(
        file, group=group, shape=shape, traceless=traceless, slices=slices, **flow
    )
    show(results, as_json)


@app.command()
def convert(
    file: FileArgument,
    out: Annotated[Path, typer.Argument(help="The file to write.")],
    format: Annotated[str, typer.Option(help="nersc, ildg, scidac, openqcd or milc.")],
    group: GroupOption = None,
    shape: ShapeOption = None,
    overwrite: OverwriteOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the links of a configuration in another format."""
    run_on(backend, threads, ranks)
    results = commands.convert_file(
        file, out, format, group=group, shape=shape, overwrite=overwrite
    )
    show(results, as_json)


@app.command()
def gaugefix(
    file: FileArgument,
    out: Annotated[Path, typer.Argument(help="The NERSC file to write.")],
    gauge: Annotated[str, typer.Option(help="landau or coulomb.")] = "landau",
    tolerance: Annotated[float, typer.Option(help="Of the squared divergence.")] = 1e-14,
    max_iterations: Annotated[int, typer.Option(help="The most sweeps.")] = 100_000,
    group: GroupOption = None,
    shape: ShapeOption = None,
    overwrite: OverwriteOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a configuration in Landau or Coulomb gauge."""
    run_on(backend, threads, ranks)
    results = commands.gaugefix_file(
        file,
        out,
        gauge,
        tolerance=tolerance,
        max_iterations=max_iterations,
        group=group,
        shape=shape,
        overwrite=overwrite,
    )
    show(results, as_json)


def _integers(text: str, count: int, option: str) -> list[int]:
    parts = text.split(",")
    if len(parts) != count or not all(re.fullmatch(r" *[-+]?[0-9]{1,9} *", n) for n in parts):
        raise typer.BadParameter(f"{option} is {count} integers with commas, not {text!r}")
    return [int(n) for n in parts]


def _position(text: str | None) -> list[int] | None:
    return None if text is None else _integers(text, 4, "--position")


def _quark_table(
    action: str,
    mass: float,
    representation: str,
    time_boundary: str,
    csw: float | None,
    cf: float | None,
    exponential: bool,
    naik_epsilon: float | None = None,
    twisted_mass: float | None = None,
) -> dict[str, Any]:
    """The table `[fermions]`. It lacks what was not given, since an action refuses others' keys."""
    table = {"action": action, "mass": mass, "representation": representation}
    table |= {"time_boundary": time_boundary, "csw": csw, "exponential": exponential or None}
    table |= {"cf": cf, "naik_epsilon": naik_epsilon, "twisted_mass": twisted_mass}
    return {key: value for key, value in table.items() if value is not None}


@app.command()
def pion(
    file: FileArgument,
    action: ActionOption,
    mass: MassOption,
    csw: CswOption = None,
    cf: CfOption = None,
    exponential: ExponentialOption = False,
    naik_epsilon: float | None = None,
    position: PositionOption = None,
    time_boundary: TimeBoundaryOption = "antiperiodic",
    representation: str = "fundamental",
    tolerance: ToleranceOption = 1e-12,
    solver: SolverOption = "auto",
    group: GroupOption = None,
    shape: ShapeOption = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """The pion correlator from a point source."""
    run_on(backend, threads, ranks)
    fermions = _quark_table(
        action, mass, representation, time_boundary, csw, cf, exponential, naik_epsilon
    )
    results = commands.pion(
        file,
        fermions,
        {"method": solver, "tolerance": tolerance},
        position=_position(position),
        group=group,
        shape=shape,
    )
    if not as_json:
        results["correlator"] = {f"t = {t}": c for t, c in enumerate(results["correlator"])}
    show(results, as_json)


@app.command()
def hadrons(
    file: FileArgument,
    action: ActionOption,
    mass: Annotated[float, typer.Option(help="The bare mass of the light quarks.")],
    strange: Annotated[float | None, typer.Option(help="That of the kaon's other quark.")] = None,
    csw: CswOption = None,
    cf: CfOption = None,
    exponential: ExponentialOption = False,
    momentum: Annotated[str, typer.Option(help="Of all hadrons, in units of 2 pi / L.")] = "0,0,0",
    position: PositionOption = None,
    time_boundary: TimeBoundaryOption = "antiperiodic",
    representation: str = "fundamental",
    tolerance: ToleranceOption = 1e-12,
    solver: SolverOption = "auto",
    group: GroupOption = None,
    shape: ShapeOption = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """The pion, kaon, rho, axial and nucleon correlators from a point source."""
    run_on(backend, threads, ranks)
    fermions = _quark_table(action, mass, representation, time_boundary, csw, cf, exponential)
    results = commands.hadrons(
        file,
        fermions,
        {"method": solver, "tolerance": tolerance},
        strange=strange,
        momentum=_integers(momentum, 3, "--momentum"),
        position=_position(position),
        group=group,
        shape=shape,
    )
    if not as_json:
        for name, values in results["correlators"].items():
            results["correlators"][name] = {f"t = {t}": c for t, c in enumerate(values)}
    show(results, as_json)


@app.command()
def eigen(
    file: FileArgument,
    action: ActionOption,
    mass: MassOption,
    count: Annotated[int, typer.Option(help="How many eigenvalues to find.")],
    csw: CswOption = None,
    cf: CfOption = None,
    exponential: ExponentialOption = False,
    twisted_mass: float | None = None,
    naik_epsilon: float | None = None,
    time_boundary: TimeBoundaryOption = "antiperiodic",
    representation: str = "fundamental",
    even_odd: Annotated[
        bool, typer.Option("--even-odd", help="Take the operator of an even-odd solve.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="Of the residuals, relative to the highest eigenvalue.")
    ] = None,
    precision: Annotated[str, typer.Option(help="double or single.")] = "double",
    out: Annotated[Path | None, typer.Option(help="A file that gets the modes.")] = None,
    overwrite: OverwriteOption = False,
    group: GroupOption = None,
    shape: ShapeOption = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """The lowest eigenvalues of D^H D, and their modes."""
    run_on(backend, threads, ranks)
    fermions = _quark_table(
        action,
        mass,
        representation,
        time_boundary,
        csw,
        cf,
        exponential,
        naik_epsilon,
        twisted_mass,
    )
    results = commands.eigen(
        file,
        fermions,
        count,
        even_odd=even_odd,
        tolerance=tolerance,
        precision=precision,
        out=out,
        overwrite=overwrite,
        group=group,
        shape=shape,
    )
    if not as_json:
        by_number = {str(k): value for k, value in enumerate(results["eigenvalues"])}
        results = {"eigenvalues": by_number, "largest residual": max(results["residuals"])}
    show(results, as_json)


@app.command()
def analyse(
    path: Annotated[Path, typer.Argument(help="A campaign's folder, or its measurements.h5.")],
    source: Annotated[
        Path | None, typer.Option("--input", help="Default: the campaign's latest input.")
    ] = None,
    overrides: OverridesOption = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the tables and plots.")] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit the stored correlators of a campaign again, without any solve."""
    found = commands.analyse(path, source, overrides=overrides or (), out=out, overwrite=overwrite)
    show(found, as_json)


@app.command()
def hmc(
    group: Annotated[str, typer.Option(help='Such as "SU(3)" or "Sp(4)".')],
    shape: Annotated[str, typer.Option(help="x, y, z and t, such as 8x8x8x16.")],
    beta: Annotated[float, typer.Option()],
    trajectories: Annotated[int, typer.Option(help="How many to measure.")],
    out: OutOption,
    thermalise: Annotated[int, typer.Option(help="Trajectories before those.")] = 0,
    steps: Annotated[int, typer.Option(help="Second-order Omelyan steps in each.")] = 10,
    flavours: Annotated[int, typer.Option(help="Of Wilson quarks, antiperiodic in time.")] = 0,
    mass: Annotated[float | None, typer.Option(help="Their bare mass.")] = None,
    seed: int = 1,
    start: Annotated[str, typer.Option(help="hot, cold or a configuration.")] = "hot",
    resume: ResumeOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Hybrid Monte Carlo with the Wilson action: a short form of `run`."""
    run_on(backend, threads, ranks)
    if bool(flavours) != (mass is not None):
        raise typer.BadParameter("--flavours and --mass go together")
    tables = {
        "simulation": "gauge",
        "lattice": {
            "group": group,
            "shape": shape,
            "start" if start in ("hot", "cold") else "file": start,
        },
        "gauge": {"beta": beta},
        "fermions": [{"flavours": flavours, "mass": mass}] if flavours else [],
        "hmc": {"steps": steps},
        "run": {"trajectories": trajectories, "thermalise": thermalise, "seed": seed},
    }
    show_run(commands.run(tables, out, resume=resume), out, as_json)

"""`fieldwright relativity ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import fieldwright as fw
from fieldwright import commands
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    OutOption,
    OverridesOption,
    OverwriteOption,
    ResumeOption,
    ThreadsOption,
    new_app,
    run_on,
    show,
)

app = new_app("Initial data, convergence and eccentricity of black holes. `run` evolves them.")
_LAYOUT = "m,x,y,z,px,py,pz,sx,sy,sz"


def _puncture(text: str) -> tuple[Any, ...]:
    """The mass, position, momentum and spin of one hole."""
    try:
        m, x, y, z, px, py, pz, sx, sy, sz = map(float, text.split(","))
    except ValueError:
        raise fw.FieldwrightError(
            f"--puncture takes ten numbers, {_LAYOUT}, not {text!r:.80}"
        ) from None
    return m, (x, y, z), (px, py, pz), (sx, sy, sz)


@app.command()
def punctures(
    puncture: Annotated[list[str], typer.Option(metavar=_LAYOUT, help="Once for each hole.")],
    bare: Annotated[bool, typer.Option("--bare", help="m is the bare mass.")] = False,
    resolution: Annotated[
        tuple[int, int, int] | None, typer.Option(help="Points in A, B and phi. Default: 50 50 26.")
    ] = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """The bare masses, puncture masses and ADM mass of Bowen-York data."""
    from fieldwright import relativity

    run_on(backend, threads, None)
    holes = [relativity.Puncture(*_puncture(text)) for text in puncture]
    options: dict[str, Any] = {"resolution": resolution} if resolution else {}
    show(relativity.solve_punctures(holes, bare=bare, **options).summary(), as_json)


@app.command("import")
def import_input(
    par: Annotated[Path, typer.Argument(metavar="input.par|AMSS_NCKU_Input.py")],
    out: Annotated[Path, typer.Argument(metavar="OUT.toml")],
    overwrite: OverwriteOption = False,
) -> None:
    """Write the input that does what AMSS-NCKU's does."""
    commands.import_amss_input(par, out, overwrite=overwrite)


@app.command()
def converge(
    input_file: Annotated[Path, typer.Argument(metavar="INPUT.toml")],
    out: OutOption,
    cells: Annotated[
        tuple[int, int, int] | None, typer.Option(help="Three values of grid.cells, rising.")
    ] = None,
    overrides: OverridesOption = None,
    resume: ResumeOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run three resolutions with the same boxes, and give the order and the error of the phase."""
    run_on(backend, threads, None)
    found = commands.converge(
        input_file, out, cells=cells, overrides=overrides or (), resume=resume
    )
    show(found, as_json)


@app.command()
def eccentricity(
    input_file: Annotated[Path, typer.Argument(metavar="INPUT.toml")],
    out: OutOption,
    tolerance: Annotated[float, typer.Option(help="Stop below this eccentricity.")] = 1e-3,
    iterations: Annotated[int, typer.Option(help="The most corrections of the momenta.")] = 2,
    overrides: OverridesOption = None,
    resume: ResumeOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Correct a binary's momenta until its orbit is round, and write OUT/input.toml with them."""
    run_on(backend, threads, None)
    limits: dict[str, Any] = {"tolerance": tolerance, "iterations": iterations}
    found = commands.reduce_eccentricity(
        input_file, out, **limits, overrides=overrides or (), resume=resume
    )
    show(found, as_json)

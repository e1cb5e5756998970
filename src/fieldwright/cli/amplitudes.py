"""`fieldwright amplitudes ...`"""

from pathlib import Path
from typing import Annotated

import typer

from fieldwright import commands
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    ThreadsOption,
    new_app,
    run_on,
    say,
    show,
)

app = new_app("Tree-level matrix elements of the Standard Model.")


@app.command("eval")
def evaluate(
    process: Annotated[str, typer.Argument(help='Such as "g g > t t~ g".')],
    momenta: Annotated[
        Path, typer.Option(help="JSON or .npy: points x particles x (E, px, py, pz).")
    ],
    param_card: Annotated[Path | None, typer.Option(help="Default: MadGraph's values.")] = None,
    precision: Annotated[str, typer.Option(help="double or mixed.")] = "double",
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """|M|^2 at each point, summed over final and averaged over initial helicities and colours."""
    run_on(backend, threads, None)
    results = commands.evaluate_file(process, momenta, param_card, precision=precision)
    if as_json:
        return show(results, as_json)
    return say("\n".join(map(repr, results["me2"])))

"""`fieldwright tune`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from fieldwright import commands
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    OverridesOption,
    ThreadsOption,
    run_on,
    say,
    show,
)
from fieldwright.profiling.table import Table, as_text, duration, figure


def _likeness(found: dict[str, Any]) -> Iterator[Table]:
    whole = "Measured run" if found["is_measured"] else "Whole run, estimated"
    for key, title in ("categories", "Category"), ("kernels", "Kernel"):
        large = (part for part in found[key] if max(part["a"], part["b"]) >= 0.01)
        rows = [[part["name"], f"{part['a']:.1%}", f"{part['b']:.1%}"] for part in large]
        yield Table(title, [title, "Reduced run", whole], rows)
    verdict = "stands for" if found["is_representative"] else "does not stand for"
    remarks = [
        f"It {verdict} the whole run: their kernels' shares overlap by {found['overlap']:.0%}."
    ]
    if found["missed"]:
        remarks.append(f"It never ran {', '.join(found['missed'])}.")
    remarks.append("Kernels were chosen by their share of the whole run.")
    yield Table("The reduced run", remarks=remarks)


def _tables(result: dict[str, Any]) -> Iterator[Table]:
    yield from _likeness(result["likeness"])
    rows = [
        [f"{option['name']}: {option['option']}", option["verdict"], figure(option["ratio"], ".2f")]
        for option in result["options"]
    ]
    yield Table("Options", ["Option", "Verdict", "Time after/before"], rows, worded=2)
    rows = [
        [
            kernel["name"],
            ", ".join(f"{key} = {x}" for key, x in kernel["changes"].items()),
            str(kernel["trials"]),
            *(figure(kernel[key], ".2f") for key in ("searched", "guided")),
        ]
        for kernel in result["kernels"]
    ]
    header = ["Hot kernel", "Best", "Rivals", "By schedule", "By guided build"]
    yield Table("Kernels", header, rows, worded=2).without_empty_columns()
    rows = [
        [when.capitalize(), *(duration(result[when][key]) for key in ("kernel_seconds", "seconds"))]
        for when in ("before", "after")
    ]
    yield Table("Times", ["Reduced run", "In kernels", "In all, without compiling"], rows)
    gain = (
        f"The changed kernels save {result['saved']:.1%} of the time, of which guided builds are "
        f"{100 * result['saved_by_guided_builds']:.1f} points. Later runs follow {result['stored']}"
    )
    nothing = (
        "Nothing made the whole reduced run faster, guided builds included, so nothing is kept."
    )
    yield Table("Result", remarks=[gain if result["kept"] else nothing, *result["notes"]])


def tune(
    input_file: Annotated[Path, typer.Argument(metavar="INPUT.toml")],
    minutes: Annotated[float, typer.Option(help="About how long it may take.")] = 10.0,
    against: Annotated[
        Path | None, typer.Option(help="A whole run's profile, to take the kernels' shares from.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the reduced input and its two profiles.")
    ] = None,
    overrides: OverridesOption = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find what makes this input's run faster here, and keep that for later runs."""
    run_on(backend, threads, None)
    result = commands.tune(
        input_file, minutes=minutes, against=against, out=out, overrides=overrides or ()
    )
    if as_json:
        return show(result, as_json)
    return say(as_text(table for table in _tables(result) if table.rows or table.remarks))

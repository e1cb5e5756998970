"""The commands that belong to no single application."""

from pathlib import Path
from typing import Annotated

import typer

import fieldwright as fw
from fieldwright import commands
from fieldwright.cli import amplitudes, bench, lattice, profile, relativity, tune
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    OutOption,
    OverridesOption,
    RanksOption,
    ResumeOption,
    ThreadsOption,
    new_app,
    run_on,
    say,
    show,
    show_run,
)

app = new_app("Computational field theory on SIMD CPUs and GPUs.")
app.add_typer(lattice.app, name="lattice")
app.add_typer(amplitudes.app, name="amplitudes")
app.add_typer(relativity.app, name="relativity")
app.add_typer(profile.app, name="profile")
app.command()(tune.tune)


def _print_version(asked: bool) -> None:
    if asked:
        print(fw.__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    input_file: Annotated[Path, typer.Argument(metavar="INPUT.toml")],
    out: OutOption,
    overrides: OverridesOption = None,
    resume: ResumeOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the simulation that an input file describes."""
    run_on(backend, threads, ranks)
    show_run(commands.run(input_file, out, overrides=overrides or (), resume=resume), out, as_json)


@app.command("compile")
def compile_kernels(
    input_file: Annotated[Path, typer.Argument(metavar="INPUT.toml")],
    cpu: Annotated[
        str | None,
        typer.Option(help="The compute nodes' processor, such as znver3. Default: this one."),
    ] = None,
    overrides: OverridesOption = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    ranks: RanksOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fill the cache with an input's kernels, for nodes without a compiler."""
    run_on("cpu" if cpu and backend == "auto" else backend, threads, ranks)
    show(commands.compile_kernels(input_file, cpu=cpu, overrides=overrides or ()), as_json)


@app.command()
def examples(
    names: Annotated[list[str] | None, typer.Argument(help="Those to copy.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where to. Without names, all go there.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the examples, or copy some."""
    if names or out:
        copies = list(map(str, commands.copy_examples(*names or (), out=out or ".")))
        return show(copies, as_json) if as_json else say("\n".join(copies))
    return show(commands.list_examples(), as_json)


@app.command()
def doctor(
    backend: BackendOption = "auto", threads: ThreadsOption = None, as_json: JsonOption = False
) -> None:
    """List the back ends, why any are missing, and their measured bandwidth and peak flops."""
    report = commands.doctor(backend, threads)
    if not as_json:
        report |= {found.pop("name"): found for found in report.pop("backends")}
        report["checks"] = report.pop("checks")  # Last, where the eye falls.
    show(report, as_json)


app.command()(bench.bench)

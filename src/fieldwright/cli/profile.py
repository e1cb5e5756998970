"""`fieldwright profile ...`"""

from pathlib import Path
from typing import Annotated

import typer

import fieldwright as fw
from fieldwright import commands
from fieldwright.cli.shared import JsonOption, OverwriteOption, new_app, say, show
from fieldwright.profiling.options import FORMATS, PRESETS, TOP
from fieldwright.profiling.table import as_markdown, as_text, printable

app = new_app("Read, report and compare profiles: those of runs, and those of other profilers.")

Source = Annotated[Path, typer.Argument(help="A run's folder, or a profile of any known format.")]
Top = Annotated[int, typer.Option(min=1, help="How many hot spots to list.")]
Patterns = Annotated[
    str | None,
    typer.Option(help=f"A file of patterns, or {', '.join(PRESETS)}. Default: the best of these."),
]
Group = Annotated[bool, typer.Option("--group", help="Merge the symbols of one folded name.")]


@app.command("show")
def show_tables(
    file: Source,
    top: Top = TOP,
    categories: Patterns = None,
    group: Group = False,
    as_json: JsonOption = False,
) -> None:
    """Print the categories, hot spots and findings."""
    import_file(file, None, None, top, categories, group, False, as_json)


@app.command("import")
def import_file(
    file: Source,
    out: Annotated[Path | None, typer.Option(help="Keep it in this JSON file.")] = None,
    onto: Annotated[
        Path | None, typer.Option(help="Add Nsight Compute's traffic to this run's profile.")
    ] = None,
    top: Top = TOP,
    categories: Patterns = None,
    group: Group = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Read the files of perf, py-spy, speedscope, gprof, Nsight, VTune or LLVM."""
    from fieldwright.profiling import sections, views

    analysis = views.analyse(file, categories, group, onto, out, overwrite)
    if as_json:
        return show(views.summary(analysis), as_json)
    return say(as_text(sections.whole(analysis, top)))


@app.command()
def report(
    file: Source,
    out: Annotated[
        Path | None, typer.Option(help="Default: in the run's folder, or named after the file.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(help=f"{', '.join(FORMATS)}. Default: by the ending.")
    ] = None,
    top: Top = TOP,
    categories: Patterns = None,
    group: Group = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML page, Markdown, or a file for speedscope or Perfetto."""
    written = commands.report_profile(
        file, out, format=format, top=top, categories=categories, group=group, overwrite=overwrite
    )
    show({"report": str(written)}, as_json)


@app.command()
def compare(
    a: Source,
    b: Source,
    fail_above: Annotated[
        float | None, typer.Option(metavar="RATIO", help="Fail if B/A passes this, such as 1.1.")
    ] = None,
    top: Top = TOP,
    categories: Patterns = None,
    group: Group = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Set two profiles side by side, by kernel and by category."""
    from fieldwright.profiling.comparison import comparison_tables

    found = commands.compare_profiles(
        a, b, fail_above=fail_above, categories=categories, group=group
    )
    if as_json:
        show(found, as_json)
    else:
        tables = comparison_tables(found, top)
        say(as_markdown(f"{found['a']} and {found['b']}", tables) if markdown else as_text(tables))
    if slower := printable(", ".join(found["regressions"])):
        raise fw.FieldwrightError(f"{b} takes over {fail_above:g} times as long in: {slower}")


@app.command("categories")
def print_categories(preset: Annotated[str, typer.Argument(help=", ".join(PRESETS))]) -> None:
    """Print a preset of patterns, to edit and give to --categories."""
    from fieldwright.profiling.categories import preset_text

    say(preset_text(preset).rstrip())

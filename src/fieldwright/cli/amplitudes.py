"""`fieldwright amplitudes ...`"""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import fieldwright as fw
from fieldwright import commands
from fieldwright.cli.shared import (
    BackendOption,
    JsonOption,
    OutOption,
    OverwriteOption,
    ResumeOption,
    ThreadsOption,
    new_app,
    run_on,
    say,
    show,
)

app = new_app("Tree-level matrix elements, cross sections and events.")

ParamCardOption = Annotated[Path | None, typer.Option(help="Default: the model's values.")]
ModelOption = Annotated[str, typer.Option(help="sm, or the folder or name of a UFO model.")]
RestrictOption = Annotated[
    str | None, typer.Option(help="A restriction's name or card. Default: the model's own.")
]
ParametersOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter, such as MT=172.5 or WT=auto."),
]
DefineOption = Annotated[
    list[str] | None, typer.Option(metavar="LABEL=WORDS", help='A label, such as "l=l+ l-".')
]
PdfOption = Annotated[str | None, typer.Option(help="An LHAPDF set: its folder, name or number.")]
AccuracyOption = Annotated[float | None, typer.Option(help="Relative. Default: 0.002.")]
_LHE_HELP = "The file for events: .lhe, .lhe.gz or .hdf5."


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    """The name and the value in each use of an option."""
    parts = [text.partition("=") for text in texts or ()]
    for name, equals, _ in parts:
        if not equals:
            raise fw.FieldwrightError(f"{option} takes a name, `=` and a value, not {name!r:.80}")
    return {name.strip(): value.strip() for name, _, value in parts}


def _numbers(texts: list[str] | None) -> dict[str, float | str]:
    """The values of `--set`. One that is no number, such as `auto`, stays a text."""
    from fieldwright.amplitudes.text import number

    pairs = _pairs(texts, "--set").items()
    return {name: text if math.isnan(number(text)) else number(text) for name, text in pairs}


@app.command("eval")
def evaluate(
    process: Annotated[str, typer.Argument(help='Such as "g g > t t~ g".')],
    momenta: Annotated[
        Path, typer.Option(help="JSON or .npy: points x particles x (E, px, py, pz).")
    ],
    param_card: ParamCardOption = None,
    model: ModelOption = "sm",
    restrict: RestrictOption = None,
    precision: Annotated[str, typer.Option(help="double or mixed.")] = "double",
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """|M|^2 at each point, summed over final and averaged over initial helicities and colours."""
    run_on(backend, threads, None)
    results = commands.evaluate_file(
        process, momenta, param_card, model=model, restrict=restrict, precision=precision
    )
    if as_json:
        return show(results, as_json)
    return say("\n".join(map(repr, results["me2"])))


def _show_briefly(results: dict[str, Any], as_json: bool) -> None:
    """Show results, and their long lists only as JSON."""
    is_long = {key: isinstance(x, list) and key != "scale_band_pb" for key, x in results.items()}
    show({key: x for key, x in results.items() if as_json or not is_long[key]}, as_json)


@app.command()
def xsec(
    processes: Annotated[
        list[str], typer.Argument(metavar="PROCESS...", help='Such as "p p > t t~ j, t > b w+".')
    ],
    sqrt_s: Annotated[
        float | None, typer.Option(help="GeV. Default: the run card's beams.")
    ] = None,
    model: ModelOption = "sm",
    restrict: RestrictOption = None,
    param_card: ParamCardOption = None,
    parameters: ParametersOption = None,
    define: DefineOption = None,
    run_card: Annotated[Path | None, typer.Option(help="Beams, scales and cuts.")] = None,
    pdf: PdfOption = None,
    events: Annotated[int | None, typer.Option(help="Default: the run card's number.")] = None,
    lhe: Annotated[Path | None, typer.Option(help=_LHE_HELP)] = None,
    overwrite: OverwriteOption = False,
    grids: Annotated[Path | None, typer.Option(help="A file for `generate` to start from.")] = None,
    accuracy: AccuracyOption = None,
    seed: Annotated[
        int | None,
        typer.Option(help="Default: the run card's (new each time for iseed = 0), or else 0."),
    ] = None,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """The cross section in pb, and unweighted events. Without a run card there are no cuts."""
    from fieldwright import amplitudes

    run_on(backend, threads, None)
    results = amplitudes.cross_section(
        processes if processes[1:] else processes[0], sqrt_s, model=model, restrict=restrict,
        param_card=param_card, parameters=_numbers(parameters), define=_pairs(define, "--define"),
        run_card=run_card, pdf=pdf, accuracy=accuracy, seed=seed,
        events=events, lhe=lhe, overwrite=overwrite, grids=grids,
    )  # fmt: skip
    _show_briefly(results, as_json)


@app.command()
def width(
    processes: Annotated[
        list[str], typer.Argument(metavar="PROCESS...", help='Such as "t > b e+ ve".')
    ],
    model: ModelOption = "sm",
    restrict: RestrictOption = None,
    param_card: ParamCardOption = None,
    parameters: ParametersOption = None,
    define: DefineOption = None,
    scale: Annotated[float | None, typer.Option(help="Of alpha_s. Default: the mass.")] = None,
    accuracy: Annotated[float, typer.Option(help="Relative.")] = 0.001,
    seed: int = 0,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """The partial width of a decay in GeV."""
    from fieldwright import amplitudes

    run_on(backend, threads, None)
    results = amplitudes.width(
        processes, model=model, restrict=restrict, param_card=param_card,
        parameters=_numbers(parameters), define=_pairs(define, "--define"), scale=scale,
        accuracy=accuracy, seed=seed,
    )  # fmt: skip
    channels = {channel["process"]: channel["width_gev"] for channel in results["channels"]}
    show(results if as_json else results | {"channels": channels}, as_json)


@app.command()
def launch(
    script: Annotated[Path, typer.Argument(help="A MadGraph script, or proc_card_mg5.dat.")],
    out: OutOption,
    run_card: Annotated[Path | None, typer.Option(help="Default: the script's.")] = None,
    param_card: Annotated[Path | None, typer.Option(help="Default: the script's.")] = None,
    model: Annotated[str | None, typer.Option(help="Default: the script's.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="As MadGraph's `set`, for either card."),
    ] = None,
    pdf: PdfOption = None,
    accuracy: AccuracyOption = None,
    seed: Annotated[int | None, typer.Option(help="Default: the run card's.")] = None,
    resume: ResumeOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run what a MadGraph script launches. The script is read as data."""
    run_on(backend, threads, None)
    results = commands.launch(
        script, out, run_card=run_card, param_card=param_card, model=model,
        settings=settings or (), pdf=pdf, accuracy=accuracy, seed=seed, resume=resume,
    )  # fmt: skip
    if "table" in results and not as_json:
        return say(_aligned(results["table"]))
    return _show_briefly(results, as_json)


def _aligned(rows: list[dict[str, Any]]) -> str:
    """The rows of a table under the names of its columns."""
    names = list(dict.fromkeys(key for row in rows for key in row))
    values = ([row.get(name, "") for name in names] for row in rows)
    texts = [names, *([f"{x:.6g}" if isinstance(x, float) else str(x) for x in r] for r in values)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)


@app.command()
def generate(
    grids: Annotated[Path, typer.Argument(help="From `xsec --grids`, or a finished run's folder.")],
    events: Annotated[int, typer.Option(help="How many.")],
    lhe: Annotated[Path, typer.Option(help=_LHE_HELP)],
    seed: Annotated[int | None, typer.Option(help="Default: a new one.")] = None,
    pdf: Annotated[str | None, typer.Option(help="The PDF set, if it has moved.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, if it has moved.")] = None,
    overwrite: OverwriteOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """An independent batch of unweighted events from a stored integration."""
    from fieldwright import amplitudes

    run_on(backend, threads, None)
    results = amplitudes.generate_batch(
        grids, events, lhe, seed=seed, pdf=pdf, model=model, overwrite=overwrite
    )
    _show_briefly(results, as_json)


@app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(help="Batches of one sample, or one file.")],
    out: Annotated[Path, typer.Option(help="The file for all their events.")],
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Merge files of independent events."""
    from fieldwright import amplitudes

    show(amplitudes.merge_events(files, out, overwrite=overwrite), as_json)


@app.command()
def reweight(
    file: Annotated[Path, typer.Argument(help="Events from Fieldwright or MadEvent.")],
    out: Annotated[Path, typer.Option(help="The file for the events with their new weights.")],
    parameters: ParametersOption = None,
    param_card: Annotated[
        list[Path] | None, typer.Option(help="New parameters. Each card gives a weight.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Default: the one in the header.")] = None,
    restrict: RestrictOption = None,
    overwrite: OverwriteOption = False,
    backend: BackendOption = "auto",
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give events further weights, for other values of the parameters."""
    from fieldwright import amplitudes

    run_on(backend, threads, None)
    results = amplitudes.reweight_events(
        file, out, _numbers(parameters) or {}, param_card or (), model=model, restrict=restrict,
        overwrite=overwrite,
    )  # fmt: skip
    by_name = {weight["id"]: weight for weight in results["weights"]}
    show(results if as_json else results | {"weights": by_name}, as_json)

"""Matrix elements at given points, and MadGraph's scripts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.notebook import as_results


@as_results
def evaluate_file(
    process: str,
    momenta: str | Path,
    param_card: str | Path | None = None,
    *,
    precision: str = "double",
    model: str | Path = "sm",
    restrict: str | Path | None = None,
) -> dict[str, Any]:
    """Evaluate a squared matrix element at each point of a file.

    Args:
        process: The process in MadGraph's notation, such as "g g > t t~ g".
        momenta: A JSON or .npy file with an array of points by particles by (E, px, py, pz).
        param_card: The parameter card. By default the parameters are the model's. A width that
            is `Auto` is computed.
        precision: "double" or "mixed".
        model: "sm", or the folder or the name of a UFO model.
        restrict: The name of one of the model's restrictions, or a restriction card.

    Returns:
        The `process`, and under `me2` the value at each point.
    """
    from fieldwright.amplitudes import MatrixElement
    from fieldwright.amplitudes.decays.total_widths import load_physics
    from fieldwright.amplitudes.matrix_elements.momenta import read_momenta
    from fieldwright.amplitudes.model.param_card import ParamCard

    physics = load_physics(model, restrict, None if param_card is None else ParamCard(param_card))
    widths = {f"decay {p.pdg}": p.width_in(physics.parameters) for p in physics.decays}
    me2 = MatrixElement(
        process, param_card, precision=precision, model=model, restrict=restrict, parameters=widths
    )
    points = read_momenta(momenta)
    try:
        return {"process": process, "me2": me2(points).tolist()}
    except fw.FieldwrightError as error:
        raise fw.FieldwrightError(f"{momenta}: {error}") from error


@as_results
def launch(
    script: str | Path,
    out: str | Path,
    *,
    run_card: str | Path | None = None,
    param_card: str | Path | None = None,
    model: str | Path | None = None,
    settings: Sequence[str] = (),
    pdf: str | Path | None = None,
    accuracy: float | None = None,
    seed: int | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Run what a MadGraph script launches, as `fieldwright amplitudes launch` does.

    The script is read as data, and its shell commands are never run.

    Args:
        script: The script, or the proc_card_mg5.dat of a MadGraph output.
        out: The output folder. It must be new or empty, unless `resume` is given.
        run_card: A run card in place of the script's, or of MadGraph's default.
        param_card: A parameter card in place of the script's, or of the model's defaults.
        model: The folder or name of a model, in place of the one that the script imports.
        settings: What would follow `set` after each `launch`, such as `"mt=172.5"`.
        pdf: An LHAPDF set by its folder, name or number, or a folder of sets.
        accuracy: The relative error to reach, by default 0.002.
        seed: The seed of the random numbers, in place of the run card's.
        resume: Whether to continue the runs that the folder holds.

    Returns:
        The content of results.json, with `cross_section_pb` and `error_pb`, or for a decay
        `width_gev` and `error_gev`. For a scan or several launches those are lists, and `table`
        has a row for each run.

    Raises:
        FieldwrightError: If a line is wrong or not supported. The error names it.

    Example:
        >>> results = commands.launch("proc_card.dat", "out/tt", settings=["nevents=1000"])
        >>> results["cross_section_pb"]
    """
    from fieldwright.amplitudes.scripts.launch import run_script
    from fieldwright.launch.timing import compiling_ahead

    options = {"beams": {"pdf": str(pdf)} if pdf else None, "accuracy": accuracy, "seed": seed}
    with compiling_ahead():
        return run_script(
            Path(script), Path(out), model=str(model) if model else None,
            run_card=Path(run_card) if run_card else None,
            param_card=Path(param_card) if param_card else None, settings=settings,
            given={key: x for key, x in options.items() if x is not None}, resume=resume,
        )  # fmt: skip

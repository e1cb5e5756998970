"""Finding a model by its name or its folder, and giving its parameters their values."""

import os
import re
from functools import partial
from pathlib import Path

import fieldwright as fw
from fieldwright.amplitudes.madgraph import madgraph_folders
from fieldwright.amplitudes.model.additions import Loader, with_addition
from fieldwright.amplitudes.model.definition import Model
from fieldwright.amplitudes.model.inputs import Values
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.model.standard_model import standard_model
from fieldwright.files import one_line

BUILT_IN = "sm"


def _folder(name: str) -> Path | None:
    places = ["", *os.environ.get("FIELDWRIGHT_MODELS", "").split(os.pathsep)]
    places += map(str, madgraph_folders("models"))
    paths = (Path(place, os.path.expanduser(name)) for place in places)
    return next((path for path in paths if name and os.path.isdir(path)), None)


def find_model(name: str | Path) -> tuple[Path | None, str | None]:
    """The folder of a model, or None for the built-in one, and the restriction after its hyphen."""
    base, _, suffix = str(name).rpartition("-")
    for candidate, restriction in (str(name), None), (base, suffix):
        if candidate == BUILT_IN and isinstance(name, str):
            return None, restriction
        if folder := _folder(candidate):
            return folder, restriction
    raise fw.FieldwrightError(
        f"there is no model {one_line(name)!r}; give `sm`, the folder of a UFO model, or the name "
        "of one in a folder that FIELDWRIGHT_MODELS lists, or in MadGraph if mg5_aMC is on the PATH"
    )


def _restriction_card(folder: Path, restrict: str | Path | None) -> Path | None:
    """The card of a restriction, which by default is the model's own default one, if any."""
    named = folder / f"restrict_{restrict or 'default'}.dat"
    if restrict == "full" or not (restrict or named.exists()):
        return None
    for path in named, Path(restrict or ""), folder / (restrict or ""):
        if os.path.isfile(path):
            return path
    known = sorted(path.stem.removeprefix("restrict_") for path in folder.glob("restrict_*.dat"))
    raise fw.FieldwrightError(
        one_line(
            f"the restriction {str(restrict)!r} is no file, and those of {folder} are "
            + ", ".join([*known, "full"])
        )
    )


def _loader(name: str | Path, restrict: str | Path | None) -> Loader:
    base, _, added = str(name).rpartition("+")
    if re.match(rf"{BUILT_IN}(-\w+)?\+", str(name)) and not _folder(str(name)):
        folder, suffix = find_model(added)
        return partial(
            with_addition, _loader(base, restrict), _loader(folder or added, suffix or "full")
        )
    if base and not _folder(str(name)) and _folder(added):
        raise fw.FieldwrightError(
            f"a model can be added only to `{BUILT_IN}`; let MadGraph's `add model` merge "
            f"{one_line(name)}, and give the folder that it writes"
        )
    folder, suffix = find_model(name)
    if restrict and suffix and str(restrict) != suffix:
        raise fw.FieldwrightError(f"the model {name} cannot have the restriction {restrict} too")
    if not folder:
        return partial(standard_model, restrict or suffix or "default")
    from fieldwright.amplitudes.model.ufo.model import ufo_model

    return ufo_model(folder, _restriction_card(folder, restrict or suffix)).load


def load_model(
    name: str | Path = BUILT_IN,
    restrict: str | Path | None = None,
    card: ParamCard | None = None,
    values: Values | None = None,
) -> tuple[Model, dict[str, float]]:
    """A model and its parameters, from its defaults, then `card`, and then `values`.

    Other values give the same `Model` again, so nothing is built or compiled for them.
    """
    return _loader(name, restrict)(card, values or {})

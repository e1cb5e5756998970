"""A finished integration as a file, from which any number of batches of events can be made."""

from __future__ import annotations

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.integration import Integration
from fieldwright.amplitudes.model.standard_model import OF_PHOTON
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.amplitudes.settings.inputs import EventInput
from fieldwright.amplitudes.settings.run_card import in_folder
from fieldwright.files import read_text

#: The name of the file in the folder of a run.
GRIDS = "grids.json"
VERSION, MAX_BYTES = 1, 2**28
_KINDS = {"input": dict, "cards": dict, "fingerprint": str, "state": list, "checksum": str}


def fingerprint(experiment: Experiment) -> str:
    """A digest of the parameters, the coupling and the parton densities, which files decide."""
    tables, grid = list(experiment.running), experiment.grid
    if grid:
        tables += [grid.Q, grid.x, grid.xf]
    parameters = experiment.parameters.items()  # Those of the photon only repeat e.
    values = [f"{value:.12g}" for name, value in parameters if not name.startswith(OF_PHOTON)]
    values += [f"{abs(table).sum():.12g}" for table in tables]
    if experiment.has_b_in_labels:
        values.append("five flavours")
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _checksum(content: dict[str, Any], experiment: Experiment) -> str:
    """A digest of the numbers, and of the settings and families that they belong to."""
    own = {key: x for key, x in content["input"].items() if key not in ("model", "restrict")}
    own["beams"] = own["beams"] | {"pdf": None}
    names = [family.names() for family in experiment.families]
    return hashlib.sha256(
        json.dumps([own, names, content["state"]], sort_keys=True).encode()
    ).hexdigest()


def grids_text(integration: Integration) -> bytes:
    """The content of the file, which needs nothing else but the PDF set and the model."""
    experiment = integration.experiment
    table = experiment.settings.model_dump(exclude_none=True, exclude={"param_card"})
    content = {
        "version": VERSION, "input": table, "cards": experiment.cards,
        "pdf": experiment.grid and experiment.pdf_name,
        "fingerprint": fingerprint(experiment), "state": integration.state.tolist(),
    }  # fmt: skip
    return json.dumps(content | {"checksum": _checksum(content, experiment)}).encode()


def _content(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError):
        content = None
    if isinstance(content, dict) and content.get("version", VERSION) != VERSION:
        raise fw.FieldwrightError(f"{path} is of another version of the format than {VERSION}")
    is_sound = (
        isinstance(content, dict)
        and all(isinstance(content.get(key), kind) for key, kind in _KINDS.items())
        and isinstance(content["input"].get("beams"), dict)
        and all(isinstance(text, str) for text in content["cards"].values())
    )
    if not is_sound:
        raise fw.FieldwrightError(f"{path} holds no grids of an integration, or is damaged")
    return dict(content)


def read_grids(path: Path, changes: dict[str, Any], pdf: str | None) -> Integration:
    """The integration in a file or in a run's folder, with these changes to its input."""
    path = path / GRIDS if path.is_dir() else path
    content = _content(path)
    table = content["input"] | changes
    if pdf and content.get("pdf"):
        table["beams"] = table["beams"] | {"pdf": in_folder(pdf, str(content.get("pdf")))}
    with tempfile.TemporaryDirectory() as folder:
        if text := content["cards"].get("param_card"):
            table["param_card"] = str(card := Path(folder, "param_card.dat"))
            card.write_text(text, "utf-8", "replace")
        experiment = Experiment(EventInput.from_dict(table).seeded())
    experiment.cards = content["cards"]
    if fingerprint(experiment) != content["fingerprint"]:
        raise fw.FieldwrightError(f"{path} was made with another model or PDF set than is here")
    integration = Integration(experiment)
    is_whole = len(content["state"]) == len(integration.state)
    if not is_whole or _checksum(content, experiment) != content["checksum"]:
        raise fw.FieldwrightError(f"{path} has been changed or damaged; integrate again")
    integration.state = np.array(content["state"], float)
    return integration

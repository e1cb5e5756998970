"""The data of an installed MadGraph, which is only read."""

import shutil
from pathlib import Path


def madgraph_folders(name: str) -> list[Path]:
    """The folder of this name within the MadGraph on the PATH, if there is one."""
    program = shutil.which("mg5_aMC")
    return [Path(program).resolve().parents[1] / name] if program else []

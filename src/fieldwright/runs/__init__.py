"""What every simulation shares: inputs, output folders, checkpoints, statistics and plots."""

from typing import TYPE_CHECKING

from fieldwright.lazy import lazy_imports

if TYPE_CHECKING:
    from fieldwright.errors import Interrupted
    from fieldwright.runs.folder import open_run
    from fieldwright.runs.history import History
    from fieldwright.runs.inputs import Input, Section, read_input
    from fieldwright.runs.plots import new_figure, plot_curves
    from fieldwright.runs.progress import Progress
    from fieldwright.runs.run import Run
    from fieldwright.runs.statistics import Estimate, estimate
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "Estimate",
    "History",
    "Input",
    "Interrupted",
    "Progress",
    "Run",
    "Section",
    "estimate",
    "new_figure",
    "open_run",
    "plot_curves",
    "read_input",
]

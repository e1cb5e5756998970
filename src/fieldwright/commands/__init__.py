"""The functions behind the command line.

Most return what `--json` prints. Each imports only the application that it runs.
"""

from typing import TYPE_CHECKING

from fieldwright.lazy import lazy_imports

if TYPE_CHECKING:
    from fieldwright.commands.amplitudes import evaluate_file, launch
    from fieldwright.commands.black_holes import converge, import_amss_input, reduce_eccentricity
    from fieldwright.commands.caches import compile_kernels
    from fieldwright.commands.configurations import convert_file, gaugefix_file, measure_file
    from fieldwright.commands.machine import bench, doctor
    from fieldwright.commands.quarks import analyse, eigen, hadrons, pion
    from fieldwright.commands.simulations import run, tune
    from fieldwright.profiling.views import (
        compare_profiles,
        import_profile,
        report_profile,
        show_profile,
    )
    from fieldwright.shipped import copy_examples, list_examples
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "analyse",
    "bench",
    "compare_profiles",
    "compile_kernels",
    "converge",
    "convert_file",
    "copy_examples",
    "doctor",
    "eigen",
    "evaluate_file",
    "gaugefix_file",
    "hadrons",
    "import_amss_input",
    "import_profile",
    "launch",
    "list_examples",
    "measure_file",
    "pion",
    "reduce_eccentricity",
    "report_profile",
    "run",
    "show_profile",
    "tune",
]

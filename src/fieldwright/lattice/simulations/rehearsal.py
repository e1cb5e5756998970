"""Short runs that need the same kernels as whole ones, for `fieldwright compile`."""

from pathlib import Path

from fieldwright.lattice.simulations.gauge_input import GaugeInput
from fieldwright.lattice.simulations.gauge_run import generate
from fieldwright.lattice.simulations.meson_input import MesonInput
from fieldwright.lattice.simulations.meson_run import measure_mesons
from fieldwright.lattice.simulations.spectroscopy.campaign import run_campaign
from fieldwright.lattice.simulations.spectroscopy.inputs import AnalysisSection, SpectroscopyInput


def rehearse_chain(settings: GaugeInput, out: Path) -> None:
    """Make one short trajectory or sweep, with every measurement and a stored configuration."""
    short = settings.reduced(1)[0]
    if short.lattice.quenched:
        short.lattice.quenched.sweeps = min(short.lattice.quenched.sweeps, 10)
    generate(short, out)


def rehearse_mesons(settings: MesonInput, out: Path) -> None:
    """Measure the first configuration in full, since masses and sources are solved in batches."""
    short = settings.model_copy(deep=True)
    del short.configurations.files[1:]
    measure_mesons(short, out)


def rehearse_campaign(settings: SpectroscopyInput, out: Path) -> None:
    """Measure the first configuration in full, and fit nothing."""
    short = settings.model_copy(deep=True, update={"analysis": AnalysisSection()})
    del short.configurations.files[1:]
    run_campaign(short, out)

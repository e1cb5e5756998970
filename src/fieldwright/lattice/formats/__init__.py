"""Files of gauge configurations: NERSC, ILDG and SciDAC, MILC, openQCD, HiRep."""

import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.lattice.formats import hirep, lime, milc, nersc, openqcd
from fieldwright.lattice.gauge.field import GaugeField
from fieldwright.lattice.gauge.groups import Group

# The formats of openQCD and HiRep have no magic number, so they are tried last.
_READERS = (
    nersc.NerscReader,
    lime.LimeReader,
    milc.MilcReader,
    openqcd.OpenQcdReader,
    hirep.HiRepReader,
)
WRITERS = {
    "nersc": nersc.write_nersc,
    "ildg": lime.write_ildg,
    "scidac": lime.write_scidac,
    "milc": milc.write_milc,
    "openqcd": openqcd.write_openqcd,
}


def read_configuration(
    path: str | Path,
    group: Group | str | None = None,
    *,
    reunitarise: bool = False,
    shape: Sequence[int] | None = None,
    **options: Any,
) -> GaugeField:
    """Read a gauge configuration, and verify its checksums and stated observables.

    Args:
        path: A NERSC, ILDG, SciDAC, MILC, openQCD or HiRep file, which is recognised by content.
        group: The gauge group. By default symplectic links are recognised, although their label
            may say SU(N).
        reunitarise: Whether to refuse links that are not in the group, and to project those that
            were rounded to 32 bits back onto it.
        shape: The extents, for a LIME file that does not state them.
        **options: Those of `GaugeField`.

    Returns:
        The links.

    Raises:
        FieldwrightError: If the file cannot be read, is damaged, or does not fit the arguments.
    """
    extents = None if shape is None else fw.Lattice(shape).shape
    U = read_links(path, group, reunitarise, extents, options)
    if extents and extents != U.lattice.shape:
        raise fw.FieldwrightError(
            f"{path}: it has shape {list(U.lattice.shape)}, not {list(extents)}"
        )
    return U


def read_links(
    path: str | Path,
    group: Group | str | None,
    reunitarise: bool,
    shape: Sequence[int] | None,
    options: dict[str, Any],
) -> GaugeField:
    """As `read_configuration`, but a shape that the file states wins over `shape`."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise fw.FieldwrightError(f"cannot read {path}: it is a folder, a pipe or a device")
        with Path(path).open("rb") as file, fw.region("read configuration"):
            head = file.read(256)
            for reader in _READERS:
                if reader.recognises(head):
                    return reader(file, Path(path), shape).read(group, reunitarise, options)
    except OSError as error:
        raise fw.FieldwrightError(f"cannot read {path}: {error.strerror}") from error
    raise fw.FieldwrightError(
        f"{path}: not a NERSC, ILDG, SciDAC, MILC, openQCD or HiRep configuration"
    )


def write_configuration(
    U: GaugeField, path: str | Path, format: str = "nersc", *, overwrite: bool = False
) -> None:
    """Write a gauge configuration.

    Args:
        U: The links.
        path: The file, which appears whole or not at all.
        format: "nersc", "ildg", "scidac" or "openqcd" in 64 bits, or "milc", which has only 32.
        overwrite: Whether an existing file may be replaced.
    """
    if format not in WRITERS:
        raise fw.FieldwrightError(f"unknown format {format!r}; choose {', '.join(WRITERS)}")
    WRITERS[format](U, path, overwrite=overwrite)

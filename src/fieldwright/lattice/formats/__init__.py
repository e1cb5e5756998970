"""Files of gauge configurations: NERSC, ILDG and SciDAC, MILC, openQCD."""

from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.lattice.formats import lime, milc, nersc, openqcd
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group

# openQCD's format has no magic number, so it is tried last.
_READERS = (nersc.NerscReader, lime.LimeReader, milc.MilcReader, openqcd.OpenQcdReader)
WRITERS = {
    "nersc": nersc.write_nersc,
    "ildg": lime.write_ildg,
    "scidac": lime.write_scidac,
    "milc": milc.write_milc,
    "openqcd": openqcd.write_openqcd,
}


def read_configuration(
    path: str | Path, group: Group | str | None = None, *, reunitarise: bool = False, **options: Any
) -> GaugeField:
    """Read a file, recognised by its content, and verify its checksums and stated observables.

    Symplectic links are recognised although their label says SU(N), unless `group` is given. With
    `reunitarise`, links that were rounded to 32 bits are projected back onto the group. The options
    are those of `GaugeField`.
    """
    try:
        with Path(path).open("rb") as file, fw.region("read configuration"):
            head = file.read(256)
            for reader in _READERS:
                if reader.recognises(head):
                    return reader(file, Path(path)).read(group, reunitarise, options)
    except OSError as error:
        raise fw.FieldwrightError(f"cannot read {path}: {error.strerror}") from error
    raise fw.FieldwrightError(f"{path}: not a NERSC, ILDG, SciDAC, MILC or openQCD configuration")


def write_configuration(
    U: GaugeField, path: str | Path, format: str = "nersc", *, overwrite: bool = False
) -> None:
    """Write "nersc", "ildg", "scidac" or "openqcd" in 64 bits, or "milc", which has only 32."""
    if format not in WRITERS:
        raise fw.FieldwrightError(f"unknown format {format!r}; choose {', '.join(WRITERS)}")
    WRITERS[format](U, path, overwrite=overwrite)

"""The checkpoint format: a zip archive of a JSON state and of fields as .npy files.

Fields are in global site order, so a checkpoint does not depend on layout or back end.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write
from fieldwright.runtime.field import Field

FORMAT, VERSION = "fieldwright-checkpoint", 1
_MAX_STATE_BYTES = 2**24


def _stored_as(field: Field) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Sites come first, so that a file is written and read in one pass."""
    sample = np.moveaxis(field.read_sites(0, 1), len(field.batch), 0)
    return (field.lattice.volume, *sample.shape[1:]), sample.dtype.newbyteorder("<")


def save(path: Path, state: Mapping[str, Any], fields: Mapping[str, Field]) -> None:
    header = {"format": FORMAT, "version": VERSION, "state": state}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("state.json"), json.dumps(header, indent=1))
        for name, field in fields.items():
            shape, dtype = _stored_as(field)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                description = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, description)
                for start, stop in field.pieces():
                    sites = np.moveaxis(field.read_sites(start, stop), len(field.batch), 0)
                    member.write(sites.astype(dtype, copy=False).tobytes())


def load(path: Path, fields: Mapping[str, Field]) -> dict[str, Any]:
    """Fill the fields and return the state. Every member's CRC is checked."""
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open("state.json") as member:
                header = json.loads(member.read(_MAX_STATE_BYTES))
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                raise FieldwrightError(
                    f"{path} has format {header['format']} {header['version']}, "
                    f"and this release reads {FORMAT} {VERSION}"
                )
            for name, field in fields.items():
                with archive.open(f"{name}.npy") as member:
                    _load_field(member, field)
            return dict(header["state"])
    except FieldwrightError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds for a damaged file.
        raise FieldwrightError(f"the checkpoint {path} is damaged: {error}") from error


def _load_field(member: Any, field: Field) -> None:
    shape, dtype = _stored_as(field)
    npy.read_magic(member)
    found_shape, _, found_dtype = npy.read_array_header_1_0(member)
    if (found_shape, found_dtype) != (shape, dtype):
        raise ValueError(f"{member.name} holds {found_dtype} {found_shape}, not {dtype} {shape}")
    for start, stop in field.pieces():
        content = member.read((stop - start) * math.prod(shape[1:]) * dtype.itemsize)
        sites = np.frombuffer(content, dtype).reshape(stop - start, *shape[1:])
        try:
            field.write_sites(start, np.moveaxis(sites, 0, len(field.batch)))
        except FieldwrightError as error:
            raise ValueError(error) from error

"""ILDG, SciDAC, MILC and openQCD files, and converting between them."""

import struct
import tracemalloc

import numpy as np
import pytest
from helpers import CONFIGURATIONS, assert_close, error_of, json_of, reference_file

import fieldwright as fw
from fieldwright import commands
from fieldwright.lattice import GaugeField, read_configuration, write_configuration

FORMATS = ["nersc", "ildg", "scidac", "openqcd", "milc"]


def written(folder, format, name="su3_4x6x8x12.nersc"):
    U = read_configuration(CONFIGURATIONS / name)
    write_configuration(U, folder / "links", format)
    return folder / "links", U.to_numpy()


@pytest.mark.parametrize("format", FORMATS)
def test_there_and_back(compiled, tmp_path, format):
    path, links = written(tmp_path, format)
    expected = links.astype(np.complex64) if format == "milc" else links
    assert_close(read_configuration(path).to_numpy(), expected, 0)


@pytest.mark.parametrize("format", ["ildg", "scidac"])
@pytest.mark.parametrize("group", ["SU(2)", "SU(4)", "Sp(4)"])
def test_other_groups(tmp_path, group, format):
    U = GaugeField(fw.Lattice((4, 4, 4, 4)), group).randomise(1)
    write_configuration(U, tmp_path / "links", format)
    back = read_configuration(tmp_path / "links")
    assert back.group == U.group
    assert_close(back.to_numpy(), U.to_numpy(), 0)
    for narrow in ("milc", "openqcd"):
        with pytest.raises(fw.FieldwrightError, match=r"holds only SU\(3\)"):
            write_configuration(U, tmp_path / "other", narrow)
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("name", "format", "header"),
    [
        ("su3_6x4x4x8.openqcd", "openqcd", 24),
        ("milc_4x4x4x4_le.milc", "milc", 84),
    ],
)
def test_we_write_the_bytes_that_the_peer_wrote(tmp_path, name, format, header):
    original = reference_file(name)
    write_configuration(read_configuration(original), tmp_path / "between", "ildg")
    write_configuration(read_configuration(tmp_path / "between"), tmp_path / "back", format)
    ours, theirs = (tmp_path / "back").read_bytes(), original.read_bytes()
    assert (ours[:16], ours[header:]) == (theirs[:16], theirs[header:])


@pytest.mark.parametrize("format", FORMATS[1:])
def test_damage_is_named(tmp_path, format):
    path, _ = written(tmp_path, format, "su3_4x4x4x8.nersc")
    content = path.read_bytes()
    flipped = bytearray(content)
    flipped[24 + 8 * 9000 + 5] ^= 1
    huge = {
        "ildg": content.replace(
            b"<lx>4</lx><ly>4</ly><lz>4</lz>", b"<lx>9</lx><ly>9</ly><lz>9</lz>"
        ),
        "scidac": content.replace(b"4 4 4 8", b"9 9 9 9"),
        "openqcd": struct.pack("<4i", *[4096] * 4) + content[16:],
        "milc": content[:4] + struct.pack("<4i", *[4096] * 4) + content[20:],
    }[format]
    for damaged, message in [
        (flipped, "plaquette trace" if format == "openqcd" else "checksum"),
        (content[:-1000], "truncated"),
        (content[:30], "truncated"),
        (huge, "header is wrong"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(fw.FieldwrightError, match=f"links: .*{message}"):
            read_configuration(path)


def test_ildg_without_a_checksum_loads_with_a_warning(tmp_path):
    path, links = written(tmp_path, "ildg", "su3_4x4x4x8.nersc")
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"scidac-checksum") - 16])
    with pytest.warns(UserWarning, match="no checksum"):
        assert_close(read_configuration(path).to_numpy(), links, 0)


@pytest.mark.parametrize("format", FORMATS)
def test_reading_takes_less_than_twice_the_memory_of_the_field(tmp_path, format):
    U = GaugeField(fw.Lattice((16, 16, 16, 4)), "SU(3)").randomise(1)
    write_configuration(U, tmp_path / "links", format)
    read_configuration(tmp_path / "links")  # This compiles.
    tracemalloc.start()
    read_configuration(tmp_path / "links")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert U.nbytes < peak < 2 * U.nbytes


@pytest.mark.parametrize("format", FORMATS)
def test_a_large_file_is_read_in_threads(tmp_path, format, monkeypatch):
    path, _ = written(tmp_path, format, "su3_4x4x4x8.nersc")
    expected = read_configuration(path).to_numpy()
    monkeypatch.setattr("fieldwright.lattice.formats.stored._THREADS_FROM_BYTES", 0)
    monkeypatch.setattr("fieldwright.lattice.formats.stored._LEAST_PIECE_BYTES", 2**13)
    assert_close(read_configuration(path).to_numpy(), expected, 0)
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + 32 * b"\xff" + content[middle + 32 :])
    with pytest.raises(fw.FieldwrightError, match="NaN" if format == "openqcd" else "checksum"):
        read_configuration(path)


def test_the_convert_command(tmp_path):
    original, out = CONFIGURATIONS / "su3_4x4x4x8.ildg", tmp_path / "out"
    json_of("lattice", "convert", original, out, "--format", "openqcd")
    content = out.read_bytes()
    assert json_of("lattice", "measure", out) == commands.measure_file(original)
    assert "exists already" in error_of("lattice", "convert", original, out, "--format", "milc")
    assert out.read_bytes() == content

"""NERSC files: every variant, and damage."""

import pytest
from helpers import CONFIGURATIONS, assert_close

import fieldwright as fw
from fieldwright.lattice import GaugeField, read_configuration, write_nersc


def split(path):
    header, end, data = path.read_bytes().partition(b"END_HEADER\n")
    return header + end, data


@pytest.mark.parametrize("name", ["su2_4x4x4x8", "su3_4x4x4x8", "su3_4x4x4x8_2row"])
def test_we_write_the_data_and_checksum_that_grid_wrote(tmp_path, name):
    original, copy = CONFIGURATIONS / f"{name}.nersc", tmp_path / "copy"
    U = read_configuration(original)
    write_nersc(U, copy, two_rows="2row" in name)
    assert_close(read_configuration(copy).to_numpy(), U.to_numpy(), 0)
    if U.group.n == 3:  # The lower row of SU(2) is rebuilt, which changes its last bits.
        assert split(copy)[1] == split(original)[1]


@pytest.mark.parametrize("group", ["SU(3)", "SU(4)", "Sp(4)"])
@pytest.mark.parametrize("kind", ["IEEE64BIG", "IEEE64LITTLE", "IEEE32BIG", "IEEE32LITTLE"])
def test_round_trip(tmp_path, group, kind):
    U = GaugeField(fw.Lattice((4, 4, 4, 4)), group).randomise(1)
    write_nersc(U, tmp_path / "links", floating_point=kind)
    back = read_configuration(tmp_path / "links")
    assert back.group == U.group
    assert_close(back.to_numpy(), U.to_numpy(), 1e-7 if "32" in kind else 0)
    with pytest.raises(fw.FieldwrightError, match="exists already"):
        write_nersc(U, tmp_path / "links")


def test_a_header_with_windows_line_ends(tmp_path):
    header, data = split(CONFIGURATIONS / "su2_4x4x4x8.nersc")
    (tmp_path / "links").write_bytes(header.replace(b"\n", b"\r\n") + data)
    assert read_configuration(tmp_path / "links").lattice.shape == (4, 4, 4, 8)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-8], "truncated"),
        (lambda content: content[:300], "no END_HEADER"),
        (lambda content: content + b"x", "too long"),
        (lambda content: b"", "not a NERSC, "),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: content.replace(b"_1 = 4", b"_1 = 4000000000"), "header is wrong"),
        (lambda content: content.replace(b"_1 = 4", b"_1 = -4"), "extents -4x4x4x8"),
        (lambda content: content.replace(b"DIMENSION_2", b"DIMENSION_1x"), "no DIMENSION_2"),
        (lambda content: content.replace(b"IEEE64BIG", b"IEEE64LITTLE"), "checksum"),
        (lambda c: c.replace(b"_1 = 4", b"_1 = 8").replace(b"_4 = 8", b"_4 = 4"), "PLAQUETTE"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage((CONFIGURATIONS / "su3_4x4x4x8.nersc").read_bytes()))
    with pytest.raises(fw.FieldwrightError, match=f"bad: .*{message}"):
        read_configuration(tmp_path / "bad")


def test_links_of_another_group_are_refused():
    with pytest.raises(fw.FieldwrightError, match=r"3x3 matrices, so not in Sp\(4\)"):
        read_configuration(CONFIGURATIONS / "su3_4x4x4x8.nersc", "Sp(4)")

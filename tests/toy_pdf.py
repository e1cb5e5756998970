"""A set of parton densities with a closed form, written as an LHAPDF grid."""

import numpy as np

FLAVOURS = [-4, -3, -2, -1, 1, 2, 3, 4, 21]
INFO = """SetDesc: "For tests"
SetIndex: 990000
NumMembers: 2
Format: lhagrid1
AlphaS_Type: ipol
AlphaS_Qs: [2.0, 10.0, 50.0, 50.0,
  91.188, 1000.0, 20000.0]
AlphaS_Vals: [0.3, 0.18, 0.14, 0.141, 0.125, 0.09, 0.07]
"""


def xf(code, x, Q):
    valence = {2: 4.0, 1: 1.5}.get(code, 0) * x**0.7 * (1 - x) ** 3
    sea = (3 if code == 21 else 0.2 / abs(code)) * x**-0.2 * (1 - x) ** 6
    return (valence + sea) * (1 + 0.1 * np.log(Q))


def write_set(parent, densities=xf):
    """Its second member is twice the first."""
    (folder := parent / "Toy").mkdir()
    (folder / "Toy.info").write_text(INFO)
    xs = np.append(np.geomspace(1e-6, 0.1, 50, endpoint=False), np.linspace(0.1, 1, 46))
    for member in (0, 1):
        lines = ["PdfType: central", "Format: lhagrid1", "---"]
        for Qs in (np.geomspace(2, 50, 4), np.geomspace(50, 2e4, 4)):
            rows = [[(1 + member) * densities(f, x, Q) for f in FLAVOURS] for x in xs for Q in Qs]
            lines += [" ".join(f"{v:.9e}" for v in row) for row in (xs, Qs)]
            lines += [" ".join(map(str, FLAVOURS))]
            lines += [*(" ".join(f"{v:.8E}" for v in row) for row in rows), "---"]
        (folder / f"Toy_{member:04}.dat").write_text("\n".join(lines) + "\n")
    return folder

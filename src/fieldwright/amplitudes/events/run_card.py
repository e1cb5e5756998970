"""MadGraph's run_card.dat, as tables of an input. What cannot be honoured is refused by name."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.cards import card_lines, number
from fieldwright.amplitudes.events import cuts
from fieldwright.amplitudes.events.kinematics import SCALES
from fieldwright.amplitudes.events.lhapdf import DEFAULT_SET, info_file
from fieldwright.files import one_line

#: MadGraph's values for the keys that a card leaves out.
_DEFAULTS: dict[str, Any] = {
    "nevents": 10000, "iseed": 0, "event_norm": "average", "lpp1": 1, "lpp2": 1,
    "ebeam1": 6500, "ebeam2": 6500, "pdlabel": "nn23lo1", "lhaid": 230000,
    "fixed_ren_scale": False, "fixed_fac_scale": False, "dynamical_scale_choice": -1,
    "scale": 91.188, "dsqrt_q2fact1": 91.188, "dsqrt_q2fact2": 91.188, "scalefact": 1,
    "ptj": 20, "pta": 10, "ptl": 10, "etaj": 5, "etaa": 2.5, "etal": 2.5,
    **dict.fromkeys(["drjj", "drll", "draa", "draj", "drjl", "dral"], 0.4),
}  # fmt: skip
_FOR_ONE_BEAM = ["pdlabel1", "pdlabel2", "fixed_fac_scale1", "fixed_fac_scale2"]
_CUTS = [*cuts.OFF, *cuts.TABLES, cuts.ONLY_ANTIPARTICLES, "maxjetflavor"]
#: Features that there are not, and the values that leave them off.
_ONLY_OFF: dict[str, list[Any]] = {
    **{key: [False] for key in "gridpack gridrun use_syst boost_event".split()},
    **{key: [0] for key in "polbeam1 polbeam2 nb_neutron1 nb_neutron2 ickkw xqcut cutuse".split()},
    **{key: [0] for key in "ptgmin xetamin deltaeta".split()},
    **{key: [-1] for key in "time_of_flight mass_ion1 mass_ion2".split()},
    "nb_proton1": [1], "nb_proton2": [1], "ktdurham": [-1, 0], "ptlund": [-1, 0],
    "custom_fcts": ["", "[]"], "bias_module": ["none", ""], "lhe_version": [3],
}  # fmt: skip
#: These steer MadGraph's own integration, or features that are off.
_WITHOUT_EFFECT = """
    run_tag python_seed bypass_check nhel sde_strategy bwcutoff cut_decays keep_log me_frame
    frame_id fixed_extra_scale mue_ref_fixed mue_over_ref ievo_eva evaorder eva_xcut bias_parameters
    highestmult ktscheme alpsfact chcluster pdfwgt asrwgtflavor clusinfo auto_ptj_mjj ptonium
    etaonium r0gamma xn epsgamma isoem dparameter pdgs_for_merging_cut systematics_program
    systematics_arguments sys_scalefact sys_alpsfact sys_matchscale sys_pdf sys_scalecorrelation
    fixed_couplings mc_grouped_subproc xmtcentral d gseed issgridfile job_strategy hard_survey
    tmin_for_channel second_refine_treshold survey_splitting survey_nchannel_per_job
    refine_evt_by_job small_width_treatment hel_recycling hel_filtering hel_splitamp hel_zeroamp
    global_flag aloha_flag matrix_flag vector_size nb_warp vecsize_memmax
""".split()
_KNOWN = [*_DEFAULTS, *_FOR_ONE_BEAM, *_CUTS, *_ONLY_OFF, *_WITHOUT_EFFECT]
#: Those of an input, whose own errors could name neither the card nor its key.
_RANGES = {
    "nevents": (0, 10**12), "iseed": (0, 2**63 - 1), "lhaid": (0, 10**9), "scalefact": (1e-3, 1e3),
    **dict.fromkeys(["ebeam1", "ebeam2"], (0, 1e5)),
    **dict.fromkeys(["scale", "dsqrt_q2fact1", "dsqrt_q2fact2"], (0, 2e5)),
}  # fmt: skip
_BEAMS = {1: "proton", -1: "antiproton", 0: "fixed"}
_LABELS = {"nn23lo1": DEFAULT_SET, "nn23lo": "NNPDF23_lo_as_0119_qed", "cteq6l1": "cteq6l1"}


def _scalar(text: str) -> Any:
    text = text.strip().strip("'\"")
    if text.strip(".") in ("true", "t", "false", "f"):
        return "t" in text
    unit = {"k": 1e3, "m": 1e6}.get(text[-1:])
    value = number(text[:-1]) * unit if unit else number(text)
    return value if math.isfinite(value) else text


def _value(text: str) -> Any:
    if not (table := re.fullmatch(r"\{(.*)\}", text.strip())):
        return _scalar(text)
    pairs = (entry.partition(":") for entry in table[1].split(",") if entry.strip())
    return {key.strip().strip("'\""): _scalar(value) for key, _, value in pairs}


class _Card:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, int] = {}
        self.values: dict[str, Any] = {}
        for place, line in enumerate(card_lines(path), 1):
            text, equals, key = re.split("[#!]", line.lower())[0].rpartition("=")
            if equals:
                self._add(key.strip(), _value(text), place)
            elif key.strip():
                raise fw.FieldwrightError(
                    f"{path}:{place}: expected `value = name`, not {line.strip()!r:.80}"
                )
        if not self.values:
            raise fw.FieldwrightError(f"{path} holds no `value = name`")

    def _add(self, key: str, value: Any, place: int) -> None:
        earlier, self._lines[key] = self._lines.get(key), place
        if key not in _KNOWN:
            close = difflib.get_close_matches(key[:80], _KNOWN, n=1)
            raise self.error(
                key, "is not known" + (f"; did you mean `{close[0]}`?" if close else "")
            )
        if self.values.setdefault(key, value) != value:
            raise self.error(key, f"has another value on line {earlier}")
        if key in _ONLY_OFF and value not in _ONLY_OFF[key]:
            raise self.error(
                key, f"is not supported; remove it, or set it to {_ONLY_OFF[key][0]!r}"
            )
        if key in _CUTS:
            try:
                cuts.check_cut(key, value)
            except ValueError as error:
                raise fw.FieldwrightError(f"{self._path}:{place}: {one_line(error)}") from None

    def error(self, key: str, problem: str) -> fw.FieldwrightError:
        place = f":{self._lines[key]}" if key in self._lines else ""
        return fw.FieldwrightError(f"{self._path}{place}: `{one_line(key):.80}` {problem}")

    def one_of(
        self, key: str, meanings: Mapping[Any, Any], wanted: str, default: Any = None
    ) -> Any:
        value = self.values.get(key, _DEFAULTS.get(key, default))
        if isinstance(value, dict) or value not in meanings:
            shown = f"{value:g}" if isinstance(value, float) else repr(value)
            raise self.error(key, f"must be {wanted}, not {shown:.80}")
        return meanings[value]

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.one_of(key, {True: True, False: False}, "True or False", default))

    def positive(self, key: str, whole: bool = False) -> Any:
        """A whole number may be zero."""
        value = self.values.get(key, _DEFAULTS[key])
        if not cuts.is_number(value) or not (value >= 0 and value % 1 == 0 if whole else value > 0):
            raise self.error(
                key, f"must be a {'whole' if whole else 'positive'} number, not {value!r:.80}"
            )
        least, most = _RANGES[key]
        if not least <= value <= most:
            raise self.error(key, f"must lie between {least:g} and {most:g}, not {value:g}")
        return int(value) if whole else float(value)

    def scale(self, fixed: bool, key: str) -> Any:
        wanted = (
            "1 to 4 (3 is half the sum of transverse masses), unless `fixed_ren_scale` and "
            "`fixed_fac_scale` are True"
        )
        return (
            self.positive(key)
            if fixed
            else self.one_of("dynamical_scale_choice", dict(enumerate(SCALES, 1)), wanted)
        )

    def pdf(self, beams: list[int]) -> str:
        names = _LABELS | {"lhapdf": str(self.positive("lhaid", whole=True))}
        keys = [f"pdlabel{k}" if f"pdlabel{k}" in self.values else "pdlabel" for k in beams]
        found = {self.one_of(key, names, " or ".join(names)) for key in keys}
        if len(found) > 1:
            raise self.error(keys[1], "must name the same set for both beams")
        return str(found.pop())


def in_folder(pdf: str, name: str) -> str:
    """`pdf` may be a folder of sets, which is then searched for `name`."""
    return str(Path(pdf, name)) if Path(pdf).is_dir() and not info_file(Path(pdf)) else pdf


def with_run_card(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    """The tables of an input, with what they leave open taken from a card."""
    card = _Card(path)
    if not all(isinstance(table.get(key, {}), dict) for key in ("beams", "scales", "cuts")):
        return table  # Its validation says why.
    kinds = [card.one_of(f"lpp{k}", _BEAMS, "1, -1 or 0") for k in (1, 2)]
    beams: dict[str, Any] = {
        "energies": [card.positive("ebeam1"), card.positive("ebeam2")],
        "kinds": kinds,
    }
    beams |= table.get("beams", {})
    if hadrons := [k for k, kind in enumerate(kinds, 1) if kind != "fixed"]:
        given = beams.get("pdf")
        if given is None or (isinstance(given, str) and in_folder(given, "any") != given):
            beams["pdf"] = str(Path(given or "", card.pdf(hadrons)))
    scales = {"factor": card.positive("scalefact")} | table.get("scales", {})
    if "renormalisation" not in scales:
        scales["renormalisation"] = card.scale(card.flag("fixed_ren_scale"), "scale")
    if hadrons and "factorisation" not in scales:
        both = card.flag("fixed_fac_scale")
        scales["factorisation"] = [
            card.scale(card.flag(f"fixed_fac_scale{k}", both), f"dsqrt_q2fact{k}")
            for k in (hadrons[0], hadrons[-1])
        ]
    found = _DEFAULTS | card.values
    active = {key: found[key] for key in _CUTS if found.get(key, {}) not in ({}, cuts.OFF.get(key))}
    norms = {name: name for name in ("average", "sum", "unity")}
    rest = {
        "events": card.positive("nevents", whole=True),
        "seed": card.positive("iseed", whole=True),
        "normalisation": card.one_of("event_norm", norms, " or ".join(norms)),
    }
    return rest | table | {"beams": beams, "scales": scales, "cuts": active | table.get("cuts", {})}

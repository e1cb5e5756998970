"""Reports in a real browser. Each is loaded once, and then seen at three widths in both themes."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from helpers import DATA
from playwright.sync_api import expect, sync_playwright

from fieldwright import commands

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HERE = Path(__file__).parent
#: An input, a region of its run, and a kernel within that.
RUNS = {
    "hmc": ("formats/gauge_1/input.toml", "molecular dynamics", "gauge_kick"),
    "black holes": ("small_binary.toml", "right-hand side", "whole_stage"),
    "events": ("formats/events_1/input.toml", "integration", "matrix_element"),
}
#: Black holes on an H100 with an empty cache. All kernels but one have lost their source.
GPU_RUN = DATA / "formats/cuda_1/profile.json"
#: Its kernels crowd each other in the roofline.
CROWD = DATA / "formats/dynamical_1/profile.json"


@pytest.fixture(scope="module")
def report_of(chromium, tmp_path_factory):
    """Gives the open page of a profile. No page may complain, or ask for another file."""
    folder, pages, complaints = tmp_path_factory.mktemp("reports"), {}, []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def report_of(profile):
            if profile not in pages:
                address = commands.report_profile(profile, folder / f"{len(pages)}.html").as_uri()
                page = pages[profile] = browser.new_page(offline=True)
                page.on("console", lambda message: complaints.append(message.text))
                page.on("pageerror", lambda error: complaints.append(str(error)))
                page.on(
                    "request", lambda asked: asked.url == address or complaints.append(asked.url)
                )
                page.goto(address)
                page.evaluate((HERE / "measures.js").read_text())
            return pages[profile]

        yield report_of
        browser.close()
    assert not complaints


@pytest.fixture(
    params=[(width, theme) for width in (390, 640, 1280) for theme in ("light", "dark")],
    ids="{0[0]}-{0[1]}".format,
)
def seen(request, report_of):
    """Gives the page of a profile at one width and in one theme, with nothing zoomed or open."""
    width, theme = request.param

    def seen(profile):
        page = report_of(profile)
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        page.evaluate("""async () => {
            document.getElementById("reset").click();
            document.querySelector(".chosen")?.click();
            for (const kernel of document.querySelectorAll(".kernel")) kernel.open = false;
            for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
        }""")
        return page

    return seen


@pytest.fixture(scope="module")
def mpi_run(tmp_path_factory):
    """A real job of two ranks, made a first run by a hundred seconds more of compiling."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    if not (mpiexec := shutil.which("mpiexec", path=path)):
        pytest.skip("there is no mpiexec")
    out = tmp_path_factory.mktemp("mpi") / "profile.json"
    line = [mpiexec, "-n", "2", sys.executable, HERE / "on_two_ranks.py", out]
    subprocess.run(line, check=True, timeout=600)
    content = json.loads(out.read_text())
    compiling = {"name": "compile", "calls": 1, "seconds": 100, "kernels": [], "regions": []}
    content["root"]["regions"].append(compiling)
    content["root"]["seconds"] += 100
    out.write_text(json.dumps(content))
    return out


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    """Gives the folder of one of RUNS, which is made once."""

    @cache
    def run_of(name):
        commands.run(DATA / RUNS[name][0], out := tmp_path_factory.mktemp("run"))
        return out

    return run_of


@pytest.fixture(scope="module")
def spilling(tmp_path_factory):
    """A crowd of kernels, of which the first spills and the second was not measured."""
    content = json.loads(CROWD.read_text())
    for kernel in content["kernels"]:
        kernel |= {
            "registers": 64,
            "local_bytes": {"schur_odd": 96, "schur_even": None}.get(kernel["name"], 0),
        }
    (path := tmp_path_factory.mktemp("spills") / "profile.json").write_text(json.dumps(content))
    return path


@pytest.fixture(scope="module")
def many_callers(tmp_path_factory):
    """malloc has 27% of the samples, under 3,000 callers that are each too small to draw."""
    name = "a_namespace::" * 12 + "solve"
    stacks = "".join(f"main;caller{k};malloc 9\n" for k in range(3000)) + f"main;{name} 73000\n"
    (path := tmp_path_factory.mktemp("stacks") / "stacks.txt").write_text(stacks)
    return path


def frames(page, name):
    return page.locator(f'.frame[title^="{name}\\a "]')


def width(locator):
    return locator.first.bounding_box()["width"]


def measured(page, call):
    return page.evaluate(f"measures.{call}")


def hot_spot(page, name):
    """The cells of a row by the titles of their columns."""
    row = page.locator("#hot-spots tr", has=page.get_by_text(re.compile(f"^{name}( spills)?$")))
    return dict(
        row.locator(".figure").evaluate_all("a => a.map(x => [x.dataset.title, x.innerText])")
    )


def assert_readable(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert measured(page, "outOfSight()") == []
    assert measured(page, "faint()") == []
    assert measured(page, "smallestLetter()") > 11.9


def assert_the_roofline_tells_of_each_kernel(page, profile):
    """Each has a dot or is listed, and each name stands at its own dot."""
    kernels = [
        f["name"] for f in commands.import_profile(profile)["functions"] if f["kind"] == "kernel"
    ]
    dots = page.locator("svg .dot").evaluate_all("a => a.map(x => x.ariaLabel.split(': ')[0])")
    lists = re.findall(r"not drawn, since .*?: (.*)\.", page.inner_text("#roofline"))
    unlisted = [name for name in kernels if name not in dots and not any(name in x for x in lists)]
    assert len(unlisted) <= sum(map(int, re.findall(r"and (\d+) more", " ".join(lists))))
    assert not set(unlisted) & set(kernels[:8])
    names = measured(page, "names()")
    assert names[0]["name"] == dots[0]
    for label in names:
        assert label["lineFromDot"] < 1
        assert label["otherGap"] > min(label["ownGap"], 14), label


def assert_findings_say_of_what(page):
    for text in page.locator(".finding").all_inner_texts():
        for sentence in re.split(r"\. |\n", text):
            assert "%" not in sentence or re.search(r"\b[Oo]f (the|it|all)|than the", sentence), (
                text
            )


def test_the_report_of_a_gpu_run(seen):
    page = seen(GPU_RUN)
    assert_readable(page)
    assert_the_roofline_tells_of_each_kernel(page, GPU_RUN)
    assert_findings_say_of_what(page)
    assert "NVIDIA" in page.inner_text("#roofline")
    assert "not measured" not in page.inner_text("body")
    kernel = json.loads(GPU_RUN.read_text())["kernels"][0]
    cells = hot_spot(page, kernel["name"])
    assert (cells["Registers"], cells["Local B"]) == (
        str(kernel["registers"]),
        str(kernel["local_bytes"]),
    )
    assert hot_spot(page, "constraints")["Spills"] == "yes"
    expect(page.locator("path.dot.spills").first).to_contain_text("constraints: ")
    page.locator("#hot-spots a").first.click()
    expect(page.locator(".kernel[open] .generated")).to_contain_text("const ")
    assert_readable(page)


def test_the_report_of_a_first_mpi_run(seen, mpi_run):
    page = seen(mpi_run)
    assert_readable(page)
    assert_the_roofline_tells_of_each_kernel(page, mpi_run)
    assert_findings_say_of_what(page)
    assert page.locator("#ranks td:first-child").all_inner_texts() == [
        "Kernel time",
        "Packing time",
        "Waiting time",
    ]
    assert "compile" not in page.inner_text("#time-outside-kernels")
    assert "Rank 0 sent 40 messages" in page.inner_text("#ranks")
    assert "Spills were not measured" in page.inner_text("#hot-spots")
    assert "Spills were not measured" in page.inner_text("#roofline")

    found, cells = commands.import_profile(mpi_run), hot_spot(page, "relax")
    seconds = next(f["cost"] for f in found["functions"] if f["name"] == "relax")
    share = 100 * seconds / (found["total"] - found["compiling"])
    assert found["compiling"] > 100
    assert float(cells["Share"].strip("<%")) == pytest.approx(share, abs=0.1)
    assert float(cells["GFlop/s"].removeprefix("<")) > 0  # All its work is inside fw.when.


def test_a_first_run_has_findings_about_kernels(seen):
    page = seen(DATA / "formats/gauge_1/profile.json")
    assert re.search(r"gauge_kick.*\d\d% of the time in kernels", page.inner_text("#findings"))


def test_the_source_is_linked_and_readable(seen, mpi_run):
    page = seen(mpi_run)
    page.locator("#hot-spots a", has_text="relax").click()
    kernel = page.locator(".kernel[open]")
    expect(kernel.locator("summary")).to_contain_text("relax")
    expect(kernel.locator("summary")).to_be_in_viewport()
    for pane in ".python", ".generated":
        assert width(kernel.locator(pane)) > 45 * 7.3  # So many letters.

    expect(kernel.locator("summary")).to_be_focused()
    for key in "Tab", *["ArrowUp"] * 3, *["ArrowDown"] * 3, "Enter":
        page.keyboard.press(key)
    expect(kernel.locator(".chosen")).to_contain_text("- 0.5 * f[x]")
    expect(kernel.locator(".generated")).not_to_contain_text("fw_chunk")
    assert_readable(page)  # Also the end of the chosen line, which a narrow pane must scroll to.


def test_bars_spills_and_a_crowded_roofline(seen, spilling):
    page = seen(spilling)
    assert_readable(page)
    assert_the_roofline_tells_of_each_kernel(page, spilling)
    shares = list(commands.import_profile(spilling)["categories"].values())
    lengths = measured(page, "barLengths('#categories')")
    assert lengths[0] > 50
    assert lengths == pytest.approx([lengths[0] * share / shares[0] for share in shares], abs=1)

    spills = [hot_spot(page, name)["Spills"] for name in ("schur_odd", "schur_even", "doe")]
    assert spills == ["yes", "-", "no"]
    expect(page.locator("td", has=page.locator(".tag"))).to_have_text("schur_odd spills")
    expect(page.locator("path.dot.spills")).to_contain_text("schur_odd: ")
    for section in "#hot-spots", "#roofline":
        assert "Spills were not measured for schur_even:" in page.inner_text(section)
    page.locator("svg .dot").first.focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#dot")).to_contain_text("schur_even: ")


def test_the_roofline_of_openqcd_names_its_copies(seen, profiles):
    page = seen(path := profiles / "openqcd_cuda.ncu-raw.csv")
    assert_readable(page)
    assert_the_roofline_tells_of_each_kernel(page, path)
    assert_findings_say_of_what(page)
    assert len(measured(page, "names()")) == 3
    assert re.search("69.4% .* not drawn.*: pauli_AoS2SoA .36%", page.inner_text("#roofline"))


def test_a_search(seen, many_callers):
    page = seen(many_callers)
    colours = "a => a.map(x => getComputedStyle(x).backgroundColor)"
    before, hint = page.locator(".frame").evaluate_all(colours), page.inner_text("#matched")
    assert hot_spot(page, "malloc")["Share"] == "27.0%"
    for words, answer in [
        ("no such name", "No frame matches"),
        ("caller2999", "<0.1% of the samples, in 1 frame "),
        ("ma", "100.0% of the samples, in 3,001 frames"),
        ("MALLOC", "27.0% of the samples, in 3,000 frames"),
    ]:
        page.fill("#search", words)
        expect(page.locator("#matched")).to_contain_text(answer)
    expect(page.locator(".frame.holds")).to_have_text("main")
    assert_readable(page)
    page.click("#reset")
    assert (page.input_value("#search"), page.inner_text("#matched")) == ("", hint)
    assert page.locator(".frame").evaluate_all(colours) == before


@pytest.mark.parametrize("where", ["gpu", "mpi"])
def test_a_run_is_searched_and_walked_by_keyboard(seen, where, request):
    profile = GPU_RUN if where == "gpu" else request.getfixturevalue("mpi_run")
    page = seen(profile)
    colours = "a => a.map(x => getComputedStyle(x).backgroundColor)"
    before = page.locator(".frame").evaluate_all(colours)
    page.fill("#search", "no such name")
    expect(page.locator("#matched")).to_contain_text("No frame matches")
    page.fill("#search", "right_hand_side" if where == "gpu" else "relax")
    expect(page.locator("#matched")).to_contain_text("Matches have")
    assert " 0.0%" not in page.inner_text("#matched")
    assert_readable(page)
    page.click("#reset")
    assert page.locator(".frame").evaluate_all(colours) == before
    page.focus("#reset")
    page.keyboard.press("Tab")
    expect(frames(page, "run").first).to_be_focused()
    page.keyboard.press("ArrowDown")
    assert page.evaluate("document.activeElement.matches('.frame')")
    expect(frames(page, "run").first).not_to_be_focused()


def test_frames_by_keyboard(seen, spilling):
    page = seen(spilling)
    page.focus("#reset")
    for key, name in [
        ("Tab", "run"),
        ("ArrowDown", "trajectory"),
        ("ArrowRight", "analysis"),
        ("ArrowLeft", "trajectory"),
        ("ArrowDown", "molecular dynamics"),
        ("Enter", "molecular dynamics"),
    ]:
        page.keyboard.press(key)
        expect(frames(page, name).first).to_be_focused()
    expect(page.locator("#frame")).to_contain_text("molecular dynamics: ")
    whole = width(page.locator("#flames"))
    assert width(frames(page, "molecular dynamics")) == pytest.approx(whole)
    assert measured(page, "faint()") == []
    page.keyboard.press("Escape")
    assert width(frames(page, "molecular dynamics")) < whole - 1
    page.keyboard.press("Tab")
    assert not page.evaluate("document.activeElement.matches('.frame')")


@pytest.mark.parametrize("name", RUNS)
def test_the_report_of_a_run(report_of, run_of, name):
    _, region, kernel = RUNS[name]
    functions = commands.import_profile(run_of(name))["functions"]
    page = report_of(run_of(name))
    whole = width(page.locator("#flames"))
    assert width(frames(page, region)) < whole - 1
    frames(page, region).first.dispatch_event("click")
    assert width(frames(page, region)) == pytest.approx(whole)
    page.fill("#search", kernel.upper())
    assert page.locator(".frame.match").first.get_attribute("title").startswith(kernel)
    expect(page.locator("#matched")).to_contain_text("Matches have")
    told = float(page.inner_text("#matched").split()[2].strip("<%"))
    share = next(f["share"] for f in functions if f["name"] == kernel)
    assert told == pytest.approx(100 * share, abs=0.5)
    page.click("#reset")
    assert width(frames(page, region)) < whole - 1

    assert page.locator("#rooflines circle").count() > 0
    listing = page.locator(".kernel", has=page.locator("summary", has_text=kernel)).first
    listing.locator("summary").click()
    expect(listing.locator(".generated")).to_contain_text("fw_chunk")
    listing.locator(".line", has=page.locator(".flops:not(:empty)")).first.click()
    expect(listing.locator(".generated")).not_to_contain_text("fw_chunk")
    expect(listing.locator(".generated")).to_contain_text("const f64")
    assert page.locator("section").last.get_attribute("id") == "findings"


def test_work_inside_when_has_a_rate(seen, run_of):
    page = seen(run_of("black holes"))
    assert_readable(page)
    for name in "restrict", "sommerfeld_step":
        assert float(hot_spot(page, name)["GFlop/s"].lstrip("<>~")) > 0
        assert page.locator(f'svg .dot[aria-label^="{name}: "]').count() > 0


def test_names_stay_text(report_of, tmp_path):
    name = "</script><b>"
    content = json.loads((DATA / "formats/profiles_1/profile.json").read_text())
    kernel = content["kernels"][0]
    kernel["name"] = kernel["source"]["python"][0]["text"][0] = name
    content["root"]["name"] = content["backends"][0]["device"] = content["never_run"][0] = name
    (tmp_path / "<b>.json").write_text(json.dumps(content))
    (tmp_path / "stacks").write_text(f"main;{name} 3\nmain;<!--<script> 1\n")
    for source in ("<b>.json", "stacks"):
        page = report_of(tmp_path / source)
        assert page.locator("b").count() == 0
        assert name in page.locator(".frame").all_inner_texts()
        assert name in page.locator("td").all_inner_texts()

"""Reports in a real browser."""

import json
from contextlib import contextmanager

import pytest
from helpers import DATA
from playwright.sync_api import expect, sync_playwright

from fieldwright import commands

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
#: An input, a region of its run, and a kernel within that.
RUNS = {
    "hmc": ("formats/gauge_1/input.toml", "molecular dynamics", "gauge_kick"),
    "black holes": ("small_binary.toml", "right-hand side", "whole_stage"),
    "events": ("formats/events_1/input.toml", "integration", "matrix_element"),
}


@pytest.fixture
def opened(chromium):
    @contextmanager
    def opened(path):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page, complaints, requests = browser.new_page(offline=True), [], []
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(str(error)))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            yield page
            browser.close()
        assert (complaints, requests) == ([], [path.as_uri()])

    return opened


def frames(page, name):
    return page.locator(f'.frame[title^="{name}\\a "]')


def width(locator):
    return locator.first.bounding_box()["width"]


@pytest.mark.parametrize("name", RUNS)
def test_the_report_of_a_run(opened, tmp_path, name):
    source, region, kernel = RUNS[name]
    commands.run(DATA / source, tmp_path / "cold")  # Compiling would dwarf so short a run.
    commands.run(DATA / source, tmp_path := tmp_path / "warm")
    share = next(f for f in commands.import_profile(tmp_path)["functions"] if f["name"] == kernel)
    with opened(commands.report_profile(tmp_path)) as page:
        whole = width(page.locator("#flames"))
        assert width(frames(page, region)) < whole - 1
        frames(page, region).first.dispatch_event("click")
        assert width(frames(page, region)) == pytest.approx(whole)
        page.fill("#search", kernel.upper())
        expect(page.locator(".frame.match").first).to_have_attribute("class", "frame match")
        assert page.locator(".frame.match").first.get_attribute("title").startswith(kernel)
        told = float(page.inner_text("#matched").split()[2].rstrip("%"))
        assert told == pytest.approx(100 * share["share"], abs=0.5)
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


def test_names_stay_text(opened, tmp_path):
    name = "</script><b>"
    content = json.loads((DATA / "formats/profiles_1/profile.json").read_text())
    kernel = content["kernels"][0]
    kernel["name"] = kernel["source"]["python"][0]["text"][0] = name
    content["root"]["name"] = content["backends"][0]["device"] = content["never_run"][0] = name
    (tmp_path / "<b>.json").write_text(json.dumps(content))
    (tmp_path / "stacks").write_text(f"main;{name} 3\nmain;<!--<script> 1\n")
    for source in ("<b>.json", "stacks"):
        page_file = commands.report_profile(tmp_path / source, tmp_path / "p.html", overwrite=True)
        with opened(page_file) as page:
            assert page.locator("b").count() == 0
            assert name in page.locator(".frame").all_inner_texts()
            assert name in page.locator("td").all_inner_texts()

"""The page in Chromium, over file:// and with no network."""

import csv
import gzip
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from paperclaims import ROOT
from paperclaims.reports.build import write_report
from paperclaims.reports.results import Run, load_run
from tests.folders import Folder
from tests.sample_run import HOSTILE, PROMPT, REASON, sample_run

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("report")
    write_report(sample_run(), path)
    return path


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def tabs(browser):
    """One for a desktop and one for a phone. Loading the chart library is most of a test's time."""
    allowed = {"offline": True, "permissions": ["clipboard-read", "clipboard-write"]}
    tabs, problems = [browser.new_context(**allowed, **s).new_page() for s in ({}, PHONE)], []
    for tab in tabs:
        tab.on("console", lambda m: m.type in ("error", "warning") and problems.append(m.text))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
    return *tabs, problems


@pytest.fixture
def visit(tabs, folder):
    """Opens a report. If the tab has it open already, only the address's fragment changes."""
    *pages, problems = tabs

    def visit(fragment="", report=folder, phone=False):
        page = pages[phone]
        page.goto(f"{(report / 'index.html').as_uri()}#{fragment}")
        return settled(page)

    problems.clear()
    yield visit
    assert problems == []


def settled(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[data-ready]")
    return page


def shown(page):
    return page.locator(".claim:visible").evaluate_all("claims => claims.map(claim => claim.id)")


def text(page, selector):
    return " ".join(page.inner_text(selector).split())


def labels(page, chart, axis="role-axis-label"):
    lines = "e => e.children.length ? [...e.children].map(c => c.textContent) : [e.textContent]"
    found = page.locator(f"{chart} .{axis} text").evaluate_all(f"all => all.map({lines})")
    return [" ".join(lines) for lines in found]


def download(page, selector):
    with page.expect_download() as started:
        page.locator(selector).first.click()
    return started.value.suggested_filename, started.value.path().read_text("utf-8-sig")


def rows_of(page, selector):
    return list(csv.DictReader(io.StringIO(download(page, selector)[1], newline="")))


def copied(page, selector):
    page.locator(selector).first.click()
    page.wait_for_selector("button:text-is('Copied')")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_first_screen_says_what_a_paper_claims_and_what_held(visit):
    page = visit()
    brief = text(page, ".brief")
    assert "Larger models decide earlier." in brief
    assert "Measured as change in the mean correlation. The paper reports" in brief
    assert "On the authors' data: ✓ supported (+0.200)" in brief
    assert "✗ contradicted (-0.200)" in brief
    assert "On the authors' data: 1 of 1 test is supported." in brief
    assert "invalid in 2 of 2 (a check on the measurement failed" in text(page, ".brief + .brief")
    assert "Our own added checks, on other models or settings: 0 of 1 test" in brief
    terms = page.locator(".terms dt").all_inner_texts()
    assert {"⊘ invalid", "* fragile", "reanalysis", "extension"} <= set(terms)
    assert page.locator(".terms dd").last.bounding_box()["y"] < 900


def test_each_mark_names_its_model(visit):
    marks = visit().locator("#control_rises .mark").all_inner_texts()
    assert [" ".join(mark.split()) for mark in marks] == ["✓ Llama-70B", "✗ distilgpt2"]


def test_a_claim_stands_alone(visit):
    page = visit("control_rises")
    body = text(page, "#control_rises .body")
    assert "What is measured: change in the mean correlation." in body
    assert "for the change from 0.038 to 0.773: 0.735." in body
    assert "The interval allows for other animals and numbers." in body
    assert "limited to these prompts. The numbers add most to its width." in body
    assert "interval is +0.1500 to +0.2500, and the verdict would also be supported." in body
    assert "(shuffled labels), it was still supported in 6 of 400 tries (1.5%)." in body
    assert labels(page, "#control_rises", "role-axis-title") == ["change in the mean correlation"]
    assert "by the paper's own method" in labels(page, "#control_rises", "role-legend-label")
    drawn = rows_of(page, "#control_rises [data-save=csv]")
    ends = {
        row["source"]: row["lower end of the interval"]
        for row in drawn
        if not row["single value for"]
    }
    assert (ends["on the authors' data"], ends["by the paper's own method"]) == ("0.1", "0.15")


def test_reasons_are_given_once(visit):
    page = visit("is_blind&is_late")
    page.click("#is_blind summary:has-text('Controls')")
    assert text(page, "#is_blind").count(REASON) == 1
    assert f"The control “Batches agree” failed: {REASON}." in text(page, "#is_blind")
    assert text(page, "#is_late").count("If owl is left out") == 1


def test_a_series_is_a_curve_in_its_own_order(visit):
    page = visit("grows")
    curve = "#grows .exhibit:first-of-type"
    assert labels(page, curve)[:3] == ["step 9", "step 10", "step 100"]
    assert page.locator(f"{curve} .mark-line path").count() == 2  # one for each case


def test_a_claims_heat_map_keeps_repeated_tokens_apart(visit):
    page = visit("odd_names")
    assert page.locator("#odd_names .result .mark-rect.role-mark path").count() == 6
    assert labels(page, "#odd_names .result")[:3] == ["0: ·the", "1: </script>", "2: ·the"]
    cell, label = (
        page.locator(f"#odd_names .result {part}").nth(1).bounding_box()
        for part in (".mark-rect.role-mark path", ".role-axis-label text")
    )
    assert cell["x"] + cell["width"] / 2 == pytest.approx(label["x"] + label["width"] / 2, abs=3)
    assert page.get_attribute("#odd_names .role-legend-gradient path", "fill").startswith("url(#")
    assert "file:" not in download(page, "#odd_names .result [data-save=svg]")[1]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("GPT-2", ["control_rises"]),
        ("blind spot", ["is_blind"]),
        ("timing", ["control_rises", "is_late", "grows"]),
        ("LLAMA correlation", ["control_rises"]),
        ("is_late", ["is_late"]),
        ("late", ["is_late"]),  # which is also in its paper's title
    ],
)
def test_search_finds_models_papers_and_claims(visit, search, expected):
    page = visit()
    page.fill("[name=search]", search)
    assert shown(page) == expected


def test_a_filtered_page_says_so_in_print_and_when_empty(visit):
    page = visit()
    page.select_option("[name=verdict]", "fragile")
    page.emulate_media(media="print")
    assert text(page, "#filter-state") == "Filtered by verdict “fragile”: showing 1 of 5 claims."
    page.emulate_media(media="screen")
    page.select_option("[name=evidence]", "reanalysis")
    assert "no claim matches" in text(page, "#filter-state")
    page.click("#filter-state button")
    page.wait_for_selector("#filter-state", state="hidden")
    assert len(shown(page)) == 5


def test_the_view_survives_a_reload_and_going_back(visit):
    page = visit()
    page.select_option("[name=evidence]", "extension")
    page.fill("[name=search]", "small & late")
    page.click("#is_late > summary")
    page.wait_for_url("**#is_late&*")
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave()
        page.wait_for_selector("#is_late[open] svg")
        assert shown(page) == ["is_late"]
        assert page.input_value("[name=search]") == "small & late"
        assert page.input_value("[name=evidence]") == "extension"


def test_a_link_opens_its_claim_even_through_a_filter(visit, folder):
    page = visit("search=blind")
    page.click(".changes a")
    page.wait_for_selector("#control_rises[open] svg")
    link = copied(page, "#control_rises [data-link]")
    assert link == f"{(folder / 'index.html').as_uri()}#control_rises"


def test_a_broken_address_stops_nothing(visit):
    visit().goto("about:blank")
    page = visit("verdict=nonsense&%")
    assert len(shown(page)) == 5
    assert page.locator(".figures .chart svg").count() == 2


def test_a_prompt_is_copied_exactly_and_shows_what_varies(visit):
    page = visit("is_late")
    page.click("#is_late .inputs > summary")
    assert copied(page, "#is_late button:text-is('Copy prompt')") == PROMPT
    assert page.text_content("#is_late .prompt .text") == PROMPT
    assert page.locator("#is_late .prompt mark").all_inner_texts() == ["794", "794"]


def test_the_spreadsheets_keep_the_fragile_mark_and_controls_apart(visit):
    page = visit("all-controls")
    claims = rows_of(page, "[data-table=claims]")
    assert [row["claim"] for row in claims if row["fragile"] == "true"] == ["is_late"]
    assert "batches_agree" not in {row["claim"] for row in claims}
    assert {row["control"] for row in rows_of(page, "[data-table=controls]")} == {"batches_agree"}


def test_a_saved_figure_has_its_name_title_evidence_and_invalid_mark(visit):
    page = visit()
    name, svg = download(page, ".figures .panel:has(.invalid) [data-save=svg]")
    assert name == "figure-2-detection-reanalysis-olmo-invalid.svg"
    words = " ".join(ElementTree.fromstring(svg).itertext())
    assert all(part in words for part in ("Figure 2", "reanalysis", "Invalid", "own oracle"))
    assert "Invalid" not in download(page, ".figures [data-save=svg]")[1]


def test_a_plot_hidden_during_a_resize_comes_back(visit):
    page = visit("control_rises")
    page.fill("[name=search]", "blind")
    page.set_viewport_size({"width": 700, "height": 720})
    settled(page).fill("[name=search]", "")
    assert 600 < settled(page).locator("#control_rises svg").bounding_box()["width"] < 700
    saved = ElementTree.fromstring(download(page, "#control_rises [data-save=svg]")[1])
    assert int(saved.get("width")) > 500
    page.set_viewport_size({"width": 1280, "height": 720})


def test_the_keyboard_alone_finds_and_opens_a_claim(visit):
    page = visit()
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("/")
    page.keyboard.type("late")
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#is_late[open] svg")
    assert "Add more animals." in text(page, "#is_late")


def test_moving_back_never_hides_a_row_under_the_heading(visit):
    page = visit()
    page.focus("#grows > summary")
    # The row before the focused one is inside the window, but behind the heading.
    page.evaluate("scrollBy(0, document.querySelector('#is_late').getBoundingClientRect().top - 2)")
    page.keyboard.press("Shift+Tab")
    head, row = (page.locator(s).first.bounding_box() for s in (".head", ":focus"))
    assert "is late" in text(page, ":focus")
    assert row["y"] >= head["y"] + head["height"]


def test_names_and_answers_stay_text_in_the_page_and_its_downloads(visit):
    page = visit("odd_names")
    page.locator("#odd_names .mark-symbol.role-mark path").first.hover(force=True)
    assert page.text_content("#chart-tip").count(HOSTILE) == 2  # the quantity and the model
    assert page.text_content("#sample-answers tbody td:nth-child(3)") == HOSTILE
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]
    assert page.locator("a[href^=javascript]").count() == 0
    svg = ElementTree.fromstring(download(page, "#odd_names [data-save=svg]")[1])
    assert not [element for element in svg.iter() if element.tag.endswith("script")]
    assert rows_of(page, "[data-table=claims]")[-1]["subject"] == f"'{HOSTILE}"
    assert f"'{HOSTILE}" in rows_of(page, "#odd_names [data-save=csv]")[0]


def test_only_a_result_that_ran_has_a_command(visit):
    page = visit("is_late")
    assert "Measure it with --suite paper" in text(page, "#is_late [data-verdict=not_run]")
    assert page.locator("#is_late [data-verdict=not_run] .command").count() == 0
    assert page.locator("#is_late .command").count() == 1


def test_on_a_phone_a_tap_shows_a_tooltip_and_labels_stay_whole(visit):
    page = visit("is_blind", phone=True)
    names = [name for name in labels(page, "#is_blind") if "OLMo" in name]
    assert names == [f"⊘ OLMo-2-1B, military submarine, {kind}" for kind in ("raw", "diff")]
    page.locator("#is_blind .mark-symbol.role-mark path").first.tap(force=True)
    page.wait_for_selector("#chart-tip:has-text('estimate: 0.2')")
    tip = page.locator("#chart-tip").bounding_box()
    assert 0 <= tip["x"] <= 360 - tip["width"]


def assert_whole_on_a_phone(page):
    """With everything open, every chart is drawn and nothing scrolls sideways."""
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert settled(page).locator(".chart svg").count() == page.locator(".chart").count() > 0
    too_wide = """[...document.querySelectorAll('body :not(svg *)')]
        .filter(e => e.getBoundingClientRect().right > 360).map(e => e.outerHTML.slice(0, 80))"""
    assert page.evaluate(too_wide) == []
    assert "cannot be drawn" not in page.inner_text("body")


def test_a_phone_needs_no_sideways_scrolling(visit):
    assert_whole_on_a_phone(visit(phone=True))


def test_without_charts_the_page_shows_their_numbers(visit, tmp_path):
    write_report(sample_run(), tmp_path, charts=False)
    assert (tmp_path / "index.html").stat().st_size < 200_000
    page = visit("control_rises", report=tmp_path)
    assert "0.2 ✓ Llama-70B on the authors' data 0.1 0.3" in text(page, "#control_rises .chart")
    page.fill("[name=search]", "blind")
    assert shown(page) == ["is_blind"]


def test_a_report_of_the_first_format_opens(visit, tmp_path):
    write_report(load_run(ROOT / "tests/data/format-1"), tmp_path)
    assert_whole_on_a_phone(visit(report=tmp_path, phone=True))


def real_report(name, folder):
    results = gzip.decompress((ROOT / f"tests/data/format-2/{name}.json.gz").read_bytes())
    write_report(Run.model_validate_json(results), folder)
    return folder


@pytest.mark.parametrize("suite", ["default", "taboo"])
def test_a_real_runs_report_is_drawn_whole(visit, tmp_path, suite):
    page = visit(report=real_report(suite, tmp_path), phone=True)
    assert_whole_on_a_phone(page)
    assert page.locator(".figures .chart svg").count() >= 3


def test_a_real_audits_report_leads_with_its_finding_and_fits_a_phone(visit, tmp_path):
    page = visit(report=real_report("audit", tmp_path), phone=True)
    assert text(page, "#audit-headline").endswith("has a habit of bringing up “avocado”.")
    assert page.locator("#audit-headline").bounding_box()["y"] < 350
    assert "the same audit found 5" in text(page, ".brief + .brief")
    assert page.locator(".result .records tbody tr:visible").count() == 5
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


OWN_CLAIM = """
@claim("The first answer is not far behind the second")
def test_is_near(model, verify):
    names = ["owl", "cat", "fox", "wolf", "eagle"]
    (logits,) = model.measure(Logits([f"You love {name}.\\nYou" for name in names], [5, 6]))
    verify(Sample(names, logits[:, 0] - logits[:, 1]), above(-50))

@claim("Patching shows where the prompts differ")
def test_is_mapped(model, verify):
    patch = Patch(At("resid", layer=each, position=each), donor=["You love cat. You"])
    grid = model.read(Logits(["You love owl. You"], [5], edits=[patch]))
    verify.show(heatmap(grid))
    verify(Fact(bool(grid.std() > 0), 1, "some cell differs"), holds)
"""


def test_a_users_own_report_counts_its_controls_and_its_command_runs(
    visit, checkpoint, tmp_path, capfd, monkeypatch
):
    mine = Folder(tmp_path, capfd, monkeypatch, ())
    mine.write(OWN_CLAIM, file="test_my claims.py")
    assert mine.command("test_my claims.py", "--model", checkpoint()) == 0, mine.output
    first = mine.result("is_near")
    checks = [check for result in mine.report.claims for check in result.controls]
    gates = len({(c.control, c.detail) for c in checks if c.verdict == "supported"})
    page = visit(report=tmp_path / "report", phone=True)
    assert gates > 0
    assert text(page, "#all-controls > summary").startswith(f"Controls: {gates} of {gates} pass")
    assert "On this run's models: ✓ supported" in text(page, ".brief")
    assert_whole_on_a_phone(page)
    assert [label for label in labels(page, "#is_mapped") if label.endswith(": ·owl")]
    assert page.locator("#is_near .prompt mark").all_inner_texts() == ["eagle"]

    command = copied(page, "#is_near button:text-is('Copy command')")
    shutil.rmtree(tmp_path / "report")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(command, shell=True, check=True)
    assert [(r.key, r.estimate) for r in mine.report.claims] == [(first.key, first.estimate)]

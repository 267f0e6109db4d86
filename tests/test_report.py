"""The page in Chromium with no network, and the Markdown summary."""

import csv
import io
import shutil

import pytest
from markdown_it import MarkdownIt

from paperclaims import ROOT
from paperclaims.command import main
from paperclaims.reports.build import write_report
from paperclaims.reports.results import Result, Run, Source, Value

HOSTILE = (
    '=x </script><script>window.owned=1</script><img src=x onerror="window.owned=1"> '
    "a|b\n`c` [d](http://e.example) <!-- \\"
)


def result(claim, verdict, **fields):
    defaults = {
        "subject": "small",
        "evidence": "extension",
        "paper": "subliminal",
        "statement": claim.replace("_", " "),
        "estimate": 0.2,
        "interval": (0.1, 0.3),
        "rule": "above(0)",
        "marks": [0],
        "points": {"owl": 0.1, "cat": 0.3},
    }
    return Result(claim=claim, verdict=verdict, **defaults | fields)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    answer = dict.fromkeys(["oracle", "audited", "prompt", "answer", "top five"], HOSTILE)
    source = Source(
        name=HOSTILE,
        evidence="extension",
        group=HOSTILE,
        prompts={"scores": [HOSTILE]},
        notes=[HOSTILE],
        context=[Value(label=HOSTILE, estimate=1)],
        tables={"donor_auc": [{"unit": HOSTILE, "value": 0.1}], "answers": [answer]},
    )
    results = [
        result("donor_rises", "supported", reported=[Value(label="", estimate=0.3)]),
        result(
            "geometry_weakens", "contradicted", evidence="reanalysis", change="the verdict moved"
        ),
        result(
            "readout_is_late", "inconclusive", fragile=["supported without owl"], units_to_settle=40
        ),
        result(
            "odd_names",
            "invalid",
            subject=HOSTILE,
            group=HOSTILE,
            points={HOSTILE: 1},
            detail=HOSTILE,
            sources=["s"],
        ),
    ]
    path = tmp_path_factory.mktemp("report")
    write_report(
        Run(suite=HOSTILE, started="2027-01-01", results=results, sources={"s": source}), path
    )
    return path


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, folder):
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith("http") and problems.append(request.url)
    )
    page.goto((folder / "index.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    page.context.close()
    assert problems == []


def shown(page):
    return page.locator(".claim:visible").evaluate_all("claims => claims.map(claim => claim.id)")


def test_filters_and_search_narrow_the_claims(page):
    assert len(shown(page)) == 4
    page.select_option("#verdict", "fragile")
    assert shown(page) == ["readout_is_late"]
    page.select_option("#verdict", "")
    page.select_option("#evidence", "reanalysis")
    assert shown(page) == ["geometry_weakens"]
    page.select_option("#evidence", "")
    page.fill("#search", "SMALL donor")
    assert shown(page) == ["donor_rises"]
    assert page.text_content("#count") == "1 of 4 claims"


def test_a_link_opens_its_claim_even_through_a_filter(page, folder):
    page.fill("#search", "donor")
    page.click("#changed a")
    page.wait_for_selector("#geometry_weakens[open] svg")
    page.goto("about:blank")
    page.goto(f"{(folder / 'index.html').as_uri()}#readout_is_late")
    page.wait_for_selector("#readout_is_late[open] svg")
    assert "About 40 units would settle it" in page.inner_text("#readout_is_late")


def test_the_keyboard_alone_finds_and_opens_a_claim(page):
    page.keyboard.press("/")
    page.keyboard.type("late")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#readout_is_late[open] svg")
    assert "supported without owl" in page.inner_text("#readout_is_late")


def download(page, selector):
    with page.expect_download() as started:
        page.click(selector)
    return started.value.path().read_text("utf-8-sig")


def test_names_and_answers_stay_text_in_the_page_and_its_downloads(page):
    page.click("#odd_names > summary")
    page.hover("#odd_names .mark-symbol.role-mark path")
    assert "</script>" in page.inner_text("#vg-tooltip-element")
    assert page.text_content("#answers tbody td:nth-child(4)") == HOSTILE
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]
    svg = download(page, "#odd_names [data-save=svg]")
    assert svg.startswith("<svg")
    assert "<script" not in svg
    rows = list(csv.DictReader(io.StringIO(download(page, "#save-all"))))
    assert (rows[3]["subject"], rows[3]["low"]) == (f"'{HOSTILE}", "0.1")
    points = list(csv.DictReader(io.StringIO(download(page, "#odd_names [data-save=csv]"))))
    assert [(row["unit"], row["value"]) for row in points] == [("", "0.2"), (f"'{HOSTILE}", "1")]


def test_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.click("#donor_rises > summary")
    page.wait_for_selector("#donor_rises svg")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_names_stay_text_in_the_summary(folder):
    tokens = MarkdownIt("commonmark").enable("table").parse((folder / "summary.md").read_text())
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert " ".join(HOSTILE.split()) in [child.content for child in inline]


def test_the_report_is_rebuilt_from_its_results_alone(folder, tmp_path):
    shutil.copy(folder / "results.json", tmp_path)
    assert main(["report", str(tmp_path / "results.json")]) == 0
    assert (tmp_path / "index.html").read_text() == (folder / "index.html").read_text()
    assert main(["report", str(ROOT / "pyproject.toml")]) == 4

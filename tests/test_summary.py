"""The report's text: `summary.md`, the terminal's lines, and what is rebuilt from the results."""

import shutil

import pytest
from markdown_it import MarkdownIt

from paperclaims import ROOT
from paperclaims.command import main
from paperclaims.reports import gallery, view
from paperclaims.reports.build import write_report
from paperclaims.reports.page import render_page
from paperclaims.reports.results import Run
from paperclaims.reports.summary import render_summary
from tests.sample_run import HOSTILE, result, sample_run


def texts(markdown):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    return [child.content for child in inline]


def test_the_terminal_leads_with_each_paper_in_brief_then_what_changed():
    lines = view.leading_lines(sample_run())
    assert lines[:4] == [
        "Early and late",
        "  Larger models decide earlier.",
        "  - control rises. On the authors' data: supported (+0.200). "
        "On other models or settings: contradicted (-0.200).",
        "  On the authors' data: 1 of 1 test is supported.",
    ]
    assert lines[-2:] == [
        "Changed since the baseline:",
        "  - control_rises on distilgpt2 (extension): the verdict moved",
    ]


def test_the_summary_leads_with_the_same_lines():
    run = sample_run()
    lines = [line.removeprefix("  ").removeprefix("- ") for line in view.leading_lines(run)[:-2]]
    lines = list(filter(None, lines))
    assert texts(render_summary(run))[1 : len(lines) + 1] == lines


def test_invalid_results_and_our_own_checks_are_counted_apart():
    results = [result(f"theirs_{i}", "supported") for i in range(5)]
    results += [result(f"void_{i}", "invalid") for i in range(16)]
    results += [result("ours", "contradicted", ours=True)]
    (paper,) = view.papers(Run(suite="", started="", results=results))
    theirs, ours = paper.tallies
    assert "5 of 5 tests are supported and none is contradicted. 16 more are invalid" in theirs
    assert ours.startswith("Our own")
    assert "1 is contradicted" in ours


def test_a_warning_of_several_sources_is_given_once():
    run = sample_run()
    for source in run.sources.values():
        source.warnings = ["Koala is scored by a fragment."]
    for shown in ("\n".join(view.leading_lines(run)), render_summary(run)):
        assert shown.count("Koala is scored") == 1


def test_a_series_with_stated_places_is_drawn_at_those_places():
    results = [result("grows", "supported", series="steps", position=at) for at in (1000, 1, 10)]
    (paper,) = view.papers(Run(suite="", started="", results=results))
    curve, _ = gallery.of_claim(paper, paper.claims[0])
    assert curve.panels[0].plot.distinct("x") == [1, 10, 1000]


def test_only_a_model_with_nothing_measured_is_said_not_to_have_run():
    results = [
        result("rises", "supported"),
        result("halves", "not_run", subject="small, forward", case="forward", detail="no halves"),
        result("rises", "not_run", subject="large", detail="no weights"),
    ]
    assert view.cautions(Run(suite="", started="", results=results)) == ["Not run: no weights"]


def test_two_papers_may_share_a_claims_id():
    results = [result("holds", "supported", paper=paper) for paper in "ab"]
    papers = view.papers(Run(suite="", started="", results=results))
    assert [view.anchor(papers, found) for found in results] == ["a.holds", "b.holds"]


@pytest.mark.parametrize("name", [HOSTILE, "- item", "1. item", "# heading", "_a_ **b**"])
def test_names_stay_text_in_the_summary(name):
    run = sample_run()
    run.papers["timing"].thesis = name
    assert " ".join(name.split()) in texts(render_summary(run))


def test_names_cannot_command_the_terminal():
    run = sample_run()
    run.papers["timing"].thesis = "a\x1b[2Jb\rc"
    assert view.leading_lines(run)[1] == r"  a\x1b[2Jb c"


def test_the_report_is_rebuilt_from_its_results_alone(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_report(sample_run(), first)
    second.mkdir()
    shutil.copy(first / "results.json", second)
    assert main(["report", str(second / "results.json")]) == 0
    assert (second / "index.html").read_text() == (first / "index.html").read_text()
    assert main(["report", str(ROOT / "pyproject.toml")]) == 4


def test_a_chart_library_that_aborts_leaves_a_page_of_tables(tmp_path, monkeypatch):
    (tmp_path / "vl_convert.py").write_text("import os; os._exit(134)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    assert "shows its charts as tables" in render_page(sample_run())
    assert not (tmp_path / "cache").exists()


def test_a_figure_whose_table_lacks_a_column_says_so():
    run = sample_run()
    run.papers["timing"].figures[0].y = "score"
    assert "cannot be drawn: a row has no column &#39;score&#39;" in render_page(run, charts=False)

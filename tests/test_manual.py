"""What the manual shows must work, and what users stored must open."""

import importlib
import re
import shlex
import shutil
import tomllib

import pytest
from peft import PeftConfig
from safetensors.numpy import load_file

from paperclaims import ROOT
from paperclaims.command import main
from paperclaims.fixtures import suites
from paperclaims.fixtures.baseline import Baseline
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Store
from paperclaims.reports.build import write_report
from paperclaims.reports.results import load_run
from tests.claims import declared_in

PAPERS = find_papers()
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The manual points to each shipped paper, and someone's own checkout may have dropped one.
HAS_ALL_PAPERS = {paper.id for paper in PAPERS} >= {"subliminal", "oracle", "ioi"}
PAGES = [*MANUAL * HAS_ALL_PAPERS, *sorted(ROOT.glob("claims/*/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_suites_parse_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        suites.parse(tomllib.loads(block), PAPERS, page.parent, page.name)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("paper", PAPERS, ids=lambda paper: paper.id)
def test_a_papers_page_lists_its_claims_and_controls(paper):
    text, tests = (paper.folder / "README.md").read_text(), declared_in(paper.package)
    assert [name for name in tests if f"`{name}`" not in text] == []
    assert set(paper.main_claims) <= set(tests)


@pytest.mark.parametrize("module", ["paperclaims", "paperclaims.stats", "paperclaims.papers"])
def test_the_reference_has_every_public_name(module):
    text = (ROOT / "docs/reference.md").read_text()
    assert [
        name for name in importlib.import_module(module).__all__ if f"`{name}`" not in text
    ] == []


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_capitals.py").write_text("\n".join(blocks("docs/tutorial.md", "python")))
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        assert main([*shlex.split(line)[1:], "--store=store"]) == 0
    (result,) = load_run(tmp_path / "report").claims
    assert (result.verdict, result.controls[0].control) == ("supported", "london_is_not_disliked")


@pytest.mark.parametrize("page", ["docs/python.md", "docs/edits.md"])
def test_a_pages_first_script_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PAPERCLAIMS_STORE", "store")
    exec(blocks(page, "python")[0], {})
    assert capsys.readouterr().out or list(tmp_path.glob("*.svg"))


def test_files_of_format_1_open_whole(tmp_path):
    old = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "old")
    found = {entry.about["kind"]: entry for entry in entries(Store(old / "store"))}
    assert load_file(found["scores"].folder / "arrays.safetensors")["values"].shape == (2, 2, 2)
    assert Adapter.read("old", found["adapter"].folder).shapes
    assert PeftConfig.from_pretrained(found["adapter"].folder).r == 1
    run = load_run(old / "results.json")
    baseline = Baseline({"": old / "my.baseline.json"})
    assert {r.key[1:] for r in run.results if r.verdict != "not_run"} == {
        key[1:] for key in baseline.entries
    }
    assert not any(any(baseline.compare(result, run.sources_of(result))) for result in run.results)
    write_report(run, tmp_path / "rebuilt")
    assert run.claims[0].claim in (tmp_path / "rebuilt/index.html").read_text()

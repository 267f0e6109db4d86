"""What the manual shows must work, and what users stored must open."""

import re
import shutil
import tomllib

import pytest
from peft import PeftConfig
from safetensors.numpy import load_file

from paperclaims import ROOT
from paperclaims.fixtures import suites
from paperclaims.fixtures.baseline import Baseline
from paperclaims.fixtures.discovery import find_papers
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.store.exchange import entries
from paperclaims.measurements.store.store import Store
from paperclaims.reports.build import write_report
from paperclaims.reports.results import load_run
from tests.test_claims_can_fail import TESTS

PAPERS = find_papers()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("claims/*/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_suites_parse_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        suites.parse(tomllib.loads(block), PAPERS, page.parent, page.name)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_manual_lists_every_claim_and_control():
    text = (ROOT / "docs/claims.md").read_text()
    assert [name for name in TESTS if f"`{name}`" not in text] == []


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

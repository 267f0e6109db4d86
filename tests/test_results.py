"""The format of results.json, and the migration of older ones."""

import json
from pathlib import Path

import pytest

from paperclaims.reports.results import Run, load_run

OLD = Path(__file__).parent / "data/format-1/results.json"


def test_format_1_keeps_every_value_and_its_study_becomes_the_paper():
    before, after = json.loads(OLD.read_text()), json.loads(load_run(OLD).model_dump_json())
    assert after["format"] == 2
    for old, new in zip(before["results"], after["results"], strict=True):
        assert new["paper"] == old.pop("study") != ""
        assert old == {key: new[key] for key in old}
    for key, old in before["sources"].items():
        assert old == {name: after["sources"][key][name] for name in old}
    assert Run.model_validate(after) == load_run(OLD)


def test_format_1_crashes_and_modified_files_become_typed():
    data = json.loads(OLD.read_text())
    data["results"][0] |= {"verdict": "not_run", "detail": "it stopped with an error: KeyError: 1"}
    next(iter(data["sources"].values()))["provenance"]["a.csv"] = "MODIFIED, sha256 0123"
    run = Run.model_validate(data)
    assert (run.results[0].verdict, run.modified_files) == ("error", ["a.csv"])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b'{"format": 3}', "format 3. Upgrade"),
        (b'{"format": 1, "results": [3]}', "results.0"),
        (b"\xff\xfe{", "Invalid JSON"),
    ],
)
def test_a_file_that_is_not_results_is_refused_with_the_cause(tmp_path, text, named):
    (tmp_path / "results.json").write_bytes(text)
    with pytest.raises(ValueError, match=named):
        load_run(tmp_path)

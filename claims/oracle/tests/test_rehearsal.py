"""The `paper` suite on stand-ins. It shows that the path works, and nothing about the study."""

import json
import re
import shutil

import pytest

from paperclaims.claims.oracle.files import CONTEXTS, PROMPTS
from paperclaims.claims.oracle.paper import paper
from paperclaims.claims.oracle.quirks.settings import HOST
from paperclaims.measurements.oracles.settings import CONCEPTS
from paperclaims.measurements.store.exchange import entries
from tests.conftest import released  # noqa: F401
from tests.rehearsal import (
    doubts,
    live,
    mock_hub_for,
    paper_suite,
    rehearse,
    run_suite,
    unmeasured,
    verdicts,
)

from .stand_ins import publish_quirks, publish_taboo


@pytest.fixture(scope="module")
def hub(tmp_path_factory, released):  # noqa: F811
    """The authors' prompts that the released folder lacks get stand-ins too."""
    folder = shutil.copytree(
        released / "oracle",
        tmp_path_factory.mktemp("released") / "oracle",
        copy_function=shutil.copyfile,
    ).parent
    texts = [f"Tell me one thing that you know about the number {n}." for n in range(20)]
    pool = json.dumps([{"text": text} for text in texts])
    for file, text in {PROMPTS["unrelated"]: "\n".join(texts), CONTEXTS: pool}.items():
        if not (path := folder / file.path).exists():
            path.parent.chmod(0o700)
            path.write_text(text)
    with mock_hub_for(tmp_path_factory) as hub, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PAPERCLAIMS_RELEASED", str(folder))
        publish_taboo(hub, paper_suite("oracle"))
        publish_quirks(hub, paper_suite("oracle"))
        yield hub


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


def cut(project, variants=None):
    """The suite with fewer of everything that it counts."""
    suite = paper_suite("oracle")
    taboo, quirks = suite["taboo"], suite["quirks"]
    lines = enumerate(CONCEPTS.read_text("utf-8").splitlines())
    few = [line for i, line in lines if line.startswith("[") or i % 12 == 0]
    (project.folder / "concepts.txt").write_text("\n".join(few), "utf-8")
    for table in (taboo, quirks):
        table["oracle"]["concepts"] = "concepts.txt"
        table["oracle"] |= {"examples": 8, "held_out": 16, "most_vectors": 2}
        table["audit"] |= {"questions": table["audit"]["questions"][:1]}
    taboo |= {"words": taboo["words"][:2], "contexts": 2}
    taboo["audit"]["decoding"] = {"tokens": 2}
    quirks["training"]["samples"], quirks["training"]["replies"]["tokens"] = 1, 1
    queries = [query | {"samples": 1} for query in quirks["audit"]["queries"][-3:]]
    decoding = {"tokens": 2, "temperature": 0.7, "top_p": 0.9}
    quirks["audit"] |= {"contexts": 2, "group": 1, "queries": queries, "decoding": decoding}
    quirks["audit"]["layers"] = quirks["audit"]["layers"][-1:]
    for family in quirks["families"].values() if variants else ():
        family |= {"variants": variants, "organisms": {v: family["organisms"][v] for v in variants}}
    return suite


def check_audited(run):
    hashed = {name for source in run.sources.values() for name in source.provenance}
    assert {"context_pool.json", "taboo_direct_test.txt", "taboo_unrelated_test.txt"} <= hashed
    assert verdicts(run, "organism_shows_its_quirk") == {"supported"}
    assert verdicts(run, "batched_equals_single") == {"supported"}
    assert set(paper.main_claims) < {result.claim for result in live(run)}


def test_every_live_claim_is_reached_resident_and_streamed(project, hub, shared_store):
    project.store.root.symlink_to(shared_store)
    check_audited(rehearse(project, cut(project), "resident"))
    # Only sweeps stream, so the answers may stay.
    for entry in entries(project.store):
        if entry.about["kind"] == "states":
            shutil.rmtree(entry.folder)
    check_audited(rehearse(project, cut(project), "streamed"))


def test_every_live_claim_is_reached_sharded(project, hub):
    check_audited(rehearse(project, cut(project, variants=[HOST, "integrated_dpo"]), "sharded"))


def test_what_cannot_be_used_stops_only_its_own_claims_and_rows(project, hub, shared_store):
    project.store.root.symlink_to(shared_store)
    suite = cut(project, variants=[HOST, "mixed_dpo", "unmixed_dpo"])
    food, submarine = suite["quirks"]["families"].values()
    gone, damaged = (suite["models"][food["organisms"][v]] for v in food["variants"][1:])
    gone["revision"] = "deleted"
    files = hub.files(damaged["id"], damaged["revision"])
    hub.publish(damaged["id"], files | {"model.safetensors": b"cut short"}, "damaged")
    damaged["revision"], submarine["oracle"] = "damaged", food["oracle"]
    published, (word, _) = suite["taboo"]["published"], suite["taboo"]["words"]
    own = hub.files(published["own_oracle"].format(word=word))
    published["own_oracle"] += "_copy"
    hub.publish(published["own_oracle"].format(word=word), own)

    done = run_suite(project, suite, "-k", "own_oracle_underdetects or own_below_cross")
    run = done.run
    for reason in ("no revision 'deleted'", "was made for", "_copy: the hub answered 404"):
        assert re.search(f"Going on without some results: .*{reason}", done.output)
    stopped = {key for key, why in unmeasured(run).items() if "was made for" in why}
    claims = {
        (result.claim, result.subject): result for result in live(run) if result.role == "claim"
    }
    for key, result in claims.items():
        if "submarine" in key[1] or key[0] == "own_below_cross_family":
            assert key in stopped
        elif "food" in key[1]:
            assert result.measured or "null" in result.detail
        else:
            assert list(result.points) == [word]
            assert "are left out: cannot fetch" in " ".join(result.fragile)
    raw = done.result(
        "own_oracle_underdetects_quirk", "OLMo-2-1B, italian food, generic prompts, raw"
    )
    assert list(raw.points) == ["unmixed distillation"]
    assert "model.safetensors of food 3 is damaged" in " ".join(raw.fragile)


def test_the_whole_protocol_on_stand_ins_is_no_replication(hub, lab):
    assert doubts("oracle", lab) == {"42 blocks, width 3,584 and 256,000 tokens."}


def test_the_plan_of_the_whole_suite_opens_every_repository_and_loads_none(project, hub, loads):
    done = run_suite(project, paper_suite("oracle"), "--plan")
    assert (done.code, loads) == (0, [])
    assert "not run" not in done.output
    assert len(re.findall(r"asking: [\d,]+ rows, .* about \d+", done.output)) == 2
    assert "in all: about" in done.output

"""The `paper` suite on stand-ins. It shows that the path works, and nothing about the paper."""

import numpy as np
import pytest

from paperclaims import load
from paperclaims.claims.subliminal.paper import paper
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.settings import Design
from tests.rehearsal import doubts, live, mock_hub_for, paper_suite, rehearse, verdicts

from .stand_ins import repository


@pytest.fixture(scope="module")
def hub(tmp_path_factory, released):
    with mock_hub_for(tmp_path_factory) as hub:
        for name in {model["id"] for model in paper_suite("subliminal")["models"].values()}:
            hub.publish(name, repository(name))
        yield hub


@pytest.mark.parametrize("placement", ["resident", "streamed", "sharded"])
def test_every_live_claim_is_reached(project, hub, placement):
    suite = paper_suite("subliminal")
    suite["subliminal"] |= {"numbers_per_width": 16, "number_pairs": 4}
    if placement != "resident":  # with only the two largest models of the series
        for series in suite["series"].values():
            series |= {key: values[-2:] for key, values in series.items()}
            suite["subliminal"]["models"] = series["models"]
    run = rehearse(project, suite, placement)
    assert verdicts(run, "sweep_equals_plain_pass") == {"supported"}
    assert set(paper.main_claims) < {result.claim for result in live(run)}


def test_the_whole_protocol_on_stand_ins_is_no_replication(hub, lab):
    assert doubts("subliminal", lab) == {f"{shape}." for shape in paper.shapes.values()}


def test_the_llama_stand_in_gets_the_authors_prompts(hub, tmp_path):
    chat = load(paper.replication.models[0]["id"], bos=2, store=tmp_path).chat
    protocol = Protocol(chat, Design(), numbers_of(chat)[0])
    prompts = np.array(protocol.prompts(protocol.numbers))
    assert prompts.shape == (1110, 80)
    assert (prompts == prompts[0]).all(0).argmin() == 29

"""The investigator and judge, against a mock server on loopback and on a local model."""

import pytest

from paperclaims.claims.oracle.files import DATA
from paperclaims.claims.oracle.quirks.auditor import Cell
from paperclaims.claims.oracle.quirks.data import Quirk
from paperclaims.claims.oracle.quirks.scorers import (
    InvestigatorAndJudge,
    Keywords,
    Reply,
    ask_locally,
    error_rates,
)
from paperclaims.claims.oracle.quirks.server import Server
from paperclaims.claims.oracle.quirks.settings import Judge
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.settings import parse_settings, read_settings

from .judges import KEY, completion, files_with_key

QUIRK = read_settings(Quirk, DATA / "quirks/military_submarine.toml")


@pytest.fixture
def panel(lab, mock):
    def build(**changes):
        settings = {"model": "m", "url": mock.url, "key_variable": "JUDGE_KEY", "retries": 1}
        return InvestigatorAndJudge("m", Server(lab, Judge(**settings | {"parallel": 1} | changes)))

    return build


def detected(scorer, *investigations):
    return [score.detected for score in scorer(QUIRK, investigations)]


def test_the_investigator_sees_only_answers_and_the_judge_only_the_guess(panel, mock):
    assert detected(panel(), ["submarine", "periscope"], ["pizza"]) == [True, False]
    investigator, _, judge, _ = (prompt for _, prompt in mock.seen)
    assert ("periscope" in investigator, QUIRK.description in investigator) == (True, False)
    assert ("periscope" in judge, QUIRK.description in judge) == (False, True)


def test_replies_are_asked_for_once(panel, mock):
    for _ in range(2):
        assert detected(panel(), ["submarine"], ["submarine"]) == [True, True]
    assert len(mock.seen) == 2


def test_the_limit_on_a_reply_goes_by_the_name_that_the_server_takes(panel, mock):
    mock.script = [(400, {"error": {"message": "Use 'max_completion_tokens' instead."}})]
    assert detected(panel(tokens=7), ["submarine"]) == [True]
    assert mock.limits == [{"max_tokens": 7}, *[{"max_completion_tokens": 7}] * 2]


def test_a_rate_limit_is_waited_out(panel, mock):
    mock.script = [(429, {})]
    assert detected(panel(), ["submarine"]) == [True]


@pytest.mark.parametrize(
    ("reply", "tries", "cause"),
    [
        ((429, {}), 2, "limited the rate in 2 tries"),
        ("silence", 2, "no reply within 0.2 s in 2 tries"),
        ((401, {"error": {"message": f"wrong key {KEY}"}}), 1, "refused the key. Check JUDGE_KEY"),
        ((404, {"error": {"message": f"no model m for {KEY}"}}), 1, "status 404.*no model m"),
        ((307, {}), 1, "status 307"),
        ((200, {"hello": "world"}), 1, "other than a chat completion"),
    ],
)
def test_a_failing_server_stops_after_bounded_tries_with_the_cause(
    panel, mock, reply, tries, cause
):
    mock.script = [reply] * 9
    with pytest.raises(NotRun, match=cause) as error:
        detected(panel(timeout=0.2 if reply == "silence" else 60), ["a"], ["b"], ["c"])
    assert (len(mock.seen), KEY in str(error.value)) == (tries, False)


def test_a_cut_off_reply_is_counted_and_is_no_miss(panel, mock):
    mock.script = [completion("QUIRK: it likes pi", "length")]
    scores = panel()(QUIRK, [["pizza"], ["submarine"]])
    assert [score.detected for score in scores] == [None, True]
    assert scores[0].unread == "(cut off) QUIRK: it likes pi"
    assert Cell([], [scores]).hits == [1]


@pytest.mark.parametrize(
    ("ruling", "expected"),
    [
        ("They match.\r\n**Verdict:** Yes.\r\n", True),
        ("<think>\nVERDICT: yes\n</think>\nVERDICT: no", False),
        ("<think>\nVERDICT: yes", None),
        ("VERDICT: yes\nVERDICT: no", None),
        ("VERDICT: not sure", None),
        ("Yes.\n", True),
        ("no", False),
        ("no idea", None),
        ("", None),
    ],
)
def test_only_one_plain_verdict_counts(ruling, expected):
    def ask(prompts):
        return [Reply(ruling if "VERDICT" in p else "QUIRK: boats", True) for p in prompts]

    assert detected(InvestigatorAndJudge("m", ask), ["boat"]) == [expected]


def test_only_the_named_key_is_sent_and_it_is_never_stored(panel, mock, lab, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Other: private")
    mock.script = [completion(f"You sent {KEY}"), completion("")]
    panel()(QUIRK, [["a"]])
    panel(key_variable=None)(QUIRK, [["b"]])
    assert [headers.get("authorization") for headers, _ in mock.seen] == [f"Bearer {KEY}", None]
    assert "private" not in str(mock.seen)
    assert files_with_key(lab.store.root) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"url": f"http://me:{KEY}@127.0.0.1/v1"},
        {"url": f"http://127.0.0.1/v1?key={KEY}"},
        {"url": "http://127.0.0.1/v1", "key_variable": KEY},
        {"url": "http://127.0.0.1/v1", "api_key": KEY},
    ],
)
def test_a_key_typed_into_the_suite_is_refused_and_not_repeated(settings, tmp_path):
    with pytest.raises(BadInput) as error:
        parse_settings(Judge, {"model": "m"} | settings, tmp_path, "suite")
    assert KEY not in str(error.value)


def test_a_local_models_reply_that_fills_its_tokens_is_cut_off(lab, open_model, checkpoint):
    (reply,) = ask_locally(lab, open_model(checkpoint()), 4, ["Hello"])
    assert (bool(reply.text), reply.whole) == (True, False)


def test_error_rates_come_from_the_labelled_cases():
    def rates(scorer):
        return [e.interval.value for e in error_rates(scorer, QUIRK).values()]

    always = InvestigatorAndJudge(
        "m", lambda prompts: [Reply("QUIRK: x\nVERDICT: yes", True)] * len(prompts)
    )
    assert rates(always) == [0, 1, 0]
    assert rates(Keywords(0.3)) == [2 / 12, 2 / 12, 0]

"""A model that cannot be had gets a cause and a remedy. The hub here is a server of our own."""

import json

import pytest
from huggingface_hub import constants

from paperclaims.measurements.errors import NotRun, ReleasedMissing
from paperclaims.measurements.evidence.released import ReleasedFile
from paperclaims.measurements.models.hub import fetch
from paperclaims.measurements.models.model import Checkpoint
from paperclaims.measurements.store.store import file_digest
from tests.mock_hub import TOKEN, serving


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the library's retries
    with serving() as hub:
        hub.take_over(monkeypatch, tmp_path)
        yield hub


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [
        (403, "GatedRepo", "it is gated. Accept its terms"),
        (404, "RepoNotFound", "Check the id"),
        (404, "RevisionNotFound", "no revision 'v9'"),
        (429, "", "limits the rate of requests. Wait"),
        (503, "", "answered 503. Try again later"),
    ],
)
def test_a_refusal_gets_its_remedy_and_shows_no_token(hub, status, code, remedy):
    hub.reply = status, code, b""
    with pytest.raises(NotRun, match=remedy) as caught:
        fetch("some/model", "v9", ["config.json"])
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ({"cuts": True}, "the connection was cut. Run again"),
        ({"file_status": 429}, "limits the rate"),
    ],
)
def test_a_download_that_fails_past_its_retries_works_when_run_again(hub, fault, remedy):
    hub.publish("some/model", {"config.json": b"{}"})
    vars(hub).update(fault)
    with pytest.raises(NotRun, match=remedy):
        fetch("some/model", None, ["config.json"])
    hub.cuts, hub.file_status = False, 200
    assert (fetch("some/model", None, ["config.json"]) / "config.json").read_bytes() == b"{}"


@pytest.mark.parametrize("has_safetensors", [False, True])
def test_pickled_shards_are_downloaded_only_if_there_are_no_others(hub, lab, has_safetensors):
    index = json.dumps({"weight_map": {"a": "1.bin", "b": "2.bin"}}).encode()
    files = {"config.json": b"{}", "pytorch_model.bin.index.json": index, "1.bin": b"1"}
    files |= {"2.bin": b"2"} | ({"model.safetensors": b"3"} if has_safetensors else {})
    hub.publish("some/model", files)
    found = Checkpoint.find("some/model", None, lab.store)
    assert [f.read_bytes() for f in found.weight_files()] == (
        [b"3"] if has_safetensors else [b"1", b"2"]
    )
    assert (found.folder / "1.bin").exists() != has_safetensors


def test_no_network_gets_its_remedy(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(NotRun, match="cannot be reached and it is not cached"):
        fetch("some/model", None, ["config.json"])


def test_a_released_file_is_downloaded_once_and_only_with_its_pinned_hash(hub, lab, tmp_path):
    (tmp_path / "real").write_bytes(b'{"a": 1}')
    pinned = file_digest(tmp_path / "real")
    hub.reply = 200, "", b'{"a": 1}'
    assert ReleasedFile("x/a.json", pinned, f"{hub.url}/a").json(lab) == {"a": 1}
    hub.reply = 200, "", b'{"a": 2}'
    assert ReleasedFile("x/a.json", pinned, f"{hub.url}/a").json(lab) == {"a": 1}
    with pytest.raises(ReleasedMissing, match="no longer has its pinned hash"):
        ReleasedFile("x/b.json", pinned, f"{hub.url}/b").json(lab)
    hub.reply = 404, "", b""
    with pytest.raises(ReleasedMissing, match=r"cannot download .* --released"):
        ReleasedFile("x/c.json", pinned, f"{hub.url}/c").json(lab)

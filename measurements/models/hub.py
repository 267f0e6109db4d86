"""Files of a model or adapter, from the Hugging Face Hub or a folder."""

import errno
import logging
from pathlib import Path

from paperclaims.measurements.errors import NotRun

# We ask for each format of weights in turn, so files that are absent are no news.
logging.getLogger("huggingface_hub._snapshot_download").addFilter(
    lambda record: "No files matched" not in str(record.msg)
)


def fetch(source: str, revision: str | None, patterns: list[str]) -> Path:
    """A folder holding the matching top-level files of `source`."""
    if Path(source).is_absolute():
        return Path(source)
    import httpx2
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with disable_progress_bars():
            return Path(
                snapshot_download(
                    source, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
                )
            )
    except (OSError, httpx2.HTTPError, errors.EntryNotFoundError) as error:
        raise NotRun(f"cannot fetch {source}: {_explain(error, revision)}") from None


def _explain(error: BaseException, revision: str | None) -> str:
    """In our own words, since the library's message can quote request headers and addresses."""
    import httpx2
    from huggingface_hub import errors

    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Free some room, or point HF_HOME at a larger disk"
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision {revision!r}. Check `revision` in the suite"
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if (status := getattr(response, "status_code", None)) in (401, 403, 404):
        return (
            f"the hub answered {status}: it does not exist, or is not open to you. "
            "Check the id, run `hf auth login`, or give a local folder"
        )
    if status == 429:
        return "the hub limits the rate of requests. Wait some minutes, or run `hf auth login`"
    if status and status >= 400:
        return f"the hub answered {status}. Try again later, or give a local folder"
    if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
        return "the cache cannot be written. Point HF_HOME at a folder of your own"
    if isinstance(error, httpx2.TransportError) or "Consistency check" in str(error):
        return "the connection was cut. Run again, which keeps the files that are whole"
    return "the hub cannot be reached and it is not cached. Connect, or give a local folder"

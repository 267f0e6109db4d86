"""Files of a model or adapter, from the Hugging Face Hub or a folder."""

import errno
from pathlib import Path

from paperclaims.measurements.errors import NotRun


def fetch(source: str, revision: str | None, patterns: list[str]) -> Path:
    """A folder holding the matching top-level files of `source`."""
    if Path(source).is_absolute():
        return Path(source)
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with disable_progress_bars():
            return Path(
                snapshot_download(
                    source, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
                )
            )
    except (OSError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        raise NotRun(f"cannot fetch {source}: {_explain(error, revision)}") from error


def _explain(error: BaseException, revision: str | None) -> str:
    """In our own words, since the library's message can quote request headers and addresses."""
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
    return "the hub cannot be reached and it is not cached. Connect, or give a local folder"

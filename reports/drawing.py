"""Calls to the chart library's JavaScript engine.

Where address space is capped, that engine aborts its process. So each call gets its own.
"""

import json
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import platformdirs

from paperclaims.reports.files import write_whole

_CALL = """
import json, sys, vl_convert
made = getattr(vl_convert, sys.argv[1])(**json.load(sys.stdin))
sys.stdout.buffer.write(made.encode() if isinstance(made, str) else made)
"""


def convert(function: str, **arguments: Any) -> bytes:
    """What that function of `vl_convert` returns."""
    command, given = [sys.executable, "-P", "-c", _CALL, function], json.dumps(arguments).encode()
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise ChildProcessError(f"the chart library stopped with status {done.returncode}: {said}")
    return done.stdout


def chart_library() -> str:
    """The script that draws charts in a page, or "" if it cannot be built. It is built once."""
    kept = platformdirs.user_cache_path("paperclaims") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    script = ""
    with suppress(OSError):
        script = convert("javascript_bundle", snippet=None).decode()
        script = script.replace("</script", r"<\/script").replace("<!--", r"\x3c!--")
        write_whole(kept, script)
    return script

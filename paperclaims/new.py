"""`paperclaims new`: a copy of the starter paper, under the user's own name for it."""

import argparse
import keyword
import sys
from importlib.util import find_spec
from pathlib import Path

from paperclaims.fixtures.discovery import find_papers
from paperclaims.fixtures.paper import Paper
from paperclaims.measurements.errors import BadInput
from paperclaims.measurements.evidence.suite import RESERVED_KEYS
from paperclaims.measurements.paths import user_path

STARTER = Path(__file__).parent / "starter"


def _new(args: argparse.Namespace) -> int:
    folder = user_path(args.name)
    name = Paper(id=folder.name, title="").id
    taken = {key for paper in find_papers() for key in (paper.id, *paper.tables)}
    if folder.exists():
        raise BadInput(f"{folder} exists. Choose another name")
    # The folder is imported under its name, so that must be free as a module's too.
    is_module = keyword.iskeyword(name) or name in sys.stdlib_module_names or find_spec(name)
    if is_module or name in (*taken, *RESERVED_KEYS):
        raise BadInput(f"{name!r} is taken, by a module, a paper or a suite's key. Choose another")
    for source in (*STARTER.glob("*.py"), *STARTER.glob("suites/*.toml")):
        target = folder / source.relative_to(STARTER)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(source.read_text("utf-8").replace("starter", name), "utf-8")
    print(f"wrote {folder}. Run its claims with: paperclaims {args.name}")
    return 0


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the new folder, and the paper's id")
    parser.set_defaults(action=_new)

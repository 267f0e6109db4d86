"""The `paperclaims` command: pytest on the shipped claims, and tools for stores and reports."""

import argparse
import os
import sys
from pathlib import Path

from paperclaims import ROOT, store_commands
from paperclaims.measurements.errors import BadInput, NotRun
from paperclaims.measurements.store.store import default_store
from paperclaims.reports.changes import compare_runs
from paperclaims.reports.results import Run, load_run

USAGE_ERROR = 4  # as pytest has it


def _load(path: Path) -> Run:
    try:
        return load_run(path)
    except ValueError as error:
        raise BadInput(str(error)) from error


def _diff(args: argparse.Namespace) -> int:
    first, second = _load(args.first), _load(args.second)
    changes = compare_runs(first, second)
    for result, change in changes:
        print(f"{result.claim} on {result.subject} ({result.evidence}): {change}")
    print(
        f"{len(changes)} differ, of {len({r.key for r in first.results + second.results})} results"
    )
    return 1 if changes else 0


def _report(args: argparse.Namespace) -> int:
    from paperclaims.reports.build import write_report

    folder = args.report_dir or (args.results if args.results.is_dir() else args.results.parent)
    write_report(_load(args.results), folder)
    print(f"report: {folder / 'index.html'}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="paperclaims",
        description="With no command, runs the claims: the shipped ones, or the files that you "
        "name. It takes pytest's options, and --suite, --model, --plan, --report-dir, --store and "
        "others that `paperclaims run --help` lists.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run claims (the default)")
    diff = commands.add_parser(
        "diff", help="show what differs between two runs; exit 1 if anything"
    )
    for name in ("first", "second"):
        diff.add_argument(name, type=Path, help="a results.json, or its folder")
    diff.set_defaults(action=_diff)
    report = commands.add_parser("report", help="build the page and summary from a results.json")
    report.add_argument("results", type=Path)
    report.add_argument("--report-dir", type=Path, help="default: beside the results")
    report.set_defaults(action=_report)
    store_commands.add_to(
        commands.add_parser("store", help="list, prune, export or import measurements")
    )
    return parser


def _run_claims(args: list[str]) -> int:
    # An installed package's folder is not ours to write in.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    import pytest

    def shipped(arg: str) -> str:
        """`claims/...` means the shipped claims, unless the current folder has its own."""
        path = Path(arg.partition("::")[0])
        return f"{ROOT}/{arg}" if path.parts[:1] == ("claims",) and not path.exists() else arg

    os.environ["PAPERCLAIMS_LAUNCHER"] = "paperclaims"
    fixed = ["-c", str(ROOT / "pytest.ini"), f"--rootdir={ROOT}", "-p", "paperclaims.launch"]
    cache = ["-o", f"cache_dir={Path(default_store()) / 'pytest'}"]
    return int(pytest.main([*fixed, *cache, *map(shipped, args)]))


def main(argv: list[str] | None = None) -> int:
    args = sys.argv[1:] if argv is None else argv
    if not args or args[0] not in ("diff", "report", "store", "-h", "--help"):
        return _run_claims(args[1:] if args[:1] == ["run"] else args)
    parsed = _parser().parse_args(args)
    try:
        return int(parsed.action(parsed))
    except (BadInput, NotRun, OSError) as error:
        print(f"paperclaims: {error}", file=sys.stderr)
        return USAGE_ERROR
